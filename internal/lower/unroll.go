package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// unrollLoops writes out unrolled loops, and leaves one vector loop in each nest: the widest. The
// others are unrolled, as all are on a GPU, whose code generator merges neighbouring accesses.
func (l *lowering) unrollLoops(body ir.Stmt) ir.Stmt {
	switch body.(type) {
	case *ir.For, *ir.Launch:
		return (&unroller{lowering: l}).stmt(body, false)
	}
	return ir.MapChildren(body, nil, l.unrollLoops)
}

// unroller takes one outermost loop or kernel, so that a long pipeline is not refused for its length.
type unroller struct {
	*lowering
	copies int
}

// stmt unrolls s, which may have no vector or parallel loop if it is scalar.
func (u *unroller) stmt(s ir.Stmt, scalar bool) ir.Stmt {
	switch s := s.(type) {
	case *ir.Launch:
		s.Kernel.Body = u.stmt(s.Kernel.Body, true)
		return s
	case *ir.For:
		return u.loop(s, scalar)
	}
	return ir.MapChildren(s, nil, func(inner ir.Stmt) ir.Stmt { return u.stmt(inner, scalar) })
}

func (u *unroller) loop(loop *ir.For, scalar bool) ir.Stmt {
	count, _ := constantCount(loop)
	changed := *loop
	switch {
	case contains(loop.Body, isLaunch), loop.Kind == ir.Parallel && scalar:
		changed.Kind = ir.Serial
	case loop.Kind == ir.Vectorized && !scalar && widestVector(loop.Body) < count:
		scalar = true
	case loop.Kind == ir.Vectorized, loop.Kind == ir.Unrolled:
		return u.expand(loop, count, scalar)
	}
	return withBody(&changed, u.stmt(loop.Body, scalar))
}

func (u *unroller) expand(loop *ir.For, count int64, scalar bool) ir.Stmt {
	if u.copies += int(count); u.copies > MaxUnrolled {
		fail("Unrolling %s makes more than %d statements. Unroll fewer or shorter loops.",
			loop.Var.Symbol().Name, MaxUnrolled)
	}
	copies := make([]ir.Stmt, count)
	for i := range count {
		copies[i] = u.stmt(u.substitute(loop.Body, loop.Var, ir.Int(i)), scalar)
	}
	if merged := u.mergeVectors(copies); merged != nil {
		return merged
	}
	return ir.Sequence(copies...)
}

// mergeVectors makes one loop of the copies of a vector loop that only stores, or gives nil. The channels of a pixel
// and the taps of a filter can then share their loads, whichever loop the schedule put inside.
func (u *unroller) mergeVectors(copies []ir.Stmt) ir.Stmt {
	var merged *ir.For
	var bodies []ir.Stmt
	for _, each := range copies {
		loop, ok := each.(*ir.For)
		if !ok || loop.Kind != ir.Vectorized {
			return nil
		}
		if merged == nil {
			merged = loop
		} else if !ir.Equal(loop.Min, merged.Min) || !ir.Equal(loop.Max, merged.Max) {
			return nil
		}
		bodies = append(bodies, loop.Body)
	}
	if merged == nil || !onlyStores(ir.Sequence(bodies...), gathers(merged)) {
		return nil
	}
	for i, each := range copies {
		bodies[i] = u.substitute(bodies[i], each.(*ir.For).Var, merged.Var)
	}
	return withBody(merged, ir.Sequence(bodies...))
}

// gathers reports whether a vector loop reads at places that come from data or from floats.
func gathers(loop *ir.For) (found bool) {
	ir.WalkExprs(loop.Body, func(e *ir.Expr) bool {
		found = found || e.Op == ir.OpLoad && slices.ContainsFunc(e.Args, func(index *ir.Expr) bool {
			return index.Has(ir.ReadsMemory|ir.HasFloat) && index.Uses(loop.Var) && !arith.IsLinearIn(index, loop.Var)
		})
		return !found && e.Has(ir.ReadsMemory)
	})
	return found
}

// onlyStores reports whether a statement is stores with no effects, none of which reads what another lane writes.
// Updates are best left apart, for the printer to put in order, unless they may share gathers.
func onlyStores(body ir.Stmt, mayUpdate bool) bool {
	var stores []*ir.Store
	written, isPlain := map[*ir.Buffer]bool{}, true
	ir.WalkStmts(body, func(s ir.Stmt) bool {
		if store, ok := s.(*ir.Store); ok {
			stores, written[store.Buffer] = append(stores, store), true
		} else if _, ok := s.(ir.Block); !ok {
			isPlain = false
		}
		return isPlain
	})
	return isPlain && !slices.ContainsFunc(stores, func(s *ir.Store) bool {
		readsElsewhere := func(load *ir.Expr) bool {
			return written[load.Buffer()] && (!mayUpdate || load.Buffer() != s.Buffer || !slices.Equal(load.Args, s.Index))
		}
		isIrregular := func(e *ir.Expr) bool { return e.Has(ir.ReadsMemory | ir.HasEffect) }
		return s.Atomic || s.Value.Has(ir.HasEffect) || slices.ContainsFunc(s.Index, isIrregular) ||
			slices.ContainsFunc(ir.Loads(s.Value), readsElsewhere)
	})
}

func isLaunch(s ir.Stmt) bool {
	_, ok := s.(*ir.Launch)
	return ok
}

// widestVector is the widest vector loop that s is or directly nests, not counting its producers'.
func widestVector(s ir.Stmt) int64 {
	switch s := s.(type) {
	case *ir.For:
		if count, _ := constantCount(s); s.Kind == ir.Vectorized {
			return max(count, widestVector(s.Body))
		}
		return widestVector(s.Body)
	case *ir.If:
		return widestVector(s.Then)
	}
	return 0
}
