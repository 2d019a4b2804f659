package steps

import (
	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/internal/unwind"
)

// Regions tells what a call touches of its arguments, even if it would be refused.
type Regions struct{ v *evaluator }

// Regions evaluates as much of the plan as those depend on.
func (p *Plan) Regions(c Call) (r Regions, err error) {
	defer unwind.Catch(&err)
	r.v = p.newEvaluator(c)
	r.v.bindLeadingLets(p.Host)
	return r, nil
}

// Touched gives the first and the last coordinate in one dimension of an argument, whose TouchedMin is not nil.
func (r Regions) Touched(dim plan.DimBinding) (low, high int64, err error) {
	defer unwind.Catch(&err)
	return r.v.integer(dim.TouchedMin), r.v.integer(dim.TouchedMax), nil
}

// bindLeadingLets binds the variables that touched regions may mention, passing over the asserts.
func (v *evaluator) bindLeadingLets(host ir.Stmt) {
	switch s := host.(type) {
	case *ir.Let:
		v.bind(s.Var, v.value(s.Value))
	case *ir.Extern:
		if s.IsQuery {
			v.queryBounds(s)
		}
	case ir.Block:
		for _, inner := range s {
			v.bindLeadingLets(inner)
		}
	}
}
