package def

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// survey is what some expressions mention. Each list is in order of first mention, and only wide may repeat.
type survey struct {
	vars    []Var // pure
	rvars   []RVar
	domains []*RDom
	params  []*Param
	wide    []*Param   // those of params that are read as Unrounded
	calls   []*ir.Expr // of Funcs and buffers
	random  bool
}

func surveyOf(exprs ...*ir.Expr) *survey {
	s, seen := &survey{}, map[any]bool{}
	first := func(key any) bool {
		known := seen[key]
		seen[key] = true
		return !known
	}
	visit := ir.Visitor(func(e *ir.Expr) bool {
		if e.Op == ir.OpCall {
			s.calls = append(s.calls, e)
		}
		ref := e.Ref
		switch part := ref.(type) {
		case Field:
			ref = part.Buffer
		case Unrounded:
			ref, s.wide = part.Param, append(s.wide, part.Param)
		}
		if ref == nil || !first(ref) {
			return true
		}
		switch ref := ref.(type) {
		case Var:
			s.vars = append(s.vars, ref)
		case RVar:
			s.rvars = append(s.rvars, ref)
			if first(ref.Domain) {
				s.domains = append(s.domains, ref.Domain)
			}
		case *Param:
			s.params = append(s.params, ref)
		case lang.RandomSite:
			s.random = true
		}
		return true
	})
	for _, e := range exprs {
		if e != nil {
			visit(e)
		}
	}
	return s
}

func (s *survey) callsOf(f *Func) []*ir.Expr {
	return slices.DeleteFunc(slices.Clone(s.calls), func(call *ir.Expr) bool { return call.Ref != f })
}
