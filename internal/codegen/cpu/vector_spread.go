package cpu

import (
	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// spread moves a vectorized loop inside the serial loops and allocations of its body, or gives nil if there is
// no such loop. The chunks of a reduction then advance together, and hide each other's latency. So do those of a loop
// that all lanes leave at once.
func spread(loop *ir.For, body ir.Stmt, extent int) ir.Stmt {
	hasLoop, possible, private := false, true, map[*ir.Buffer]bool{}
	isFixed := func(e *ir.Expr) bool { return codegen.IsPure(e) && !e.Uses(loop.Var) }
	hasExit, hasBranch := false, false
	ir.WalkStmts(body, func(s ir.Stmt) bool {
		switch s := s.(type) {
		case *ir.Turn:
			hasExit = true
		case *ir.If:
			hasBranch, possible = true, possible && !s.Cond.Uses(loop.Var) && !readsAny(s.Cond, private)
		case *ir.For:
			hasLoop, possible = true, possible && isFixed(s.Min) && isFixed(s.Max)
		case *ir.Allocate:
			_, fits := privateSize(s, extent)
			private[s.Buffer], possible = true, possible && fits
		case *ir.Let:
			possible = false
		}
		return possible
	})
	if !hasLoop || !possible || hasBranch && !hasExit {
		return nil
	}

	inCopy := func(buffer *ir.Buffer, index []*ir.Expr) []*ir.Expr {
		if private[buffer] {
			return []*ir.Expr{interleaved(index[0], loop.Var, extent)}
		}
		return index
	}
	redirect := arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op == ir.OpLoad {
			return e.WithArgs(inCopy(e.Buffer(), ir.Map(e.Args, recur))...)
		}
		return nil
	})
	var move func(ir.Stmt) ir.Stmt
	move = func(s ir.Stmt) ir.Stmt {
		switch s := s.(type) {
		case *ir.Store:
			store := s.With(inCopy(s.Buffer, ir.Map(s.Index, redirect)), redirect(s.Value))
			return &ir.For{Var: loop.Var, Min: loop.Min, Max: loop.Max, Kind: ir.Vectorized, Body: store}
		case *ir.Allocate:
			size, _ := privateSize(s, extent)
			return &ir.Allocate{Buffer: s.Buffer, Size: ir.Number(ir.Int64, size), Body: move(s.Body)}
		}
		return ir.MapChildren(s, nil, move)
	}
	return move(body)
}

func readsAny(e *ir.Expr, buffers map[*ir.Buffer]bool) (found bool) {
	ir.Visitor(func(e *ir.Expr) bool {
		found = found || buffers[e.Buffer()]
		return !found && e.Has(ir.ReadsMemory)
	})(e)
	return found
}

// privateSize is the number of elements in a copy of an allocation for each lane, if the stack has room for them.
func privateSize(s *ir.Allocate, lanes int) (size int64, fits bool) {
	const mostBytes = 8 << 10 // beyond what lowering has counted against the stack
	size, constant := s.Size.AsInt()
	size *= int64(lanes)
	return size, s.Buffer.Memory == ir.Stack && constant && size*int64(s.Buffer.Type.Bytes()) <= mostBytes
}

// interleaved is where a lane's copy of an element lies among those of all lanes.
func interleaved(offset, lane *ir.Expr, lanes int) *ir.Expr {
	return arith.Add(arith.Times(offset, int64(lanes)), arith.Cast(offset.Type, lane))
}
