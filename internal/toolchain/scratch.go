package toolchain

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// inScratchFolder gives work a private folder, trying each place until one serves: a temporary
// folder may be full, or forbid executing its files.
func inScratchFolder(cache Cache, work func(folder string) (retry bool, err error)) (first error) {
	for _, parent := range []string{cmp.Or(getenv("TMPDIR"), "/tmp"), cache.Dir, "/dev/shm"} {
		if parent == "" {
			continue
		}
		folder, err := os.MkdirTemp(parent, "halgo-")
		if err == nil {
			var retry bool
			retry, err = work(folder)
			os.RemoveAll(folder)
			if err == nil || !retry {
				return err
			}
		}
		first = cmp.Or(first, err)
	}
	switch {
	case errors.Is(first, syscall.EFBIG):
		return fmt.Errorf("halgo's temporary files exceed this process's limit on file size; raise it (ulimit -f): %w", first)
	case errors.Is(first, syscall.EMFILE):
		return fmt.Errorf("halgo cannot open the files that compiling takes; close some, or raise the limit (ulimit -n): %w",
			first)
	case lacksRoom(first):
		return fmt.Errorf("there is no disk space for halgo's temporary files; free some, "+
			"or set TMPDIR to another folder: %w", first)
	}
	return first
}

// lacksRoom tells a failure to make a file for want of space, or under a limit.
func lacksRoom(err error) bool {
	var code syscall.Errno
	return errors.As(err, &code) && slices.Contains([]syscall.Errno{
		syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EMFILE,
	}, code)
}

// checkRoom fails if a folder has no room for a file of this size.
func checkRoom(folder string, bytes int) error {
	if err := os.WriteFile(filepath.Join(folder, "room"), make([]byte, bytes), 0o600); lacksRoom(err) {
		return err
	}
	return nil
}
