package idiom

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// fixture has an array f to update, and numbers that do not depend on it.
type fixture struct {
	f       *ir.Buffer
	a, b, r *ir.Expr
}

func newFixture() fixture {
	pool := ir.NewPool()
	number := func(name string) *ir.Expr { return pool.Variable(name, ir.Int32, ir.Known{}) }
	return fixture{pool.Buffer("f", ir.Int32, ir.Heap), number("a"), number("b"), number("r")}
}

func (x fixture) update(place, value *ir.Expr) *Update {
	u := OfStore(&ir.Store{Buffer: x.f, Index: []*ir.Expr{place}, Value: value})
	u.Counters = []*ir.Expr{x.r}
	return u
}

func TestAFoldHoldsTheOldValueOnce(t *testing.T) {
	x := newFixture()
	old, other := ir.Load(x.f, x.r), ir.Load(x.f, x.a)
	fold, ok := x.update(x.r, ir.Sub(ir.Add(x.a, old), x.b)).Fold(0)
	require.True(t, ok)
	assert.Equal(t, ir.OpAdd, fold.Op)
	assert.Same(t, arith.Sub(x.a, x.b), arith.Simplify(fold.Operand))
	for _, value := range []*ir.Expr{
		ir.Sub(x.a, old), ir.Add(old, old), ir.Add(old, other), ir.Max(ir.Add(old, x.a), x.b), x.a,
	} {
		assert.Nil(t, x.update(x.r, value).Monoid(), "%v", value)
	}
}

func TestAddingLooksThroughConditions(t *testing.T) {
	x := newFixture()
	old := ir.Load(x.f, x.r)
	assert.True(t, x.update(x.r, ir.Select(arith.LT(x.a, x.b), ir.Add(old, x.a), old)).Adds(0))
	assert.False(t, x.update(x.r, ir.Select(arith.LT(old, x.b), ir.Add(old, x.a), old)).Adds(0))
}

func TestAScanKnowsWhichReadsSeeEarlierIterations(t *testing.T) {
	x := newFixture()
	unbounded := func(index []*ir.Expr) []arith.Interval { return make([]arith.Interval, len(index)) }
	place := arith.Sub(x.a, x.r)
	before, old := ir.Load(x.f, arith.Plus(place, 1)), ir.Load(x.f, place)
	scan := x.update(place, ir.Add(before, old)).Scan(unbounded)
	require.NotNil(t, scan)
	assert.Equal(t, []Axis{{0, -1, x.a}}, scan.Axes)
	assert.Equal(t, map[*ir.Expr][]int64{before: {-1}}, scan.Earlier)
	assert.Nil(t, x.update(place, ir.Load(x.f, x.b)).Scan(unbounded))
	assert.Nil(t, x.update(x.a, old).Scan(unbounded))
}

func TestAWindowsTermsMoveWithOneVariable(t *testing.T) {
	x := newFixture()
	old, twice := ir.Load(x.f, x.a), ir.Mul(x.a, ir.Int(2))
	window := func(term *ir.Expr) *Window { return x.update(x.a, ir.Max(old, term)).Window(x.r) }
	for stride, place := range map[int64]*ir.Expr{1: ir.Add(x.r, x.a), -1: ir.Sub(x.a, x.r), 2: ir.Add(twice, x.r)} {
		found := window(ir.Xor(place, ir.Add(place, x.b)))
		require.NotNil(t, found, "%v", place)
		assert.Equal(t, stride, found.Stride)
	}
	for _, term := range []*ir.Expr{x.a, x.r, x.b, ir.Mul(x.a, x.r), ir.Xor(ir.Add(x.a, x.r), ir.Sub(x.a, x.r))} {
		assert.Nil(t, window(term), "%v", term)
	}
}
