package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// shiftInRuns takes the minimum that shifts a last vector inwards out of a long loop of vectors, or gives nil.
// The loop runs twice, the second time for just that vector. Its addresses then advance in equal steps, and there is
// still one copy of its body.
func (l *lowering) shiftInRuns(loop *ir.For, choices []choice) ir.Stmt {
	i := slices.IndexFunc(choices, func(c choice) bool { return c.node.Op == ir.OpMin && isUnshifted(c.likely) })
	isSerial := func(kind ir.LoopKind) bool { return !isUnrolled(kind) }
	isVector := func(kind ir.LoopKind) bool { return kind == ir.Vectorized }
	if i < 0 || l.GPU != nil || isShort(loop) || containsLoop(loop.Body, isSerial) || !containsLoop(loop.Body, isVector) {
		return nil
	}
	shifted, start := choices[i].node, choices[i].likely.Args[0]
	limit := shifted.Args[1-slices.Index(shifted.Args, choices[i].likely)]
	steps := arith.Linearize(start)
	if len(steps.Terms) != 1 || steps.Terms[0].Atom != loop.Var || steps.Terms[0].Coefficient < 1 ||
		steps.Constant != 0 || limit.Uses(loop.Var) {
		return nil
	}
	step := steps.Terms[0].Coefficient
	if !arith.Prove(arith.LE(arith.Times(arith.Plus(loop.Max, -1), step), withoutHints(limit))) {
		return nil
	}
	run := l.pool.Variable("run", ir.Int32, ir.Known{Min: ir.Int(0), Max: ir.Int(1)})
	isFirst, lastInside := arith.LE(run, ir.Int(0)), arith.Min(arith.Div(limit, ir.Int(step)), loop.Max)
	shift := arith.Select(isFirst, ir.Int(0), arith.Sub(limit, arith.Times(loop.Max, step)))
	r := l.rebinder(nil, func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e == shifted {
			return arith.Add(recur(start), shift)
		}
		return nil
	})
	first := arith.Select(isFirst, loop.Min, arith.Max(arith.Plus(lastInside, 1), loop.Min))
	body := r.loop(loop, first, arith.Select(isFirst, lastInside, loop.Max), r.stmt)
	return withBody(&ir.For{Var: run, Min: ir.Int(0), Max: ir.Int(1)}, body)
}
