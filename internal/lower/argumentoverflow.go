package lower

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Has the host refuse a call whose arguments overflow in arithmetic among themselves. This works on the
// definitions as written, since the simplifier takes for granted that nothing overflows.

// use is an expression of a definition, and whether all that matters of it is its low bits.
type use struct {
	*ir.Expr
	wraps bool
}

// overflowChecker follows the definitions from the outputs down, with the condition on arguments under
// which each value matters. Those conditions are built from the definitions' own nodes.
type overflowChecker struct {
	*lowering
	needed    map[*def.Func]*ir.Expr
	isUniform func(*ir.Expr) bool
	wrapping  func(*ir.Expr) *ir.Expr
	tested    map[*ir.Expr]bool
}

func (l *lowering) checkArgumentOverflow() {
	c := &overflowChecker{
		lowering: l, needed: map[*def.Func]*ir.Expr{}, isUniform: uniformity(), wrapping: wrapper(),
		tested: map[*ir.Expr]bool{},
	}
	always := ir.Truth(true)
	for _, requirement := range l.graph.Requirements {
		c.follow("a requirement", []*ir.Expr{requirement.Cond}, always)
	}
	for _, f := range l.graph.Outputs {
		c.needed[f] = always
	}
	for _, f := range slices.Backward(l.graph.Funcs) {
		for _, stage := range f.Stages {
			var bounds []*ir.Expr
			for _, r := range stage.Domain {
				bounds = append(bounds, r.Min, r.Extent)
			}
			c.follow(f.String(), bounds, always)
			guard := c.needed[f]
			for _, predicate := range stage.Predicates {
				c.follow(f.String(), []*ir.Expr{predicate}, guard)
				guard = c.given(guard, predicate, true)
			}
			c.follow(f.String(), slices.Concat(stage.Args, stage.Values), guard)
		}
	}
}

// follow checks all below some roots that matter where guard holds. A nil guard never does.
func (c *overflowChecker) follow(place string, roots []*ir.Expr, guard *ir.Expr) {
	if guard == nil {
		return
	}
	var order []use // operands first
	guards := map[use]*ir.Expr{}
	var list func(use)
	list = func(u use) {
		if _, listed := guards[u]; !listed {
			guards[u] = nil
			for _, operand := range operandsOf(u) {
				list(operand)
			}
			order = append(order, u)
		}
	}
	for _, root := range roots {
		list(use{Expr: root})
		guards[use{Expr: root}] = guard
	}
	for _, u := range slices.Backward(order) {
		if callee, ok := u.Ref.(*def.Func); ok {
			c.needed[callee] = either(c.needed[callee], guards[u])
		}
		for i, operand := range operandsOf(u) {
			guards[operand] = either(guards[operand], c.guardOfOperand(u, i, guards[u]))
		}
	}
	hashes, factors := map[*ir.Expr]bool{}, map[*ir.Expr]*ir.Expr{}
	for _, u := range order {
		hashes[u.Expr] = isSignedArithmetic(u.Expr) && (isHashProduct(u.Expr) || hashes[u.Args[0]] || hashes[u.Args[1]])
		if uniform := c.uniformPart(u.Expr, factors); uniform != nil && !u.wraps && !hashes[u.Expr] {
			c.test(place, uniform, guards[u])
		}
	}
}

// uniformPart gives the arithmetic among arguments that the top node of e does, if any. In x * w * h that is w * h.
// factors holds, for each operand, the product of those of its factors that are uniform.
func (c *overflowChecker) uniformPart(e *ir.Expr, factors map[*ir.Expr]*ir.Expr) *ir.Expr {
	if c.isUniform(e) {
		factors[e] = e
		return e
	} else if e.Op != ir.OpMul || !isSignedArithmetic(e) || e.Has(ir.ReadsMemory) {
		return nil
	}
	a, b := factors[e.Args[0]], factors[e.Args[1]]
	if a == nil || b == nil || a.Op == ir.OpConst && b.Op == ir.OpConst {
		factors[e] = cmp.Or(a, b)
		return nil
	}
	factors[e] = ir.Mul(a, b)
	return factors[e]
}

// isHashProduct reports whether e multiplies as hashes do, by a large odd constant, and so is meant to wrap.
func isHashProduct(e *ir.Expr) bool {
	return e.Op == ir.OpMul && e.Type == ir.Int32 && slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool {
		n, constant := arg.AsInt()
		return constant && max(n, -n) >= arith.LeastHashMultiplier && n%2 != 0
	})
}

// operandsOf skips the meaning of a composite operator, which may wrap on purpose.
func operandsOf(u use) []use {
	args, isModular := u.Args, false
	switch u.Op {
	case ir.OpConst, ir.OpVar:
		return nil
	case ir.OpNamed:
		if args = u.Args[1:]; u.Text == "mux" || strings.HasPrefix(u.Text, "shift_") {
			args, isModular = u.Args[:1], u.wraps
		}
	case ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpShl, ir.OpOr, ir.OpXor, ir.OpNot, ir.OpSelect:
		isModular = u.wraps || isHashProduct(u.Expr)
	case ir.OpAnd, ir.OpMod:
		isModular = u.Type.IsInteger() &&
			(isMask(u.Expr) || u.Op == ir.OpAnd && (u.wraps || isMask(ir.And(args[1], args[0]))))
	case ir.OpCast:
		isModular = u.Type.IsInteger() && !u.Type.IsBool() && u.Type.Bits <= args[0].Type.Bits
	}
	operands := make([]use, len(args))
	for i, arg := range args {
		operands[i] = use{arg, isModular && arg.Type.IsInt() && (u.Op != ir.OpShl || i == 0)}
	}
	return operands
}

func (c *overflowChecker) guardOfOperand(u use, position int, guard *ir.Expr) *ir.Expr {
	switch {
	case position == 0:
	case u.Op == ir.OpSelect:
		return c.given(guard, u.Args[0], position == 1)
	case u.Type.IsBool() && (u.Op == ir.OpAnd || u.Op == ir.OpOr):
		return c.given(guard, u.Args[0], u.Op == ir.OpAnd)
	}
	return guard
}

// given narrows a guard by as much of a condition, or of its opposite, as depends on arguments alone.
func (c *overflowChecker) given(guard, cond *ir.Expr, holds bool) *ir.Expr {
	const deepest = 32 // bounds the work on a graph that is far larger as a tree
	pending := []*ir.Expr{cond}
	for i := 0; guard != nil && i < min(len(pending), deepest); i++ {
		switch part := ir.Bare(pending[i]); {
		case c.isUniform(pending[i]) && holds:
			guard = ir.And(guard, pending[i])
		case c.isUniform(pending[i]):
			guard = ir.And(guard, ir.Apply(ir.OpNot, pending[i]))
		case part.Op == ir.OpAnd && holds, part.Op == ir.OpOr && !holds:
			pending = append(pending, part.Args...)
		}
	}
	return guard
}

func either(a, b *ir.Expr) *ir.Expr {
	switch {
	case a == nil || a == b || b != nil && b.Is(1):
		return b
	case b == nil || a.Is(1):
		return a
	}
	return ir.Or(a, b)
}

// uniformity returns a test for expressions that mention only arguments and constants.
func uniformity() func(*ir.Expr) bool {
	known := map[*ir.Expr]bool{}
	var isUniform func(*ir.Expr) bool
	isUniform = func(e *ir.Expr) bool {
		if e.Has(ir.ReadsMemory | ir.HasEffect | ir.HasUndef) {
			return false
		} else if e.Op == ir.OpVar {
			_, varies := def.VarOf(e)
			return !varies
		}
		result, ok := known[e]
		if !ok {
			result = !slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool { return !isUniform(arg) })
			known[e] = result
		}
		return result
	}
	return isUniform
}

// isSignedArithmetic reports whether the host refuses to compute e if it overflows.
func isSignedArithmetic(e *ir.Expr) bool {
	return e.Op >= ir.OpAdd && e.Op <= ir.OpMul && (e.Type == ir.Int32 || e.Type == ir.Int64)
}

// wrapper returns a rewriter whose results the host can compute whatever overflows in them.
func wrapper() func(*ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e = e.MapArgs(recur); !isSignedArithmetic(e) {
			return e
		}
		unsigned := e.Type.WithCode(ir.UIntCode)
		return ir.Cast(e.Type, ir.Apply(e.Op, ir.Cast(unsigned, e.Args[0]), ir.Cast(unsigned, e.Args[1])))
	})
}

// operand converts an operand of tested arithmetic. Its own arithmetic has been tested, down to the
// first operator of another kind.
func (c *overflowChecker) operand(e *ir.Expr) *ir.Expr {
	return withoutHints(c.parameterExpr(ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if isSignedArithmetic(e) {
			return e.MapArgs(recur)
		}
		return c.wrapping(e)
	})(e)))
}

// test has the host refuse the call if the top node of e overflows where guard holds.
func (c *overflowChecker) test(place string, e, guard *ir.Expr) {
	fits := ir.Truth(true)
	var explanation []any
	symbol := map[ir.Op]string{ir.OpAdd: " + ", ir.OpSub: " - ", ir.OpMul: " * ", ir.OpDiv: " / ", ir.OpShl: " << "}[e.Op]
	const widerFloat = ". Compute in a wider type, such as with f64(), or pass infinity if that is meant."
	switch {
	case isSignedArithmetic(e) || e.Op == ir.OpShl && (e.Type == ir.Int32 || e.Type == ir.Int64):
		a, b := c.operand(e.Args[0]), c.operand(e.Args[1])
		cast := map[ir.Type]string{
			ir.Int32: "i64() or f64() for the whole value, or with u32()", ir.Int64: "f64(), or with u64()",
		}[e.Type]
		fits, explanation = fitsSigned(e.Op, a, b), []any{a, symbol, b, ". Cast an operand first: with " + cast + " to wrap."}
	case e.Type.IsFloat() && c.roundedFrom(e) != nil:
		wide, narrow := c.operand(c.roundedFrom(e)), c.operand(e)
		fits = arith.Or(ir.Math("is_finite", narrow), arith.Not(ir.Math("is_finite", wide)))
		explanation = []any{wide, widerFloat}
	case e.Type == ir.Float32 && symbol != "" && def.MentionsWeak(e):
		a, b := c.operand(e.Args[0]), c.operand(e.Args[1])
		isOrdinary := arith.All(ir.Math("is_finite", a), ir.Math("is_finite", b), ir.Apply(ir.OpNE, b, ir.Float(e.Type, 0)))
		fits = arith.Or(ir.Math("is_finite", c.operand(e)), arith.Not(isOrdinary))
		explanation = []any{a, symbol, b, widerFloat}
	}
	if fits.Is(1) {
		return
	}
	if !guard.Is(1) {
		fits = ir.Select(withoutHints(c.parameterExpr(c.wrapping(guard))), fits, ir.Truth(true))
	}
	if !c.tested[fits] {
		subject := lang.Errorf("In %s, %v overflows %v: it is ", place, e, e.Type).Error()
		// Ahead of the sizes that the host names, whose own overflow would say less.
		c.tested[fits], c.lets = true, append(c.lets, assertion(fits, 0, append([]any{subject}, explanation...)...))
	}
}

// roundedFrom gives the wider float that e rounds, if that comes from a weak argument.
func (c *overflowChecker) roundedFrom(e *ir.Expr) *ir.Expr {
	if p, ok := e.Ref.(*def.Param); ok && c.graph.ArgumentType(p) != p.Type {
		return def.Unrounded{Param: p}.Expr()
	}
	if e.Op == ir.OpCast && e.Args[0].Type.IsFloat() && e.Args[0].Type.Bits > e.Type.Bits && def.MentionsWeak(e) {
		return e.Args[0]
	}
	return nil
}

// fitsSigned holds unless a op b overflows. It is kept small, since the runtime may test it on each call.
func fitsSigned(op ir.Op, a, b *ir.Expr) *ir.Expr {
	switch {
	case op == ir.OpShl:
		return arith.Reduce(ir.Apply(ir.OpEQ, arith.Reduce(ir.Apply(ir.OpShr, arith.Reduce(ir.Apply(op, a, b)), b)), a))
	case a.Type == ir.Int32:
		exact := arith.Reduce(ir.Apply(op, arith.Cast(ir.Int64, a), arith.Cast(ir.Int64, b)))
		if arith.LE(ir.Number(ir.Int64, math.MinInt32), exact).Is(1) &&
			arith.LE(exact, ir.Number(ir.Int64, math.MaxInt32)).Is(1) {
			return ir.Truth(true)
		}
		return ir.Apply(ir.OpLT, ir.Cast(ir.UInt64, ir.Add(exact, ir.Number(ir.Int64, 1<<31))), ir.Number(ir.UInt64, 1<<32))
	case op == ir.OpMul && magnitude(a)*magnitude(b) < 0x1p63, op != ir.OpMul && magnitude(a)+magnitude(b) < 0x1p63:
		return ir.Truth(true)
	}
	// With no wider integer, compare with floats: rounding moves the result by thousands, and wrapping by 2^64.
	rounded := ir.Apply(op, arith.Cast(ir.Float64, a), arith.Cast(ir.Float64, b))
	wrapped := ir.Cast(ir.Int64, ir.Apply(op, arith.Cast(ir.UInt64, a), arith.Cast(ir.UInt64, b)))
	return ir.Apply(ir.OpLT, ir.Math("abs", ir.Sub(rounded, ir.Cast(ir.Float64, wrapped))), ir.Float(ir.Float64, 0x1p62))
}

func magnitude(e *ir.Expr) float64 {
	lo, hi := arith.Range(e)
	return max(-float64(lo), float64(hi))
}
