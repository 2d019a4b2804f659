package autosched_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/pkg/halgo"
	"halgo/pkg/runtime"
)

const side = 4096

var x, y = halgo.NewVar("x"), halgo.NewVar("y")

func onBothTargets(t *testing.T, test func(t *testing.T, target halgo.Target)) {
	for _, name := range []string{"host", "host-cuda"} {
		target, err := halgo.ParseTarget(name)
		require.NoError(t, err)
		t.Run(name, func(t *testing.T) { test(t, target) })
	}
}

func image(t halgo.Type) halgo.ImageParam { return halgo.NewImageParam(t, 2, "src") }

func define(name string, value any) halgo.Func {
	f := halgo.NewFunc(name)
	f.Ref(x, y).Set(value)
	return f
}

func dense(extents ...int64) halgo.Layout {
	layout, stride := halgo.Layout{Alignment: 16}, int64(1)
	for _, extent := range extents {
		layout.Dims = append(layout.Dims, plan.Dim{Extent: extent, Stride: stride})
		stride *= extent
	}
	return layout
}

// scheduled is a pipeline of one square input, after the scheduler's directives.
type scheduled struct {
	halgo.AutoSchedule
	funcs []*def.Func
}

func schedule(t *testing.T, out halgo.Func, target halgo.Target, output halgo.Layout, picks ...int) scheduled {
	pipeline := halgo.NewPipeline(out)
	written, err := pipeline.ApplyAutoSchedule(target, []halgo.Layout{dense(side, side), output}, picks)
	require.NoError(t, err)
	graph, err := pipeline.Snapshot()
	require.NoError(t, err)
	return scheduled{written, graph.Funcs}
}

func (s scheduled) computeAt(f halgo.Func) def.LoopLevel {
	return s.funcs[slices.IndexFunc(s.funcs, func(each *def.Func) bool { return each.Name == f.Name() })].ComputeAt
}

// parallelUpdates lists the updates that run on many threads.
func (s scheduled) parallelUpdates() (updates []*def.Stage) {
	isParallel := func(l def.Loop) bool { return l.Kind == ir.Parallel || l.Kind == ir.GPUBlock }
	for _, f := range s.funcs {
		for _, stage := range f.Stages[1:] {
			if slices.ContainsFunc(stage.Loops, isParallel) {
				updates = append(updates, stage)
			}
		}
	}
	return updates
}

// separable is a filter of many taps along rows, and then along columns.
func separable(rowsName, outName string) (rows, out halgo.Func) {
	edge := halgo.RepeatEdge(image(halgo.Float32))
	sum := func(at func(d int) halgo.Expr) halgo.Expr {
		total := at(0)
		for d := 1; d < 9; d++ {
			total = total.Add(at(d).Mul(d + 1))
		}
		return total
	}
	rows = define(rowsName, sum(func(d int) halgo.Expr { return edge.At(x.Expr().Add(d), y) }))
	return rows, define(outName, sum(func(d int) halgo.Expr { return rows.At(x, y.Expr().Add(d)) }))
}

func TestPointwiseStagesAreInlined(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		scaled := define("scaled", image(halgo.Float32).At(x, y).Mul(3))
		s := schedule(t, define("out", halgo.Exp(scaled.At(x, y))), target, dense(side, side))
		assert.Equal(t, def.Inlined, s.computeAt(scaled).Kind)
		assert.Len(t, s.Choices, 1)
	})
}

func TestAStencilsProducerIsComputedInItsTiles(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		rows, out := separable("rows", "out")
		s := schedule(t, out, target, dense(side, side))
		assert.Equal(t, def.AtLoop, s.computeAt(rows).Kind)
		assert.Len(t, s.Choices, 1)
	})
}

func TestARowsSumIsComputedWithItsRow(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		src, total := image(halgo.Float32), halgo.NewFunc("total")
		r := halgo.NewRDom("r", src.Bounds()[0])
		total.Ref(y).Accumulate("+", src.At(r.X(), y))
		s := schedule(t, define("out", src.At(x, y).Div(total.At(y))), target, dense(side, side))
		assert.Equal(t, def.AtLoop, s.computeAt(total).Kind)
		assert.Len(t, s.Choices, 1)
	})
}

func TestACostlyTableIsStoredWhole(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		table, level := halgo.NewFunc("table"), halgo.Cast(halgo.Float32, x)
		table.Ref(x).Set(halgo.Pow(halgo.Log(level.Add(2)), halgo.Exp(level.Div(256))))
		out := define("out", table.At(halgo.Cast(halgo.Int32, image(halgo.UInt8).At(x, y))))
		assert.NotEqual(t, def.Inlined, schedule(t, out, target, dense(side, side)).computeAt(table).Kind)
	})
}

func TestATableIsNotComputedAgainForEachRow(t *testing.T) {
	src, counts, table := image(halgo.UInt8), halgo.NewFunc("counts"), halgo.NewFunc("table")
	r := halgo.NewRDom("r", src.Bounds()...)
	counts.Ref(x).Set(0)
	counts.Ref(halgo.Cast(halgo.Int32, src.At(r.X(), r.Y()))).Accumulate("+", 1)
	table.Ref(x).Set(halgo.Cast(halgo.UInt8, counts.At(x).Mul(255).Div(src.Width())))
	out := define("out", table.At(halgo.Cast(halgo.Int32, src.At(x, y))))
	assert.Contains(t, schedule(t, out, halgo.HostTarget(), dense(side, side)).Source, "table.compute_at(out, y_t)")
}

func TestInterleavedChannelsAreReadInOneSweep(t *testing.T) {
	src, c, planes := halgo.NewImageParam(halgo.UInt8, 3, "src"), halgo.NewVar("c"), halgo.NewFunc("planes")
	planes.Ref(x, y, c).Set(halgo.Cast(halgo.Float32, src.At(c, x, y)))
	layouts := []halgo.Layout{dense(3, side, side), dense(side, side, 3)}
	written, err := planes.Pipeline().ApplyAutoSchedule(halgo.HostTarget(), layouts, nil)
	require.NoError(t, err)
	assert.Contains(t, written.Source, ".unroll(c_u)")
}

func TestAHistogramIsCountedInPrivateCopies(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		src, counts := image(halgo.UInt8), halgo.NewFunc("counts")
		r := halgo.NewRDom("r", src.Bounds()...)
		counts.Ref(x).Set(0)
		counts.Ref(halgo.Cast(halgo.Int32, src.At(r.X(), r.Y()))).Accumulate("+", 1)
		s := schedule(t, counts, target, dense(256))
		assert.Contains(t, s.Source, ".rfactor(")
		assert.NotEmpty(t, s.parallelUpdates())
	})
}

func TestAScanOfNoKnownOperatorKeepsItsOrder(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		src := image(halgo.Float32)
		scan, r := define("scan", src.At(x, y)), halgo.NewRDom("r", halgo.Range{Min: 1, Extent: src.Height().Sub(1)})
		scan.Ref(x, r.X()).Set(scan.At(x, r.X()).Add(halgo.Abs(scan.At(x, r.X().Expr().Sub(1)))))
		s := schedule(t, scan, target, dense(side, side))
		require.Len(t, s.parallelUpdates(), 1)
		for _, loop := range s.parallelUpdates()[0].Loops {
			assert.False(t, loop.Var.Reduction && loop.Kind != ir.Serial && loop.Kind != ir.Unrolled, loop)
		}
	})
}

func TestEachTaskKeepsWholeTables(t *testing.T) {
	src, tables := image(halgo.UInt8), define("tables", 0)
	r := halgo.NewRDom("r", src.Bounds()[0])
	place := halgo.Cast(halgo.Int32, src.At(r.X(), y))
	tables.Ref(place, y).Set(tables.At(halgo.Clamp(place.Sub(1), 0, 255), y).Add(1))
	s := schedule(t, define("out", tables.At(x, y)), halgo.HostTarget(), dense(256, side))
	require.Len(t, s.parallelUpdates(), 1)
	assert.False(t, slices.ContainsFunc(s.parallelUpdates()[0].Loops, func(l def.Loop) bool {
		return l.Kind == ir.Vectorized
	}), s.Source)
	assert.NotContains(t, s.Source, "reorder_storage")
}

func TestAMirroredEdgeThatALoopRereadsIsStored(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		src := image(halgo.UInt8)
		edge, r := halgo.MirrorImage(src), halgo.NewRDom("r", halgo.Range{Min: 0, Extent: 40})
		step := halgo.Cast(halgo.Int32, src.At(r.X(), 0))
		out := define("out", halgo.Maximum(edge.At(x.Expr().Add(step), y.Expr().Add(step))))
		assert.NotEqual(t, def.Inlined, schedule(t, out, target, dense(side, side)).computeAt(edge).Kind)
	})
}

func TestEveryPickLowersAndTheyDiffer(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		sources := map[string]bool{}
		for pick, count := 0, 1; pick <= count; pick++ { // the last is out of range
			_, out := separable("rows", "out")
			s := schedule(t, out, target, dense(side, side), pick)
			sources[s.Source], count = true, s.Choices[0]
			callable, err := out.Pipeline().JIT(target)
			require.NoError(t, err)
			require.NoError(t, callable.Check(runtime.Options{}), s.Source)
		}
		assert.Greater(t, len(sources), 4)
	})
}

// alternativesOf gives the schedules that differ from a pipeline's own in one choice.
func alternativesOf(t *testing.T, target halgo.Target, output halgo.Layout, build func() halgo.Func) (all []scheduled) {
	for place := range schedule(t, build(), target, output).Alternatives {
		pipeline := build().Pipeline()
		written, err := pipeline.ApplyAutoSchedule(target, []halgo.Layout{dense(side, side), output}, nil, place)
		require.NoError(t, err)
		graph, err := pipeline.Snapshot()
		require.NoError(t, err)
		all = append(all, scheduled{written, graph.Funcs})
	}
	return all
}

func TestTheAlternativesPutAFuncInEachPlace(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		var rows halgo.Func
		places := map[def.LevelKind]bool{}
		build := func() halgo.Func {
			edge := halgo.RepeatEdge(image(halgo.Float32))
			rows = define("rows", halgo.Exp(edge.At(x, y).Add(edge.At(x.Expr().Add(1), y))))
			return define("out", rows.At(x, y).Add(rows.At(x, y.Expr().Add(1))).Add(rows.At(x, y.Expr().Add(2))))
		}
		for _, s := range alternativesOf(t, target, dense(side, side), build) {
			places[s.computeAt(rows).Kind] = true
		}
		assert.Len(t, places, 3)
	})
}

func TestTheAlternativesTakeOrLeaveARewrite(t *testing.T) {
	slides := func(s scheduled) bool { return strings.Contains(s.Source, "slide_window") }
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		for _, length := range []int{5, 21} {
			build := func() halgo.Func {
				r := halgo.NewRDom("r", halgo.Range{Min: 0, Extent: length}, halgo.Range{Min: 0, Extent: 2})
				return define("out", halgo.Sum(halgo.RepeatEdge(image(halgo.Float32)).At(x.Expr().Add(r.X()), y.Expr().Add(r.Y()))))
			}
			own := slides(schedule(t, build(), target, dense(side, side)))
			assert.True(t, slices.ContainsFunc(alternativesOf(t, target, dense(side, side), build), func(s scheduled) bool {
				return slides(s) != own
			}), "a window of %d, which slides: %v", length, own)
		}
	})
}

func TestNoAlternativeLetsThePartsOfAProductOverflow(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		build := func() halgo.Func {
			r := halgo.NewRDom("r", halgo.Range{Min: 0, Extent: side})
			return define("out", halgo.Product(image(halgo.Float32).At(r.X(), y)))
		}
		all := alternativesOf(t, target, dense(1, side), build)
		require.NotEmpty(t, all)
		for _, s := range all {
			assert.Contains(t, s.Source, "sweep_with")
		}
	})
}

func TestNamesDoNotDecideTheSchedule(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		directives := func(rows, out string) []string {
			_, f := separable(rows, out)
			source := schedule(t, f, target, dense(side, side)).Source
			return regexp.MustCompile(`\.\w+|\b\d+\b`).FindAllString(source, -1)
		}
		assert.Equal(t, directives("a", "b"), directives("histogram", "softmax"))
	})
}

func TestAnyNamesGiveValidPython(t *testing.T) {
	python, err := exec.LookPath("python3")
	if err != nil {
		t.Skip("needs python3")
	}
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		var sources strings.Builder
		names := []string{"hl", "pipeline", "class", "None", "3d", "a b", "a\"'\\\n", "é😀", "\xff", "__", "x"}
		for _, name := range names {
			v, f := halgo.NewVar(name), halgo.NewFunc(name)
			f.Ref(v, y).Set(image(halgo.Float32).At(v, y))
			fmt.Fprintln(&sources, schedule(t, f, target, dense(side, side)).Source)
		}
		command := exec.Command(python, "-c", "import sys; compile(sys.stdin.read(), 'schedules', 'exec')")
		command.Stdin = strings.NewReader(sources.String())
		output, err := command.CombinedOutput()
		assert.NoError(t, err, string(output))
	})
}

func TestALongChainIsScheduledWithoutBeingExpanded(t *testing.T) {
	onBothTargets(t, func(t *testing.T, target halgo.Target) {
		f := halgo.RepeatEdge(image(halgo.Float32))
		for i := range 50 { // inlined, it would take 3^50 loads
			sum := f.At(x.Expr().Sub(1), y).Add(f.At(x, y.Expr().Add(1))).Add(f.At(x.Expr().Add(1), y))
			f = define(fmt.Sprint("stage", i), sum)
		}
		assert.Less(t, len(schedule(t, f, target, dense(side, side)).Choices), 25, "most stages are fused")
	})
}

func TestPipelinesThatItMustLeaveAlone(t *testing.T) {
	_, err := define("out", x).TraceStores().Pipeline().ApplyAutoSchedule(halgo.HostTarget(), nil, nil)
	assert.ErrorContains(t, err, "traces")
}

func TestDirectivesAreKeptAndTheRestIsScheduled(t *testing.T) {
	rows, out := separable("rows", "out")
	out.Parallel(y, 8)
	warning, err := out.Pipeline().PerformanceWarning()
	require.NoError(t, err)
	assert.Empty(t, warning, "two stages inlined are not many times the work")

	s := schedule(t, out, halgo.HostTarget(), dense(side, side))
	assert.Equal(t, def.Root, s.computeAt(rows).Kind)
	assert.NotContains(t, s.Source, "    out.")
}
