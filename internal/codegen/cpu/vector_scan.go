package cpu

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// A serial loop that keeps a running sum of integers along a row gives the same in any order. It runs in vectors, each
// of which adds up its own lanes and takes a carry from the last.

// runningTotal is the intrinsic for each lane's sum of all the terms so far.
const runningTotal = "running total"

// termOfRunningSum recognises a loop around sums[i] = sums[i - 1] + term, and gives the term and that load; or nil.
func termOfRunningSum(loop *ir.For, s *ir.Store) (term, previous *ir.Expr) {
	offset := s.Index[0]
	if t := s.Buffer.Type; s.Atomic || !t.IsInteger() || t.Bits != 32 || s.Value.Has(ir.HasEffect) ||
		!codegen.IsPure(offset) || !arith.Sub(arith.Substitute(offset, loop.Var, arith.Plus(loop.Var, 1)), offset).Is(1) {
		return nil, nil
	}
	previous = ir.Load(s.Buffer, arith.Plus(offset, -1))
	if term = withoutAddend(s.Value, previous); term == nil || slices.ContainsFunc(ir.Loads(term), func(e *ir.Expr) bool {
		return e.Buffer() == s.Buffer && e.Args[0] != offset
	}) {
		return nil, nil
	}
	return term, previous
}

// withoutAddend is the rest of a short sum, or nil if that lacks the addend.
func withoutAddend(sum, addend *ir.Expr) *ir.Expr {
	const deepest = 32
	if sum == addend {
		return ir.Number(sum.Type, 0)
	} else if sum.Op != ir.OpAdd && sum.Op != ir.OpSub || sum.Depth() > deepest {
		return nil
	}
	if sum.Op == ir.OpAdd && sum.Args[1] == addend {
		return sum.Args[0]
	} else if rest := withoutAddend(sum.Args[0], addend); rest != nil {
		return ir.Apply(sum.Op, rest, sum.Args[1])
	}
	return nil
}

// runningSum prints as many whole vectors as such a loop has, and gives the loop that is left.
func (f *function) runningSum(loop *ir.For) *ir.For {
	const fewestVectors = 2
	stmts, lanes := codegen.Flatten(loop.Body), int64(f.isa.vectorBytes()/ir.Int32.Bytes())
	if f.enclosing != nil || len(stmts) != 1 || !codegen.IsPure(loop.Min) || !codegen.IsPure(loop.Max) {
		return loop
	}
	store, ok := stmts[0].(*ir.Store)
	if !ok || iterations(loop) < float64(fewestVectors*lanes) {
		return loop
	}
	term, previous := termOfRunningSum(loop, store)
	if term == nil {
		return loop
	}
	pool, t := loop.Var.Pool(), store.Buffer.Type
	turns := arith.Max(arith.Div(arith.Plus(arith.Sub(loop.Max, loop.Min), 1), ir.Int(lanes)), ir.Int(0))
	turn, lane := pool.Variable("turn", ir.Int32, ir.Known{Min: ir.Int(0), Max: arith.Plus(turns, -1)}),
		counter(pool, int(lanes))
	inLane := arith.Substituter(map[*ir.Expr]*ir.Expr{
		loop.Var: arith.Add(arith.Add(loop.Min, arith.Times(turn, lanes)), lane),
	})
	index, term := []*ir.Expr{inLane(store.Index[0])}, inLane(term)
	if f.fittingLanes(lane, store.With(index, term), int(lanes)) < int(lanes) {
		return loop
	}
	body := store.With(index, codegen.Intrinsic(runningTotal, t, term, lane))
	vectors := &ir.For{Var: turn, Min: ir.Int(0), Max: arith.Plus(turns, -1), Body: body}
	f.Nest(codegen.BranchScope, codegen.Inline("if (%s > 0)", f.Scalar(turns)).Text, func() {
		ctype := f.sizedVector(t, int(lanes))
		f.carry = f.Here(f.NewName("carry"), true)
		f.Line("%s %s = (u32)%s - (%[1]s){0};", ctype, f.carry, f.Scalar(arith.Substitute(previous, loop.Var, loop.Min)))
		f.Repeat("", turn, value{Text: "0"}, f.Scalar(vectors.Max), body, func() { f.runChunk(lane, int(lanes), body) })
	})
	return &ir.For{Var: loop.Var, Min: arith.Add(loop.Min, arith.Times(turns, lanes)), Max: loop.Max, Body: loop.Body}
}

// addRunning prints [runningTotal]: within each segment first, where shifts are cheap.
func (f *function) addRunning(t ir.Type, sums value) value {
	lanes, zero := f.chunk.lanes, f.broadcast(t, value{Text: "0"})
	for half := 1; half < lanes; half *= 2 {
		sums = f.defineVector(t, "%s + %s", sums, f.shuffle(t, lanes, zero, sums, sequence(lanes, func(i int) int {
			switch inSegment := segmentBytes / t.Bytes(); {
			case half < inSegment && i%inSegment >= half:
				return lanes + i - half
			case half < inSegment: // the end of the zeros' segment, as in one shift of both
				return i + inSegment - half
			case i&half != 0:
				return lanes + i/half*half - 1
			}
			return i
		})))
	}
	totals := f.Pin(f.vectorType(t), "%s + %s", sums, f.carry)
	f.Line("%s += %s;", f.carry, f.shuffle(t, lanes, sums, sums, slices.Repeat([]int{lanes - 1}, lanes)))
	return totals
}
