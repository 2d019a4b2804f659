package codegen

import (
	"fmt"
	"slices"
	"strings"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

func kernelParameters(k *ir.Kernel) []ir.Referent {
	buffers := ir.Map(k.Buffers, func(a ir.Access) ir.Referent { return a.Buffer })
	return append(buffers, ir.Map(k.Scalars, func(e *ir.Expr) ir.Referent { return e.Ref })...)
}

func (f *function) checkCaptures(parameters []ir.Referent) {
	for _, ref := range f.captured {
		if !slices.Contains(parameters, ref) {
			panic(refuse("%s is used but never bound", ref.Label()))
		}
	}
}

func (u *unit) cpuKernel() {
	f := u.newFunction()
	f.stmt(u.kernel.Body)
	parameters := kernelParameters(u.kernel)
	f.checkCaptures(parameters)
	call := f.finish(u.kernel.Name, func(ref ir.Referent) string {
		return fmt.Sprintf("args[%d]", slices.Index(parameters, ref))
	})
	fmt.Fprintf(&u.text, "__attribute__((visibility(\"default\"))) int %s(halgo_call *call, const u64 *args) {\n", u.kernel.Name)
	fmt.Fprintf(&u.text, "  return %s;\n}\n", call)
}

// finish prints f, and returns a call of it that takes each argument from the word that holds it.
// The function stands apart from its entry point because compilers honor restrict on parameters alone.
func (f *function) finish(name string, word func(ir.Referent) string) string {
	declarations, arguments := []string{"halgo_call *call"}, []string{"call"}
	for _, ref := range f.captured {
		if buffer, ok := ref.(*ir.Buffer); ok {
			declarations = append(declarations, fmt.Sprintf("%s *restrict %s", storedType(buffer.Type), f.bindings[ref]))
			arguments = append(arguments, "(void *)"+word(ref))
		} else {
			declarations = append(declarations, fmt.Sprintf("%s %s", scalarType(f.symbolTypes[ref]), f.bindings[ref]))
			arguments = append(arguments, f.fromBits(f.symbolTypes[ref], word(ref)))
		}
	}
	fmt.Fprintf(&f.text, "\nstatic inline int %s_body(%s) {\n  int status = 0;\n%sdone:\n  return status;\n}\n",
		name, strings.Join(declarations, ", "), f.scope.text.String())
	return fmt.Sprintf("%s_body(%s)", name, strings.Join(arguments, ", "))
}

// failIf leaves the function, through its cleanups, if status is not zero.
func (f *function) failIf(status string) {
	f.line("if (__builtin_expect((status = %s) != 0, 0)) goto %s;", status, f.onError)
}

func (f *function) parallelLoop(loop *ir.For) {
	first, last := f.scalar(loop.Min), f.scalar(loop.Max)
	task := f.newFunction()
	task.lookup(loop.Var.Ref)
	task.caller = f
	task.stmt(loop.Body)

	name, closure := f.newName(f.kernel.Name+"_task"), []string(nil)
	f.symbolTypes[loop.Var.Ref] = loop.Var.Type
	call := task.finish(name, func(ref ir.Referent) string {
		if ref == loop.Var.Ref {
			return "index"
		}
		if _, isBuffer := ref.(*ir.Buffer); isBuffer {
			closure = append(closure, "(u64)"+f.lookup(ref).text)
		} else {
			closure = append(closure, f.toBits(f.symbolTypes[ref], f.lookup(ref).text))
		}
		return fmt.Sprintf("((u64 *)closure)[%d]", len(closure)-1)
	})
	fmt.Fprintf(&f.text, "static int %s(halgo_call *call, int index, void *closure) {\n  return %s;\n}\n", name, call)
	f.nest(branchScope, fmt.Sprintf("if (%s <= %s)", first, last), func() {
		f.line("u64 closure[] = {%s};", strings.Join(append(closure, "0"), ", "))
		f.failIf(fmt.Sprintf("call->parallel_for(call, %s, %s, %s - %s + 1, closure)", name, first, last, first))
	})
	f.apply(effectsOf(loop.Body))
}

func (f *function) heapArray(s *ir.Allocate) {
	// The attribute says that the memory overlaps no other; inlining would lose it.
	f.need("static __attribute__((malloc, noinline)) void *allocate(halgo_call *call, i64 count, i64 size) {\n" +
		"  return call->allocate(call, (count > 1 ? count : 1) * size);\n}")
	size := f.scalar(s.Size)
	f.nest(plainScope, "", func() {
		array, outer, release := f.here(f.newName("b"), false), f.onError, f.newName("release")
		f.line("%s *const %s = allocate(call, %s, %d);", storedType(s.Buffer.Type), array, size, s.Buffer.Type.Bytes())
		f.failIf(fmt.Sprintf("%s ? 0 : call->stop ? call->stop : 1", array))
		f.bind(s.Buffer, array)
		f.onError = release
		f.stmt(s.Body)
		f.onError = outer
		f.line("%s: call->release(call, %s);", release, array)
		f.failIf("status")
	})
}

// event reports to the runtime if the node's condition holds.
func (f *function) event(e *ir.Expr) value {
	if f.cuda {
		panic(refuse("a CUDA kernel holds an event"))
	}
	args := ir.Map(e.Args, f.scalar)
	var words []string
	for i := 2; i < len(args); i++ {
		words = append(words, f.toBits(e.Args[i].Type, args[i].text))
	}
	f.nest(branchScope, fmt.Sprintf("if (%s)", args[1]), func() {
		f.line("const u64 operands[] = {%s};", strings.Join(append(words, "0"), ", "))
		f.failIf(fmt.Sprintf("call->event(call, %d, operands)", e.Value))
	})
	return f.here(args[0].text, args[0].data)
}

// unrollHint has the compiler unroll a long scalar loop around one small store. Counting and branching would be
// a third of its work, and its speed would depend on where its code happens to lie.
func (f *function) unrollHint(loop *ir.For) string {
	const long, small = 64, 8
	stmts := flatten(nil, loop.Body)
	if f.cuda || f.enclosing != nil || len(stmts) != 1 || iterations(loop) < long {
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
	f.need("static __attribute__((cold, const, noinline)) int attend(halgo_call *call, int stop) {\n" +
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
