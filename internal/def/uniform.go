package def

import (
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Checks on sizes and other expressions that may mention only parameters.

// checkUniform requires an expression that has one value throughout a call of a pipeline.
func checkUniform(subject string, e *ir.Expr) error {
	switch s := surveyOf(e); {
	case len(s.calls) > 0:
		return lang.Errorf("These depend on a call to the Func %s.\n%s may not depend on a call to a Func.",
			s.calls[0].Ref, subject)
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

// IsUniform reports whether e mentions only parameters.
func IsUniform(e *ir.Expr) bool { return checkUniform("An expression", e) == nil }

// checkUniforms requires uniform expressions of one type, or nils.
func checkUniforms(subject string, t ir.Type, exprs ...*ir.Expr) error {
	return checkEach(exprs, func(e *ir.Expr) error {
		switch {
		case e == nil:
			return nil
		case e.Type != t || t == ir.Handle:
			return lang.Errorf("%s must have type %v, not %v.", subject, t, e.Type)
		}
		return checkUniform(subject, e)
	})
}
