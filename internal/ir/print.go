package ir

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Prints expressions.

// maxPrintedTree is the number of nodes above which String names shared subexpressions, since a
// graph can be exponentially larger as a tree.
const maxPrintedTree = 2000

// String prints e as Halide does.
func (e *Expr) String() string {
	if e == nil {
		return "(undefined)"
	}
	printer := exprPrinter{names: map[*Expr]string{}}
	shared := sharedNodes(e)
	for i, node := range shared {
		name := "t" + strconv.Itoa(i)
		printer.WriteString("(let " + name + " = ")
		printer.print(node, true)
		printer.WriteString(" in ")
		printer.names[node] = name
	}
	printer.print(e, true)
	printer.WriteString(strings.Repeat(")", len(shared)))
	return printer.String()
}

// sharedNodes lists the nodes that String should name, arguments first.
func sharedNodes(root *Expr) []*Expr {
	sizes, uses := map[*Expr]int{}, map[*Expr]int{}
	var order, shared []*Expr
	var measure func(*Expr) int
	measure = func(e *Expr) int {
		if uses[e]++; uses[e] == 1 {
			size := 1
			for _, arg := range e.shownArgs() {
				size = min(size+measure(arg), maxPrintedTree)
			}
			sizes[e], order = size, append(order, e)
		}
		return sizes[e]
	}
	if measure(root) < maxPrintedTree {
		return nil
	}
	for _, e := range order {
		if uses[e] > 1 && sizes[e] > 1 {
			shared = append(shared, e)
		}
	}
	return shared
}

func (e *Expr) shownArgs() []*Expr {
	if e.Op == OpNamed {
		return e.Args[1:]
	}
	return e.Args
}

var (
	infixes = map[Op]string{
		OpAdd: " + ", OpSub: " - ", OpMul: "*", OpDiv: "/", OpMod: " % ",
		OpEQ: " == ", OpNE: " != ", OpLT: " < ", OpLE: " <= ", OpGT: " > ", OpGE: " >= ",
	}
	logicalInfixes = map[Op]string{OpAnd: " && ", OpOr: " || ", OpXor: " != "}
	untypedCalls   = map[Op]string{OpMin: "min", OpMax: "max", OpSelect: "select"}
	typedCalls     = map[Op]string{
		OpAnd: "bitwise_and", OpOr: "bitwise_or", OpXor: "bitwise_xor", OpNot: "bitwise_not",
		OpShl: "shift_left", OpShr: "shift_right", OpLikely: "likely", OpLikelyIfInnermost: "likely_if_innermost",
		OpPromise: "unsafe_promise_clamped", OpStrict: "strict_float", OpUndef: "undef",
		OpPrint: "print", OpRequire: "require", OpShuffle: "shuffle_xor",
		OpMatrixLoad: "matrix_load", OpMatrixProduct: "matrix_product",
	}
)

type exprPrinter struct {
	strings.Builder
	names map[*Expr]string
}

// print writes e, with parentheses round an infix operator if it is an operand.
func (p *exprPrinter) print(e *Expr, operand bool) {
	infix := infixes[e.Op]
	if infix == "" && e.Type.IsBool() {
		infix = logicalInfixes[e.Op]
	}
	switch {
	case p.names[e] != "":
		p.WriteString(p.names[e])
	case infix != "" && operand:
		p.WriteByte('(')
		p.print(e, false)
		p.WriteByte(')')
	case infix != "":
		p.print(e.Args[0], true)
		p.WriteString(infix)
		p.print(e.Args[1], true)
	case e.Op == OpConst:
		p.WriteString(constantText(e.Type, e.Value))
	case e.Op == OpString:
		p.WriteString(strconv.Quote(e.Text))
	case e.Op == OpVar:
		p.WriteString(typePrefix(e.Type) + e.Ref.Label())
	case e.Op == OpNot && e.Type.IsBool():
		p.WriteByte('!')
		p.print(e.Args[0], true)
	case e.Op == OpLoad:
		p.list(e.Ref.Label()+"[", e.Args, "]")
	case (e.Op == OpShl || e.Op == OpShr) && e.Args[1].Op == OpConst:
		count := Const(e.Type.WithCode(UIntCode), Value(e.Args[1].Value.Stored(e.Type)))
		p.list(callName(e)+"(", []*Expr{e.Args[0], count}, ")")
	default:
		p.list(callName(e)+"(", e.shownArgs(), ")")
	}
}

func (p *exprPrinter) list(opening string, args []*Expr, closing string) {
	p.WriteString(opening)
	for i, arg := range args {
		if i > 0 {
			p.WriteString(", ")
		}
		p.print(arg, false)
	}
	p.WriteString(closing)
}

func callName(e *Expr) string {
	name := typedCalls[e.Op]
	switch e.Op {
	case OpMin, OpMax, OpSelect:
		return untypedCalls[e.Op]
	case OpCast:
		return e.Type.HalideName()
	case OpReinterpret:
		return "reinterpret<" + e.Type.HalideName() + ">"
	case OpCall:
		name = e.Ref.Label()
		if callee, ok := e.Ref.(interface{ CallLabel() string }); ok {
			name = callee.CallLabel()
		}
	case OpNamed:
		if name = e.Text; name == e.Type.HalideName() {
			return name // a cast
		}
	case OpEvent:
		name = fmt.Sprint("event", e.Value)
	case OpMath:
		if name = e.Text; !MathFunctions[name].Integer && name != "round" && name != "abs" {
			name = fmt.Sprint(name, "_f", e.Args[0].Type.Bits)
		}
	}
	return typePrefix(e.Type) + name
}

// HalideName is the name of t in printed expressions and error messages.
func (t Type) HalideName() string {
	switch t {
	case Bool:
		return "uint1"
	case Handle:
		return "void *"
	}
	return t.String()
}

func typePrefix(t Type) string {
	if t == Int32 {
		return ""
	}
	return "(" + t.HalideName() + ")"
}

func constantText(t Type, v Value) string {
	if t.IsInt() {
		return typePrefix(t) + strconv.FormatInt(v.Int(), 10)
	}
	if !t.IsFloat() {
		return typePrefix(t) + strconv.FormatUint(uint64(v), 10)
	}
	format := byte('f')
	if size := math.Abs(v.Float()); size != 0 && size < 1e-6 {
		format = 'e'
	}
	text := strings.TrimPrefix(strings.ToLower(strconv.FormatFloat(v.Float(), format, 6, 64)), "+")
	return text + map[uint8]string{16: "h", 32: "f"}[t.Bits]
}
