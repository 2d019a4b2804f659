package compile_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/compile"
	"halgo/internal/plan"
	"halgo/pkg/halgo"
)

// stencilChain is some three-point stencils in a row, scheduled by hand or not at all.
func stencilChain(tb testing.TB, stages int, scheduled bool) *compile.Pipeline {
	f := halgo.RepeatEdge(halgo.NewImageParam(halgo.Float32, 2, "src"))
	for i := range stages {
		next := halgo.NewFunc(fmt.Sprint("stage", i))
		next.Ref(x, y).Set(f.At(x.Expr().Sub(1), y).Add(f.At(x, y.Expr().Add(1))).Add(f.At(x.Expr().Add(1), y.Expr().Sub(1))))
		if f = next; scheduled {
			f.ComputeRoot().Vectorize(x, 8).Parallel(y, 8)
		}
	}
	graph, err := f.Pipeline().Snapshot()
	require.NoError(tb, err)
	pipeline, err := compile.New(graph, graph.Inputs, compile.Options{AutoSchedule: true})
	require.NoError(tb, err)
	return pipeline
}

func images(width, height, step int64) plan.Request {
	layout := plan.Layout{
		Alignment: 16, Dims: []plan.Dim{{Extent: width, Stride: step}, {Extent: height, Stride: width * step}},
	}
	return plan.Request{Layouts: []plan.Layout{layout, layout}}
}

func specialize(tb testing.TB, pipeline *compile.Pipeline, request plan.Request) *plan.Program {
	program, err := pipeline.Specialize(context.Background(), request)
	require.NoError(tb, err)
	return program
}

func TestSizesShareAVariantAndStridesDoNot(t *testing.T) {
	for _, scheduled := range []bool{true, false} {
		pipeline := stencilChain(t, 3, scheduled)
		dense := specialize(t, pipeline, images(1920, 1080, 1))
		assert.Same(t, dense, specialize(t, pipeline, images(1283, 1501, 1)))
		assert.NotSame(t, dense, specialize(t, pipeline, images(1920, 1080, 3)))
	}
}

func TestSourceDoesNotDependOnWhatWasBuiltBefore(t *testing.T) {
	source := func() []string {
		sources, err := specialize(t, stencilChain(t, 4, false), images(640, 480, 1)).CPUSource()
		require.NoError(t, err)
		var texts []string
		for _, each := range sources {
			texts = append(texts, each.Text)
		}
		return texts
	}
	assert.Equal(t, source(), source())
}

func TestCancelledCompilationStops(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := stencilChain(t, 3, true).Specialize(ctx, images(64, 64, 1))
	assert.ErrorIs(t, err, context.Canceled)
}

func BenchmarkLower(b *testing.B) {
	for _, stages := range []int{30, 300} {
		b.Run(fmt.Sprint(stages, " stages"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				b.StopTimer()
				pipeline := stencilChain(b, stages, true)
				b.StartTimer()
				specialize(b, pipeline, images(1920, 1080, 1))
			}
		})
	}
}

func BenchmarkAutoSchedule50Stages(b *testing.B) {
	for name, gpu := range map[string]*plan.GPU{
		"cpu": nil, "cuda": {Architecture: 90, Multiprocessors: 132, MaxSharedBytes: 227 << 10},
	} {
		b.Run(name, func(b *testing.B) {
			pipeline, request := stencilChain(b, 50, false), images(4096, 4096, 1)
			request.GPU = gpu
			for b.Loop() {
				_, err := pipeline.AutoSchedule(request)
				require.NoError(b, err)
			}
		})
	}
}
