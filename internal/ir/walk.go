package ir

// Walks over expressions.

// MapArgs is e with f applied to each argument.
func (e *Expr) MapArgs(f func(*Expr) *Expr) *Expr {
	var room [4]*Expr
	args := room[:0]
	for _, arg := range e.Args {
		args = append(args, f(arg))
	}
	return e.WithArgs(args...)
}

// Rewriter returns a function that applies rule once to each distinct node it is given, and to a
// constant each time. The rule recurses through its second argument, as in e.MapArgs(recur).
func Rewriter(rule func(e *Expr, recur func(*Expr) *Expr) *Expr) func(*Expr) *Expr {
	var done table[*Expr]
	var recur func(*Expr) *Expr
	recur = func(e *Expr) *Expr {
		if e.Op == OpConst {
			return rule(e, recur)
		}
		result, ok := done.get(e)
		if !ok {
			result = rule(e, recur)
			done.set(e, result)
		}
		return result
	}
	return recur
}

// Visitor returns a function that shows visit each distinct node once, parents first, over all
// its calls. It skips the arguments of a node for which visit returns false.
func Visitor(visit func(*Expr) bool) func(*Expr) {
	var seen table[struct{}]
	var walk func(*Expr)
	walk = func(e *Expr) {
		if _, ok := seen.get(e); ok {
			return
		}
		seen.set(e, struct{}{})
		if visit(e) {
			for _, arg := range e.Args {
				walk(arg)
			}
		}
	}
	return walk
}

// Loads lists the distinct loads in some expressions, those in coordinates included.
func Loads(exprs ...*Expr) (loads []*Expr) {
	walk := Visitor(func(e *Expr) bool {
		if e.Op == OpLoad {
			loads = append(loads, e)
		}
		return e.Has(ReadsMemory)
	})
	for _, e := range exprs {
		walk(e)
	}
	return loads
}

// MayUse is false only if e mentions none of the symbols and buffers that other does. It takes
// constant time.
func (e *Expr) MayUse(other *Expr) bool { return e.uses&other.uses != 0 }

// Uses reports whether e mentions a variable, or any other interned node.
func (e *Expr) Uses(node *Expr) bool {
	// Most searches are short, and cheaper as over a tree. A long one must not revisit what is shared.
	const mostUntracked = 64
	var searched table[struct{}]
	steps := 0
	var search func(*Expr) bool
	search = func(e *Expr) bool {
		if e == node || !e.mayContain(node) {
			return e == node
		}
		if steps++; steps > mostUntracked {
			if _, again := searched.get(e); again {
				return false
			}
			searched.set(e, struct{}{})
		}
		for _, arg := range e.Args {
			if search(arg) {
				return true
			}
		}
		return false
	}
	return search(e)
}

func (e *Expr) mayContain(node *Expr) bool {
	return node.uses != 0 && e.uses&node.uses == node.uses && e.newest >= node.newest && e.depth > node.depth
}
