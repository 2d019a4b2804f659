package cpu

import (
	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

func (f *function) loop(loop *ir.For) {
	switch {
	case loop.Kind == ir.Serial:
		if wide, rest := f.widen(loop); wide != nil {
			f.serialLoop(wide)
			loop = rest
		}
		f.serialLoop(f.runningSum(loop))
	case loop.Kind == ir.Parallel:
		f.parallelLoop(loop)
	case loop.Kind == ir.Vectorized && f.chunk == nil:
		f.vectorLoop(loop)
	default:
		panic(codegen.Refuse("a loop of kind %d is out of place", loop.Kind))
	}
}

func (f *function) serialLoop(loop *ir.For) {
	f.UnlessEmpty(loop, func(first, last value) {
		f.Repeat(f.unrollHint(loop), loop.Var, first, last, loop.Body, func() {
			if mayRunLong(loop) {
				f.poll()
			}
			f.prefetch(loop)
			f.Stmt(loop.Body)
		})
	})
}

// unrollHint has the compiler unroll a long scalar loop around one small store. Counting and branching would be
// a third of its work, and its speed would depend on where its code happens to lie.
func (f *function) unrollHint(loop *ir.For) string {
	const long, small = 64, 8
	stmts := codegen.Flatten(loop.Body)
	if f.enclosing != nil || len(stmts) != 1 || iterations(loop) < long {
		return ""
	}
	if store, ok := stmts[0].(*ir.Store); !ok || store.Atomic || dataOperations(store) > small {
		return ""
	}
	return `_Pragma("GCC unroll 4") `
}

// pollInterval is the number of innermost iterations that may pass without a look at call->stop.
const pollInterval = 1 << 14

// poll lets the runtime stop the kernel, or do something else for a moment.
func (f *function) poll() {
	// The attributes keep the loop's values in registers. The call stays in the loop because it takes the word.
	f.Need("static __attribute__((cold, const, noinline)) int attend(halgo_call *call, int stop) {\n" +
		"  return stop ? call->attend(call) : 0;\n}")
	f.failIf("(status = call->stop, __builtin_expect(status, 0) ? attend(call, status) : 0)")
}

// mayRunLong reports whether each iteration of a loop should check for cancellation. A small body is
// spared if the loop walks along a buffer, whose size then bounds the time.
func mayRunLong(loop *ir.For) bool {
	const few = 16
	total, inner := iterations(loop), iterations(loop.Body)
	if total <= pollInterval || total <= few*inner { // which leaves it to the loops around or inside
		return false
	}
	if inner > pollInterval/few {
		return true
	}
	walks := false
	visit := ir.Visitor(func(e *ir.Expr) bool {
		walks = walks || e.Op == ir.OpLoad && e.Args[0].Uses(loop.Var)
		return !walks && e.Has(ir.ReadsMemory)
	})
	ir.WalkStmts(loop.Body, func(s ir.Stmt) bool {
		if store, ok := s.(*ir.Store); ok && store.Index[0].Uses(loop.Var) {
			walks = true
		}
		ir.Children(s, visit, nil)
		return !walks
	})
	return !walks
}

// iterations bounds how often any one statement inside s runs, counting a vector as one.
func iterations(s ir.Stmt) float64 {
	most := 1.0
	ir.Children(s, nil, func(inner ir.Stmt) { most = max(most, iterations(inner)) })
	if loop, ok := s.(*ir.For); ok && loop.Kind != ir.Vectorized {
		_, longest := arith.Range(arith.Sub(loop.Max, loop.Min))
		most *= max(float64(longest)+1, 1)
	}
	return most
}
