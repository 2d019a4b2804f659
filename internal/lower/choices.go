package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

// choice is a minimum, maximum, select or condition with a likely side.
type choice struct {
	node, likely *ir.Expr
	excesses     []*ir.Expr // if none is positive, a whole iteration takes the likely side
	costly       bool       // it alone is a reason to copy the loop's body
	inLanes      bool       // it differs between the lanes of a vector
	isOnce       bool       // it is a clamp that the inner loops all share
}

// chooser finds the choices that one iteration of a loop can settle.
type chooser struct {
	loop        *ir.For
	thread      bool // all inner loops count as short
	hasLongLoop bool
	inner       []*ir.For
	held        []*ir.Expr // variables bound to values from memory
	plain       func(*ir.Expr) *ir.Expr
	seen        map[*ir.Expr]bool
	choices     []choice
}

func findChoices(loop *ir.For, thread bool) []choice {
	c := &chooser{loop: loop, thread: thread, plain: dropping(isLikely), seen: map[*ir.Expr]bool{}}
	ir.WalkStmts(loop.Body, func(s ir.Stmt) bool {
		inner, ok := s.(*ir.For)
		c.hasLongLoop = c.hasLongLoop || ok && !isShort(inner)
		return !ok || inner.Kind != ir.Vectorized
	})
	c.stmt(loop.Body)
	return c.choices
}

func (c *chooser) stmt(s ir.Stmt) {
	ir.Children(s, c.expr, nil)
	switch s := s.(type) {
	case *ir.For:
		c.inner = append(c.inner, s)
		defer func() { c.inner = c.inner[:len(c.inner)-1] }()
	case *ir.Let:
		c.held = append(c.held, s.Var)
	}
	ir.Children(s, nil, c.stmt)
}

func (c *chooser) expr(e *ir.Expr) {
	if !e.Has(ir.HasLikely) || c.seen[e] {
		return
	}
	c.seen[e] = true
	for _, arg := range e.Args {
		c.expr(arg)
	}
	last := len(e.Args) - 1
	switch {
	case (e.Op == ir.OpDiv || e.Op == ir.OpMod) && e.Args[1].Op == ir.OpConst && !c.thread && c.usesLane(e):
		c.markDivided(e.Args[0])
	case isLikely(e.Op) && e.Type.IsBool():
		c.consider(e, ir.Truth(true), e.Args[0], e.Op)
	case e.Op == ir.OpMin || e.Op == ir.OpMax || e.Op == ir.OpSelect:
		a, b := e.Args[last-1], e.Args[last]
		if strength(a) == strength(b) {
			return
		}
		likely, other := a, b
		if strength(b) > strength(a) {
			likely, other = b, a
		}
		hint := ir.OpLikely
		if likely.Op == ir.OpLikelyIfInnermost {
			hint = likely.Op
		}
		switch {
		case e.Op == ir.OpSelect && likely == b:
			c.consider(e, likely, arith.Not(e.Args[0]), hint)
		case e.Op == ir.OpSelect:
			c.consider(e, likely, e.Args[0], hint)
		case e.Op == ir.OpMin:
			c.consider(e, likely, ir.Apply(ir.OpLE, likely, other), hint)
		default:
			c.consider(e, likely, ir.Apply(ir.OpLE, other, likely), hint)
		}
	}
}

// markDivided makes costly the shift of a last vector, if it hides the remainders of the lanes' coordinates.
func (c *chooser) markDivided(coordinate *ir.Expr) {
	if c.hasLongLoop || coordinate.Type != ir.Int32 || coordinate.Has(ir.ReadsMemory) {
		return
	}
	for _, term := range arith.Linearize(coordinate).Terms {
		for i := range c.choices {
			c.choices[i].costly = c.choices[i].costly || c.choices[i].node == term.Atom
		}
	}
}

// strength is how firmly e is marked as the likely side: by a hint of its own, or by one that it
// follows, as the inner half of a clamp does.
func strength(e *ir.Expr) int {
	follows := []ir.Op{ir.OpMin, ir.OpMax, ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpDiv, ir.OpCast}
	switch {
	case e.Op == ir.OpLikely:
		return 3
	case e.Op == ir.OpLikelyIfInnermost:
		return 2
	case e.Has(ir.HasLikely) && !e.Has(ir.ReadsMemory) && e.Depth() <= 32 && slices.Contains(follows, e.Op) &&
		slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool { return strength(arg)%2 == 1 }):
		return 1
	}
	return 0
}

// consider records a choice whose condition can be settled before an iteration starts.
func (c *chooser) consider(node, likely, cond *ir.Expr, hint ir.Op) {
	if slices.ContainsFunc(c.held, cond.Uses) {
		return
	}
	excesses, ok := arith.Excesses(c.plain(cond))
	if !ok {
		return
	}
	repeated, inVector, hoistable := false, false, false
	for _, loop := range c.inner {
		uses := cond.Uses(loop.Var)
		whole := c.thread || inVector || isShort(loop)
		if uses && (!whole || loop.Partition == ir.PartitionNever && loop.Kind != ir.Serial) {
			return
		}
		repeated, hoistable = repeated || uses, !uses && (hoistable || !whole)
		inVector = inVector || loop.Kind == ir.Vectorized
	}
	if hoistable && c.loop.Partition != ir.PartitionAlways {
		return // settled once for each run of a long inner loop
	}
	for i, excess := range excesses {
		for _, loop := range slices.Backward(c.inner) {
			if excess != nil && excess.Uses(loop.Var) {
				excess = arith.Bounds(excess, loop.Var, arith.Interval{Min: loop.Min, Max: loop.Max}.Map(c.plain)).Max
			}
		}
		if excess == nil || arith.LowerBound(excess) > 0 || c.isInner(excess) {
			return
		}
		excesses[i] = excess
	}
	moves := slices.ContainsFunc(excesses, func(e *ir.Expr) bool { return e.Uses(c.loop.Var) })
	if !moves && !c.thread && (!repeated || !inVector || !c.usesLane(cond)) {
		return // the same in every iteration, and cheap: the edge rows would lose their interior
	}
	if c.thread && !moves && !repeated && keepsAlignment(node, likely) {
		return // a shifted tile, whose threads would all take the edge for the sake of one instruction
	}
	costly := c.usesLane(cond) || !c.hasLongLoop
	if c.thread {
		guardsEachTurn := node.Type.IsBool() && c.hasLongLoop && len(c.inner) > 0 // as in loops that stages share
		costly = repeated || guardsEachTurn || len(c.choices) >= 8
	}
	costly = costly && hint == ir.OpLikely
	isOnce := !repeated && hint == ir.OpLikely && (node.Op == ir.OpMin || node.Op == ir.OpMax)
	c.choices = append(c.choices, choice{node, likely, excesses, costly, c.usesLane(cond), isOnce})
}

// keepsAlignment reports whether a minimum is known to be as round as its likely side, and that is round.
func keepsAlignment(node, likely *ir.Expr) bool {
	if node.Op != ir.OpMin || node.Type != ir.Int32 {
		return false
	}
	plain := dropping(isLikely)
	whole, _ := arith.Modulus(plain(node))
	side, _ := arith.Modulus(plain(likely))
	return side != 0 && side%4 == 0 && whole%min(side&-side, plan.MaxAlignment) == 0
}

func (c *chooser) isInner(e *ir.Expr) bool {
	return slices.ContainsFunc(c.held, e.Uses) ||
		slices.ContainsFunc(c.inner, func(loop *ir.For) bool { return e.Uses(loop.Var) })
}

func (c *chooser) usesLane(e *ir.Expr) bool {
	return slices.ContainsFunc(c.inner, func(loop *ir.For) bool { return loop.Kind == ir.Vectorized && e.Uses(loop.Var) })
}
