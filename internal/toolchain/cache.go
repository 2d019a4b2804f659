// Package toolchain turns C source into loaded code, and keeps compiled code of any kind on disk.
package toolchain

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Cache is a folder of compiled code that processes can share. It only ever saves time: when the
// folder is missing, unwritable or open to other users, code is compiled each time.
type Cache struct {
	Dir      string
	MaxBytes int64
}

var errNoFolder = errors.New("there is no cache folder, since neither HOME nor HALGO_CACHE_DIR is set")

const writeAccess = 2 // W_OK

// Key names an entry by everything that decides its content.
type Key [sha256.Size]byte

// NewKey hashes the parts.
func NewKey(parts ...string) (key Key) {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return Key(hash.Sum(nil))
}

// seal ends an entry. It covers the key too, so an entry under another's name is not believed.
func (k Key) seal(content []byte) []byte {
	hash := sha256.New()
	hash.Write(k[:])
	hash.Write(content)
	return hash.Sum(nil)
}

func (c Cache) folder() string { return filepath.Join(c.Dir, fmt.Sprint("code-", os.Geteuid())) }

// open fails unless the folder is this user's alone, since its entries will be executed.
func (c Cache) open() (*os.Root, error) {
	if c.Dir == "" {
		return nil, errNoFolder
	}
	if err := os.MkdirAll(c.folder(), 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(c.folder())
	if err != nil {
		return nil, err
	}
	info, err := root.Stat(".")
	if err != nil || info.Mode().Perm()&0o022 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		root.Close()
		return nil, fmt.Errorf("other users can write to %s", c.folder())
	}
	return root, nil
}

// Get returns the entry for key. If there is none, or it is damaged, build makes it.
func (c Cache) Get(key Key, build func() ([]byte, error)) ([]byte, error) {
	if content, found := c.Lookup(key); found {
		return content, nil
	}
	content, err := build()
	if err != nil {
		return nil, err
	}
	c.Put(key, content)
	return content, nil
}

// Lookup returns the entry for key, unless there is none or it is damaged.
func (c Cache) Lookup(key Key) (content []byte, found bool) {
	root, err := c.open()
	if err != nil {
		return nil, false
	}
	defer root.Close()
	name := hex.EncodeToString(key[:])
	if entry, err := root.ReadFile(name); err == nil && len(entry) >= sha256.Size {
		if content := entry[:len(entry)-sha256.Size]; bytes.Equal(entry[len(content):], key.seal(content)) {
			_ = root.Chtimes(name, time.Time{}, time.Now()) // at worst it is evicted early
			return content, true
		}
	}
	return nil, false
}

// Put sets the entry for key, if it can. A reader finds the old entry or the new one, never a part.
func (c Cache) Put(key Key, content []byte) {
	root, err := c.open()
	if err != nil {
		return
	}
	defer root.Close()
	name := hex.EncodeToString(key[:])
	entry, partial := slices.Concat(content, key.seal(content)), "partial-"+rand.Text()
	if root.WriteFile(partial, entry, 0o600) != nil || root.Rename(partial, name) != nil {
		_ = root.Remove(partial)
	} else if c.dueForTrim(int64(len(entry))) {
		c.trim(root)
	}
}

var untrimmed = struct {
	sync.Mutex
	bytes map[Cache]int64 // written since this process last looked at the folder
}{bytes: map[Cache]int64{}}

// dueForTrim spares most writes a listing of the whole folder.
func (c Cache) dueForTrim(written int64) bool {
	untrimmed.Lock()
	defer untrimmed.Unlock()
	total, seen := untrimmed.bytes[c]
	due := !seen || total+written > c.MaxBytes/8
	if untrimmed.bytes[c] = total + written; due {
		untrimmed.bytes[c] = 0
	}
	return due
}

func list(root *os.Root) (entries []fs.FileInfo, total int64) {
	names, _ := fs.ReadDir(root.FS(), ".")
	for _, name := range names {
		if info, err := name.Info(); err == nil {
			entries, total = append(entries, info), total+info.Size()
		}
	}
	return entries, total
}

// trim removes the entries unused for longest, leaving room for the writes before the next trim.
func (c Cache) trim(root *os.Root) {
	entries, total := list(root)
	slices.SortFunc(entries, func(a, b fs.FileInfo) int {
		return cmp.Or(a.ModTime().Compare(b.ModTime()), cmp.Compare(a.Name(), b.Name()))
	})
	for _, entry := range entries {
		if total <= c.MaxBytes-c.MaxBytes/8 {
			return
		}
		_ = root.Remove(entry.Name()) // another process may have been first
		total -= entry.Size()
	}
}

// Usage counts the entries and their bytes, or says why none can be added.
func (c Cache) Usage() (count int, bytes int64, err error) {
	root, err := c.open()
	if err != nil {
		return 0, 0, err
	}
	defer root.Close()
	entries, bytes := list(root)
	return len(entries), bytes, os.NewSyscallError(c.folder(), syscall.Access(c.folder(), writeAccess))
}

// Clear removes every entry.
func (c Cache) Clear() error {
	if c.Dir == "" {
		return errNoFolder
	}
	return os.RemoveAll(c.folder())
}
