package toolchain

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"halgo/internal/native"
)

// Library is loaded code. It is unloaded once it is unreachable.
type Library struct {
	handle uintptr
	_      *byte // keeps it out of the blocks that tiny objects share, whose cleanups may never run
}

// load maps a private copy, so that nothing done to the cache can reach running code.
func load(image []byte, cache Cache) (*Library, error) {
	library := new(Library)
	err := inScratchFolder(cache, func(folder string) (retry bool, err error) {
		// The loader takes two libraries with one path for the same, so the path must never recur.
		file := filepath.Join(folder, rand.Text()+".so")
		if err = os.WriteFile(file, image, 0o700); err == nil {
			library.handle, err = native.Open(file)
		}
		return true, err
	})
	if lacksRoom(err) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("cannot load compiled code; set TMPDIR to a folder that allows executing files: %w", err)
	}
	runtime.AddCleanup(library, native.Close, library.handle)
	return library, nil
}

// Symbol is the address of a function, or 0.
func (l *Library) Symbol(name string) uintptr {
	defer runtime.KeepAlive(l)
	return native.Symbol(l.handle, name)
}
