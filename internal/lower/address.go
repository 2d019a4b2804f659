package lower

import (
	"halgo/internal/arith"
	"halgo/internal/ir"
)

// addressStorage makes coordinates count from the start of their storage, wraps the folded ones and
// clamps those whose bounds rest on data or on rounding. It drops the promises.
func (l *lowering) addressStorage(body ir.Stmt) ir.Stmt {
	var r *rebinder
	var lane *ir.Expr // of the CPU's vectors, inside their loop
	isOnGPU := false
	address := func(buffer *ir.Buffer, index []*ir.Expr) []*ir.Expr {
		addressed := make([]*ir.Expr, len(index))
		for d, dim := range l.storages[buffer].dims {
			coordinate := r.expr(index[d])
			switch {
			case dim.fold != nil:
				addressed[d] = arith.Mod(coordinate, dim.fold)
			case l.isTrusted(index[d]):
				addressed[d] = arith.Sub(coordinate, r.expr(dim.min))
			default:
				// Clamping comes first, since the difference could overflow.
				first := r.expr(dim.min)
				if lane != nil && index[d].Uses(lane) && arith.IsLinearIn(withoutHints(index[d]), lane) &&
					!coordinate.Has(ir.ReadsMemory) {
					coordinate = arith.Likely(coordinate) // only the row's start is in doubt
				}
				addressed[d] = arith.Sub(arith.Clamp(coordinate, first, arith.Counting(first, dim.extent).Max), first)
			}
		}
		return addressed
	}
	r = l.rebinder(nil, func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch e.Op {
		case ir.OpPromise:
			return recur(e.Args[0])
		case ir.OpLoad:
			return e.WithArgs(address(e.Buffer(), e.Args)...)
		}
		return nil
	})
	var rewrite func(ir.Stmt) ir.Stmt
	rewrite = func(s ir.Stmt) ir.Stmt {
		if store, ok := s.(*ir.Store); ok {
			return store.With(address(store.Buffer, store.Index), r.expr(store.Value))
		}
		if loop, ok := s.(*ir.For); ok {
			defer func(outerLane *ir.Expr, wasOnGPU bool) { lane, isOnGPU = outerLane, wasOnGPU }(lane, isOnGPU)
			if isOnGPU = isOnGPU || isGPU(loop.Kind); loop.Kind == ir.Vectorized && !isOnGPU {
				lane = loop.Var
			}
		}
		return r.with(s, rewrite)
	}
	return rewrite(body)
}

func (l *lowering) isTrusted(index *ir.Expr) bool {
	trusted := arith.Trusted(index)
	if trusted && len(l.unchecked) > 0 {
		ir.Visitor(func(e *ir.Expr) bool {
			trusted = trusted && !l.unchecked[e]
			return trusted && e.Op != ir.OpLoad
		})(index)
	}
	return trusted
}
