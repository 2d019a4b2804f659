package halgo_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/interp"
	hl "halgo/pkg/halgo"
)

func TestUpdatesRunInOrder(t *testing.T) {
	source := hl.NewImageParam(hl.Int32, 1, "source")
	r, k := hl.NewRDom("r", source.Bounds()...), hl.NewRDom("k", hl.Range{Min: 1, Extent: 3})
	f := hl.NewFunc("cumulative")
	f.Ref(source.At(r)).Accumulate("+", 1)
	f.Ref(k).Accumulate("+", f.At(k.Expr().Sub(1)))
	assert.Equal(t, []int32{1, 3, 3, 6, 0}, interpret(t, f, 0, 5, row(-2, []int32{3, 1, 0, 3, 1, 3})))
}

func TestWhereGuardsReadsAndMayUsePureVars(t *testing.T) {
	source, r := hl.NewImageParam(hl.Int32, 1, "source"), box(100)
	r.Where(r.Expr().LE(vx))
	f := defined("f", hl.Sum(source.At(r)))
	input := row(0, []int32{5, 6, 7})
	assert.Equal(t, []int32{5, 11, 18}, interpret(t, f, 0, 3, input))
	_, err := tryInterpret(t, f.Pipeline(), 0, 4, input)
	assert.ErrorContains(t, err, `"source" is read at [3]`)
}

func TestTupleUpdateReadsBeforeItWrites(t *testing.T) {
	f := defined("f", vx, 10)
	f.Ref(vx).Set(f.Ref(vx).Element(1), f.Ref(vx).Element(0))
	f.Ref(1).SetElement(1, -1)
	f.Ref(vx).SetElement(0, hl.Select(vx.Expr().EQ(2), 7, hl.Apply("undef", hl.Int32)))
	assert.Equal(t, []int32{10, 10, 7, 0, -1, 2}, interpret(t, f, 0, 3))
}

func TestInlineReductions(t *testing.T) {
	r, outer := box(5), box(3)
	wave := r.Expr().Add(vx).Mod(3)
	located, err := hl.Reduce("argmax", wave, hl.RDom{}, hl.Func{})
	require.NoError(t, err)
	inner, err := hl.Reduce("sum", r.Expr().Mul(outer), r, hl.Func{})
	require.NoError(t, err)
	f := defined("f", located[0], located[1], hl.Minimum(wave.Add(4)), hl.Product(wave.Add(1)), hl.Sum(inner[0]))
	assert.Equal(t, []int32{2, 1, 2, 2, 4, 4, 12, 36, 30, 30}, interpret(t, f, 0, 2))
}

func TestImplicitVars(t *testing.T) {
	g := hl.NewFunc("g")
	g.Ref(vx, vy).Set(vx.Expr().Mul(10).Add(vy))
	slice := hl.Lambda(g.At(4, hl.Placeholder))
	assert.Equal(t, []hl.Var{hl.ImplicitVar(0)}, slice.Vars())
	assert.Equal(t, []int32{40, 41}, interpret(t, slice, 0, 2))
}

func TestBoundaryConditions(t *testing.T) {
	source := hl.NewImageParam(hl.Int32, 1, "source")
	for f, want := range map[hl.Func][]int32{
		hl.RepeatEdge(source):          {1, 1, 1, 1, 1, 2, 3, 3, 3, 3},
		hl.RepeatImage(source):         {3, 1, 2, 3, 1, 2, 3, 1, 2, 3},
		hl.MirrorImage(source):         {3, 3, 2, 1, 1, 2, 3, 3, 2, 1},
		hl.MirrorInterior(source):      {1, 2, 3, 2, 1, 2, 3, 2, 1, 2},
		hl.ConstantExterior(source, 9): {9, 9, 9, 9, 1, 2, 3, 9, 9, 9},
	} {
		assert.Equal(t, want, interpret(t, f, 1, 10, row(5, []int32{1, 2, 3})), f.Name())
	}
	assert.Equal(t, []int32{4, 4, 4}, interpret(t, hl.MirrorInterior(source), -1, 3, row(0, []int32{4})))
}

func TestRandomNumbers(t *testing.T) {
	const count = 4000
	percent := func() hl.Expr { return hl.Cast(hl.Int32, hl.Apply("random_float").Mul(100)) }
	one := percent()
	f := defined("f", one, one, percent())
	values := interpret(t, f, 0, count)
	assert.Equal(t, values, interpret(t, f, 0, count))
	assert.Equal(t, values[:count], values[count:2*count])
	assert.NotEqual(t, values[:count], values[2*count:])
	var histogram [100]int
	for _, value := range values[:count] {
		histogram[value]++
	}
	for _, seen := range histogram {
		assert.InDelta(t, count/100, seen, 30)
	}
}

func TestPrintRequireAndCancellation(t *testing.T) {
	f := defined("f", hl.Apply("print_when", vx.Expr().EQ(1),
		hl.Apply("require", vx.Expr().LT(2), vx, "is large"), "of", 0.5))
	graph, err := f.Pipeline().Snapshot()
	require.NoError(t, err)
	var printed []string
	err = interp.Run(t.Context(), graph, []interp.Arg{row(0, make([]int32, 3))}, func(text string) {
		printed = append(printed, text)
	})
	assert.EqualError(t, err, "Requirement Failed: (false) 2 is large")
	assert.Equal(t, []string{"1 of 0.500000\n"}, printed)

	graph, err = defined("long", hl.Sum(box(1<<30, 1<<30).X())).Pipeline().Snapshot()
	require.NoError(t, err)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, interp.Run(cancelled, graph, []interp.Arg{row(0, make([]int32, 1))}, nil), context.Canceled)
}

func TestIllegalDefinitions(t *testing.T) {
	fresh := func() hl.Func { return hl.NewFunc("f") }
	for want, attempt := range map[string]func(one hl.Func) error{
		`Undefined variable "y"`:      func(hl.Func) error { return fresh().Ref(vx).Set(vy).Err() },
		"Reduction domain referenced": func(hl.Func) error { return fresh().Ref(vx).Set(box(2)).Err() },
		`both have the name "x"`:      func(hl.Func) error { return fresh().Ref(vx, vx).Set(1).Err() },
		"is not a Var":                func(hl.Func) error { return fresh().Ref(0).Set(1).Err() },
		"has not yet been defined":    func(hl.Func) error { return fresh().At(vx).Err() },
		"the placeholder symbol":      func(hl.Func) error { return fresh().Ref(vx).Set(hl.ImplicitVar(0)).Err() },
		"was called with 2 arguments": func(f hl.Func) error { return f.At(vx, vy).Err() },
		"Implicit cast from float32":  func(f hl.Func) error { return f.At(0.5).Err() },
		"Number of tuple elements":    func(f hl.Func) error { return f.Ref(vx).Set(1, 2).Err() },
		"has type float32, but pure":  func(f hl.Func) error { return f.Ref(vx).Set(1.5).Err() },
		"recursive references":        func(f hl.Func) error { return f.Ref(vx).Set(f.At(vx.Expr().Add(1))).Err() },
		"Multiple reduction domains":  func(f hl.Func) error { return f.Ref(box(2)).Set(box(2)).Err() },
		"may not depend on a free":    func(hl.Func) error { return box(vx).Err() },
		"may not depend on a call": func(f hl.Func) error {
			return fresh().Ref(box(f.At(0))).Accumulate("+", 1).Err()
		},
		"must reference a reduction": func(hl.Func) error { return hl.Sum(vx).Err() },
		"multidimensional RDom":      func(hl.Func) error { return box(2, 2).Expr().Err() },
		"the limit is 16":            func(hl.Func) error { return hl.NewImageParam(hl.Int32, 17, "").Width().Err() },
		"a []int is not an operand":  func(hl.Func) error { return hl.Max(1, []int{}).Err() },
		"zero handle":                func(hl.Func) error { return hl.Func{}.ComputeRoot().Vectorize(vx, 4).Err() },
		"only hold values of type uint8": func(hl.Func) error {
			return hl.NewTypedFunc("", []hl.Type{hl.UInt8}, 1).Ref(vx).Set(1).Err()
		},
		"cannot be given a new update":    func(f hl.Func) error { defined("g", f.At(vx)); return f.Ref(0).Set(2).Err() },
		"cannot be given a new predicate": func(f hl.Func) error { r := box(2); f.Ref(r).Set(2); return r.Where(true).Err() },
	} {
		assert.ErrorContains(t, attempt(defined("f", 1)), want)
	}
}

func TestAnErrorSticksUntilTakenAndChangesNothing(t *testing.T) {
	f := hl.NewFunc("f")
	require.Error(t, f.Ref(vx).Accumulate("+", vy).TakeErr())
	assert.False(t, f.Defined())
	f.Ref(vx).Set(vx)
	g := defined("g", f.At(vx))
	f.Tile(hl.Axis{Var: vx, Inner: vu, Factor: 2}, hl.Axis{Var: vy, Inner: vv, Factor: 2})
	_, err := g.Pipeline().Snapshot()
	assert.ErrorContains(t, err, "could not find split dimension: y")
	assert.Equal(t, err, f.TakeErr())
	assert.Equal(t, "Vars: x __outermost\n", f.ArgumentList())
	assert.Equal(t, []int32{0, 1}, interpret(t, g, 0, 2))
}

func TestConcurrentUse(t *testing.T) {
	source := hl.NewImageParam(hl.Int32, 1, "source")
	shared := defined("shared", source.At(vx))
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			f := defined("f", shared.At(vx).Add(i))
			shared.In(f).ComputeRoot()
			source.Dim(0).SetEstimate(0, 10+i)
			got, err := tryInterpret(t, f.Pipeline(), 0, 1, row(0, []int32{100}))
			assert.NoError(t, err)
			assert.Equal(t, []int32{int32(100 + i)}, got)
		})
	}
	group.Wait()
}
