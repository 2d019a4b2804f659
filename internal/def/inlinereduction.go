package def

import (
	"fmt"
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// inlineReduction describes sum or one of its kin.
type inlineReduction struct {
	operator string // of package lang; for one that locates, the comparison that a better value passes
	startsAs ir.Op  // the operator whose identity it starts from
	locates  bool   // gives the coordinates of the result too
}

var inlineReductions = map[string]inlineReduction{
	"sum": {"+", ir.OpAdd, false}, "saturating_sum": {"saturating_add", ir.OpAdd, false},
	"product": {"*", ir.OpMul, false}, "minimum": {"min", ir.OpMin, false}, "maximum": {"max", ir.OpMax, false},
	"argmin": {"<", ir.OpMin, true}, "argmax": {">", ir.OpMax, true},
}

// Reduce defines f as an inline reduction of value, and reads it. It runs over domain, whereupon
// the variables of other RDoms are free, or else over the one RDom that value mentions.
func Reduce(kind string, value *ir.Expr, domain *RDom, f *Func) ([]*ir.Expr, error) {
	reduction, known := inlineReductions[kind]
	switch domains := surveyOf(value).domains; {
	case !known:
		return nil, lang.Errorf("%q is not an inline reduction.", kind)
	case f.Defined():
		return nil, lang.Errorf("Func %q passed to %s already has a definition.", f, kind)
	case domain != nil:
	case len(domains) == 0:
		return nil, lang.Errorf("Expression passed to %s must reference a reduction domain", kind)
	case len(domains) > 1:
		return nil, lang.Errorf("Inline reduction %q refers to reduction variables from multiple reduction domains: %s, %s. "+
			"Pass the one to reduce over as the first argument.", kind, domains[0].Name, domains[1].Name)
	default:
		domain = domains[0]
	}
	mentions := surveyOf(append([]*ir.Expr{value}, domain.Predicates...)...)
	args := varExprs(mentions.vars)
	coordinates, outer := slices.Clone(args), map[ir.Referent]*ir.Expr{}
	for _, r := range mentions.rvars {
		if r.Domain != domain {
			outer[r] = Var{Name: fmt.Sprint(r.Label(), ".", len(args))}.Expr()
			args, coordinates = append(args, outer[r]), append(coordinates, r.Expr())
		}
	}
	undefined := *f
	if err := reduction.define(f, args, substituter(outer)(value), domain); err != nil {
		*f = undefined
		return nil, err
	}
	f.Touch()
	return f.at(coordinates), nil
}

func (r inlineReduction) define(f *Func, args []*ir.Expr, value *ir.Expr, domain *RDom) error {
	var start, update []*ir.Expr
	for i := 0; r.locates && i < len(domain.Dims); i++ {
		start, update = append(start, ir.Int(0)), append(update, RVar{domain, i}.Expr())
	}
	if err := f.define(args, append(start, ir.Neutral(r.startsAs, value.Type)), nil); err != nil {
		return err
	}
	old := f.at(args)
	best := lang.Of(old[len(old)-1])
	if !r.locates {
		folded, err := lang.Apply(r.operator, best, lang.Of(value))
		if err != nil {
			return err
		}
		return f.define(args, []*ir.Expr{folded}, domain)
	}
	better, err := lang.Apply(r.operator, lang.Of(value), best)
	if err != nil {
		return err
	}
	update = append(update, value)
	for i := range update {
		update[i] = ir.Select(better, update[i], old[i])
	}
	return f.define(args, update, domain)
}
