package toolchain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"halgo/internal/native"
	"halgo/internal/plan"
)

// Compiler is a C compiler that takes gcc's options.
type Compiler struct {
	Command  []string
	path     string
	identity string
}

var commonFlags = []string{"-O2", "-pipe", "-fPIC", "-shared", "-w", "-nostartfiles", "-fno-stack-protector"}

// Build compiles source, or finds it in the cache, and loads it.
func (c *Compiler) Build(ctx context.Context, source plan.Source, cache Cache) (*Library, error) {
	flags := slices.Concat(commonFlags, source.Flags)
	key := NewKey("cc", c.identity, runtime.GOARCH, strings.Join(HostCPUFlags(), " "), strings.Join(flags, "\n"), source.Text)
	image, err := cache.Get(key, func() ([]byte, error) { return c.compile(ctx, source.Text, flags, cache) })
	if err != nil {
		return nil, err
	}
	return load(image, cache)
}

// inScratchFolder gives work a private folder, trying each place until one serves: a temporary
// folder may be full, or forbid executing its files.
func inScratchFolder(cache Cache, work func(folder string) (retry bool, err error)) (first error) {
	for _, parent := range []string{os.TempDir(), cache.Dir, "/dev/shm"} {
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
		if first == nil {
			first = err
		}
	}
	return first
}

func (c *Compiler) compile(ctx context.Context, text string, flags []string, cache Cache) (image []byte, err error) {
	err = inScratchFolder(cache, func(folder string) (bool, error) {
		// Files stand in for pipes, which would never close if a fork of this process inherited their ends.
		input, output := filepath.Join(folder, "kernels.c"), filepath.Join(folder, "kernels.so")
		if err := os.WriteFile(input, []byte(text), 0o600); err != nil {
			return true, err
		}
		source, err := os.Open(input)
		if err != nil {
			return true, err
		}
		defer source.Close()
		log, err := os.Create(filepath.Join(folder, "messages"))
		if err != nil {
			return true, err
		}
		defer log.Close()
		args := slices.Concat(c.Command[1:], flags, []string{"-o", output, "-x", "c", "-", "-Wl,--as-needed", "-lm"})
		command := exec.CommandContext(ctx, c.Command[0], args...)
		command.Stdin, command.Stdout, command.Stderr = source, log, log
		// A sanitizer preloaded for this process would slow the compiler and report its leaks.
		command.Env = append(os.Environ(), "PATH="+c.path, "TMPDIR="+folder, "LD_PRELOAD=")
		// Zig would keep every kernel in its own cache for ever, and fails if there is no home to hold that.
		command.Env = append(command.Env, "ZIG_LOCAL_CACHE_DIR="+folder)
		if _, err := os.UserCacheDir(); err != nil && os.Getenv("ZIG_GLOBAL_CACHE_DIR") == "" {
			command.Env = append(command.Env, "ZIG_GLOBAL_CACHE_DIR="+folder)
		}
		// The compiler has children of its own, which must stop with it.
		command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
		runErr := native.BetweenForks(command.Start) // which has a pipe of its own
		if runErr == nil {
			runErr = command.Wait()
		}
		if ctx.Err() != nil {
			return false, ctx.Err()
		}
		// A host program that ignores SIGCHLD hides the exit status, which leaves the output to judge by.
		if runErr == nil || errors.Is(runErr, syscall.ECHILD) {
			image, runErr = os.ReadFile(output)
		}
		if runErr != nil {
			messages, _ := os.ReadFile(log.Name())
			return false, fmt.Errorf("the C compiler %s failed (%w); if it is not a working gcc or clang, name one in CC\n%.4000s",
				c.Command[0], runErr, messages)
		}
		return false, nil
	})
	return image, err
}
