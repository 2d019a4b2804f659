package cpu

import (
	"fmt"
	"slices"
	"strings"

	"halgo/internal/codegen"
	"halgo/internal/ir"
)

func (f *function) printKernel() {
	f.Stmt(f.Kernel.Body)
	parameters := codegen.KernelParameters(f.Kernel)
	f.CheckCaptures(parameters)
	call := f.finish(f.Kernel.Name, func(ref ir.Referent) string {
		return fmt.Sprintf("args[%d]", slices.Index(parameters, ref))
	})
	fmt.Fprintf(&f.Text, "__attribute__((visibility(\"default\"))) int %s(halgo_call *call, const u64 *args) {\n",
		f.Kernel.Name)
	fmt.Fprintf(&f.Text, "  return %s;\n}\n", call)
}

// finish prints f, and returns a call of it that takes each argument from the word that holds it.
// The function stands apart from its entry point because compilers honor restrict on parameters alone.
func (f *function) finish(name string, word func(ir.Referent) string) string {
	declarations, arguments := []string{"halgo_call *call"}, []string{"call"}
	for _, ref := range f.Captured {
		if buffer, ok := ref.(*ir.Buffer); ok {
			declarations = append(declarations, fmt.Sprintf("%s *restrict %s", codegen.StoredType(buffer.Type), f.Lookup(ref)))
			arguments = append(arguments, "(void *)"+word(ref))
		} else {
			declarations = append(declarations, fmt.Sprintf("%s %s", codegen.ScalarType(f.SymbolTypes[ref]), f.Lookup(ref)))
			arguments = append(arguments, f.FromBits(f.SymbolTypes[ref], word(ref)))
		}
	}
	fmt.Fprintf(&f.Text, "\nstatic inline int %s_body(%s) {\n  int status = 0;\n%sdone:\n  return status;\n}\n",
		name, strings.Join(declarations, ", "), f.Body())
	return fmt.Sprintf("%s_body(%s)", name, strings.Join(arguments, ", "))
}

// failIf leaves the function, through its cleanups, if status is not zero.
func (f *function) failIf(status string) {
	// By default gcc takes an unlikely exit for one in ten, so that all code after a long loop would seem cold.
	f.Need(`#if __GNUC__ >= 9 || defined(__clang__)
#define HARDLY_EVER(x) __builtin_expect_with_probability(x, 0, 0.99999)
#else
#define HARDLY_EVER(x) __builtin_expect(x, 0)
#endif`)
	f.Line("if (HARDLY_EVER((status = %s) != 0)) goto %s;", status, f.onError)
}

func (f *function) parallelLoop(loop *ir.For) {
	first, last := f.Scalar(loop.Min), f.Scalar(loop.Max)
	task := f.newFunction(f.Unit)
	task.Lookup(loop.Var.Ref)
	task.Caller = f.Function
	task.Stmt(loop.Body)

	name, closure := f.NewName(f.Kernel.Name+"_task"), []string(nil)
	f.SymbolTypes[loop.Var.Ref] = loop.Var.Type
	call := task.finish(name, func(ref ir.Referent) string {
		if ref == loop.Var.Ref {
			return "index"
		}
		if _, isBuffer := ref.(*ir.Buffer); isBuffer {
			closure = append(closure, "(u64)"+f.Lookup(ref).Text)
		} else {
			closure = append(closure, f.ToBits(f.SymbolTypes[ref], f.Lookup(ref).Text))
		}
		return fmt.Sprintf("((u64 *)closure)[%d]", len(closure)-1)
	})
	fmt.Fprintf(&f.Text, "static int %s(halgo_call *call, int index, void *closure) {\n  return %s;\n}\n", name, call)
	f.Nest(codegen.BranchScope, fmt.Sprintf("if (%s <= %s)", first, last), func() {
		f.Line("u64 closure[] = {%s};", strings.Join(append(closure, "0"), ", "))
		f.failIf(fmt.Sprintf("call->parallel_for(call, %s, %s, %s - %s + 1, closure)", name, first, last, first))
	})
	f.Apply(codegen.EffectsOf(loop.Body))
}

func (f *function) heapArray(s *ir.Allocate) {
	// The attribute says that the memory overlaps no other; inlining would lose it.
	f.Need("static __attribute__((malloc, noinline)) void *allocate(halgo_call *call, i64 count, i64 size) {\n" +
		"  return call->allocate(call, (count > 1 ? count : 1) * size);\n}")
	size, padding := f.Scalar(s.Size), f.padding(s)
	if padding > 0 {
		size = codegen.Inline("%s + %d", size, 2*padding)
	}
	f.Nest(codegen.PlainScope, "", func() {
		array, outer, release := f.Here(f.NewName("b"), false), f.onError, f.NewName("release")
		f.Line("%s *const %s = allocate(call, %s, %d);", codegen.StoredType(s.Buffer.Type), array, size,
			s.Buffer.Type.Bytes())
		f.failIf(fmt.Sprintf("%s ? 0 : call->stop ? call->stop : 1", array))
		if f.Bind(s.Buffer, array); padding > 0 {
			f.Bind(s.Buffer, codegen.Inline("(%s + %d)", array, padding))
		}
		f.onError = release
		f.Stmt(s.Body)
		delete(f.padded, s.Buffer)
		f.onError = outer
		f.Line("%s: call->release(call, %s);", release, array)
		f.failIf("status")
	})
}

// event reports to the runtime if the node's condition holds.
func (f *function) event(e *ir.Expr) value {
	args := ir.Map(e.Args, f.Scalar)
	var words []string
	for i := 2; i < len(args); i++ {
		words = append(words, f.ToBits(e.Args[i].Type, args[i].Text))
	}
	f.Nest(codegen.BranchScope, fmt.Sprintf("if (%s)", args[1]), func() {
		f.Line("const u64 operands[] = {%s};", strings.Join(append(words, "0"), ", "))
		f.failIf(fmt.Sprintf("call->event(call, %d, operands)", e.Value))
	})
	return f.Here(args[0].Text, args[0].Data)
}
