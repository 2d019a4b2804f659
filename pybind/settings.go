// The process's environment and limits, which Python sends because Go does not see them change.

package pybind

import (
	goruntime "runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"halgo/internal/compile"
	"halgo/internal/toolchain"
	"halgo/pkg/runtime"
)

// configure replaces the settings with those of an environment, whose NAME=value entries need not be UTF-8.
func configure(environment ...[]byte) {
	variables, values := make([]string, len(environment)), map[string]string{}
	for i, entry := range environment {
		variables[i] = string(entry)
		name, value, _ := strings.Cut(variables[i], "=")
		values[name] = value
	}
	getenv := func(name string) string { return values[name] }
	toolchain.SetEnvironment(variables)
	runtime.Configure(runtime.SettingsFrom(getenv))
	compile.SetDebugging(getenv)
}

// Settle follows the loading of the library. It puts back the limit on open files, which Go has raised.
// It also gets Go its poller and some idle threads now, since Go ends the process if it needs one and cannot have it.
//
//halgo:keepgil
func Settle(openFiles int64, threads int) error {
	time.AfterFunc(time.Hour, func() {}).Stop() // the first timer opens the poller

	var started sync.WaitGroup
	started.Add(threads)
	for range threads {
		go func() {
			goruntime.LockOSThread()
			defer goruntime.UnlockOSThread()
			started.Done()
			started.Wait()
		}()
	}
	started.Wait()

	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	limit.Cur = uint64(openFiles)
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}
