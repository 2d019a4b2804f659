package def

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// survey is what some expressions mention. Each list is in order of first mention.
type survey struct {
	vars    []Var // pure
	rvars   []RVar
	domains []*RDom
	params  []*Param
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
		if field, ok := ref.(Field); ok {
			ref = field.Buffer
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

// checkUniform requires an expression that has one value throughout a call of a pipeline.
func checkUniform(subject string, e *ir.Expr) error {
	switch s := surveyOf(e); {
	case len(s.calls) > 0:
		return lang.Errorf("These depend on a call to the Func %s.\n%s may not depend on a call to a Func.", s.calls[0].Ref, subject)
	case len(s.vars) > 0:
		return lang.Errorf("These depend on the variable %s.\n%s may not depend on a free variable.", s.vars[0], subject)
	case len(s.rvars) > 0:
		return lang.Errorf("These depend on the variable %s.\n%s may not depend on a free variable.", s.rvars[0], subject)
	case s.random || e.Has(ir.HasEffect|ir.HasUndef):
		return lang.Errorf("%s may not use random numbers, print, require or undef.", subject)
	}
	return nil
}

type assignment struct {
	slot  **ir.Expr
	value *ir.Expr
}

// assignSizes stores uniform integers, or nils, as int32s. It stores all or none.
func assignSizes(subject string, assignments ...assignment) error {
	for i, a := range assignments {
		if a.value == nil {
			continue
		}
		if err := checkUniform(subject, a.value); err != nil {
			return err
		}
		size := lang.Lossless(ir.Int32, a.value)
		if size == nil || !a.value.Type.IsInteger() {
			return lang.Errorf("%s must be representable as int32, but %v has type %v. Use an explicit cast.",
				subject, a.value, a.value.Type)
		}
		assignments[i].value = size
	}
	for _, a := range assignments {
		*a.slot = a.value
	}
	return nil
}

// checkPositive refuses a missing size, and a constant one below 1.
func checkPositive(subject string, size *ir.Expr) error {
	if size == nil {
		return lang.Errorf("%s is undefined.", subject)
	}
	if n, constant := lang.ConstantInt(size); constant && n <= 0 {
		return lang.Errorf("%s must be positive, but is %d.", subject, n)
	}
	return nil
}

// substituter replaces variables, all at once.
func substituter(values map[ir.Referent]*ir.Expr) func(*ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if value := values[e.Ref]; value != nil {
			return value
		}
		return e.MapArgs(recur)
	})
}

// redirector makes each call read what target gives for its callee.
func redirector(target func(ir.Referent) ir.Referent) func(*ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e = e.MapArgs(recur); e.Op != ir.OpCall {
			return e
		}
		if callee := target(e.Ref); callee != e.Ref {
			return ir.Call(e.Type, callee, int(e.Value), e.Args...)
		}
		return e
	})
}

func renamer(from ir.Referent, to *Func) func(*ir.Expr) *ir.Expr {
	return redirector(func(callee ir.Referent) ir.Referent {
		if callee == from {
			return to
		}
		return callee
	})
}

// Bare is e without the hints and printing wrappers round it.
func Bare(e *ir.Expr) *ir.Expr {
	for e.Op.IsHint() {
		e = e.Args[0]
	}
	return e
}

// IsUniform reports whether e mentions only parameters.
func IsUniform(e *ir.Expr) bool { return checkUniform("An expression", e) == nil }
