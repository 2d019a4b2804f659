package arith

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/ir"
)

// world makes random expressions over three variables and a table, and evaluates them.
type world struct {
	random  *rand.Rand
	w, x, y *ir.Expr // 1 <= w <= 40, a multiple of 4; 0 <= x < w; y is anything
	tables  []*ir.Buffer
	values  map[*ir.Expr]int64
}

var integerTypes = []ir.Type{ir.Int32, ir.Int32, ir.Int64, ir.UInt8, ir.Int8, ir.Int16, ir.UInt32, ir.UInt64}

func newWorld(seed uint64) *world {
	pool := ir.NewPool()
	s := &world{random: rand.New(rand.NewPCG(seed, 1))}
	s.w = pool.Variable("w", ir.Int32, ir.Known{Min: ir.Int(1), Max: ir.Int(40), Modulus: 4})
	s.y = pool.Variable("y", ir.Int32, ir.Known{})
	s.x = pool.Variable("x", ir.Int32, ir.Known{Min: ir.Int(0), Max: Plus(s.w, -1)})
	for _, t := range integerTypes {
		s.tables = append(s.tables, pool.Buffer("table", t, ir.External))
	}
	return s
}

func (s *world) shuffle() {
	w := 4 + 4*s.random.Int64N(10)
	s.values = map[*ir.Expr]int64{s.w: w, s.x: s.random.Int64N(w), s.y: s.random.Int64N(61) - 30}
}

func (s *world) index(depth int) *ir.Expr {
	small := ir.Int(s.random.Int64N(17) - 6)
	if depth == 0 {
		return []*ir.Expr{s.x, s.x, s.y, s.w, small}[s.random.IntN(5)]
	}
	a, b := s.index(depth-1), s.index(s.random.IntN(depth))
	switch choice := s.random.IntN(15); choice {
	case 0, 1, 2:
		return ir.Apply([]ir.Op{ir.OpMul, ir.OpDiv, ir.OpMod}[choice], a, small)
	case 3:
		return ir.Apply(ir.OpSelect, s.condition(a, b), s.index(depth-1), b)
	case 4:
		return ir.Apply(ir.OpLikely, a)
	case 5:
		return ir.Apply([]ir.Op{ir.OpDiv, ir.OpMod, ir.OpMul, ir.OpAnd}[s.random.IntN(4)], a, s.index(0))
	case 14: // a value against its own quotient or remainder
		coarse := ir.Apply([]ir.Op{ir.OpDiv, ir.OpMod}[s.random.IntN(2)], a, ir.Int(4))
		return ir.Apply(ir.OpSub, ir.Apply(ir.OpMul, coarse, small), ir.Apply(ir.OpDiv, a, ir.Int(1+s.random.Int64N(2))))
	default:
		return ir.Apply([]ir.Op{ir.OpAdd, ir.OpSub, ir.OpMin, ir.OpMax}[choice%4], a, b)
	}
}

func (s *world) condition(a, b *ir.Expr) *ir.Expr {
	return ir.Apply(ir.OpEQ+ir.Op(s.random.IntN(6)), a, b)
}

// data makes arithmetic on loaded values, which wraps.
func (s *world) data(t ir.Type, depth int) *ir.Expr {
	table := s.tables[s.random.IntN(len(s.tables))]
	if depth == 0 {
		return ir.Cast(t, ir.Load(table, s.index(0)))
	}
	a, b := s.data(t, depth-1), s.data(t, s.random.IntN(depth))
	if s.random.IntN(2) == 0 {
		b = ir.Number(t, []int64{0, 1, 2, 3, 7, 8, 100, 255, -1, -4, 1 << 30}[s.random.IntN(11)])
	}
	switch s.random.IntN(8) {
	case 0:
		return ir.Cast(t, s.data(table.Type, depth-1))
	case 1:
		return ir.Apply(ir.OpSelect, s.condition(a, b), a, b)
	}
	ops := []ir.Op{
		ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpDiv, ir.OpMod, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpOr, ir.OpShl, ir.OpShr,
	}
	return ir.Apply(ops[s.random.IntN(len(ops))], a, b)
}

func (s *world) eval(e *ir.Expr) int64 {
	args := ir.Map(e.Args, func(arg *ir.Expr) ir.Value { return ir.Value(s.eval(arg)) })
	switch e.Op {
	case ir.OpVar:
		return s.values[e]
	case ir.OpLoad:
		edges := []ir.Value{e.Type.Lowest(), e.Type.Highest(), 0, 1, ir.IntValue(e.Type, args[0].Int()*0x2545F4914F6CDD1D)}
		return edges[floorMod(args[0].Int(), 5)].Int()
	}
	value, _ := ir.Fold(e, args)
	return value.Int()
}

func TestSimplifyAndFactsAgreeWithEvaluation(t *testing.T) {
	for seed := range uint64(12000) {
		s := newWorld(seed)
		e := s.index(4)
		if seed%2 == 1 {
			e = s.data(integerTypes[s.random.IntN(len(integerTypes))], 3)
		}
		simple := Simplify(e)
		lo, hi := LowerBound(simple), UpperBound(simple)
		modulus, remainder := Modulus(simple)
		for range 12 {
			s.shuffle()
			want := s.eval(e)
			if got := s.eval(simple); got != want {
				require.Equal(t, want, got, "seed %d: %v became %v", seed, e, simple)
			}
			inRange := lo <= want && want <= hi || e.Type == ir.UInt64 && want < 0 && hi == Infinity
			aligned := modulus == 0 && want == remainder || modulus > 0 && floorMod(want, modulus) == remainder
			if !inRange || !aligned {
				require.Failf(t, "wrong fact", "seed %d: %v is %d; range [%d, %d], %d mod %d", seed, simple, want, lo, hi,
					remainder, modulus)
			}
		}
	}
}

func TestBoundsCoverEveryValue(t *testing.T) {
	for seed := range uint64(6000) {
		s := newWorld(seed)
		e := Simplify(s.index(4))
		if seed%3 == 0 {
			e = Simplify(ir.Apply(ir.OpAdd, s.index(2), s.data(ir.Int32, 2)))
		}
		if !Trusted(e) {
			continue
		}
		bounds := Bounds(e, s.x, Interval{ir.Int(0), Plus(s.w, -1)})
		for range 12 {
			s.shuffle()
			value := s.eval(e)
			s.values[s.x] = 1 << 20
			if bounds.Min != nil && s.eval(bounds.Min) > value || bounds.Max != nil && s.eval(bounds.Max) < value {
				require.Failf(t, "out of bounds", "seed %d: %v is %d, outside %v", seed, e, value, bounds)
			}
		}
	}
}

func TestSolutionsAndTrendsHold(t *testing.T) {
	solved := 0
	for seed := range uint64(4000) {
		s := newWorld(seed)
		e := Simplify(s.index(3))
		solution, ok := Solve(e, s.y)
		trend := TrendOf(e, s.y)
		for range 12 {
			s.shuffle()
			y, value := s.values[s.y], s.eval(e)
			if ok && s.eval(solution.Given) == 1 && (solution.Min == nil || s.eval(solution.Min) <= y) &&
				(solution.Max == nil || y <= s.eval(solution.Max)) {
				solved++
				require.LessOrEqual(t, value, int64(0), "seed %d", seed)
			}
			s.values[s.y]++
			step := s.eval(e) - value
			require.True(t, (step <= 0 || trend&Rising != 0) && (step >= 0 || trend&Falling != 0), "seed %d", seed)
		}
	}
	assert.Greater(t, solved, 5000)
}

func TestTermsThatMoveTogetherCancel(t *testing.T) {
	s := newWorld(0)
	clamped := func(offset int64) *ir.Expr { return Clamp(Plus(s.y, offset), ir.Int(0), s.w) }
	assert.EqualValues(t, 4, UpperBound(Sub(clamped(2), clamped(-2))))
	assert.EqualValues(t, 2, UpperBound(Sub(Div(Plus(s.y, 3), ir.Int(2)), Div(s.y, ir.Int(2)))))
	assert.Same(t, clamped(-1), Min(clamped(1), clamped(-1)))
	assert.Same(t, s.x, Clamp(s.x, ir.Int(0), Plus(s.w, -1)))
	assert.True(t, Mod(Add(s.w, Plus(Times(s.y, 8), 3)), ir.Int(4)).Is(3))
}

func TestAQuotientDropsTermsThatCannotChangeIt(t *testing.T) {
	pool := ir.NewPool()
	n := pool.Variable("n", ir.Int32, ir.Known{})
	lane := pool.Variable("lane", ir.Int32, ir.Known{Min: ir.Int(0), Max: ir.Int(7)})
	element := Add(Times(n, 8), lane)
	assert.Same(t, Div(n, ir.Int(4)), Div(element, ir.Int(32)))
	assert.Same(t, Div(Plus(n, -1), ir.Int(4)), Div(Plus(element, -8), ir.Int(32)))
	assert.NotSame(t, Div(n, ir.Int(4)), Div(Plus(element, 1), ir.Int(32)), "the last lane may be in the next word")
}

func TestSumIsWhatAddingInTurnGives(t *testing.T) {
	for seed := range uint64(2000) {
		s := newWorld(seed)
		want, parts := ir.Int(5), []Term(nil)
		for range 4 {
			part := Term{Simplify(s.index(2)), s.random.Int64N(7) - 3}
			want, parts = Add(want, Times(part.Atom, part.Coefficient)), append(parts, part)
		}
		got := Sum(ir.Int32, 5, parts...)
		require.True(t, ir.Equal(want, got), "seed %d: %v, not %v", seed, got, want)
	}
	s := newWorld(0)
	assert.Same(t, Times(Times(s.y, 1<<20), 1<<20), Sum(ir.Int32, 0, Term{Times(s.y, 1<<20), 1 << 20}))
}
