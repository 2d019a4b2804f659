package def

import (
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Requirement is a condition on parameters that every call must meet.
type Requirement struct {
	Cond    *ir.Expr
	Message []*ir.Expr // to be concatenated as they are
}

// Pipeline is a live set of outputs.
type Pipeline struct {
	State
	Outputs      []*Func
	Requirements []Requirement
	// CompletesSchedule asks the automatic scheduler for whatever the Funcs' directives leave open.
	CompletesSchedule bool
}

// Require adds a requirement. The parts of its message are to be separated by spaces.
func (p *Pipeline) Require(condition *ir.Expr, message []*ir.Expr) error {
	requirement := Requirement{condition, lang.FailureMessage(message)}
	if err := requirement.check(); err != nil {
		return err
	}
	p.Requirements = append(p.Requirements, requirement)
	p.Touch()
	return nil
}

func (r Requirement) exprs() []*ir.Expr { return append([]*ir.Expr{r.Cond}, r.Message...) }

func (r Requirement) check() error {
	if !r.Cond.Type.IsBool() {
		return lang.Errorf("A requirement must be a boolean, but %v has type %v.", r.Cond, r.Cond.Type)
	}
	for _, e := range r.exprs() {
		if err := checkUniform("A requirement", e); err != nil {
			return lang.Errorf("Requirement %v refers to Var or RVar, or reads memory.\n%w", r.Cond, err)
		}
	}
	return nil
}

// Preview checks the pipeline and copies it. Its outputs can still be given updates.
func (p *Pipeline) Preview() (*Graph, error) {
	return snapshot(p, func(p *Param) *Param { return p })
}

// Snapshot is Preview, and freezes the outputs.
func (p *Pipeline) Snapshot() (*Graph, error) {
	graph, err := p.Preview()
	if err != nil {
		return nil, err
	}
	for _, f := range p.Outputs {
		f.Frozen = true
	}
	return graph, nil
}
