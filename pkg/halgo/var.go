package halgo

import (
	"halgo/internal/def"
	"halgo/internal/ir"
)

// LoopVar is a Var, an RVar or a one-dimensional RDom: what a schedule calls a loop.
type LoopVar interface {
	Name() string
	loopVar() def.Var
}

// Var is a pure variable. Two with one name are the same variable.
type Var struct{ name string }

// Placeholder stands, among the arguments of a Func, for as many implicit Vars as are missing.
// Outermost is the loop of one iteration that encloses every stage.
var (
	Placeholder = Var{def.Placeholder.Name}
	Outermost   = Var{def.Outermost.Name}
)

// NewVar makes a Var. Here and in the other constructors, an empty name asks for a fresh one.
func NewVar(name string) Var { return Var{def.NameOr(name, "v")} }

// ImplicitVar is the Var that Placeholder expands to at the given position.
func ImplicitVar(index int) Var { return Var{def.Implicit(index).Name} }

// Name is the Var's name.
func (v Var) Name() string { return v.name }

// ImplicitIndex is the argument of ImplicitVar that gives v, or -1.
func (v Var) ImplicitIndex() int { return v.loopVar().ImplicitIndex() }

// Expr is the Var's value, an int32.
func (v Var) Expr() Expr { return Expr{node: v.loopVar().Expr()} }

func (v Var) loopVar() def.Var { return def.Var{Name: v.name} }

func varOfNode(node *ir.Expr) (Var, bool) {
	if node == nil {
		return Var{}, false
	}
	v, ok := node.Ref.(def.Var)
	return Var{v.Name}, ok
}

func loopVarOf(v LoopVar) def.Var {
	if v == nil {
		return def.Var{}
	}
	return v.loopVar()
}

// namedLoop undoes loopVarOf, but for an RVar's domain.
func namedLoop(v def.Var) LoopVar {
	if v.Reduction {
		return RVar{name: v.Name}
	}
	return Var{v.Name}
}

func loopVarsOf(vars []LoopVar) []def.Var { return ir.Map(vars, loopVarOf) }
