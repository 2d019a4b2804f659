package cpu

import (
	"math"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// Atomic updates that add all the lanes of a vector to one element. Over a run of those the lanes are kept apart, and
// are added up once at its end.

// laneSums is the vectors of such a run.
type laneSums struct {
	declare func(format string, args ...any) // ahead of the run
	open    []laneSum
}

// laneSum is a vector whose lanes are to be added to the element of a store.
type laneSum struct {
	store  *ir.Store
	vector value
	t      ir.Type
	lanes  int
}

// sumInLanes prints the first statements if they are such a run, and returns how many.
func (f *function) sumInLanes(stmts []ir.Stmt) (count int) {
	for f.sums == nil && f.enclosing == nil && count < len(stmts) && f.onlyAddsLanes(stmts[count]) {
		count++
	}
	run := ir.Block(stmts[:count])
	if count == 0 || len(codegen.EffectsOf(run).Writes) > 1 {
		return 0
	}
	f.sums = &laneSums{declare: f.Ahead()}
	f.Nest(codegen.PlainScope, "", func() { f.Stmt(run) })
	open := f.sums.open
	f.sums = nil
	for _, sum := range open {
		f.BeginStatement()
		sum.vector = f.Pin(f.sizedVector(sum.t, sum.lanes), "%s", sum.vector)
		f.addLanes(sum)
	}
	return count
}

// onlyAddsLanes reports whether a statement has vectors, and does nothing but add to fixed elements of private arrays.
func (f *function) onlyAddsLanes(s ir.Stmt) bool {
	possible, hasVectors := true, false
	ir.WalkStmts(s, func(inner ir.Stmt) bool {
		switch inner := inner.(type) {
		case ir.Block, *ir.Produce:
		case *ir.For:
			hasVectors = hasVectors || inner.Kind == ir.Vectorized
			possible = possible && inner.Kind != ir.Parallel && codegen.IsPure(inner.Min) && codegen.IsPure(inner.Max)
		case *ir.If:
			possible = possible && codegen.IsPure(inner.Cond)
		case *ir.Store:
			possible = possible && f.addsToFixedElement(inner)
		default:
			possible = false
		}
		return possible
	})
	return possible && hasVectors
}

func (f *function) addsToFixedElement(s *ir.Store) bool {
	index, isConstant := s.Index[0].AsInt()
	if !s.Atomic || s.Buffer.Memory != ir.Stack || !isConstant || index < 0 || index >= int64(s.Buffer.Elements) {
		return false
	}
	update, ok := codegen.UpdateOf(s)
	return ok && update.Op == ir.OpAdd && !update.Operand.Has(ir.HasEffect) && !f.contended(s.Buffer) &&
		!readsBuffer(&ir.Evaluate{Value: update.Operand}, s.Buffer)
}

// vectorSum prints an update that adds a term in each lane to one element.
func (f *function) vectorSum(s *ir.Store, term *ir.Expr) {
	sum := f.terms(term)
	if sum.store = s; f.sums == nil {
		f.addLanes(sum)
		return
	}
	at := slices.IndexFunc(f.sums.open, func(other laneSum) bool {
		return ir.Equal(other.store.Index[0], s.Index[0]) && other.t == sum.t && other.lanes == sum.lanes
	})
	if at < 0 {
		total, ctype := sum, f.sizedVector(sum.t, sum.lanes)
		total.vector = value{Text: f.NewName("sum"), Data: true}
		f.sums.declare("%[1]s %[2]s = -(%[1]s){0};", ctype, total.vector) // which keeps the sign of a zero
		at, f.sums.open = len(f.sums.open), append(f.sums.open, total)
	}
	f.Line("%s += %s;", f.sums.open[at].vector, sum.vector)
}

// terms is a vector whose lanes add up to what those of e do. x86 adds neighbours as it compares bytes or multiplies
// 16-bit integers, so that wide sums need no more vectors than their narrow operands.
func (f *function) terms(e *ir.Expr) laneSum {
	const bytesInSum = 8
	c := f.chunk
	merged := func(instruction string, t ir.Type, lanes int, a, b *ir.Expr) laneSum {
		ctype := f.sizedVector(t, lanes)
		sums := f.assembly(ctype, instruction, f.activeTerms(a), f.activeTerms(b))
		return laneSum{vector: f.Define(ctype, "%s", sums), t: t, lanes: lanes}
	}
	if f.isa.level > portable && e.Type.IsInteger() {
		if a, b := byteDistance(e); a != nil && c.lanes >= bytesInSum {
			return merged("psadbw", ir.UInt64, c.lanes/bytesInSum, a, b)
		}
		narrow := withoutWidening(e)
		if narrow.Type == ir.UInt8 && e.Type.Bits > 8 && c.lanes >= bytesInSum {
			return merged("psadbw", ir.UInt64, c.lanes/bytesInSum, narrow, ir.Number(ir.UInt8, 0))
		}
		if e.Type.Bits == 32 && narrow.Op == ir.OpMul && (narrow == e || !arith.Wraps(narrow)) {
			a, b := narrow.Args[0], narrow.Args[1]
			isShort := codegen.Within(a, math.MinInt16, math.MaxInt16) && codegen.Within(b, math.MinInt16, math.MaxInt16)
			if halves := c.lows16(narrow.Args); isShort && halves != nil {
				return merged("pmaddwd", ir.UInt32, c.lanes/2, halves[0], halves[1])
			}
		}
	}
	return laneSum{vector: f.activeTerms(e), t: e.Type, lanes: c.lanes}
}

// activeTerms is e, with a zero that changes no sum in the lanes that are idle.
func (f *function) activeTerms(e *ir.Expr) value {
	terms, t := f.vector(e), e.Type
	if f.chunk.active == nil {
		return terms
	}
	zeros := f.defineVector(t, "-(%s){0}", f.vectorType(t))
	return f.blend(t, f.resizeMask(f.chunk.active.mask, 8*t.Bytes()), terms, zeros)
}

// withoutWidening drops the casts around an integer that keep its value.
func withoutWidening(e *ir.Expr) *ir.Expr {
	for e.Op == ir.OpCast && e.Args[0].Type.IsInteger() && !e.Args[0].Type.IsBool() && !arith.Wraps(e) {
		e = e.Args[0]
	}
	return e
}

// byteDistance gives the two bytes of which e is the absolute difference, or nils.
func byteDistance(e *ir.Expr) (a, b *ir.Expr) {
	for e.Op == ir.OpCast && e.Type != ir.Int8 && e.Args[0].Type.IsInteger() {
		e = e.Args[0] // each of which holds any distance, though its range may not show that
	}
	if most, least := sides(e); most != nil && least != nil { // max(a, b) - min(a, b)
		if most.Op == ir.OpMax && isPair(least, ir.OpMin, most.Args[0], most.Args[1]) && e.Type != ir.Int8 {
			a, b = withoutWidening(most.Args[0]), withoutWidening(most.Args[1])
		}
	} else if e.Op == ir.OpMax { // max(max(a - b, 0), 0 - min(a - b, 0))
		for i, side := range e.Args {
			nothing, least := sides(withoutWidening(e.Args[1-i]))
			if most := withoutWidening(side); most.Op == ir.OpMax && nothing == nil && least != nil &&
				isPair(least, ir.OpMin, most.Args[0], most.Args[1]) && most.Type.IsInt() && most.Type.Bits >= 16 {
				if zero := slices.IndexFunc(most.Args, func(arg *ir.Expr) bool { return arg.Is(0) }); zero >= 0 {
					a, b = sides(most.Args[1-zero])
				}
			}
		}
	}
	if a == nil || b == nil || a.Type != ir.UInt8 || b.Type != ir.UInt8 {
		return nil, nil
	}
	return a, b
}

// sides gives the terms of an integer difference, however it is written. The first is nil in a negation, and both
// are in anything else.
func sides(e *ir.Expr) (plus, minus *ir.Expr) {
	switch {
	case e.Op == ir.OpSub && e.Args[0].Is(0):
		return nil, withoutWidening(e.Args[1])
	case e.Op == ir.OpSub:
		return withoutWidening(e.Args[0]), withoutWidening(e.Args[1])
	case e.Op == ir.OpAdd:
		for i, arg := range e.Args {
			if plus, minus = sides(arg); plus == nil && minus != nil {
				return withoutWidening(e.Args[1-i]), minus
			}
		}
	}
	return nil, nil
}

// isPair reports whether e applies a commutative operator to a and b.
func isPair(e *ir.Expr, op ir.Op, a, b *ir.Expr) bool {
	return e.Op == op &&
		(ir.Equal(e.Args[0], a) && ir.Equal(e.Args[1], b) || ir.Equal(e.Args[0], b) && ir.Equal(e.Args[1], a))
}

// addLanes adds up a vector by halves, and adds that to its element.
func (f *function) addLanes(sum laneSum) {
	s, partial, lanes := sum.store, sum.vector, sum.lanes
	for ; lanes > 1; lanes /= 2 {
		half := lanes / 2
		upper := f.shuffle(sum.t, lanes, partial, partial, sequence(half, func(i int) int { return half + i }))
		partial = f.Define(f.sizedVector(sum.t, half), "%s + %s", f.resize(sum.t, partial, lanes, half),
			f.resize(sum.t, upper, lanes, half))
	}
	f.foldTotal(s, ir.OpAdd, partial)
}

// foldTotal updates the element of a store with the first lane of a vector.
func (f *function) foldTotal(s *ir.Store, op ir.Op, vector value) {
	t := s.Buffer.Type
	total := s.Value.Pool().Variable("total", t, ir.Known{})
	f.Bind(total.Ref, f.Pin(codegen.ScalarType(t), "%s", laneOf(t, vector, 0)))
	f.store(&ir.Store{
		Buffer: s.Buffer, Index: s.Index, Value: ir.Apply(op, ir.Load(s.Buffer, s.Index...), total), Atomic: true,
	})
}
