package ir

// Walks over statements.

// Sequence joins statements into one, dropping those that do nothing.
func Sequence(stmts ...Stmt) Stmt {
	var joined Block
	for _, s := range stmts {
		if inner, ok := s.(Block); ok {
			joined = append(joined, inner...)
		} else if s != nil {
			joined = append(joined, s)
		}
	}
	switch len(joined) {
	case 0:
		return nil
	case 1:
		return joined[0]
	}
	return joined
}

// MapChildren copies s with expr applied to its own expressions and stmt to the statements
// directly inside it. Either function may be nil. The variables that s binds are left alone.
func MapChildren(s Stmt, expr func(*Expr) *Expr, stmt func(Stmt) Stmt) Stmt {
	e := func(x *Expr) *Expr {
		if expr == nil || x == nil {
			return x
		}
		return expr(x)
	}
	inner := func(x Stmt) Stmt {
		if stmt == nil || x == nil {
			return x
		}
		return stmt(x)
	}
	switch s := s.(type) {
	case Block:
		return Sequence(Map(s, inner)...)
	case *Let:
		return &Let{s.Var, e(s.Value)}
	case *For:
		return &For{s.Var, e(s.Min), e(s.Max), s.Kind, s.Partition, inner(s.Body), s.StaysRolled}
	case *Turn:
		return &Turn{s.Flag, inner(s.Body)}
	case *If:
		return &If{e(s.Cond), inner(s.Then), inner(s.Else)}
	case *Allocate:
		return &Allocate{s.Buffer, e(s.Size), inner(s.Body)}
	case *Store:
		return s.With(Map(s.Index, e), e(s.Value))
	case *Evaluate:
		return &Evaluate{e(s.Value)}
	case *Produce:
		return &Produce{s.Name, inner(s.Body)}
	case *Memoized:
		return &Memoized{s.Memo, s.Fills, inner(s.Body)}
	case *Assert:
		return &Assert{e(s.Cond), Map(s.Message, e), s.Retry}
	case *Launch:
		return &Launch{s.Kernel, [3]*Expr(Map(s.Grid[:], e)), [3]*Expr(Map(s.Threads[:], e)), e(s.SharedBytes)}
	}
	return s
}

// Children shows expr the expressions of s itself, then stmt the statements directly inside it.
// Either function may be nil.
func Children(s Stmt, expr func(*Expr), stmt func(Stmt)) {
	exprs := func(all ...*Expr) {
		for _, e := range all {
			if e != nil && expr != nil {
				expr(e)
			}
		}
	}
	stmts := func(all ...Stmt) {
		for _, inner := range all {
			if inner != nil && stmt != nil {
				stmt(inner)
			}
		}
	}
	switch s := s.(type) {
	case Block:
		stmts(s...)
	case *Let:
		exprs(s.Value)
	case *For:
		exprs(s.Min, s.Max)
		stmts(s.Body)
	case *Turn:
		stmts(s.Body)
	case *If:
		exprs(s.Cond)
		stmts(s.Then, s.Else)
	case *Allocate:
		exprs(s.Size)
		stmts(s.Body)
	case *Store:
		exprs(s.Index...)
		exprs(s.Value)
	case *Evaluate:
		exprs(s.Value)
	case *Produce:
		stmts(s.Body)
	case *Memoized:
		exprs(s.Memo.Key...)
		stmts(s.Body)
	case *Extern:
		for _, arg := range s.Args {
			exprs(arg.Scalar, arg.Offset)
			for _, dim := range arg.Dims {
				exprs(dim[:]...)
			}
		}
	case *Assert:
		exprs(s.Cond)
		exprs(s.Message...)
	case *Launch:
		exprs(s.Grid[:]...)
		exprs(s.Threads[:]...)
		exprs(s.SharedBytes)
	}
}

// WalkStmts shows visit s and every statement inside it, outer ones first. It skips the inside of
// a statement for which visit returns false.
func WalkStmts(s Stmt, visit func(Stmt) bool) {
	if s != nil && visit(s) {
		Children(s, nil, func(inner Stmt) { WalkStmts(inner, visit) })
	}
}

// WalkExprs shows visit each distinct expression node in s, as Visitor does.
func WalkExprs(s Stmt, visit func(*Expr) bool) {
	walk := Visitor(visit)
	WalkStmts(s, func(inner Stmt) bool {
		Children(inner, walk, nil)
		return true
	})
}

// MapExprs copies s with f applied to every expression in it.
func MapExprs(s Stmt, f func(*Expr) *Expr) Stmt {
	return MapChildren(s, f, func(inner Stmt) Stmt { return MapExprs(inner, f) })
}

// Map applies f to each item.
func Map[A, B any](items []A, f func(A) B) []B {
	mapped := make([]B, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}
