package lower

import (
	"cmp"
	"maps"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// footprint is all that some statements may read or write, tails included. It sizes allocations
// and checks arguments, so memory safety rests on it alone, whatever regions were required.
type footprint map[*storage]box

func (f footprint) storages() []*storage {
	return slices.SortedFunc(maps.Keys(f), func(a, b *storage) int {
		return cmp.Compare(a.buffers[0].ID, b.buffers[0].ID)
	})
}

func (f footprint) include(other footprint) {
	for _, st := range other.storages() {
		f[st] = f[st].union(other[st])
	}
}

// widen covers every value of a scope's variables.
func (f footprint) widen(scope *arith.Bounder) {
	for _, st := range f.storages() {
		f[st] = ir.Map(f[st], scope.OfInterval)
	}
}

// orElse is f if a condition on parameters holds, and otherwise other.
func (f footprint) orElse(cond *ir.Expr, other footprint) footprint {
	for _, st := range other.storages() {
		mine, theirs := f[st], other[st]
		f[st] = mine.union(theirs)
		for d := range mine {
			if mine[d].Bounded() && theirs[d].Bounded() {
				f[st][d] = arith.Interval{
					Min: arith.Select(cond, mine[d].Min, theirs[d].Min), Max: arith.Select(cond, mine[d].Max, theirs[d].Max),
				}
			}
		}
	}
	return f
}

// footprintOf is what straight-line statements touch.
func (l *lowering) footprintOf(s ir.Stmt) footprint {
	held := map[*ir.Expr]arith.Interval{}
	ir.WalkStmts(s, func(inner ir.Stmt) bool {
		if let, ok := inner.(*ir.Let); ok {
			held[let.Var] = arith.NewBounder(nil).Of(let.Value)
		}
		return true
	})
	touched, anyData := footprint{}, arith.NewBounder(held)
	touch := func(buffer *ir.Buffer, index []*ir.Expr) {
		st := l.storages[buffer]
		touched[st] = touched[st].union(ir.Map(index, anyData.Of))
	}
	ir.WalkStmts(s, func(inner ir.Stmt) bool {
		if store, ok := inner.(*ir.Store); ok {
			touch(store.Buffer, store.Index)
		}
		return true
	})
	ir.WalkExprs(s, func(e *ir.Expr) bool {
		if e.Op == ir.OpLoad {
			touch(e.Buffer(), e.Args)
		}
		return e.Has(ir.ReadsMemory)
	})
	return touched
}

// tightened limits a leaf's reads of the inputs to those that the nest's region implies, if no tail leaves that.
// Bounds that are taken loop by loop can lose a guard's limit in the quotients and remainders of a fused loop.
func (n *nest) tightened(touched footprint) footprint {
	isFuse := func(split def.Split) bool { return split.Kind == def.FuseVars }
	if n.strays || len(n.predicates) == 0 && !slices.ContainsFunc(n.Splits, isFuse) {
		return touched
	}
	ranges, reads := map[*ir.Expr]arith.Interval{}, map[*storage][]*ir.Expr{}
	for _, v := range n.vars {
		ranges[v.symbol] = v.rangeIn(n.region)
	}
	for _, load := range ir.Loads(slices.Concat(n.args, n.stage.values, n.predicates)...) {
		if input := n.storages[load.Buffer()]; input != nil {
			reads[input] = append(reads[input], load)
		}
	}
	scope := arith.NewBounder(ranges)
	for _, input := range touched.storages() {
		if reads[input] == nil {
			continue
		}
		byLoops, byRegion := n.leaf.everywhere(touched[input]), n.home.everywhere(reach(reads[input], scope))
		for d := range byLoops {
			touched[input][d] = byLoops[d].Intersect(byRegion[d])
		}
	}
	return touched
}

// everywhere covers a box in every iteration of s and of the sites around it.
func (s *site) everywhere(region box) box {
	for ; s.nest != nil; s = s.parent {
		if region = ir.Map(region, s.widener().OfInterval); s == s.nest.entry {
			region = s.nest.outsideGuards(region)
		}
	}
	return region
}
