// The environment variables, which Python sends because Go does not see them change.

package pybind

import (
	"strings"

	"halgo/internal/compile"
	"halgo/pkg/runtime"
)

// settingNames lists the environment variables that the runtime and the compiler read.
func settingNames() []string {
	names := strings.Fields(compile.DebugVariables)
	runtime.SettingsFrom(func(name string) string {
		names = append(names, name)
		return ""
	})
	return names
}

// variable is one of the environment's. A path in its value need not be UTF-8.
type variable struct {
	Name  string
	Value []byte
}

// configure replaces the settings with those of an environment.
func configure(environment ...variable) {
	values := map[string]string{}
	for _, v := range environment {
		values[v.Name] = string(v.Value)
	}
	getenv := func(name string) string { return values[name] }
	runtime.Configure(runtime.SettingsFrom(getenv))
	compile.SetDebugging(getenv)
}
