package lower_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/compile"
	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/internal/steps"
	"halgo/pkg/halgo"
)

// arrays is a call that has no scalars.
type arrays []plan.Layout

func (arrays) Scalar(int) uint64                  { return 0 }
func (a arrays) Dims(arg int) []plan.Dim          { return a[arg].Dims }
func (arrays) Stopped() error                     { return nil }
func (arrays) CheckAllocation(int64) error        { return nil }
func (arrays) FindExtern(string) (uintptr, error) { return 0, nil }

func dense(extents []int64) (layout plan.Layout) {
	stride := int64(1)
	for _, extent := range extents {
		layout.Dims = append(layout.Dims, plan.Dim{Extent: extent, Stride: stride})
		stride *= extent
	}
	return layout
}

// shuffler gives stages random loops whose tails are all guarded.
type shuffler struct {
	*rand.Rand
	log strings.Builder
}

func (s *shuffler) fresh(like halgo.LoopVar) halgo.LoopVar {
	name := fmt.Sprint("v", s.log.Len(), "_", s.Uint32())
	if isReduction(like) {
		return halgo.NewRVar(name)
	}
	return halgo.NewVar(name)
}

func isReduction(v halgo.LoopVar) bool { _, is := v.(halgo.RVar); return is }

func loopsOf(stage halgo.Stage) []halgo.LoopVar {
	loops := stage.Loops()
	return loops[:len(loops)-1]
}

func (s *shuffler) shuffle(stage halgo.Stage) {
	for range s.IntN(8) {
		loops := loopsOf(stage)
		if len(loops) == 0 {
			return
		}
		a, b := loops[s.IntN(len(loops))], loops[s.IntN(len(loops))]
		made := s.fresh(a)
		switch {
		case a == b || isReduction(a) != isReduction(b) || s.IntN(4) == 0:
			factor := []int{1, 2, 3, 4, 32, 100}[s.IntN(6)]
			stage.Split(a, a, made, factor, halgo.GuardWithIf)
			fmt.Fprintln(&s.log, stage.Name(), "split", a, made, factor)
		case s.IntN(3) == 0:
			stage.Reorder(a, b)
			fmt.Fprintln(&s.log, stage.Name(), "reorder", a, b)
		default:
			stage.Fuse(a, b, made)
			fmt.Fprintln(&s.log, stage.Name(), "fuse", a, b, made)
		}
	}
}

func (s *shuffler) place(producer halgo.Func, consumer halgo.Stage) {
	loops := consumer.Loops()
	at := loops[s.IntN(len(loops))]
	producer.ComputeAt(consumer.Level(at))
	fmt.Fprintln(&s.log, producer.Name(), "at", consumer.Name(), at)
}

// randomSum sums some axes of an array, of which others are flipped or stretched, through Funcs that are
// computed in each other's loops.
func (s *shuffler) randomSum() (out halgo.Func, call arrays) {
	rank := 1 + s.IntN(4)
	src := halgo.NewImageParam(halgo.Int32, rank, "src")
	var all, read, kept, summed []any
	var ranges []halgo.Range
	var given, wanted []int64
	for d := range rank {
		v, extent := halgo.NewVar(fmt.Sprint("x", d)), []int64{1, 3, 5, 17, 64, 301}[s.IntN(6)]
		stretch, index := []int{1, 1, 2, 3}[s.IntN(4)], v.Expr()
		if index = index.Div(stretch); s.IntN(4) == 0 {
			index = src.Bounds()[d].Extent.(halgo.Expr).Sub(1).Sub(index)
		}
		all, read, given = append(all, v), append(read, index), append(given, extent)
		if d > 0 && s.IntN(2) == 0 || d == 0 && s.IntN(3) > 0 {
			ranges = append(ranges, halgo.Range{Min: 0, Extent: src.Bounds()[d].Extent.(halgo.Expr).Mul(stretch)})
			summed = append(summed, nil)
		} else {
			kept, summed, wanted = append(kept, v), append(summed, v), append(wanted, extent*int64(stretch))
		}
	}
	fmt.Fprintln(&s.log, given, read, summed)
	view, total, out := halgo.NewFunc("view"), halgo.NewFunc("total"), halgo.NewFunc("out")
	view.Ref(all...).Set(src.At(read...))
	if len(ranges) > 0 {
		r := halgo.NewRDom("r", ranges...)
		for i := range ranges {
			summed[slices.Index(summed, nil)] = r.Dim(i)
		}
	}
	total.Ref(kept...).Accumulate("+", view.At(summed...))
	out.Ref(kept...).Set(total.At(kept...))
	s.shuffle(out.Stage)
	s.place(total, out.Stage)
	sum := total.Update(0)
	s.shuffle(sum)
	for range s.IntN(3) {
		if loops := slices.DeleteFunc(loopsOf(sum), func(v halgo.LoopVar) bool { return !isReduction(v) }); len(loops) > 0 {
			r := loops[s.IntN(len(loops))]
			fmt.Fprintln(&s.log, sum.Name(), "rfactor", r)
			partial := sum.RFactor(halgo.Preserved{RVar: r.(halgo.RVar), Var: s.fresh(x).(halgo.Var)})
			wrapper := partial.In().ComputeRoot()
			s.shuffle(wrapper.Stage)
			s.place(partial, wrapper.Stage)
			sum = partial.Update(0)
			s.shuffle(sum)
		}
	}
	if s.IntN(2) == 0 {
		s.place(view, sum)
		s.shuffle(view.Stage)
	}
	return out, arrays{dense(given), dense(wanted)}
}

func TestGuardedLoopsTouchOnlyWhatIsDefined(t *testing.T) {
	for seed := range uint64(500) {
		s := &shuffler{Rand: rand.New(rand.NewPCG(seed, 0))}
		out, call := s.randomSum()
		graph, err := out.Pipeline().Snapshot()
		require.NoError(t, err)
		pipeline, err := compile.New(graph, graph.Inputs, compile.Options{})
		require.NoError(t, err)
		program, err := pipeline.Specialize(context.Background(), plan.Request{Layouts: call, Retry: ir.RetryWide})
		require.NoError(t, err)
		_, err = steps.NewPlan(program).Resolve(call, nil)
		assert.NoError(t, err, "seed %d:\n%s", seed, &s.log)
	}
}
