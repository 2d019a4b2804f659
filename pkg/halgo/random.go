package halgo

import "halgo/internal/lang"

// RandomScope makes random numbers that depend only on what has been made in it, where those of Apply
// depend on all that the process has made. The zero value is ready to use.
type RandomScope struct{ scope lang.RandomScope }

// Apply uses "random_float", "random_int" or "random_uint", with a seed or none.
func (s *RandomScope) Apply(name string, seed ...any) Expr {
	operands, err := convertAll(seed, operandOf)
	if err != nil {
		return Expr{err: err}
	}
	return newExpr(s.scope.Apply(name, operands...))
}
