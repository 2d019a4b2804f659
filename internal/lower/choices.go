package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// choice is a minimum, maximum, select or condition with a likely side.
type choice struct {
	node, likely *ir.Expr
	excesses     []*ir.Expr // if none is positive, a whole iteration takes the likely side
	costly       bool       // it alone is a reason to copy the loop's body
}

// chooser finds the choices that one iteration of a loop can settle.
type chooser struct {
	loop    *ir.For
	thread  bool // all inner loops count as short
	inner   []*ir.For
	held    []*ir.Expr // variables bound to values from memory
	plain   func(*ir.Expr) *ir.Expr
	seen    map[*ir.Expr]bool
	choices []choice
}

func findChoices(loop *ir.For, thread bool) []choice {
	c := &chooser{loop: loop, thread: thread, plain: dropping(isLikely), seen: map[*ir.Expr]bool{}}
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
	case isLikely(e.Op) && e.Type.IsBool():
		c.consider(e, ir.Truth(true), e.Args[0], e.Op)
	case e.Op == ir.OpMin || e.Op == ir.OpMax || e.Op == ir.OpSelect:
		a, b := e.Args[last-1], e.Args[last]
		hintA, hintB := hintIn(a), hintIn(b)
		if (hintA == 0) == (hintB == 0) {
			return
		}
		likely, other, hint := a, b, hintA
		if hintB != 0 {
			likely, other, hint = b, a, hintB
		}
		switch {
		case e.Op == ir.OpSelect && hintB != 0:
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

// hintIn is the hint that marks e as the likely side, or 0. A hint inside the likely side of a
// further minimum or maximum counts, as in a clamp; one inside an index does not.
func hintIn(e *ir.Expr) ir.Op {
	switch {
	case isLikely(e.Op):
		return e.Op
	case !e.Has(ir.HasLikely) || e.Op == ir.OpLoad || e.Op == ir.OpSelect || e.Has(ir.ReadsMemory) || e.Depth() > 32:
		return 0
	}
	for _, arg := range e.Args {
		if hint := hintIn(arg); hint != 0 {
			return hint
		}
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
	costly := hint == ir.OpLikely && (!c.thread || repeated || len(c.choices) >= 8)
	c.choices = append(c.choices, choice{node, likely, excesses, costly})
}

func (c *chooser) isInner(e *ir.Expr) bool {
	return slices.ContainsFunc(c.held, e.Uses) || slices.ContainsFunc(c.inner, func(loop *ir.For) bool { return e.Uses(loop.Var) })
}

func (c *chooser) usesLane(e *ir.Expr) bool {
	return slices.ContainsFunc(c.inner, func(loop *ir.For) bool { return loop.Kind == ir.Vectorized && e.Uses(loop.Var) })
}
