package ir

// MapArgs is e with f applied to each argument.
func (e *Expr) MapArgs(f func(*Expr) *Expr) *Expr {
	var changed []*Expr
	for i, arg := range e.Args {
		mapped := f(arg)
		if mapped != arg && changed == nil {
			changed = append(make([]*Expr, 0, len(e.Args)), e.Args[:i]...)
		}
		if changed != nil {
			changed = append(changed, mapped)
		}
	}
	if changed == nil {
		return e
	}
	return e.WithArgs(changed...)
}

// Rewriter returns a function that applies rule once to each distinct node it is given. The rule
// recurses through its second argument, as in e.MapArgs(recur).
func Rewriter(rule func(e *Expr, recur func(*Expr) *Expr) *Expr) func(*Expr) *Expr {
	done := map[*Expr]*Expr{}
	var recur func(*Expr) *Expr
	recur = func(e *Expr) *Expr {
		result, ok := done[e]
		if !ok {
			result = rule(e, recur)
			done[e] = result
		}
		return result
	}
	return recur
}

// Visitor returns a function that shows visit each distinct node once, parents first, over all
// its calls. It skips the arguments of a node for which visit returns false.
func Visitor(visit func(*Expr) bool) func(*Expr) {
	seen := map[*Expr]struct{}{}
	var walk func(*Expr)
	walk = func(e *Expr) {
		if _, ok := seen[e]; ok {
			return
		}
		seen[e] = struct{}{}
		if visit(e) {
			for _, arg := range e.Args {
				walk(arg)
			}
		}
	}
	return walk
}

// MayUse is false only if e mentions none of the symbols and buffers that other does. It takes
// constant time.
func (e *Expr) MayUse(other *Expr) bool { return e.uses&other.uses != 0 }

// Uses reports whether e mentions variable, or any other interned node.
func (e *Expr) Uses(variable *Expr) bool {
	if e == variable || !e.MayUse(variable) {
		return e == variable
	}
	if e.depth <= 4 {
		for _, arg := range e.Args {
			if arg.Uses(variable) {
				return true
			}
		}
		return false
	}
	found := false
	Visitor(func(node *Expr) bool {
		found = found || node == variable
		return !found && node.MayUse(variable)
	})(e)
	return found
}
