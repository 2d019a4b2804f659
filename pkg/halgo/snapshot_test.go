package halgo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/def"
	hl "halgo/pkg/halgo"
)

func snapshotOf(t *testing.T, f hl.Func) *def.Graph {
	t.Helper()
	graph, err := f.Pipeline().Snapshot()
	require.NoError(t, err)
	return graph
}

// definitionsIn prints each Func's last definition, producers first.
func definitionsIn(graph *def.Graph) []string {
	var lines []string
	for _, f := range graph.Funcs {
		lines = append(lines, f.Name+" = "+f.Stages[len(f.Stages)-1].Values[0].String())
	}
	return lines
}

func TestSnapshotResolvesWrappersAndClones(t *testing.T) {
	source := hl.NewImageParam(hl.Int32, 1, "a")
	f := defined("f", source.At(vx))
	f.Ref(vx).Accumulate("*", 2)
	g, h := defined("g", f.At(vx)), defined("h", f.At(vx))
	out := defined("out", f.At(vx).Add(g.At(vx)).Add(h.At(vx)))
	source.In()
	f.In().In()
	f.CloneIn(h)
	assert.Equal(t, f.In(g), f.In(g))
	assert.Equal(t, []string{
		"a_im = a_im(_0)",
		"a_im_global_wrapper = a_im(_0)",
		"f = (f(x)*2)",
		"f_global_wrapper = f(x)",
		"f_global_wrapper_global_wrapper = f_global_wrapper(x)",
		"f_in_g = f(x)",
		"g = f_in_g(x)",
		"f_clone_in_h = (f_clone_in_h(x)*2)",
		"h = f_clone_in_h(x)",
		"out = ((f_global_wrapper_global_wrapper(x) + g(x)) + h(x))",
	}, definitionsIn(snapshotOf(t, out)))
	assert.Equal(t, []int32{30}, interpret(t, out, 0, 1, row(0, []int32{5})))
}

func TestSnapshotChangesOnlyWithWhatItDependsOn(t *testing.T) {
	gain, level := hl.NewParam(hl.Int32, "gain"), hl.NewLoopLevel()
	f := defined("f", gain).ComputeAt(level)
	out := defined("out", f.At(vx))
	_, err := out.Pipeline().Snapshot()
	require.ErrorContains(t, err, "undefined LoopLevel")
	require.NoError(t, level.Set(hl.Root))
	first := snapshotOf(t, out)
	defined("unrelated", f.At(vx)).Vectorize(vx, 4)
	require.Same(t, first, snapshotOf(t, out))
	for i, change := range []func(){
		func() { f.Unroll(vx, 2) },
		func() { gain.SetRange(0, 9) },
		func() { assert.NoError(t, level.Set(out.Level(vx))) },
		func() { f.In() },
		func() { f.In(out) },
		func() { out.OutputBuffers()[0].Dim(0).SetMin(0) },
		func() { assert.NoError(t, out.Pipeline().AddRequirement(gain.Expr().GT(0))) },
	} {
		before := snapshotOf(t, out)
		change()
		assert.NotSame(t, before, snapshotOf(t, out), "change %d", i)
	}
	assert.Empty(t, first.Funcs[0].Stages[0].Splits)
	assert.Nil(t, first.Declared(first.Inputs[0]).Max)
	last := snapshotOf(t, out)
	assert.Same(t, last.Outputs[0], last.Funcs[0].ComputeAt.Func)
}

func TestInputsIncludeThoseOfSchedulesAndConstraints(t *testing.T) {
	source, factor, width := hl.NewImageParam(hl.Int32, 1, "source"), hl.NewParam(hl.Int32, "factor"),
		hl.NewParam(hl.Int32, "width")
	source.Dim(0).SetExtent(width)
	f := defined("f", source.At(vx))
	f.Parallel(vx, factor)
	inputs, err := f.Pipeline().Inputs()
	require.NoError(t, err)
	assert.Equal(t, []hl.Input{source, factor, width}, inputs)
}

func TestCloneCanBeScheduledAlone(t *testing.T) {
	f := defined("f", hl.Sum(box(10))).Bound(vx, 0, 4).SetEstimate(vx, 0, 4)
	graph := snapshotOf(t, f)
	clone, err := graph.Clone()
	require.NoError(t, err)
	update := clone.Funcs[0].Stages[1]
	_, err = update.RFactor(def.Preserved{RVar: update.Domain[0].Var, Var: def.Var{Name: "u"}})
	require.NoError(t, err)
	clone, err = clone.Clone()
	require.NoError(t, err)
	assert.Equal(t, []string{"sum_intm = (sum_intm(u) + u)", "sum = (sum() + sum_intm(r$x))", "f = sum()"},
		definitionsIn(clone))
	assert.True(t, clone.Scheduled())
	assert.False(t, graph.Scheduled())
	assert.Same(t, graph, snapshotOf(t, f))
}

func TestIllegalPipelines(t *testing.T) {
	for want, build := range map[string]func(f, out hl.Func) *hl.Pipeline{
		"at least one output": func(_, _ hl.Func) *hl.Pipeline { return hl.NewPipeline() },
		"listed twice":        func(f, _ hl.Func) *hl.Pipeline { return hl.NewPipeline(f, f) },
		"undefined Func":      func(_, _ hl.Func) *hl.Pipeline { return hl.NewFunc("").Pipeline() },
		"invalid location": func(f, out hl.Func) *hl.Pipeline {
			f.ComputeAt(defined("other", 0).Level(vx))
			return out.Pipeline()
		},
		`does not call "out"`: func(f, out hl.Func) *hl.Pipeline { out.In(f); return out.Pipeline() },
		"not one of its outputs": func(f, _ hl.Func) *hl.Pipeline {
			return defined("g", f.OutputBuffers()[0].Width()).Pipeline()
		},
		"limit of 5000 stages": func(f, _ hl.Func) *hl.Pipeline {
			for range def.MaxStages {
				f = defined("", f.At(vx))
			}
			return f.Pipeline()
		},
	} {
		f := defined("f", vx)
		_, err := build(f, defined("out", f.At(vx))).Snapshot()
		assert.ErrorContains(t, err, want)
	}
}
