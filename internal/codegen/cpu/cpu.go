// Package cpu prints kernels as C with explicit vector types. It is a [codegen.Dialect], which adds tasks
// (kernel.go), serial loops (loop.go) and vectorized ones (vector_*.go) to the shared printer.
package cpu

import (
	"halgo/internal/codegen"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

// Options are the settings that emitted code depends on.
type Options struct {
	Features    []string // Halide's names for CPU instruction sets; nil for the host's
	StrictFloat bool     // never fuse a multiplication with an addition
	Sanitize    bool     // make only accesses that AddressSanitizer can see
	WideOffsets bool     // offsets may not fit 32 bits
}

// Sources prints kernels that run on the CPU.
func Sources(kernels []*ir.Kernel, o Options) ([]plan.Source, error) {
	m := &machine{Options: o, isa: instructionSetOf(o.Features)}
	target := &codegen.Target{
		StrictFloat: o.StrictFloat, Header: plan.ABI, Flags: m.flags(),
		InlineQualifiers: "static inline", MathPrefix: "__builtin_",
		PopCount: "__builtin_popcount", LeadingZeros: "__builtin_clz",
	}
	return target.Sources(kernels, func(u *codegen.Unit) { m.newFunction(u).printKernel() })
}

// machine is what code is printed for.
type machine struct {
	Options
	isa instructionSet
}

type value = codegen.Value

// function prints the body of one C function.
type function struct {
	*codegen.Function
	*machine
	onError   string // the label that frees the live allocations and returns
	chunk     *chunk // the lanes being printed as vectors, if any
	enclosing *chunk // the same, also while its lanes run one by one
	carry     value  // of the running sum being printed

	padded      map[*ir.Buffer]bool // the live allocations that have padding
	sums        *laneSums           // of the statements being printed, if any
	sharedLoads map[*ir.Expr]bool   // likewise
}

func (m *machine) newFunction(u *codegen.Unit) *function {
	f := &function{machine: m, onError: "done", padded: map[*ir.Buffer]bool{}}
	f.Function = u.NewFunction(f)
	return f
}

func (f *function) PrintStmts(stmts []ir.Stmt) int {
	if f.chunk != nil {
		f.chunk.vectors.ForgetImpure()
		if printed := f.vectorStmts(stmts); printed > 0 {
			return printed
		}
	}
	for _, print := range []func([]ir.Stmt) int{f.sumInLanes, f.inLockstep, f.shareLoads} {
		if printed := print(stmts); printed > 0 {
			return printed
		}
	}
	switch s := stmts[0].(type) {
	case *ir.Store:
		f.store(s)
	case *ir.For:
		f.loop(s)
	case *ir.Allocate:
		if s.Buffer.Memory == ir.Heap {
			f.heapArray(s)
		} else {
			f.stackArray(s)
		}
	default:
		return 0
	}
	return 1
}

func (f *function) Rewrite(e *ir.Expr) *ir.Expr {
	switch {
	case e.Op == ir.OpEvent, f.IsStrictProduct(e):
		return e
	case codegen.IsHalfCast(e) && f.isa.f16c && e.Type != ir.BFloat16 && e.Args[0].Type != ir.BFloat16:
		return e
	case e.Op == ir.OpCast && e.Type == ir.Int32 && e.Args[0].Type == ir.Float32 && f.isX86Vector(e):
		return saturatedTruncation(e)
	case (e.Text == codegen.Quotient || e.Text == codegen.Remainder) && f.isX86Vector(e):
		return divisionInFloats(e)
	case e.Op == ir.OpMax && codegen.IsNativeFloat(e.Type) && f.isAVX512Vector(e):
		return codegen.ExpandExtremum(e, majorityOf)
	case e.Op == ir.OpMath && bitCounts[e.Text] != nil && !e.Type.IsBool() && e.Type.Bits <= 32 && f.chunk != nil &&
		f.chunk.varies(e):
		return bitCounts[e.Text](e.Args[0])
	case e.Op == ir.OpMath && e.Type == ir.Float32 && f.isAVX512Vector(e.Args[0]):
		return codegen.Approximate(e, codegen.Instructions{Scale: scaled, FMA: true})
	case e.Op == ir.OpMath:
		return codegen.Approximate(e, codegen.Instructions{FMA: f.isa.fma})
	}
	return nil
}

func (f *function) PrintScalar(e *ir.Expr) (value, bool) {
	switch {
	case e.Op == ir.OpEvent:
		return f.event(e), true
	case e.Op == ir.OpStrict:
		product := f.Scalar(e.Args[0])
		return f.Define(codegen.ScalarType(e.Type), "%s(%s)", f.opaque(codegen.ScalarType(e.Type)), product), true
	case isBeyond(e):
		return f.Define("f32", "%s", orLibrary(e, f.Scalar(e.Args[0]), f.Scalar(e.Args[1]))), true
	case codegen.IsHalfCast(e):
		x := f.Scalar(e.Args[0])
		return f.Define(codegen.ScalarType(e.Type), "%s(%s)", f.halfConversion(e.Args[0].Type, e.Type), x), true
	}
	return value{}, false
}

func (f *function) Locate(buffer *ir.Buffer, offset *ir.Expr) *ir.Expr {
	if c := f.enclosing; c != nil && c.private[buffer] {
		return interleaved(offset, c.lane, c.lanes)
	}
	return offset
}

func (f *function) Forget() {
	if f.chunk != nil {
		f.chunk.forget()
	}
}
