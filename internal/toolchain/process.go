package toolchain

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"halgo/internal/native"
)

// watcherScript waits for this process to end, and then ends its own group and removes a folder.
// The end shows as that of its input or, if a fork keeps the pipe open, as a signal which does no
// harm before the trap is set.
const watcherScript = `
end() { trap '' TERM; kill -TERM 0; command -p rm -rf -- "$1"; kill -KILL 0; }
trap 'end "$1"' WINCH
read -r line
end "$1"`

// runTied runs a command, which must have a context. Neither it, nor its children, nor the folder
// that it works in outlast this process, even if that is killed.
func runTied(command *exec.Cmd, folder string) error {
	// The kernel sends Pdeathsig when the thread that started a process ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	command.Cancel = func() error {
		return syscall.Kill(-cmp.Or(command.SysProcAttr.Pgid, command.Process.Pid), syscall.SIGKILL)
	}

	input, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	defer lifeline.Close()
	watcher := exec.Command("/bin/sh", "-c", watcherScript, "halgo-watcher", folder)
	watcher.Stdin, watcher.Env = input, []string{}
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGWINCH}
	// Starting a process takes a pipe, which would never close if a fork of this process inherited its end.
	switch err := native.BetweenForks(watcher.Start); {
	case err == nil:
		command.SysProcAttr.Pgid = watcher.Process.Pid
		defer watcher.Wait()
		defer watcher.Process.Kill()
	case !errors.Is(err, fs.ErrNotExist): // on a system with no shell, the command's own Pdeathsig must do
		return err
	}
	if err := native.BetweenForks(command.Start); err != nil {
		return err
	}
	return command.Wait()
}
