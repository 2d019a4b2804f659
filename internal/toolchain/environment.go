package toolchain

import (
	"os"
	"slices"
	"strings"
	"sync/atomic"
)

var hostEnvironment atomic.Pointer[[]string]

// SetEnvironment replaces os.Environ for the C compiler and for TMPDIR. It is for a host program in
// another language, whose changes to the environment Go does not see.
func SetEnvironment(variables []string) { hostEnvironment.Store(&variables) }

func environment() []string {
	if variables := hostEnvironment.Load(); variables != nil {
		return slices.Clone(*variables)
	}
	return os.Environ()
}

func getenv(name string) string {
	for _, variable := range environment() {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}
