package def

import "halgo/internal/ir"

// Var is a pure or reduction variable. As in Halide, two with one name are the same variable.
type Var struct {
	Name      string
	Reduction bool
}

// Outermost is the loop of one iteration that encloses every stage.
var Outermost = Var{Name: "__outermost"}

// Label implements ir.Referent.
func (v Var) Label() string { return v.Name }

// Range is a variable with the values it takes. Min and Extent are int32s that mention only
// parameters.
type Range struct {
	Var         Var
	Min, Extent *ir.Expr
}

// RDom is a reduction domain. Its first dimension is the innermost.
type RDom struct {
	Name       string
	Dims       []Range
	Predicates []*ir.Expr
}

// RVar is one dimension of an RDom.
type RVar struct {
	Domain *RDom
	Index  int
}

// Label implements ir.Referent.
func (r RVar) Label() string { return r.Domain.Dims[r.Index].Var.Name }

// VarOf gives the variable that e is, whether e names it as a Var or through its RDom.
func VarOf(e *ir.Expr) (Var, bool) {
	switch ref := e.Ref.(type) {
	case Var:
		return ref, true
	case RVar:
		return ref.Domain.Dims[ref.Index].Var, true
	}
	return Var{}, false
}
