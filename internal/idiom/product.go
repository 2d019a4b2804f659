package idiom

import (
	"slices"

	"halgo/internal/ir"
)

// MatrixProduct is a term of a sum that a GPU's tensor cores can work out: a product of two narrow numbers, added
// to a wide one.
type MatrixProduct struct {
	Factors [2]*ir.Expr // in their narrow types
}

// MatrixProduct matches an update that adds such a term, or gives nil. The factors are two float16s, two bfloat16s or
// two float32s for a float32 sum, or any 8-bit integers for an int32 one.
func (u *Update) MatrixProduct() *MatrixProduct {
	fold, _ := u.Fold(0)
	if len(u.Values) != 1 || fold.Op != ir.OpAdd {
		return nil
	}
	product := unwidened(fold.Operand)
	if product.Op != ir.OpMul {
		return nil
	}
	a, b, sum := unwidened(product.Args[0]), unwidened(product.Args[1]), fold.Operand.Type
	isByte := func(e *ir.Expr) bool { return e.Type == ir.Int8 || e.Type == ir.UInt8 }
	areFloats := a.Type == b.Type && a.Type.IsFloat()
	// A product of floats may be fused with its addition, but one of integers must not wrap.
	isExact := product.Type == ir.Int32 || product.Type == ir.Int16 && (a.Type.IsInt() || b.Type.IsInt()) ||
		product.Type == ir.UInt16 && a.Type.IsUInt() && b.Type.IsUInt()
	if areFloats && sum.IsFloat() && sum.Bits <= 32 || isByte(a) && isByte(b) && isExact && sum == ir.Int32 {
		return &MatrixProduct{[2]*ir.Expr{a, b}}
	}
	return nil
}

// IsExact reports whether the factors lose nothing there. Of a float32, tensor cores read only what tf32 leaves.
func (p *MatrixProduct) IsExact() bool {
	return !slices.ContainsFunc(p.Factors[:], func(e *ir.Expr) bool { return e.Type == ir.Float32 && e.Text != "tf32" })
}

// unwidened takes off the casts that keep every value. It stops at strict_float.
func unwidened(e *ir.Expr) *ir.Expr {
	for {
		if e.Op.IsHint() && e.Op != ir.OpStrict {
			e = e.Args[0]
			continue
		}
		if e.Op != ir.OpCast {
			return e
		}
		from, to := e.Args[0].Type, e.Type
		if from.Bits >= to.Bits || from.IsFloat() != to.IsFloat() || from.IsInt() && to.IsUInt() {
			return e
		}
		e = e.Args[0]
	}
}
