package cpu

import (
	"slices"

	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// A math function is one long chain of operations. A processor sees too few instructions ahead to overlap several such
// chains that come one after another, and a C compiler keeps their order. So they are printed in lockstep, ahead of
// their statements, which then find their values already defined.

// mostInLockstep is how many chains have registers for their temporaries.
const mostInLockstep = 4

// chain is a call of a math function in some lanes.
type chain struct {
	chunk *chunk
	call  *ir.Expr
}

// inLockstep prints the first statements if they are vectors with several math functions, and returns how many.
func (f *function) inLockstep(stmts []ir.Stmt) (count int) {
	var levels [][]chain // by the most calls that lie within each
	for ; f.enclosing == nil && count < len(stmts) && (levels == nil || len(levels[0]) < mostInLockstep); count++ {
		more := f.chainsOf(stmts[count])
		if more == nil {
			break
		}
		levels = append(levels, make([][]chain, max(len(more)-len(levels), 0))...)
		for i := range more {
			levels[i] = append(levels[i], more[i]...)
		}
	}
	if count == 0 || len(levels[0]) < 2 {
		return 0
	}
	for _, level := range levels {
		for len(level) > 0 { // different functions would not have registers for all their constants
			var alike []chain
			name := level[0].call.Text
			level = slices.DeleteFunc(level, func(each chain) bool {
				isTaken := each.call.Text == name && len(alike) < mostInLockstep
				if isTaken {
					alike = append(alike, each)
				}
				return isTaken
			})
			if len(alike) > 1 {
				f.advance(alike)
			}
		}
	}
	for _, s := range stmts[:count] {
		f.BeginStatement()
		f.vectorLoop(s.(*ir.For))
	}
	return count
}

// chainsOf lists the calls in a loop that is one vector with no branches, by levels. It leaves out those that depend
// on what the loop stores or names.
func (f *function) chainsOf(s ir.Stmt) (levels [][]chain) {
	loop, isLoop := s.(*ir.For)
	lanes := f.isa.vectorBytes() / ir.Float32.Bytes()
	if !isLoop || loop.Kind != ir.Vectorized || !loop.Min.Is(0) || !loop.Max.Is(int64(lanes-1)) {
		return nil
	}
	body := straighten(loop.Body, loop.Var, map[*ir.Expr]*ir.Expr{})
	c, effects := newChunk(loop.Var, lanes, body), codegen.EffectsOf(body)
	c.hasX86Integers = f.isa.level > portable
	var named []*ir.Expr
	depths := map[*ir.Expr]int{}
	var depth func(e *ir.Expr) int
	depth = func(e *ir.Expr) int {
		if known, ok := depths[e]; ok || !e.Uses(loop.Var) {
			return known
		}
		for _, arg := range e.Args {
			depths[e] = max(depths[e], depth(arg))
		}
		isStored := func(load *ir.Expr) bool { return effects.Writes[load.Buffer()] }
		if e.Op == ir.OpMath && e.Type == ir.Float32 && !ir.MathFunctions[e.Text].Exact && e.Text != ir.RoughInverse &&
			!slices.ContainsFunc(named, e.Uses) && !slices.ContainsFunc(ir.Loads(e), isStored) {
			if depths[e]++; depths[e] > len(levels) {
				levels = append(levels, nil)
			}
			levels[depths[e]-1] = append(levels[depths[e]-1], chain{c, e})
		}
		return depths[e]
	}
	for _, inner := range codegen.Flatten(body) {
		switch inner := inner.(type) {
		case *ir.Let:
			depth(inner.Value)
			named = append(named, inner.Var)
		case *ir.Store:
			depth(inner.Value)
		default:
			return nil
		}
	}
	if levels == nil || effects.Events || f.fittingLanes(loop.Var, body, lanes) < lanes {
		return nil
	}
	c.statement = body
	return levels
}

// advance prints some chains, an operation of each in turn.
func (f *function) advance(chains []chain) {
	defer func() { f.chunk, f.enclosing = nil, nil }()
	var operations [][]*ir.Expr
	longest := 0
	for _, each := range chains {
		f.chunk, f.enclosing = each.chunk, each.chunk
		operations = append(operations, f.operationsOf(each.call))
		longest = max(longest, len(operations[len(operations)-1]))
	}
	for step := range longest {
		for i, each := range chains {
			if f.chunk, f.enclosing = each.chunk, each.chunk; step < len(operations[i]) {
				f.vector(operations[i][step])
			}
		}
	}
}

// operationsOf lists the arguments of a call, and then the operations on floats that it expands to, in order.
func (f *function) operationsOf(call *ir.Expr) (operations []*ir.Expr) {
	seen := map[*ir.Expr]bool{}
	var visit func(e *ir.Expr)
	visit = func(e *ir.Expr) {
		if seen[e] || !f.chunk.varies(e) {
			return
		}
		if seen[e] = true; !slices.Contains(call.Args, e) {
			if simpler := f.Expand(e); simpler != e {
				visit(simpler)
				return
			}
			for _, arg := range e.Args {
				visit(arg)
			}
		}
		if e.Type.IsFloat() {
			operations = append(operations, e)
		}
	}
	visit(call)
	return operations
}
