// Package def holds what a user defines: Funcs, their schedules and their parameters, with the
// rules that make each legal and a serialized form.
package def

import "halgo/internal/ir"

// Graph is a private copy of a pipeline, which later changes to its Funcs do not reach. Calls name
// the wrappers and clones that apply to them. Input Params are shared with the original.
type Graph struct {
	Funcs        []*Func // every Func that an output needs, producers before consumers
	Outputs      []*Func
	Inputs       []*Param // every scalar and buffer mentioned anywhere, in a deterministic order
	Requirements []Requirement
}

// Requirement is a condition on parameters that every call must meet.
type Requirement struct {
	Cond    *ir.Expr
	Message []*ir.Expr
}
