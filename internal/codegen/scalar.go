package codegen

import (
	"fmt"
	"strings"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

var operators = map[ir.Op]string{
	ir.OpAdd: "+", ir.OpSub: "-", ir.OpMul: "*", ir.OpDiv: "/", ir.OpAnd: "&", ir.OpOr: "|", ir.OpXor: "^",
	ir.OpEQ: "==", ir.OpNE: "!=", ir.OpLT: "<", ir.OpLE: "<=", ir.OpMin: "<", ir.OpMax: ">",
}

// scalar prints what e needs and returns its value.
func (f *function) scalar(e *ir.Expr) value {
	switch e.Op {
	case ir.OpConst:
		return value{text: f.literal(e.Type, e.Value)}
	case ir.OpVar:
		f.symbolTypes[e.Ref] = e.Type
		return f.lookup(e.Ref)
	}
	return f.scalars.get(e, f.computeScalar)
}

func (f *function) computeScalar(e *ir.Expr) value {
	if simpler := f.expand(e); simpler != e {
		return f.scalar(simpler)
	}
	switch e.Op {
	case ir.OpLoad:
		if f.run != nil {
			return f.runLoad(e)
		}
		return f.scalarLoad(e)
	case ir.OpEvent:
		return f.event(e)
	case ir.OpShuffle:
		return f.pin(scalarType(e.Type), "__shfl_xor_sync(0xffffffffu, %s, %s)", f.scalar(e.Args[0]), f.scalar(e.Args[1]))
	}
	args := ir.Map(e.Args, f.scalar)
	if f.kernel.CUDA != nil && (e.Op == ir.OpMin || e.Op == ir.OpMax || e.Text == shiftRight) {
		f.shieldNegations(e, args)
	}
	result := f.primitive(e, args)
	if result == args[0] {
		return result
	}
	return f.define(scalarType(e.Type), "%s", result)
}

func (f *function) scalarLoad(e *ir.Expr) value {
	return f.defineLoad(e.Buffer(), scalarType(e.Type), "%s", f.element(e.Buffer(), e.Args))
}

// primitive is the C expression for a node that expand leaves alone.
func (u *unit) primitive(e *ir.Expr, args []value) value {
	t, a := e.Type, args[0]
	switch e.Op {
	case ir.OpAdd, ir.OpSub, ir.OpMul:
		return arithmetic(e, a, args[1])
	case ir.OpDiv, ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpEQ, ir.OpNE, ir.OpLT, ir.OpLE:
		return inline("%s %s %s", a, operators[e.Op], args[1])
	case ir.OpMin, ir.OpMax:
		return inline("%[1]s %[2]s %[3]s ? %[1]s : %[3]s", a, operators[e.Op], args[1])
	case ir.OpNot:
		return inline("%s ^ %s", a, u.literal(t, ir.IntValue(t, -1)))
	case ir.OpSelect:
		return inline("%s ? %s : %s", a, args[1], args[2])
	case ir.OpCast:
		return u.scalarCast(e, a)
	case ir.OpReinterpret:
		return combine(u.fromBits(t, u.toBits(e.Args[0].Type, a.text)), a)
	case ir.OpStrict:
		return inline("%s(%s)", u.opaque(scalarType(t)), a)
	case ir.OpMath, opIntrinsic:
		return u.scalarMath(e, args)
	}
	panic(refuse("operator %d is left in a kernel", e.Op))
}

func arithmetic(e *ir.Expr, a, b value) value {
	t, op := e.Type, operators[e.Op]
	isIndex := t.IsInt() && t.Bits >= 32 && !a.data && !b.data && !arith.IsHash(e)
	if t.IsFloat() || isIndex || t.IsUInt() && t.Bits >= 32 || t.Bits < 64 && cannotOverflow(e) {
		return inline("%s %s %s", a, op, b)
	}
	return inline("(%s)((%s)%s %s %s)", storedType(t), wordType(t), a, op, b)
}

// cannotOverflow reports whether a sum, difference or product of at most 32 bits always fits its type.
func cannotOverflow(e *ir.Expr) bool {
	aLow, aHigh := arith.Range(e.Args[0])
	bLow, bHigh := arith.Range(e.Args[1])
	for _, a := range []int64{aLow, aHigh} {
		for _, b := range []int64{bLow, bHigh} {
			if corner := ir.Binary(e.Op, ir.Int64, ir.Value(a), ir.Value(b)); corner != ir.IntValue(e.Type, corner.Int()) {
				return false
			}
		}
	}
	return true
}

// within reports whether the integer e always lies in [low, high].
func within(e *ir.Expr, low, high int64) bool {
	if n, constant := e.AsInt(); constant {
		return low <= n && n <= high
	}
	least, most := arith.Range(e)
	return e.Type != ir.UInt64 && low <= least && most <= high
}

func (u *unit) scalarCast(e *ir.Expr, a value) value {
	from, to := e.Args[0].Type, e.Type
	switch {
	case isHalf(from) || isHalf(to):
		return inline("%s(%s)", u.halfConversion(from, to), a)
	case to.IsInteger() && scalarType(from) == "i32" && scalarType(to) == "i32" &&
		within(e.Args[0], to.Lowest().Int(), to.Highest().Int()):
		return a
	}
	return inline("(%s)%s", storedType(to), a)
}

// halfConversion names a function that converts between float32 and a 16-bit format in hardware.
func (u *unit) halfConversion(from, to ir.Type) string {
	name := fmt.Sprintf("%s_to_%s", from, to)
	switch {
	case u.cuda:
		u.cudaHalfConversion(name, from, to)
	case to == ir.Float32:
		u.needFunction(`f32 %s(i32 x) { f32 r; __asm__("vcvtph2ps %%1, %%0" : "=x"(r) : "x"(x)); return r; }`, name)
	default:
		u.needFunction(`u16 %s(f32 x) { i32 r; __asm__("vcvtps2ph $0, %%1, %%0" : "=x"(r) : "x"(x)); return r; }`, name)
	}
	return name
}

// opaque names an identity function that a C compiler cannot fuse operations across.
func (u *unit) opaque(ctype string) string {
	u.need(`#if defined(__x86_64__)
#define IN_PLACE "+v"
#elif defined(__aarch64__)
#define IN_PLACE "+w"
#else
#define IN_PLACE "+m"
#endif`)
	u.needFunction(`%[1]s opaque_%[1]s(%[1]s x) { __asm__("" : IN_PLACE(x)); return x; }`, ctype)
	return "opaque_" + ctype
}

func (u *unit) scalarMath(e *ir.Expr, args []value) value {
	t, a := e.Type, args[0]
	switch e.Text {
	case shiftLeft, quotient, remainder:
		return inline("(%s)((%s)%s %s %s)", storedType(t), wordType(t), a, e.Text, args[1])
	case shiftRight:
		return inline("%s >> %s", a, args[1])
	case lesser, greater:
		return inline("%[1]s %[2]s %[3]s ? %[1]s : %[3]s", a, e.Text, args[1])
	case truncate:
		return inline("(%s)%s", storedType(t), a)
	case "neg":
		return inline("-%s", a)
	case "popcount", "count_leading_zeros", "count_trailing_zeros":
		return u.countBits(e.Text, t, a)
	case "abs":
		return call(u.library("fabs", t), args)
	case "round":
		return call(u.library("rint", t), args)
	}
	if e.Op == ir.OpMath {
		return call(u.library(e.Text, t), args)
	}
	return call(e.Text, args)
}

// library names a function of the C math library without needing its header.
func (u *unit) library(name string, t ir.Type) string {
	if t == ir.Float32 {
		name += "f"
	}
	if u.cuda {
		return name
	}
	return "__builtin_" + name
}

func call(name string, args []value) value { return inline("%s(%s)", name, list(args)) }

// list is values with commas between them.
func list(values []value) value {
	text := strings.Join(ir.Map(values, value.String), ", ")
	return combine(text, ir.Map(values, func(v value) any { return v })...)
}

func (u *unit) countBits(name string, t ir.Type, a value) value {
	population, leading, suffix := "__builtin_popcount", "__builtin_clz", ""
	if u.cuda {
		population, leading = "__popc", "__clz"
	}
	if t.Bits == 64 {
		suffix = "ll"
	}
	word := inline("(%s)(%s)%s", wordType(t), storedType(bitsOf(t)), a)
	switch name {
	case "popcount":
		return inline("%s%s(%s)", population, suffix, word)
	case "count_leading_zeros":
		return inline("%s ? %s%s(%s) - %d : %d", a, leading, suffix, word, max(32, t.Bits)-t.Bits, t.Bits)
	}
	return inline("%s ? %s%s(~%s & (%s - 1)) : %d", a, population, suffix, word, word, t.Bits)
}
