// Package layers holds the imports of the Go packages to one direction.
package layers

import (
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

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
	var names []string
	for _, pattern := range []string{"internal/*", "pkg/*", "pybind"} {
		matches, err := fs.Glob(os.DirFS(root), pattern)
		require.NoError(t, err)
		names = append(names, matches...)
	}
	require.ElementsMatch(t, slices.Concat(layers...), names, "every package has a layer")
	for _, name := range names {
		allowed, isNarrowed := only[name]
		if !isNarrowed {
			allowed = slices.Concat(layers[:layerOf(name)]...)
		}
		sources, err := build.ImportDir(filepath.Join(root, name), 0)
		require.NoError(t, err)
		for _, path := range sources.Imports {
			if imported, isOurs := strings.CutPrefix(path, "halgo/"); isOurs {
				assert.Contains(t, allowed, imported, "%s may not import %s", name, imported)
			}
		}
	}
}
