package compile

import (
	"io"
	"os"
	"sync/atomic"
)

type debugSwitches struct {
	verify bool
	dump   io.Writer
}

var switches atomic.Pointer[debugSwitches]

// SetDebugging reads the debugging switches from an environment. Until it is called, the
// process's own is used.
func SetDebugging(getenv func(string) string) {
	chosen := debugSwitches{verify: getenv("HALGO_VERIFY") == "1"}
	if getenv("HALGO_DUMP") == "1" {
		chosen.dump = os.Stderr
	}
	switches.Store(&chosen)
}

func debugging() *debugSwitches {
	if switches.Load() == nil {
		SetDebugging(os.Getenv)
	}
	return switches.Load()
}
