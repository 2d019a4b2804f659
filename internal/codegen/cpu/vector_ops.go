package cpu

import (
	"fmt"
	"strings"

	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// vector prints what e needs and returns its value in every lane of the chunk.
func (f *function) vector(e *ir.Expr) value {
	if e.Type.IsBool() && !f.chunk.varies(e) {
		return f.mask(e, 8)
	}
	return f.chunk.vectors.Get(e, f.computeVector)
}

// mask is a condition in lanes of the given width.
func (f *function) mask(e *ir.Expr, bits int) value {
	if f.chunk.varies(e) {
		return f.resizeMask(f.vector(e), bits)
	}
	mask := f.broadcast(ir.UInt8.WithBits(bits), codegen.Inline("-%s", f.Scalar(e)))
	mask.MaskBits = bits
	return mask
}

func (f *function) computeVector(e *ir.Expr) value {
	c, t := f.chunk, e.Type
	if !c.varies(e) {
		return f.broadcast(t, f.Scalar(e))
	}
	if values := c.constants(e); values != nil {
		return f.constantVector(t, values)
	}
	if v, ok := c.let(e); ok {
		return v
	}
	if simpler := f.Expand(e); simpler != e {
		return f.vector(simpler)
	}
	if v, ok := f.accumulateInPlace(e); ok {
		return v
	}
	if v, ok := f.fusedCast(e); ok {
		return v
	}
	if c.lanes*ir.Int32.Bytes() > f.isa.vectorBytes() && e.Op.IsComparison() {
		if bytes := c.compareLaneAsByte(e); bytes != nil {
			return f.vector(bytes)
		}
	}
	if narrower := c.narrowLanes(e); narrower != e {
		return f.vector(narrower)
	}
	switch a := e.Args[0]; {
	case e.Op == ir.OpLoad:
		return f.vectorLoad(e)
	case e.Op.IsComparison():
		return f.compare(e.Op, a.Type, f.vector(a), f.vector(e.Args[1]))
	case t.IsBool():
		return f.logic(e)
	case e.Op == ir.OpSelect && !c.varies(a):
		return f.defineVector(t, "%s ? %s : %s", f.Scalar(a), f.vector(e.Args[1]), f.vector(e.Args[2]))
	case e.Op == ir.OpSelect && (isZero(e.Args[1]) || isZero(e.Args[2])):
		return f.bitwiseBlend(t, f.mask(a, 8*t.Bytes()), f.vector(e.Args[1]), f.vector(e.Args[2]))
	case e.Op == ir.OpSelect:
		return f.blend(t, f.mask(a, 8*t.Bytes()), f.vector(e.Args[1]), f.vector(e.Args[2]))
	case e.Op == ir.OpMul && t.IsInteger() && f.isa.level > portable:
		return f.integerProduct(e)
	case isBeyond(e):
		return f.vectorBeyond(e)
	case e.Op == ir.OpNot:
		return f.defineVector(t, "~%s", f.vector(a))
	case e.Op == ir.OpReinterpret:
		return f.castVector(t, "%s", f.vector(a))
	case e.Op == ir.OpStrict:
		return f.defineVector(t, "%s(%s)", f.opaque(f.vectorType(t)), f.vector(a))
	case e.Op == ir.OpCast || e.Text == codegen.Truncate:
		return f.vectorCast(e)
	case e.Op == ir.OpMath || e.Op == codegen.OpIntrinsic:
		return f.vectorMath(e)
	}
	return f.vectorBinary(e.Op, t, f.vector(e.Args[0]), f.vector(e.Args[1]))
}

func (f *function) constantVector(t ir.Type, values []ir.Value) value {
	unsigned := codegen.BitsOf(t)
	elements := strings.Join(ir.Map(values, func(v ir.Value) string {
		if t.IsBool() {
			v = -v
		}
		return f.Literal(unsigned, ir.IntValue(unsigned, v.Int()))
	}), ",")
	if t.IsBool() {
		return f.defineMask(8, "(%s){%s}", f.vectorType(unsigned), elements)
	}
	return f.defineVector(t, "{%s}", elements)
}

func (f *function) compare(op ir.Op, t ir.Type, a, b value) value {
	return f.defineMask(int(t.Bits), "%s %s %s", f.signed(t, a), codegen.Operators[op], f.signed(t, b))
}

func (f *function) logic(e *ir.Expr) value {
	varying, other := e.Args[0], e.Args[len(e.Args)-1]
	if !f.chunk.varies(varying) {
		varying, other = other, varying
	}
	a := f.vector(varying)
	if e.Op == ir.OpNot {
		return f.defineMask(a.MaskBits, "~%s", a)
	}
	return f.defineMask(a.MaskBits, "%s %s %s", a, codegen.Operators[e.Op], f.mask(other, a.MaskBits))
}

func isZero(e *ir.Expr) bool { return e.Op == ir.OpConst && e.Value == 0 }

func (f *function) blend(t ir.Type, mask, a, b value) value {
	if f.isa.level != avx && f.isa.level != avx2 { // AVX-512 has any logic of three operands as one instruction
		return f.bitwiseBlend(t, mask, a, b)
	}
	name := "vpblendvb"
	if codegen.IsNativeFloat(t) {
		name = "vblendv" + floatSuffix(t)
	}
	f.Need(`#define BLEND(T, op, mask, a, b) ` +
		`({ T r; __asm__(op " %%3, %%2, %%1, %%0" : "=x"(r) : "x"(b), "x"(a), "x"(mask)); r; })`)
	return f.defineVector(t, "BLEND(%s, %q, %s, %s, %s)", f.vectorType(t), name, mask, a, b)
}

func (f *function) bitwiseBlend(t ir.Type, mask, a, b value) value {
	return f.castVector(t, "(%[1]s & (%[2]s)%[3]s) | (~%[1]s & (%[2]s)%[4]s)", mask, f.vectorType(codegen.BitsOf(t)), a, b)
}

// vectorBinary applies an operator. A minimum or maximum of floats is an ordered one.
func (f *function) vectorBinary(op ir.Op, t ir.Type, a, b value) value {
	name := map[ir.Op]string{ir.OpMin: "min", ir.OpMax: "max"}[op]
	switch {
	case name == "":
		return f.defineVector(t, "%s %s %s", a, codegen.Operators[op], b)
	case f.isa.level == portable || t.IsInteger() && t.Bits == 64 && f.isa.level < avx512:
		return f.blend(t, f.compare(op, t, a, b), a, b)
	case t.IsFloat():
		return f.instruction(t, name+floatSuffix(t), a, b)
	case t.IsInt():
		return f.instruction(t, "p"+name+"s"+sizeLetter(t), a, b)
	}
	return f.instruction(t, "p"+name+"u"+sizeLetter(t), a, b)
}

// fusedCast prints a conversion together with what it converts, or gives false if that would gain nothing.
func (f *function) fusedCast(e *ir.Expr) (value, bool) {
	if e.Op != ir.OpCast && e.Text != codegen.Truncate {
		return value{}, false
	}
	from, to := e.Args[0], e.Type
	switch {
	case from.Type.Bytes() == 8:
		return f.inHalves(e)
	case !from.Type.IsInteger() || from.Type.IsBool() || !to.IsInteger():
	case to.Bytes() < from.Type.Bytes():
		if v, ok := f.narrowInstruction(e); ok {
			return v, true
		}
		return f.saturatingCast(e)
	case to.Bytes() > from.Type.Bytes() && from.Op == ir.OpLoad:
		if a := f.addressOf(from.Buffer(), from.Args); f.suitsSegments(from.Type, to, a) {
			return f.segmentLoad(from.Type, to, a), true
		}
	}
	return value{}, false
}

func (f *function) vectorCast(e *ir.Expr) value {
	from, to, a, lanes := e.Args[0].Type, e.Type, f.vector(e.Args[0]), f.chunk.lanes
	switch {
	case !from.IsFloat() && !to.IsFloat():
		return f.convertInteger(a, from, to)
	case codegen.IsHalf(from):
		return f.instruction(to, "cvtph2ps", a)
	case codegen.IsHalf(to):
		return f.defineVector(to, "%s", f.fromRegister(f.vectorType(to), "vcvtps2ph $0,", "=v", a))
	case f.isa.level > portable && to == ir.Float64 && from == ir.Float32: // which gcc would convert in halves
		return f.instruction(to, "cvtps2pd", a)
	case f.isa.level > portable && to == ir.Float64 && from == ir.Int32:
		return f.instruction(to, "cvtdq2pd", a)
	case padded(from, lanes) != padded(to, lanes):
		return f.laneByLane(e)
	}
	return f.castVector(to, "__builtin_convertvector(%s, %s)", f.signed(from, a),
		f.vectorOf(codegen.StoredType(to), to.Bytes(), lanes))
}

// roundingModes holds the constant operands of x86's rounding instructions.
var roundingModes = map[string]int{"round": 8, "floor": 9, "ceil": 10, "trunc": 11}

func (f *function) vectorMath(e *ir.Expr) value {
	t, a := e.Type, f.vector(e.Args[0])
	// Compilers have cheaper code for a count or divisor that is the same in all lanes.
	second := func() value {
		if f.chunk.varies(e.Args[1]) {
			return f.vector(e.Args[1])
		}
		return codegen.Inline("(%s)%s", codegen.StoredType(codegen.BitsOf(t)), f.Scalar(e.Args[1]))
	}
	mode, rounds := roundingModes[e.Text]
	switch {
	case f.shiftsOnlyWords(e):
		return f.shiftInWords(e)
	case e.Text == codegen.ShiftRight && t.IsInt():
		if f.chunk.varies(e.Args[1]) {
			return f.castVector(t, "%s >> %s", f.signed(t, a), f.signed(t, second()))
		}
		return f.castVector(t, "%s >> (%s)%s", f.signed(t, a), codegen.StoredType(t), second())
	case e.Text == codegen.ShiftLeft || e.Text == codegen.ShiftRight:
		return f.defineVector(t, "%s %s %s", a, e.Text, second())
	case (e.Text == codegen.Quotient || e.Text == codegen.Remainder) && e.Args[1].Op == ir.OpConst:
		return f.defineVector(t, "%s %s %s", a, e.Text, second())
	case e.Text == codegen.Lesser:
		return f.vectorBinary(ir.OpMin, t, a, f.vector(e.Args[1]))
	case e.Text == codegen.Greater:
		return f.vectorBinary(ir.OpMax, t, a, f.vector(e.Args[1]))
	case e.Text == majority:
		return f.defineVector(t, "%s", f.ternary(f.vectorType(t), "vpternlogd $0xe8,", ir.Map(e.Args, f.vector)...))
	case e.Text == runningTotal:
		return f.addRunning(t, a)
	case e.Text == wrappingTruncation:
		return f.instruction(t, e.Text, a)
	case e.Text == roundedMean:
		return f.instruction(t, e.Text+sizeLetter(t), a, f.vector(e.Args[1]))
	case e.Text == highProduct:
		return f.instruction(t, e.Text+unsignedLetter(t)+"w", a, f.vector(e.Args[1]))
	case e.Text == "neg":
		return f.defineVector(t, "-%s", a)
	case e.Text == "abs":
		return f.castVector(t, "(%s)%s & %s", f.vectorType(codegen.BitsOf(t)), a,
			f.Literal(codegen.BitsOf(t), codegen.BitsOf(t).Highest()>>1))
	case f.isa.level == portable:
	case e.Text == "sqrt":
		return f.instruction(t, "sqrt"+floatSuffix(t), a)
	case rounds && f.isa.level == avx512:
		return f.instruction(t, fmt.Sprintf("rndscale%s $%d,", floatSuffix(t), mode), a)
	case rounds:
		return f.instruction(t, fmt.Sprintf("round%s $%d,", floatSuffix(t), mode), a)
	case e.Text == scale:
		return f.instruction(t, "scalefps", a, f.vector(e.Args[1]))
	case e.Text == "fma" && f.isa.fma:
		return f.defineVector(t, "%s", f.ternary(f.vectorType(t), "vfmadd231"+floatSuffix(t), ir.Map(e.Args, f.vector)...))
	}
	return f.laneByLane(e)
}

// laneByLane computes a primitive with the scalar code.
func (f *function) laneByLane(e *ir.Expr) value {
	args := ir.Map(e.Args, func(arg *ir.Expr) value { return laneOf(arg.Type, f.vector(arg), "i") })
	return f.defineVector(e.Type, "%s", f.eachLane(e.Type, codegen.Inline("r[i] = %s", f.Primitive(e, args))))
}

// eachLane is the vector r once a statement has run for every lane i.
func (f *function) eachLane(t ir.Type, statement value) value {
	return codegen.Inline("({ %s r = {0}; for (int i = 0; i < %d; i++) %s; r; })", f.vectorType(t),
		f.chunk.lanes, statement)
}
