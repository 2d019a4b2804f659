package cpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// Finds contractions: reductions with little arithmetic in each iteration, whose results share what they read. Matrix
// products, convolutions, filters, pairwise distances and block matching are all of this kind.

const (
	leastContraction = 1 << 15 // iterations
	mostTermWork     = 20      // more arithmetic hides the loads, and needs the registers for itself
)

// isContraction reports whether a Func is one, and large enough to gain by a schedule of its own.
func isContraction(n *model.Node) bool {
	const (
		leastDomain = 5
		leastReuse  = 2.1
	)
	if !isAccumulation(n) {
		return false
	}
	s := n.Stages[1]
	read, reads := s.LargestRead(), 0
	for _, u := range s.Uses {
		if u.Gathers() || u.Motion() == model.Sized { // resampling, whose neighbours read different places
			return false
		} else if !u.IsRecursive() {
			reads += len(u.Calls)
		}
	}
	return reads >= 2 && s.DomainSize() >= leastDomain && s.AllPoints() >= leastContraction &&
		n.Bodies[1].Work() <= mostTermWork && s.AllPoints() >= leastReuse*read.Touched()
}

// isAccumulation reports whether a Func has one update, which folds a domain into each point.
func isAccumulation(n *model.Node) bool {
	if n.IsInput() || n.Folded || n.IsExact || len(n.Stages) != 2 || !n.IsPointwise() || len(n.Region) == 0 {
		return false
	}
	s := n.Stages[1]
	return len(s.Domain) > 0 && !s.HasOpenLoops && s.Operator() != nil
}

// unfoldContraction is a model.Rewrite. It gives loops to a short contraction that would be one expression in a group
// with nothing else in it.
func unfoldContraction(r *model.Rewriting, n *model.Node) bool {
	const leastDomain = 8
	if !n.Folded || r.StoresLittle || len(n.Bodies) != 2 || len(n.Uses) != 1 || variablesFollowed(n.Uses[0]) == nil {
		return false
	}
	update, head, domain := n.Func.Stages[1], n.Uses[0].From.Owner, model.Volume(n.Bodies[1].Domain)
	isMember := func(other *model.Node) bool { return other != head && other != n && other.Group == head.Group }
	isComputed := func(o def.Operand) bool { return !readsArray(r.Graph, r.Graph.Callee(o.Call)) }
	if domain < leastDomain || domain*n.Size() < leastContraction || n.Bodies[1].Work() > mostTermWork ||
		update.Operator() == nil || len(update.Predicates) > 0 || len(update.Operands()) < 2 ||
		!hasLinearOperands(update) || slices.ContainsFunc(update.Operands(), isComputed) || len(head.Stages) > 1 ||
		!r.IsOpen(head) || slices.ContainsFunc(r.Graph.Nodes, isMember) || !r.Pays(true) {
		return false
	}
	r.Unfolded = append(r.Unfolded, n.Func)
	return true
}

// readsArray reports whether a node is stored, or is inlined and reads one that is. Weights that are neither are
// constants in an expression.
func readsArray(g *model.Graph, n *model.Node) bool {
	return n.IsInput() || n.Group != nil || slices.ContainsFunc(n.Bodies[0].Calls, func(call *ir.Expr) bool {
		return len(n.Bodies) == 1 && len(n.Bodies[0].Calls) == 1 && readsArray(g, g.Callee(call))
	})
}

// chunkContraction is a model.Rewrite. It cuts a very long domain into chunks, whose operands then fit in the cache and
// can be shared between cores. Those are a batch of shorter contractions.
func (c *target) chunkContraction(r *model.Rewriting, n *model.Node) bool {
	const (
		length       = 1024
		rows         = 64  // of an operand that is streamed
		leastChunks  = 4   // unless the cores need them
		leastResults = 512 // for each task
	)
	if !c.mayContract(r, n) || slices.Contains(c.chunked, n.Func) {
		return false
	}
	s, operands := n.Stages[1], 0.0
	for _, u := range s.Uses {
		if !u.IsRecursive() {
			operands += u.Touched()
		}
	}
	chunks := s.DomainSize() / length
	isWorthwhile := chunks >= leastChunks || n.Size() < leastResults*c.tasks()
	if isStreamedByColumns(s) {
		chunks, isWorthwhile = s.DomainSize()/rows, true
	}
	chunks = floorPowerOfTwo(min(chunks, operands/n.Size())) // whose results take no more room than those
	if chunks < 2 || !s.MayReorder() || !r.Pays(isWorthwhile) {
		return false
	}
	variable := rewrite.ChunkVariable(s, chunks)
	partial, _ := rewrite.Chunk(s.Cursor(r.Writer), s, variable, math.Ceil(s.Vars[variable].Extent()/chunks))
	c.chunked = append(c.chunked, partial.Func())
	return true
}

// isStreamedByColumns reports whether a contraction would wait for a large array that it goes down the columns of, and
// reuses too little to hide that. Wide tiles of a few rows read it in order.
func isStreamedByColumns(s *model.Stage) bool {
	const mostReuse, leastRowBytes = 32, 1024
	read := s.LargestRead()
	return len(s.Domain) == 1 && read.Stride(s.Rank()) >= leastRowBytes && read.To.IsArgument() &&
		read.Touched()*read.To.Bytes > 2*l2Bytes && s.AllPoints() <= mostReuse*read.Touched() &&
		read.Touched() >= model.ShortExtent*s.Owner.Size()
}

// mayContract reports whether a Func is a contraction whose loops and operands are free to be arranged.
func (c *target) mayContract(r *model.Rewriting, n *model.Node) bool {
	const leastReuseOfStored = 48
	if r.StoresLittle || !isContraction(n) || !r.IsOpen(n) {
		return false
	}
	s := n.Stages[1]
	isIrregular := func(u *model.Use) bool { return u.Motion() > model.Monotone && !hasLinearOperands(s.Stage) }
	// A producer that shares the tiles of its group might be stored whole, unless it is a contraction too.
	wouldLeave := func(u *model.Use) bool {
		isLarge := !u.IsRecursive() && u.To.Group == n.Group && u.To.Size()*u.To.Bytes > l2Bytes
		return isLarge && !isContraction(u.To) && s.AllPoints() < leastReuseOfStored*u.To.Size()
	}
	return (len(s.Predicates) == 0 || slices.Contains(c.chunked, n.Func)) && !slices.ContainsFunc(s.Uses, isIrregular) &&
		!slices.ContainsFunc(s.Uses, wouldLeave)
}

// isReused reports whether a stage reads each point of a producer several times over.
func isReused(producer *model.Node, s *model.Stage) bool {
	return producer.IsInput() || len(producer.Region) == len(producer.Func.Args) && 2*producer.Size() <= s.AllPoints()
}

// isLongSum reports whether a stage's work outweighs a trip of its results through main memory.
func isLongSum(s *model.Stage) bool {
	const leastDomain = 64
	return s.DomainSize() >= leastDomain
}

func hasLinearOperands(s *def.Stage) bool {
	return !slices.ContainsFunc(s.Operands(), func(o def.Operand) bool { return !isLinear(o.Call) })
}

// isLinear reports whether a call's coordinates are sums of variables with constant factors, so that it reads most of
// the box around them.
func isLinear(call *ir.Expr) bool {
	linear := true
	visit := ir.Visitor(func(e *ir.Expr) bool {
		if _, isVar := def.VarOf(e); isVar || !hasVariables(e) {
			return false
		}
		isScaled := (e.Op == ir.OpMul || e.Op == ir.OpDiv) && e.Args[1].Op == ir.OpConst ||
			e.Op == ir.OpMul && e.Args[0].Op == ir.OpConst
		linear = linear && (isScaled || e.Op == ir.OpAdd || e.Op == ir.OpSub || e.Op.IsHint())
		return linear
	})
	for _, index := range call.Args {
		visit(index)
	}
	return linear
}

func hasVariables(e *ir.Expr) (found bool) {
	ir.Visitor(func(e *ir.Expr) bool {
		_, isVar := def.VarOf(e)
		found = found || isVar
		return !found
	})(e)
	return found
}

// contract is a model.Rewrite. It prescribes a group for a contraction, with the Func that reads its results point by
// point as the head. A reduction over those results, such as the argmin of some distances, may come between the two.
func (c *target) contract(r *model.Rewriting, n *model.Node) bool {
	if !c.mayContract(r, n) {
		return false
	}
	top, sums := n, []*model.Node{n}
	if host := c.soleReader(r, n); host != nil && host.Index == 1 && mayHost(host, n) {
		top, sums = host.Owner, []*model.Node{host.Owner, n}
	}
	head := top
	if reader := c.soleReader(r, top); reader != nil && len(reader.Owner.Stages) == 1 {
		head = reader.Owner
		for _, u := range reader.Uses {
			if u.To != top && c.mayContract(r, u.To) && c.soleReader(r, u.To) == reader {
				sums = append(sums, u.To)
			}
		}
	}
	if !c.mayStoreWhole(r, head, n) || !r.Pays(true) {
		return false
	}
	p := model.Prescription{Head: head.Func, Members: ir.Map(sums, func(n *model.Node) *def.Func { return n.Func })}
	p.Inlined = slices.Concat(ir.Map(append(sums, head), func(from *model.Node) []*def.Func {
		return inlinedOnTheWay(r.Graph, from, p.Members)
	})...)
	if head == top {
		p.Members[0] = top.Stages[0].Cursor(r.Writer).Detach(len(top.Stages)).Func()
	}
	group := &contraction{c: c, sumFuncs: slices.Clone(p.Members), prescription: &p}
	for i, sum := range sums {
		group.stageOperands(r, r.Writer.At(r.Writer.IndexOf(p.Members[i]), 1), sum.Stages[1])
	}
	p.Write, c.contractions[p.Head] = group.writer(0), group
	p.RunnersUp = ir.Map(counting(finalists)[1:], group.writer)
	r.Prescribe(p)
	return true
}

// soleReader is the one stage that reads a Func, if it takes another point in each iteration; or nil.
func (c *target) soleReader(r *model.Rewriting, n *model.Node) *model.Stage {
	if n.IsArgument() || len(n.Uses) != 1 || n.Func.ComputeAt.Kind != def.Inlined || slices.Contains(c.chunked, n.Func) {
		return nil
	}
	s := n.Uses[0].From
	if reader := s.Owner; !r.IsOpen(reader) || reader.Folded || reader.WrappedFor != nil || reader.IsExact ||
		s.HasOpenLoops || variablesFollowed(n.Uses[0]) == nil {
		return nil
	}
	return s
}

// variablesFollowed gives the variable that each coordinate of a use is, or nil unless those are all that move.
func variablesFollowed(u *model.Use) (variables []int) {
	for d := range u.Dims {
		variable, ok := u.Follows(d)
		if !ok || variable < 0 || slices.Contains(variables, variable) {
			return nil
		}
		variables = append(variables, variable)
	}
	for v, over := range u.From.Vars {
		if over.Extent() > 1 && !slices.Contains(variables, v) {
			return nil
		}
	}
	return variables
}

// mayHost reports whether a reduction can have a contraction computed within its loops.
func mayHost(s *model.Stage, guest *model.Node) bool {
	const leastPoints = 32
	wouldLeave := func(u *model.Use) bool {
		return !u.IsRecursive() && u.To != guest && u.To.Group == s.Owner.Group && !isReused(u.To, s)
	}
	return isAccumulation(s.Owner) && len(s.Predicates) == 0 && s.Owner.Size() >= leastPoints &&
		!slices.ContainsFunc(s.Uses, wouldLeave)
}

// mayStoreWhole reports whether the head of a contraction loses little by leaving the group that it is in. Another
// contraction can take it back into its tiles.
func (c *target) mayStoreWhole(r *model.Rewriting, head, sum *model.Node) bool {
	const mostScratchRatio = 4
	if head.Group.Head == head {
		return true
	}
	isByContraction := func(u *model.Use) bool {
		p := r.PrescriptionFor(u.From.Owner.Func)
		return p != nil && c.contractions[p.Head] != nil
	}
	isSmall := head.Size()*head.Bytes <= max(l3Bytes, mostScratchRatio*float64(r.Graph.ArgumentBytes()))
	return isSmall && (isLongSum(sum.Stages[1]) || slices.ContainsFunc(head.Uses, isByContraction))
}

// inlinedOnTheWay lists the inlined Funcs through which one reads any of some others.
func inlinedOnTheWay(g *model.Graph, from *model.Node, targets []*def.Func) (between []*def.Func) {
	leads := map[*model.Node]bool{}
	var visit func(n *model.Node) bool
	visit = func(n *model.Node) (found bool) {
		for _, callee := range n.Func.Callees() {
			f, isFunc := callee.(*def.Func)
			if !isFunc || g.NodeOf(f) == nil {
				continue
			}
			next := g.NodeOf(f)
			if _, seen := leads[next]; !seen && next.Group == nil {
				if leads[next] = visit(next); leads[next] {
					between = append(between, f)
				}
			}
			found = found || leads[next] || slices.Contains(targets, f)
		}
		return found
	}
	visit(from)
	return between
}

// stageOperands gives a Func to each operand that an update reuses. It looks for more in a Func that only names a term.
func (k *contraction) stageOperands(r *model.Rewriting, at directive.Cursor, s *model.Stage) {
	p, operands := k.prescription, at.Stage().Operands()
	isStageable := func(o def.Operand) bool {
		callee := r.Graph.Callee(o.Call)
		return callee != nil && isLinear(o.Call) && hasVariables(o.Call) && isReused(callee, s) &&
			!slices.Contains(p.Members, callee.Func) && !slices.Contains(p.Inlined, callee.Func)
	}
	if slices.ContainsFunc(operands, isStageable) {
		for i, staged := range at.StageOperands() {
			if isStageable(operands[i]) {
				p.Members = append(p.Members, staged.Func())
			} else {
				p.Inlined = append(p.Inlined, staged.Func())
			}
		}
	}
	for _, o := range operands {
		term := r.Graph.Callee(o.Call)
		isTerm := term != nil && !term.IsInput() && term.Group == nil && !term.HasUpdates() && r.IsOpen(term) &&
			isLinear(o.Call) && !isReused(term, s) && len(term.Uses) == 1 && len(term.Uses[0].Calls) == 1
		if isTerm && !slices.Contains(k.terms, term.Func) {
			p.Inlined, k.terms = append(p.Inlined, term.Func), append(k.terms, term.Func)
			k.stageOperands(r, r.Writer.At(term.Index, 0), s)
		}
	}
}
