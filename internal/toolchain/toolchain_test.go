package toolchain

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/native"
	"halgo/internal/plan"
)

// builds reports whether getting an entry had to build it.
func builds(t *testing.T, cache Cache, name string) (built bool) {
	want := bytes.Repeat([]byte(name), 100)
	got, err := cache.Get(NewKey(name), func() ([]byte, error) {
		built = true
		return want, nil
	})
	assert.NoError(t, err)
	assert.Equal(t, want, got)
	return built
}

func TestADamagedEntryIsRebuilt(t *testing.T) {
	cache := Cache{t.TempDir(), 1 << 20}
	assert.True(t, builds(t, cache, "a"))
	assert.False(t, builds(t, cache, "a"))
	file := filepath.Join(cache.folder(), fmt.Sprintf("%x", NewKey("a")))
	entry, err := os.ReadFile(file)
	require.NoError(t, err)
	for _, damaged := range [][]byte{nil, entry[:50], append([]byte{'b'}, entry[1:]...)} {
		require.NoError(t, os.WriteFile(file, damaged, 0o600))
		assert.True(t, builds(t, cache, "a"))
		assert.False(t, builds(t, cache, "a"))
	}
	require.NoError(t, cache.Clear())
	assert.True(t, builds(t, cache, "a"))
}

func TestAnUnusableOrSharedFolderIsNotUsed(t *testing.T) {
	shared := Cache{t.TempDir(), 1 << 20}
	builds(t, shared, "a")
	info, err := os.Stat(shared.folder())
	require.NoError(t, err)
	assert.EqualValues(t, 0o700, info.Mode().Perm())
	require.NoError(t, os.Chmod(shared.folder(), 0o777))
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for _, cache := range []Cache{shared, {}, {file, 1 << 20}} {
		builds(t, cache, "a")
		assert.True(t, builds(t, cache, "a"))
	}
}

func TestTheCacheStaysBoundedUnderConcurrentWriters(t *testing.T) {
	cache := Cache{t.TempDir(), 8000}
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for i := range 100 {
				builds(t, cache, fmt.Sprint(i))
			}
		})
	}
	writers.Wait()
	builds(t, cache, "large enough to be followed by a trim")
	count, total, err := cache.Usage()
	require.NoError(t, err)
	assert.Positive(t, count)
	assert.LessOrEqual(t, total, cache.MaxBytes)
}

func script(t *testing.T, body string) *Compiler {
	path := filepath.Join(t.TempDir(), "my cc")
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o700))
	compiler, err := FindCompiler(path, os.Getenv("PATH"), "")
	require.NoError(t, err)
	return compiler
}

func TestAWarmHitStartsNoProcessAndFlagsAreInTheKey(t *testing.T) {
	compiler, cache := script(t, `echo >> "$0.runs"; exec cc "$@"`), Cache{t.TempDir(), 1 << 20}
	for _, offset := range []uintptr{1, 1, 2} {
		library, err := compiler.Build(t.Context(), plan.Source{
			Text:  "double cbrt(double); long root(long x) { return cbrt(x) + 0.5 + OFFSET; }",
			Flags: []string{fmt.Sprint("-DOFFSET=", offset)},
		}, cache)
		require.NoError(t, err)
		result, _ := native.Call(library.Symbol("root"), 27)
		assert.Equal(t, 3+offset, result)
		assert.Zero(t, library.Symbol("absent"))
	}
	runs, err := os.ReadFile(compiler.Command[0] + ".runs")
	require.NoError(t, err)
	assert.Len(t, runs, 2)
}

func TestCompilerFailuresAreExplained(t *testing.T) {
	_, err := FindCompiler("", t.TempDir(), "")
	assert.ErrorContains(t, err, "install gcc or clang")
	_, err = FindCompiler("absent -m64", "", "")
	assert.ErrorContains(t, err, `"absent -m64" that CC names`)
	_, err = script(t, "echo broken; exit 1").Build(t.Context(), plan.Source{}, Cache{})
	assert.ErrorContains(t, err, "broken")
	for body, explanation := range map[string]string{
		`exec cc -U__clang_major__ -D__clang__ -D__clang_major__=13 "$@"`: "too old: halgo needs clang 14",
		"echo virtual memory exhausted; exit 1":                           "ran out of memory",
		"kill -KILL $$":                                                   "ran out of memory or was killed",
		"echo vfork: Resource temporarily unavailable; exit 1":            "ulimit -u",
	} {
		_, err = script(t, body).Build(t.Context(), plan.Source{}, Cache{})
		assert.ErrorContains(t, err, explanation)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = script(t, "sleep 1000; true").Build(ctx, plan.Source{}, Cache{})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestOnlyGCCGetsItsOwnFlags(t *testing.T) {
	folder := t.TempDir()
	for name, isGCC := range map[string]bool{"x86_64-linux-gnu-gcc-12": true, "clang-18": false} {
		program, link := filepath.Join(folder, name), filepath.Join(t.TempDir(), "cc")
		require.NoError(t, os.WriteFile(program, nil, 0o700))
		require.NoError(t, os.Symlink(program, link))
		compiler, err := FindCompiler("", filepath.Dir(link), "")
		require.NoError(t, err)
		assert.Equal(t, isGCC && runtime.GOARCH == "amd64", len(compiler.flags) > 0, name)
	}
}
