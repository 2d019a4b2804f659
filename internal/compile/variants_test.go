package compile_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/compile"
	"halgo/internal/plan"
	"halgo/pkg/halgo"
)

var x, y = halgo.NewVar("x"), halgo.NewVar("y")

func onBothDevices(t *testing.T, test func(t *testing.T, gpu *plan.GPU)) {
	t.Run("cpu", func(t *testing.T) { test(t, nil) })
	t.Run("cuda", func(t *testing.T) {
		test(t, &plan.GPU{Architecture: 90, Multiprocessors: 132, MaxSharedBytes: 227 << 10})
	})
}

func automatic(t *testing.T, out halgo.Func) *compile.Pipeline {
	graph, err := out.Pipeline().Snapshot()
	require.NoError(t, err)
	pipeline, err := compile.New(graph, graph.Inputs, compile.Options{AutoSchedule: true})
	require.NoError(t, err)
	return pipeline
}

// callOn passes images of one size, rows of some length, and one value for each scalar.
func callOn(pipeline *compile.Pipeline, gpu *plan.GPU, width, height, row int64, scalar uint64) plan.Request {
	request := plan.Request{GPU: gpu}
	for _, param := range pipeline.Params() {
		dims := [][]plan.Dim{nil, {{Extent: row, Stride: 1}}, images(width, height, 1).Layouts[0].Dims}[param.Rank]
		request.Layouts = append(request.Layouts, plan.Layout{Dims: dims, Alignment: 16})
		request.Scalars = append(request.Scalars, scalar)
	}
	return request
}

func sumOver(over halgo.Range, value func(r halgo.Expr) halgo.Expr, vars ...any) halgo.Func {
	total := halgo.NewFunc("total")
	total.Ref(vars...).Accumulate("+", value(halgo.NewRDom("r", over).Expr()))
	return total
}

func sizedPipelines(t *testing.T) map[string]*compile.Pipeline {
	src, shares := halgo.NewImageParam(halgo.Float32, 2, "src"), halgo.NewFunc("shares")
	rows := sumOver(src.Bounds()[0], func(r halgo.Expr) halgo.Expr { return src.At(r, y) }, y)
	shares.Ref(x, y).Set(src.At(x, y).Div(rows.At(y)))
	return map[string]*compile.Pipeline{
		"stencil": stencilChain(t, 2, false), "rows": automatic(t, shares),
		"columns": automatic(t, sumOver(src.Bounds()[1], func(r halgo.Expr) halgo.Expr { return src.At(x, r) }, x)),
	}
}

func TestRandomSizesShareAFewVariantsAndKeepThem(t *testing.T) {
	onBothDevices(t, func(t *testing.T, gpu *plan.GPU) {
		for name, pipeline := range sizedPipelines(t) {
			var rounds [2][]*plan.Program
			distinct := map[*plan.Program]bool{}
			for round := range rounds {
				random := rand.New(rand.NewPCG(1, 2))
				for range 200 {
					width, height := 200+random.Int64N(1200), 200+random.Int64N(1200)
					program := specialize(t, pipeline, callOn(pipeline, gpu, width, height, width, 0))
					rounds[round], distinct[program] = append(rounds[round], program), true
				}
			}
			assert.LessOrEqual(t, len(distinct), 10, name)
			for i := range rounds[0] {
				require.Same(t, rounds[0][i], rounds[1][i], name)
			}
		}
	})
}

func TestADistantSizeGetsCodeOfItsOwn(t *testing.T) {
	onBothDevices(t, func(t *testing.T, gpu *plan.GPU) {
		fresh := sizedPipelines(t)
		for name, used := range sizedPipelines(t) {
			for side := int64(101); side < 400; side += 31 {
				specialize(t, used, callOn(used, gpu, side, 500-side, side, 0))
			}
			large := callOn(used, gpu, 4096, 8192, 4096, 0)
			want, err := fresh[name].Source(t.Context(), large)
			require.NoError(t, err)
			got, err := used.Source(t.Context(), large)
			require.NoError(t, err)
			assert.Equal(t, len(want), len(got), name)
		}
	})
}

// separable filters columns and then rows, over a window of some length.
func separable(length halgo.Expr, weight func(r halgo.Expr) halgo.Expr) halgo.Func {
	edge, window := halgo.RepeatEdge(halgo.NewImageParam(halgo.Float32, 2, "src")), halgo.Range{Min: 0, Extent: length}
	down := sumOver(window, func(r halgo.Expr) halgo.Expr {
		return edge.At(x, r.Add(y).Sub(length.Div(2))).Mul(weight(r))
	}, x, y)
	return sumOver(window, func(r halgo.Expr) halgo.Expr {
		return down.At(r.Add(x).Sub(length.Div(2)), y).Mul(weight(r))
	}, x, y)
}

func TestLengthsAreScheduledForTheirValuesAFewTimes(t *testing.T) {
	taps, radius := halgo.NewImageParam(halgo.Float32, 1, "taps"), halgo.NewParam(halgo.Int32, "radius")
	sigma := halgo.NewParam(halgo.Float32, "sigma")
	ramp := func(r halgo.Expr) halgo.Expr { return halgo.Cast(halgo.Float32, r) }
	filters := map[string]struct {
		out    halgo.Func
		scalar func(radius int64) uint64
	}{
		"table": {
			separable(taps.Width(), func(r halgo.Expr) halgo.Expr { return taps.At(r) }), func(int64) uint64 { return 0 },
		},
		"radius": {separable(radius.Expr().Mul(2).Add(1), ramp), func(n int64) uint64 { return uint64(n) }},
		"sigma": {
			separable(halgo.Cast(halgo.Int32, sigma.Expr().Mul(4)).Mul(2).Add(1), ramp),
			func(n int64) uint64 { return uint64(math.Float32bits(float32(n)/4 + 0.1)) },
		},
	}
	onBothDevices(t, func(t *testing.T, gpu *plan.GPU) {
		for name, filter := range filters {
			pipeline, distinct := automatic(t, filter.out), map[*plan.Program]bool{}
			for i := range int64(50) {
				n := 1 + (i+5)%50
				program := specialize(t, pipeline, callOn(pipeline, gpu, 2048, 2048, 2*n+1, filter.scalar(n)))
				if distinct[program] = true; i == 0 {
					schedule, err := pipeline.ScheduleOf(program)
					require.NoError(t, err)
					assert.Contains(t, schedule.Source, ", 13, ", "%s: the window is unrolled", name)
				}
			}
			assert.LessOrEqual(t, len(distinct), 8, name)
		}
	})
}

func TestUnrollingIsBounded(t *testing.T) {
	taps := halgo.NewImageParam(halgo.Float32, 1, "taps")
	pipeline := automatic(t, separable(taps.Width(), func(r halgo.Expr) halgo.Expr { return taps.At(r) }))
	for _, length := range []int64{17, 41, 63} {
		source, err := pipeline.Source(t.Context(), callOn(pipeline, nil, 2048, 2048, length, 0))
		require.NoError(t, err)
		assert.Less(t, len(source), 200_000, length)
	}
}
