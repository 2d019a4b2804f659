package def

import (
	"fmt"
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// inlineReduction describes sum or one of its kin.
type inlineReduction struct {
	operator string // of package lang; empty for one that gives the coordinates of its result too
	startsAs ir.Op  // the operator whose identity it starts from
}

var inlineReductions = map[string]inlineReduction{
	"sum": {"+", ir.OpAdd}, "saturating_sum": {"saturating_add", ir.OpAdd}, "product": {"*", ir.OpMul},
	"minimum": {"min", ir.OpMin}, "maximum": {"max", ir.OpMax}, "argmin": {"", ir.OpMin}, "argmax": {"", ir.OpMax},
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
	f.Anonymous = f.Name == kind
	if err := reduction.define(f, args, substituter(outer)(value), domain); err != nil {
		*f = undefined
		return nil, err
	}
	f.Touch()
	return f.at(coordinates), nil
}

func (r inlineReduction) define(f *Func, args []*ir.Expr, value *ir.Expr, domain *RDom) error {
	if r.operator == "" {
		return r.locate(f, args, value, domain)
	}
	start := ir.Neutral(r.startsAs, value.Type)
	if r.startsAs == ir.OpAdd {
		start = ir.Number(lang.SumType(value.Type), 0)
	}
	if err := f.define(args, []*ir.Expr{start}, nil); err != nil {
		return err
	}
	folded, err := lang.Apply(r.operator, lang.Of(f.at(args)[0]), lang.Of(value))
	if err != nil {
		return err
	}
	return f.define(args, []*ir.Expr{folded}, domain)
}

// locate defines f as the coordinates and the value of the first best point.
func (r inlineReduction) locate(f *Func, args []*ir.Expr, value *ir.Expr, domain *RDom) error {
	if domain.Fault != nil {
		return domain.Fault
	}
	var start, update []*ir.Expr
	for i, dim := range domain.Dims {
		start, update = append(start, dim.Min), append(update, RVar{domain, i}.Expr())
	}
	if err := f.define(args, append(start, ir.Neutral(r.startsAs, value.Type)), nil); err != nil {
		return err
	}
	old := f.at(args)
	better := lang.Beats(r.startsAs, value, old[len(old)-1])
	update = append(update, value)
	for i := range update {
		update[i] = ir.Select(better, update[i], old[i])
	}
	return f.define(args, update, domain)
}
