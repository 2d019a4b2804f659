package cuda

import (
	"math/bits"
	"strings"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// Prints the instructions of tensor cores. Each gives four registers, whose nodes share one call.

func register(whole value, index ir.Value) value {
	return codegen.Combine(whole.Text+"."+"xyzw"[index:index+1], whole)
}

// Locate swizzles: the number of a row, or of a line of short rows, flips the bits that pick 16 bytes within it.
func (*function) Locate(buffer *ir.Buffer, offset *ir.Expr) *ir.Expr {
	const lineAccesses = 8
	if buffer.SwizzledRow == 0 {
		return offset
	}
	t, access := offset.Type, int64(widestAccess/buffer.Type.Bytes())
	accesses := buffer.SwizzledRow / access
	shift := int64(bits.TrailingZeros64(uint64(max(accesses, lineAccesses))))
	mask := (min(accesses, lineAccesses) - 1) * access
	// The order repeats every eight rows, so most accesses differ from another by a constant.
	period := lineAccesses * buffer.SwizzledRow
	periods, rest := arith.Modular(offset).Split(func(term arith.Term) bool { return term.Coefficient%period == 0 })
	constant := periods.Constant + rest.Constant
	periods.Constant, rest.Constant = 0, constant&(period-1)
	within := rest.Expr(t)
	within = ir.Xor(within, ir.And(ir.Apply(ir.OpShr, within, ir.Number(t, shift)), ir.Number(t, mask)))
	return ir.Add(ir.Add(within, periods.Expr(t)), ir.Number(t, constant-rest.Constant))
}

func (f *function) matrixLoad(e *ir.Expr) value {
	name, suffix, load := "load_matrices", "", e.Args[0]
	if e.Text == ir.Transposed {
		name, suffix = name+"_transposed", ".trans"
	}
	f.NeedFunction(`uint4 %s(const void *row) {
#ifdef HALGO_HOST_EMULATION
  return standin::load_matrices(row, %t);
#else
  uint4 r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 {%%0, %%1, %%2, %%3}, [%%4];"
    : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"((u32)__cvta_generic_to_shared(row)));
  return r;
#endif
}`, name, suffix != "", suffix)
	return register(f.DefineLoad(load.Buffer(), "uint4", "%s(&%s)", name, f.Element(load.Buffer(), load.Args)), e.Value)
}

func (f *function) matrixProduct(e *ir.Expr) value {
	name, vector, shape, sum, class := "multiply_"+strings.ReplaceAll(e.Text, ".", "_"), "float4", "m16n8k16", "f32", "f"
	if e.Type == ir.Int32 {
		vector, shape, sum, class = "int4", "m16n8k32", "s32", "r"
	} else if strings.HasPrefix(e.Text, "tf32") {
		shape = "m16n8k8"
	}
	f.NeedFunction(`%[1]s %[2]s(uint4 a, uint2 b, %[1]s c) {
#ifdef HALGO_HOST_EMULATION
  return standin::multiply<standin::%[7]s>(a, b, c);
#else
  asm volatile("mma.sync.aligned.%[3]s.row.col.%[4]s.%[5]s.%[4]s "
    "{%%0, %%1, %%2, %%3}, {%%4, %%5, %%6, %%7}, {%%8, %%9}, {%%0, %%1, %%2, %%3};"
    : "+%[6]s"(c.x), "+%[6]s"(c.y), "+%[6]s"(c.z), "+%[6]s"(c.w)
    : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return c;
#endif
}`, vector, name, shape, sum, e.Text, class, strings.ReplaceAll(e.Text, ".", ", standin::"))
	args := ir.Map(e.Args, f.Scalar)
	return register(f.Define(vector, "%s(make_uint4(%s), make_uint2(%s), make_%s(%s))",
		name, codegen.List(args[:4]), codegen.List(args[4:6]), vector, codegen.List(args[6:])), e.Value)
}
