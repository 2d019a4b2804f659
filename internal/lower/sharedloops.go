package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// openLoops makes the sites of some nests inside s, from the loop at a depth inwards. That loop is
// common to them all, and belongs to the first.
func (s *site) openLoops(nests []*nest, depth int) *site {
	host := nests[0]
	position := len(host.Loops) - 1 - depth
	if position < 0 {
		host.leaf = &site{lowering: s.lowering, parent: s, nest: host, position: -1}
		return host.leaf
	}
	loop := host.Loops[position]
	at := &site{lowering: s.lowering, parent: s, nest: host, guests: nests[1:], variable: loop.Var, position: position}
	for _, n := range nests {
		n.sites[len(n.Loops)-1-depth] = at
	}
	if len(nests) == 1 {
		host.makeLoop(at, loop, host.axes[position])
		at.inner = []*site{at.openLoops(nests, depth+1)}
		return at
	}
	at.shareLoop(nests, depth)
	for _, branch := range divide(nests, depth+1) {
		if len(branch) > 1 {
			at.inner = append(at.inner, at.openLoops(branch, depth+1))
		} else {
			at.inner = append(at.inner, at.enter(branch[0], depth+1))
		}
	}
	return at
}

// divide groups nests by the loop that they have at a depth.
func divide(nests []*nest, depth int) (branches [][]*nest) {
	for _, n := range nests {
		i := slices.IndexFunc(branches, func(branch []*nest) bool { return slices.Contains(branch, n.follows) })
		if i >= 0 && n.with.loops > depth {
			branches[i] = append(branches[i], n)
		} else {
			branches = append(branches, []*nest{n})
		}
	}
	return branches
}

// enter starts the part of a nest that it shares with no other, with a loop of one iteration that
// holds its conditions on the shared loops.
func (s *site) enter(n *nest, depth int) *site {
	zero := ir.Int(0)
	n.entry = &site{
		lowering: s.lowering, parent: s, nest: n, position: len(n.Loops) - 1 - depth, guards: n.entryGuards,
		loop: &ir.For{Var: s.pool.Variable(n.owner.Name, ir.Int32, ir.Known{Min: zero, Max: zero}), Min: zero, Max: zero},
	}
	n.entry.inner = []*site{n.entry.openLoops([]*nest{n}, depth)}
	return n.entry
}

// shareLoop makes one loop that covers those of several nests, lined up as they ask.
func (s *site) shareLoop(nests []*nest, depth int) {
	loop, starts := s.nest.Loops[s.position], map[*nest]*ir.Expr{s.nest: ir.Int(0)}
	own := func(n *nest) *axis { return n.axes[len(n.Loops)-1-depth] }
	first, end := ir.Int(0), own(s.nest).extent
	for _, n := range nests {
		if n.kindOf(n.Loops[len(n.Loops)-1-depth], own(n)) == ir.Serial {
			loop.Kind = ir.Serial
		}
		if n != s.nest {
			starts[n] = arith.Add(starts[n.follows], shift(n.Loops[len(n.Loops)-1-depth], own(n), own(n.follows)))
			first, end = arith.Min(first, starts[n]), arith.Max(end, arith.Add(starts[n], own(n).extent))
		}
	}
	whole := &axis{extent: arith.Sub(end, first)}
	s.nest.makeLoop(s, loop, whole)
	for _, n := range nests {
		a := own(n)
		a.value = arith.Sub(whole.value, arith.Sub(starts[n], first))
		plain, last := dropping(isPromise)(a.value), arith.Plus(a.extent, -1)
		var limits arith.Interval
		if started := arith.LE(ir.Int(0), plain); !started.Is(1) {
			limits.Min, n.entryGuards = ir.Int(0), append(n.entryGuards, arith.Likely(started))
		}
		if unfinished := arith.LE(plain, last); !unfinished.Is(1) {
			limits.Max, n.entryGuards = last, append(n.entryGuards, arith.Likely(unfinished))
		}
		if limits != (arith.Interval{}) {
			a.value = promise(a.value, limits)
		}
	}
}

// shift is how many iterations after its parent's a loop starts.
func shift(loop def.Loop, mine, theirs *axis) *ir.Expr {
	by := ir.Int(0)
	switch {
	case loop.Align == def.AlignEnd:
		by = arith.Sub(theirs.extent, mine.extent)
	case loop.Align != def.AlignStart && mine.first != nil && theirs.first != nil:
		by = arith.Sub(mine.first, theirs.first)
	}
	if by.Op != ir.OpConst && (isUnrolled(loop.Kind) || isThread(loop.Kind)) {
		return ir.Int(0) // such a loop needs a bound on its extent
	}
	return withoutHints(by)
}

// nestOf is the nest that runs a stage in the loop of s, or nil.
func (s *site) nestOf(definition *stage) *nest {
	if s.nest != nil && s.nest.stage == definition {
		return s.nest
	}
	if i := slices.IndexFunc(s.guests, func(n *nest) bool { return n.stage == definition }); i >= 0 {
		return s.guests[i]
	}
	return nil
}

// outsideGuards is a region of n as the loops that it shares may use it. They also run when n's
// guards fail, so what those promise has to be enforced.
func (n *nest) outsideGuards(region box) box {
	given := map[*ir.Expr]bool{}
	note := ir.Visitor(func(e *ir.Expr) bool { given[e] = true; return true })
	for _, i := range n.region {
		note(i.Min)
		note(i.Max)
	}
	enforce := arith.Enforcing(given)
	return ir.Map(region, func(i arith.Interval) arith.Interval { return i.Map(enforce) })
}

// reachAt is the box that some of n's calls read in one iteration of a site.
func (n *nest) reachAt(at *site, calls []*ir.Expr) box {
	reached := reach(calls, n.scopeAt(at))
	if len(at.guests) == 0 || reached == nil {
		return reached
	}
	return n.outsideGuards(reached)
}
