package def

import "halgo/internal/ir"

// Func is a function over integer coordinates. An ir.OpCall names it.
type Func struct {
	Name    string
	Origin  string // where the user defined it, as "file:line"; may be empty
	Args    []Var
	Types   []ir.Type // one for each tuple element
	Stages  []*Stage  // the pure definition, then the updates
	Outputs []*Param  // the buffers it fills as an output, one for each tuple element
	Storage
	Trace Trace
}

// Label implements ir.Referent.
func (f *Func) Label() string { return f.Name }

// Trace selects the events that a Func reports.
type Trace struct {
	Loads, Stores, Realizations bool
	Tags                        []string
}

// Stage is one definition of a Func, with the loops that run it.
//
// It stores Values at Args for every value of its variables that meets all Predicates. The
// variables are those of Domain, and each Func.Args[i] for which Args[i] is that variable.
type Stage struct {
	Args       []*ir.Expr // int32
	Values     []*ir.Expr
	Domain     []Range // innermost first
	Predicates []*ir.Expr

	Splits          []Split // in the order they were asked for
	Loops           []Loop  // innermost first; the last is Outermost
	Atomic          bool
	AllowRaces      bool
	Specializations []Specialization // the first whose condition holds runs instead of this stage
	ComputeWith     LoopLevel        // Inlined if it shares no loops
}

// Specialization is another schedule for a stage, taken when a condition on parameters holds.
type Specialization struct {
	Cond    *ir.Expr
	Stage   *Stage // nil if the call is to fail
	Failure string
}
