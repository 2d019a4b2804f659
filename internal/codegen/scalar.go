package codegen

import (
	"strings"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// Operators spells the binary operators. A minimum or a maximum has its comparison.
var Operators = map[ir.Op]string{
	ir.OpAdd: "+", ir.OpSub: "-", ir.OpMul: "*", ir.OpDiv: "/", ir.OpAnd: "&", ir.OpOr: "|", ir.OpXor: "^",
	ir.OpEQ: "==", ir.OpNE: "!=", ir.OpLT: "<", ir.OpLE: "<=", ir.OpMin: "<", ir.OpMax: ">",
}

// Scalar prints what e needs and returns its value.
func (f *Function) Scalar(e *ir.Expr) Value {
	switch e.Op {
	case ir.OpConst:
		return Value{Text: f.Literal(e.Type, e.Value)}
	case ir.OpVar:
		f.SymbolTypes[e.Ref] = e.Type
		return f.Lookup(e.Ref)
	}
	return f.scalars.Get(e, f.computeScalar)
}

func (f *Function) computeScalar(e *ir.Expr) Value {
	if simpler := f.Expand(e); simpler != e {
		return f.Scalar(simpler)
	}
	if v, printed := f.dialect.PrintScalar(e); printed {
		return v
	}
	if e.Op == ir.OpLoad {
		return f.ScalarLoad(e)
	}
	return f.Compute(e, ir.Map(e.Args, f.Scalar))
}

// Compute names the result of a shared primitive on the values of its arguments.
func (f *Function) Compute(e *ir.Expr, args []Value) Value {
	result := f.Primitive(e, args)
	if result == args[0] {
		return result
	}
	return f.Define(ScalarType(e.Type), "%s", result)
}

// ScalarLoad reads one element.
func (f *Function) ScalarLoad(e *ir.Expr) Value {
	return f.DefineLoad(e.Buffer(), ScalarType(e.Type), "%s", f.Element(e.Buffer(), e.Args))
}

// Primitive is the C expression for a node that expand leaves alone.
func (u *Unit) Primitive(e *ir.Expr, args []Value) Value {
	t, a := e.Type, args[0]
	switch e.Op {
	case ir.OpAdd, ir.OpSub, ir.OpMul:
		return arithmetic(e, a, args[1])
	case ir.OpDiv, ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpEQ, ir.OpNE, ir.OpLT, ir.OpLE:
		return Inline("%s %s %s", a, Operators[e.Op], args[1])
	case ir.OpMin, ir.OpMax:
		return Inline("%[1]s %[2]s %[3]s ? %[1]s : %[3]s", a, Operators[e.Op], args[1])
	case ir.OpNot:
		return Inline("%s ^ %s", a, u.Literal(t, ir.IntValue(t, -1)))
	case ir.OpSelect:
		return Inline("%s ? %s : %s", a, args[1], args[2])
	case ir.OpCast:
		return scalarCast(e, a)
	case ir.OpReinterpret:
		return Combine(u.FromBits(t, u.ToBits(e.Args[0].Type, a.Text)), a)
	case ir.OpMath, OpIntrinsic:
		return u.scalarMath(e, args)
	}
	panic(Refuse("operator %d is left in a kernel", e.Op))
}

func arithmetic(e *ir.Expr, a, b Value) Value {
	t, op := e.Type, Operators[e.Op]
	isIndex := t.IsInt() && t.Bits >= 32 && !a.Data && !b.Data && !arith.IsHash(e)
	if t.IsFloat() || isIndex || t.IsUInt() && t.Bits >= 32 || t.Bits < 64 && cannotOverflow(e) {
		return Inline("%s %s %s", a, op, b)
	}
	return Inline("(%s)((%s)%s %s %s)", StoredType(t), wordType(t), a, op, b)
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

// Within reports whether the integer e always lies in [low, high].
func Within(e *ir.Expr, low, high int64) bool {
	if n, constant := e.AsInt(); constant {
		return low <= n && n <= high
	}
	least, most := arith.Range(e)
	return e.Type != ir.UInt64 && low <= least && most <= high
}

func scalarCast(e *ir.Expr, a Value) Value {
	from, to := e.Args[0].Type, e.Type
	if to.IsInteger() && ScalarType(from) == "i32" && ScalarType(to) == "i32" &&
		Within(e.Args[0], to.Lowest().Int(), to.Highest().Int()) {
		return a
	}
	return Inline("(%s)%s", StoredType(to), a)
}

func (u *Unit) scalarMath(e *ir.Expr, args []Value) Value {
	t, a := e.Type, args[0]
	switch e.Text {
	case ShiftLeft, Quotient, Remainder:
		return Inline("(%s)((%s)%s %s %s)", StoredType(t), wordType(t), a, e.Text, args[1])
	case ShiftRight:
		return Inline("%s >> %s", a, args[1])
	case Lesser, Greater:
		return Inline("%[1]s %[2]s %[3]s ? %[1]s : %[3]s", a, e.Text, args[1])
	case Truncate:
		return Inline("(%s)%s", StoredType(t), a)
	case "neg":
		return Inline("-%s", a)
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
func (u *Unit) library(name string, t ir.Type) string {
	if t == ir.Float32 {
		name += "f"
	}
	return u.MathPrefix + name
}

func call(name string, args []Value) Value { return Inline("%s(%s)", name, List(args)) }

// List is values with commas between them.
func List(values []Value) Value {
	text := strings.Join(ir.Map(values, Value.String), ", ")
	return Combine(text, ir.Map(values, func(v Value) any { return v })...)
}

func (u *Unit) countBits(name string, t ir.Type, a Value) Value {
	population, leading, suffix := u.PopCount, u.LeadingZeros, ""
	if t.Bits == 64 {
		suffix = "ll"
	}
	word := Inline("(%s)(%s)%s", wordType(t), StoredType(BitsOf(t)), a)
	switch name {
	case "popcount":
		return Inline("%s%s(%s)", population, suffix, word)
	case "count_leading_zeros":
		return Inline("%s ? %s%s(%s) - %d : %d", a, leading, suffix, word, max(32, t.Bits)-t.Bits, t.Bits)
	}
	return Inline("%s ? %s%s(~%s & (%s - 1)) : %d", a, population, suffix, word, word, t.Bits)
}

// BaseOf is a sum without its constant, or nil if nothing else is left. Equal bases are one pointer.
func BaseOf(sum arith.Linear, t ir.Type) *ir.Expr {
	if len(sum.Terms) == 0 {
		return nil
	}
	return arith.Linear{Terms: sum.Terms}.Expr(t)
}
