// Package layers holds the imports of the Go packages to one direction.
package layers

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers lists the packages from the bottom up. Each may import only those of earlier layers.
var layers = [][]string{
	{"internal/ir", "internal/native", "internal/tune"},
	{"internal/arith", "internal/lang", "internal/plan"},
	{"internal/def", "internal/toolchain"},
	{"internal/autodiff", "internal/autosched", "internal/codegen", "internal/interp", "internal/lower", "internal/serial"},
	{"internal/compile", "pkg/runtime"},
	{"pkg/cuda"},
	{"pkg/halgo"},
	{"pybind"},
}

// only narrows that for the packages whose independence the design rests on.
var only = map[string][]string{
	"pkg/runtime":      {"internal/ir", "internal/native", "internal/plan", "internal/toolchain"},
	"pkg/cuda":         {"internal/ir", "internal/native", "internal/plan", "internal/toolchain", "pkg/runtime"},
	"internal/codegen": {"internal/arith", "internal/ir", "internal/plan"},
	"internal/interp":  {"internal/def", "internal/ir", "internal/plan"}, // the oracle shares no analysis with the compiler
}

func layerOf(name string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, name) })
}

func TestImportsGoOneWay(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`,
		"halgo/internal/...", "halgo/pkg/...", "halgo/pybind/...").Output()
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSpace(string(listing)), "\n")
	assert.Len(t, lines, len(slices.Concat(layers...)), "every package has a layer")
	for _, line := range lines {
		paths := strings.Fields(line)
		name := strings.TrimPrefix(paths[0], "halgo/")
		require.NotEqual(t, -1, layerOf(name), "give %s a layer", name)
		allowed, isNarrowed := only[name]
		if !isNarrowed {
			allowed = slices.Concat(layers[:layerOf(name)]...)
		}
		for _, path := range paths[1:] {
			if imported, isOurs := strings.CutPrefix(path, "halgo/"); isOurs {
				assert.Contains(t, allowed, imported, "%s may not import %s", name, imported)
			}
		}
	}
}
