package halgo

import (
	"errors"

	"halgo/internal/def"
	"halgo/internal/lang"
)

// RVar is a dimension of an RDom, or a name for a loop that a schedule derives from one.
type RVar struct {
	name string
	ref  def.RVar
}

// NewRVar makes a name for a loop.
func NewRVar(name string) RVar { return RVar{name: def.NameOr(name, "r")} }

func rvarOf(ref def.RVar) RVar { return RVar{ref.Label(), ref} }

// Name is the RVar's name.
func (r RVar) Name() string { return r.name }

// Min is the first value. It is undefined for an RVar of no RDom.
func (r RVar) Min() Expr { return Expr{node: r.bounds().Min} }

// Extent is the number of values. It is undefined for an RVar of no RDom.
func (r RVar) Extent() Expr { return Expr{node: r.bounds().Extent} }

func (r RVar) bounds() def.Range {
	if r.ref.Domain == nil {
		return def.Range{}
	}
	return r.ref.Domain.Dims[r.ref.Index]
}

// Expr is the RVar's value, an int32.
func (r RVar) Expr() Expr {
	if r.ref.Domain == nil {
		return Expr{err: errors.New("Use of undefined RDom dimension: " + r.name)}
	}
	return Expr{node: r.ref.Expr()}
}

func (r RVar) loopVar() def.Var { return def.Var{Name: r.name, Reduction: true} }

// Range is an interval of Extent integers that starts at Min. Both are operands.
type Range struct{ Min, Extent any }

// RDom is a box that an update iterates over, first dimension innermost.
type RDom struct{ domain *def.RDom }

// NewRDom makes a domain whose bounds may mention parameters and the sizes of buffers.
func NewRDom(name string, ranges ...Range) RDom {
	bounds, err := convertAll(ranges, boundsOf)
	if err != nil {
		return RDom{def.FailedRDom(name, len(ranges), err)}
	}
	return RDom{def.NewRDom(name, bounds)}
}

func boundsOf(r Range) (def.Bounds, error) {
	low, lowErr := optionalNode(r.Min)
	extent, extentErr := optionalNode(r.Extent)
	return def.Bounds{Min: low, Extent: extent}, errors.Join(lowErr, extentErr)
}

// Name is the name that the RVars' names start with.
func (r RDom) Name() string { return read(r.domain, func() string { return r.domain.Name }) }

// Dimensions is the number of RVars.
func (r RDom) Dimensions() int { return read(r.domain, func() int { return len(r.domain.Dims) }) }

// Dim is one of the RVars. Past the last one it is an RVar of no RDom.
func (r RDom) Dim(index int) RVar {
	if index < 0 || index >= r.Dimensions() {
		return RVar{name: def.RVarName(r.Name(), index)}
	}
	return rvarOf(def.RVar{Domain: r.domain, Index: index})
}

// X is Dim(0).
func (r RDom) X() RVar { return r.Dim(0) }

// Y is Dim(1).
func (r RDom) Y() RVar { return r.Dim(1) }

// Where skips the points at which condition is false.
func (r RDom) Where(condition any) RDom {
	node, err := nodeOf(condition)
	change(r.domain, err, func() error { return r.domain.Where(node) })
	return r
}

// Expr is the value of the only RVar.
func (r RDom) Expr() Expr {
	if r.Dimensions() > 1 {
		return Expr{err: lang.Errorf("Can't treat this multidimensional RDom as an Expr:\n%v\n"+
			"Only single-dimensional RDoms can be cast to Expr.", r)}
	}
	return r.X().Expr()
}

func (r RDom) loopVar() def.Var {
	if r.Dimensions() != 1 {
		return def.Var{Name: r.Name(), Reduction: true}
	}
	return r.X().loopVar()
}

// String prints r as Halide does.
func (r RDom) String() string { return read(r.domain, r.domain.String) }

// Err is the first error of a call on r.
func (r RDom) Err() error { return faultOf(r.domain, false) }

// TakeErr returns Err and clears it.
func (r RDom) TakeErr() error { return faultOf(r.domain, true) }
