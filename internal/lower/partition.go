package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

const (
	// shortLoop is the longest serial loop that is given to the interior or the edge as a whole.
	shortLoop = 16
	// largestUnrolledEdge is the most operations that the edge of a GPU thread keeps unrolled.
	largestUnrolledEdge = 3000
	// largestVectorEdge is the same for the edge of a CPU's loop over vectors, counting each lane.
	largestVectorEdge = 80_000
)

// partitionLoops gives loops an interior, in which every likely side is known to be taken, and one
// copy of the whole body for the edges. It drops the hints.
func (l *lowering) partitionLoops(body ir.Stmt) ir.Stmt {
	return l.rebinder(nil, func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if isLikely(e.Op) {
			return recur(e.Args[0])
		}
		return nil
	}).stmt(l.partition(body, false))
}

// partition works from the outside in. Short loops are left alone inside a loop that has had its turn.
func (l *lowering) partition(s ir.Stmt, covered bool) ir.Stmt {
	loop, ok := s.(*ir.For)
	switch {
	case !ok || containsLoop(loop.Body, isGPU):
		return ir.MapChildren(s, nil, func(inner ir.Stmt) ir.Stmt { return l.partition(inner, covered) })
	case loop.Kind == ir.Vectorized:
		return s
	case isGPU(loop.Kind):
		return l.partitionThread(loop)
	}
	inside := func(body ir.Stmt) ir.Stmt { return l.partition(body, covered || loop.Kind != ir.Unrolled) }
	var choices []choice
	if loop.Partition != ir.PartitionNever && loop.Kind != ir.Unrolled &&
		(!covered || !isShort(loop) || loop.Partition == ir.PartitionAlways) {
		choices = findChoices(loop, false)
	}
	if loop.Kind == ir.Serial {
		return l.splitLoop(loop, choices, inside)
	}
	body := loop.Body
	if isWorthwhile(choices, loop) {
		body = branch(allHold(choices), l.interiorRebinder(choices).stmt(body), vectorEdge(body, choices))
	}
	return withBody(loop, inside(body))
}

func withBody(loop *ir.For, body ir.Stmt) ir.Stmt {
	if body == nil {
		return nil
	}
	changed := *loop
	changed.Body = body
	return &changed
}

func isShort(loop *ir.For) bool {
	if loop.Kind == ir.Serial {
		return arith.UpperBound(arith.Sub(loop.Max, loop.Min)) < shortLoop
	}
	return isUnrolled(loop.Kind)
}

// partitionThread has each thread choose between the two versions of all its work.
func (l *lowering) partitionThread(loop *ir.For) ir.Stmt {
	choices := findChoices(loop, true)
	if loop.Partition == ir.PartitionNever || !isWorthwhile(choices, loop) {
		return loop
	}
	if split := l.splitTails(loop.Body, choices); split != nil {
		return withBody(loop, split)
	}
	edge := loop.Body
	if unrolledSize(edge) > largestUnrolledEdge {
		edge = l.rolled(edge)
		// A warp that straddles one clamp would run both versions, to save two instructions.
		rest := slices.DeleteFunc(slices.Clone(choices), func(c choice) bool { return c.isOnce })
		if len(rest)+2 >= len(choices) {
			choices = rest
		}
	}
	return withBody(loop, branch(allHold(choices), l.interiorRebinder(choices).stmt(loop.Body), edge))
}

// splitTails splits the last turns off a thread's long loops, or gives nil if that leaves a costly choice unsettled.
// A thread that took the edge for all its turns would hold up its warp.
func (l *lowering) splitTails(body ir.Stmt, unsettled []choice) ir.Stmt {
	unsettled = slices.DeleteFunc(slices.Clone(unsettled), func(c choice) bool { return !c.costly })
	var split func(ir.Stmt) ir.Stmt
	split = func(s ir.Stmt) ir.Stmt {
		loop, ok := s.(*ir.For)
		if !ok || loop.Kind != ir.Serial || loop.Partition == ir.PartitionNever || isShort(loop) ||
			containsLoop(loop.Body, func(kind ir.LoopKind) bool { return kind == ir.Serial }) ||
			unrolledSize(loop.Body) > largestUnrolledEdge {
			return ir.MapChildren(s, nil, split)
		}
		tails := slices.DeleteFunc(findChoices(loop, false), func(c choice) bool {
			return slices.ContainsFunc(c.excesses, func(excess *ir.Expr) bool {
				solution, ok := arith.Solve(excess, loop.Var)
				return !ok || solution.Min != nil
			})
		})
		unsettled = slices.DeleteFunc(unsettled, func(c choice) bool {
			return slices.ContainsFunc(tails, func(tail choice) bool { return tail.node == c.node })
		})
		return l.splitLoop(loop, tails, func(inner ir.Stmt) ir.Stmt { return inner })
	}
	if len(unsettled) == 0 {
		return nil
	}
	if body = split(body); len(unsettled) > 0 {
		return nil
	}
	return body
}

// splitLoop runs the interior as a loop of its own, between two turns of one edge loop.
func (l *lowering) splitLoop(loop *ir.For, choices []choice, inside func(ir.Stmt) ir.Stmt) ir.Stmt {
	interior := arith.Solution{Given: ir.Truth(true)}
	choices = slices.DeleteFunc(choices, func(c choice) bool {
		all := interior
		for _, excess := range c.excesses {
			solution, ok := arith.Solve(excess, loop.Var)
			if !ok {
				return true
			}
			all = all.And(solution)
		}
		interior = all
		return false
	})
	if !isWorthwhile(choices, loop) {
		if runs := l.shiftInRuns(loop, choices); runs != nil {
			return runs
		}
		return withBody(loop, inside(loop.Body))
	}
	end := arith.Plus(loop.Max, 1)
	span := interior.Intersect(arith.Interval{Min: loop.Min, Max: loop.Max})
	first := arith.Min(span.Min, end)
	last := arith.Select(interior.Given, span.Max, arith.Plus(first, -1))
	resume := arith.Max(arith.Plus(last, 1), first)
	run := func(r *rebinder, from, to *ir.Expr) ir.Stmt {
		return r.loop(loop, from, to, func(body ir.Stmt) ir.Stmt { return inside(r.stmt(body)) })
	}
	runEdge := func(from, to *ir.Expr) ir.Stmt { return vectorEdge(run(l.rebinder(nil, nil), from, to), choices) }
	if interior.Min == nil {
		return ir.Sequence(run(l.interiorRebinder(choices), loop.Min, last),
			runEdge(arith.Max(arith.Plus(last, 1), loop.Min), loop.Max))
	}
	side := l.pool.Variable("side", ir.Int32, ir.Known{Min: ir.Int(0), Max: ir.Int(1)})
	before := arith.LE(side, ir.Int(0))
	edge := runEdge(arith.Select(before, loop.Min, resume), arith.Select(before, arith.Plus(first, -1), loop.Max))
	middle := branch(before, run(l.interiorRebinder(choices), span.Min, last), nil)
	return &ir.For{Var: side, Min: ir.Int(0), Max: ir.Int(1), Body: ir.Sequence(edge, middle)}
}

func (l *lowering) interiorRebinder(choices []choice) *rebinder {
	taken := map[*ir.Expr]*ir.Expr{}
	for _, c := range choices {
		taken[c.node] = c.likely
	}
	return l.rebinder(nil, func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if likely := taken[e]; likely != nil {
			return recur(likely)
		}
		return nil
	})
}

func isWorthwhile(choices []choice, loop *ir.For) bool {
	return slices.ContainsFunc(choices, func(c choice) bool { return c.costly || loop.Partition == ir.PartitionAlways })
}

func allHold(choices []choice) *ir.Expr {
	// Excesses that differ by a constant are the common case, and the largest stands for them all.
	var distinct []*ir.Expr
	for _, c := range choices {
		for _, excess := range withoutMaxima(c.excesses) {
			i := slices.IndexFunc(distinct, func(known *ir.Expr) bool { return arith.Sub(known, excess).Op == ir.OpConst })
			if i < 0 {
				distinct = append(distinct, excess)
			} else {
				distinct[i] = arith.Max(distinct[i], excess)
			}
		}
	}
	return arith.All(ir.Map(distinct, func(excess *ir.Expr) *ir.Expr { return arith.LE(excess, ir.Int(0)) })...)
}

// withoutMaxima splits each excess that is the larger of two, as the outer half of a clamp's is.
func withoutMaxima(excesses []*ir.Expr) (parts []*ir.Expr) {
	for _, excess := range excesses {
		isLarger := func(t arith.Term) bool {
			return t.Atom.Op == ir.OpMin && t.Coefficient == -1 || t.Atom.Op == ir.OpMax && t.Coefficient == 1
		}
		terms := arith.Linearize(excess).Terms
		if len(terms) != 1 || !isLarger(terms[0]) {
			parts = append(parts, excess)
			continue
		}
		either := terms[0]
		for _, side := range either.Atom.Args {
			parts = append(parts, arith.Add(excess, arith.Times(arith.Sub(side, either.Atom), either.Coefficient)))
		}
	}
	return parts
}

// unrolledSize estimates the operations in a statement once its loops are unrolled.
func unrolledSize(s ir.Stmt) int64 {
	var size int64
	ir.Children(s, ir.Visitor(func(*ir.Expr) bool { size++; return true }), func(inner ir.Stmt) {
		size += unrolledSize(inner)
	})
	if loop, ok := s.(*ir.For); ok && isUnrolled(loop.Kind) {
		count, _ := constantCount(loop)
		size *= count
	}
	return min(size, 1<<40)
}

// rolled leaves the outer loops of a large edge rolled. Unrolled, they would take most of the compile time,
// for few threads. The inner ones keep several loads in flight, since a block waits for its slowest thread.
func (l *lowering) rolled(s ir.Stmt) ir.Stmt {
	s = ir.MapChildren(s, nil, l.rolled)
	if loop, ok := s.(*ir.For); ok && (unrolledSize(s) > largestUnrolledEdge/2 || containsLoop(loop.Body, isUnrolled)) &&
		!l.indexesRegisters(loop) {
		loop.Kind = ir.Serial
	}
	return s
}

// vectorEdge leaves the unrolled loops of a large edge rolled, if its vectors are masked or gathered.
func vectorEdge(edge ir.Stmt, choices []choice) ir.Stmt {
	if !slices.ContainsFunc(choices, func(c choice) bool { return c.inLanes }) {
		return edge
	}
	var roll func(ir.Stmt) ir.Stmt
	roll = func(s ir.Stmt) ir.Stmt {
		s = ir.MapChildren(s, nil, roll)
		if loop, ok := s.(*ir.For); ok && loop.Kind == ir.Unrolled && unrolledSize(s) > largestVectorEdge {
			loop.Kind = ir.Serial
		}
		return s
	}
	return roll(edge)
}
