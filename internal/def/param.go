package def

import (
	"strconv"

	"halgo/internal/ir"
)

// Param is a scalar or buffer argument of a pipeline. An ir.OpVar names a scalar one, and an
// ir.OpCall a buffer. A concrete buffer used in a definition is a Param that is always bound.
type Param struct {
	Name     string
	Type     ir.Type
	IsBuffer bool

	Min, Max, Estimate *ir.Expr // of a scalar; nil if undeclared

	Dims          []ParamDim // of a buffer
	HostAlignment int        // in bytes; 0 if undeclared
	TraceLoads    bool
}

// Label implements ir.Referent.
func (p *Param) Label() string { return p.Name }

// ParamDim holds what is declared of one dimension of a buffer. Each is nil if undeclared.
type ParamDim struct {
	Min, Extent, Stride         *ir.Expr
	MinEstimate, ExtentEstimate *ir.Expr
}

// FieldKind selects one number of a buffer's dimension.
type FieldKind uint8

// The numbers.
const (
	MinField FieldKind = iota
	ExtentField
	StrideField
)

// Field is the int32 that a call supplies for one dimension of a buffer. An ir.OpVar names it.
type Field struct {
	Buffer *Param
	Dim    int
	Kind   FieldKind
}

// Label implements ir.Referent.
func (f Field) Label() string {
	return f.Buffer.Name + [...]string{".min.", ".extent.", ".stride."}[f.Kind] + strconv.Itoa(f.Dim)
}
