package cpu

import (
	"math"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// A schedule that was written for narrower registers leaves part of each unused. Consecutive turns of the loop
// around its vectors can then run as one.

// fewestWideTurns is how many turns a wide loop must be able to have, to be worth a second copy of its body.
const fewestWideTurns = 4

// widen divides a serial loop around a narrow vectorized one into a loop of whole registers, and one for the
// turns that are left. It gives nil unless those surely do the same.
func (f *function) widen(loop *ir.For) (wide, rest *ir.For) {
	vectors, stores := f.onlyVectorStores(loop.Body)
	if stores == nil || !codegen.IsPure(loop.Min) || !codegen.IsPure(loop.Max) {
		return nil, nil
	}
	lanes := vectors.Max.Value.Int() + 1
	factor := int64(f.isa.vectorBytes()/widestElement(stores)) / lanes
	if factor < 2 || arith.UpperBound(arith.Sub(loop.Max, loop.Min)) < fewestWideTurns*factor ||
		isEdge(stores, vectors.Var) {
		return nil, nil
	}
	steadyAt, steadyTurns := unshifted(loop, vectors.Var)
	at := func(outer, lane *ir.Expr) []*ir.Store {
		substitute := steadyAt(outer, lane)
		return ir.Map(stores, func(s *ir.Store) *ir.Store { return ir.MapExprs(s, substitute).(*ir.Store) })
	}
	apart, possible := neverOvertaking(stores, loop.Var, vectors.Var, factor*lanes)
	if !possible {
		return nil, nil
	}
	turns := arith.Select(apart, arith.Max(arith.Div(steadyTurns, ir.Int(factor)), ir.Int(0)), ir.Int(0))

	pool := loop.Var.Pool()
	turn := pool.Variable("turn", ir.Int32, ir.Known{Min: ir.Int(0), Max: arith.Plus(turns, -1)})
	first, wideLane := arith.Add(loop.Min, arith.Times(turn, factor)), counter(pool, int(factor*lanes))
	// Each later turn must do just what the first would, if its lanes ran on that far.
	for i := int64(1); i < factor; i++ {
		if !slices.EqualFunc(at(arith.Plus(first, i), vectors.Var), at(first, arith.Plus(vectors.Var, i*lanes)), sameStore) {
			return nil, nil
		}
	}
	body := ir.Block(ir.Map(at(first, wideLane), func(s *ir.Store) ir.Stmt { return s }))
	if f.fittingLanes(wideLane, body, int(factor*lanes)) <= int(lanes) {
		return nil, nil
	}
	wide = &ir.For{Var: turn, Min: ir.Int(0), Max: arith.Plus(turns, -1),
		Body: &ir.For{Var: wideLane, Min: ir.Int(0), Max: ir.Int(factor*lanes - 1), Kind: ir.Vectorized, Body: body}}
	return wide, &ir.For{
		Var: loop.Var, Min: arith.Add(loop.Min, arith.Times(turns, factor)), Max: loop.Max, Body: loop.Body,
	}
}

// onlyVectorStores gives the one vectorized loop that a body consists of, with its stores. Those are nil if it
// does anything else, or reads a buffer that it writes.
func (f *function) onlyVectorStores(body ir.Stmt) (vectors *ir.For, stores []*ir.Store) {
	stmts := codegen.Flatten(body)
	if f.enclosing != nil || len(stmts) != 1 {
		return nil, nil
	}
	vectors, ok := stmts[0].(*ir.For)
	if !ok || vectors.Kind != ir.Vectorized || !vectors.Min.Is(0) || vectors.Max.Op != ir.OpConst {
		return nil, nil
	}
	if lanes := int(vectors.Max.Value.Int()) + 1; lanes != codegen.FloorPowerOfTwo(lanes) ||
		codegen.EffectsOf(vectors).Events {
		return nil, nil
	}
	for _, s := range codegen.Flatten(vectors.Body) {
		store, ok := s.(*ir.Store)
		if !ok || store.Atomic || readsBuffer(vectors, store.Buffer) {
			return nil, nil
		}
		stores = append(stores, store)
	}
	return vectors, stores
}

// widestElement is the size of the largest type that some stores write or compute with, offsets aside.
func widestElement(stores []*ir.Store) (bytes int) {
	visit := ir.Visitor(func(e *ir.Expr) bool {
		if e.Has(ir.ReadsMemory) {
			bytes = max(bytes, e.Type.Bytes())
		}
		return e.Has(ir.ReadsMemory) && e.Op != ir.OpLoad
	})
	for _, s := range stores {
		bytes = max(bytes, s.Buffer.Type.Bytes())
		visit(s.Value)
	}
	return bytes
}

// isEdge reports whether the lanes' coordinates are clamped, as in the few turns outside a loop's interior.
func isEdge(stores []*ir.Store, lane *ir.Expr) (clamped bool) {
	visit := ir.Visitor(func(e *ir.Expr) bool {
		clamped = clamped || (e.Op == ir.OpMin || e.Op == ir.OpMax) && !e.Has(ir.ReadsMemory|ir.HasFloat) && e.Uses(lane)
		return !clamped
	})
	for _, s := range stores {
		visit(s.Value)
	}
	return clamped
}

// placing gives a function that moves expressions to some turn of a loop and some lane of its vectors.
type placing func(turn, lane *ir.Expr) func(*ir.Expr) *ir.Expr

// unshifted gives a placing that drops the minima which move a loop's last vector inwards, and how many turns
// from the first on those leave alone.
func unshifted(loop *ir.For, lane *ir.Expr) (steadyAt placing, turns *ir.Expr) {
	steady, turns := map[*ir.Expr]*ir.Expr{}, arith.Plus(arith.Sub(loop.Max, loop.Min), 1)
	ir.WalkExprs(loop.Body, func(e *ir.Expr) bool {
		if e.Op != ir.OpMin || e.Type != ir.Int32 || !codegen.IsPure(e) || e.Uses(lane) {
			return true
		}
		for i, moving := range e.Args {
			if within := turnsWithin(loop, moving, e.Args[1-i]); within != nil {
				steady[e], turns = moving, arith.Min(turns, within)
			}
		}
		return true
	})
	return func(turn, otherLane *ir.Expr) func(*ir.Expr) *ir.Expr {
		values := map[*ir.Expr]*ir.Expr{loop.Var: turn, lane: otherLane}
		return arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
			if moving := steady[e]; moving != nil {
				return recur(moving)
			}
			return values[e]
		})
	}, turns
}

// turnsWithin is how many turns pass before a value that rises in equal steps exceeds a fixed limit, or nil if the
// two are not of that form. They may lie further apart than an int32 holds.
func turnsWithin(loop *ir.For, moving, limit *ir.Expr) *ir.Expr {
	rising, _ := arith.Linearize(moving).Split(func(t arith.Term) bool { return t.Atom.Uses(loop.Var) })
	if limit.Uses(loop.Var) || !arith.IsLinearIn(moving, loop.Var) || rising.Terms[0].Coefficient <= 0 {
		return nil
	}
	room := arith.Sub(arith.Cast(ir.Int64, limit), arith.Cast(ir.Int64, arith.Substitute(moving, loop.Var, loop.Min)))
	turns := arith.Plus(arith.Div(room, ir.Number(ir.Int64, rising.Terms[0].Coefficient)), 1)
	return arith.Cast(ir.Int32, arith.Clamp(turns, ir.Number(ir.Int64, 0), ir.Number(ir.Int64, math.MaxInt32)))
}

// neverOvertaking is the condition under which no store meets an earlier one of the same wide vector in the
// wrong order. It does not change during the loop.
func neverOvertaking(stores []*ir.Store, outer, lane *ir.Expr, lanes int64) (apart *ir.Expr, possible bool) {
	const mostStores = 8
	if apart = ir.Truth(true); len(stores) > mostStores {
		return nil, false
	}
	for i, later := range stores {
		for _, earlier := range stores[:i] {
			if earlier.Buffer != later.Buffer {
				continue
			}
			offset := arith.Modular(earlier.Index[0])
			distance := arith.Modular(later.Index[0]).Plus(offset, -1).Expr(later.Index[0].Type)
			next := arith.Modular(arith.Substitute(earlier.Index[0], lane, arith.Plus(lane, 1))).Plus(offset, -1)
			if !codegen.IsPure(distance) || distance.Uses(outer) || distance.Uses(lane) || len(next.Terms) > 0 ||
				next.Constant != 1 {
				return nil, false
			}
			apart = arith.All(apart,
				arith.Or(arith.LE(distance, ir.Number(distance.Type, 0)), arith.LE(ir.Number(distance.Type, lanes), distance)))
		}
	}
	return apart, true
}

func sameStore(a, b *ir.Store) bool { return a.Value == b.Value && slices.Equal(a.Index, b.Index) }
