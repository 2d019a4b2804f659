package toolchain

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// UsableCores follows the process's affinity mask as it is now and, through Go's own default, a container's quota.
func UsableCores() int {
	cores := runtime.NumCPU()
	var mask unix.CPUSet
	if unix.SchedGetaffinity(os.Getpid(), &mask) == nil { // it fails with more than 1,024 cores
		cores = mask.Count()
	}
	if quota := runtime.GOMAXPROCS(0); quota < runtime.NumCPU() && os.Getenv("GOMAXPROCS") == "" {
		cores = min(cores, quota)
	}
	return cores
}

// followAffinity gives the calling thread, and so the processes that it starts, the process's mask.
// Setting that moves only the first thread.
func followAffinity() {
	var mask unix.CPUSet
	if unix.SchedGetaffinity(os.Getpid(), &mask) == nil {
		_ = unix.SchedSetaffinity(0, &mask) // at worst the thread stays where it was
	}
}
