package halgo_test

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"halgo/internal/interp"
	"halgo/internal/plan"
	hl "halgo/pkg/halgo"
)

var (
	vx, vy, vu, vv = hl.NewVar("x"), hl.NewVar("y"), hl.NewVar("u"), hl.NewVar("v")
	ro, ri         = hl.NewRVar("ro"), hl.NewRVar("ri")
)

func box(extents ...any) hl.RDom {
	ranges := make([]hl.Range, len(extents))
	for i, extent := range extents {
		ranges[i] = hl.Range{Min: 0, Extent: extent}
	}
	return hl.NewRDom("r", ranges...)
}

// row is a one-dimensional int32 array.
func row(first int, elements []int32) interp.Arg {
	return interp.Arg{
		Type: hl.Int32, Data: unsafe.Pointer(unsafe.SliceData(elements)),
		Dims: []plan.Dim{{Min: int64(first), Extent: int64(len(elements)), Stride: 1}},
	}
}

// tryInterpret evaluates a pipeline of one-dimensional int32 Funcs. It gives the tuple elements one
// after another.
func tryInterpret(t *testing.T, p *hl.Pipeline, first, count int, inputs ...interp.Arg) ([]int32, error) {
	graph, err := p.Snapshot()
	if err != nil {
		return nil, err
	}
	result := make([]int32, count*len(graph.Outputs[0].Types))
	for start := 0; start < len(result); start += count {
		inputs = append(inputs, row(first, result[start:start+count]))
	}
	return result, interp.Run(t.Context(), graph, inputs, nil)
}

func interpret(t *testing.T, f hl.Func, first, count int, inputs ...interp.Arg) []int32 {
	t.Helper()
	result, err := tryInterpret(t, f.Pipeline(), first, count, inputs...)
	require.NoError(t, err)
	return result
}

func defined(name string, values ...any) hl.Func {
	f := hl.NewFunc(name)
	f.Ref(vx).Set(values...)
	return f
}
