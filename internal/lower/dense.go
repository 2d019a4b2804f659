package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// rowJoiner lets vectors along a fused loop run on from one row of an argument into the next. Where rows of w elements
// have no gaps between them, the element at (f % w, f / w) is the one at (f, 0). The host checks that they have none.
type rowJoiner struct {
	*lowering
	lanes   []*ir.Expr
	bound   []*ir.Expr // variables that the checks cannot use
	checked map[*ir.Expr]bool
}

func (l *lowering) newRowJoiner(body ir.Stmt) *rowJoiner {
	j := &rowJoiner{lowering: l, checked: map[*ir.Expr]bool{}}
	var note func(ir.Stmt) bool
	note = func(s ir.Stmt) bool {
		switch s := s.(type) {
		case *ir.Launch:
			ir.WalkStmts(s.Kernel.Body, note)
		case *ir.For:
			if j.bound = append(j.bound, s.Var); s.Kind == ir.Vectorized {
				j.lanes = append(j.lanes, s.Var)
			}
		case *ir.Let:
			j.bound = append(j.bound, s.Var)
		}
		return true
	}
	ir.WalkStmts(body, note)
	return j
}

// joined gives coordinates of the same element with as few divisions of a lane as it can.
func (j *rowJoiner) joined(st *storage, coordinates []*ir.Expr) []*ir.Expr {
	if st.param == nil || j.Retry&ir.RetryStrided != 0 {
		return coordinates
	}
	coordinates = slices.Clone(coordinates)
	for column := len(coordinates) - 2; column >= 0; column-- {
		for _, term := range arith.Linearize(coordinates[column]).Terms {
			if term.Atom.Op == ir.OpMod && term.Coefficient == 1 && !term.Atom.Has(ir.ReadsMemory) {
				j.join(st, coordinates, column, term.Atom)
			}
		}
	}
	return coordinates
}

// join moves the quotient that goes with a remainder from a later coordinate into the remainder's.
func (j *rowJoiner) join(st *storage, coordinates []*ir.Expr, column int, remainder *ir.Expr) {
	fused, width := remainder.Args[0], remainder.Args[1]
	lane := slices.IndexFunc(j.lanes, fused.Uses)
	if lane < 0 || slices.ContainsFunc(j.bound, width.Uses) {
		return
	}
	for row := column + 1; row < len(coordinates); row++ {
		rest := arith.Sub(coordinates[row], arith.Div(fused, width))
		if !coordinates[row].Uses(j.lanes[lane]) || rest.Uses(j.lanes[lane]) {
			continue
		}
		pitch := arith.Mul(arith.Cast(ir.Int64, width), st.dims[column].stride)
		hasNoGaps := arith.All(arith.LT(ir.Int(0), width), arith.LE(pitch, st.dims[row].stride),
			arith.LE(st.dims[row].stride, pitch))
		if hasNoGaps.Is(0) {
			return
		}
		if !j.checked[hasNoGaps] {
			j.checked[hasNoGaps] = true
			j.check(hasNoGaps, ir.RetryStrided, "The rows of "+st.name+" have gaps between them.")
		}
		coordinates[column], coordinates[row] = arith.Add(arith.Sub(coordinates[column], remainder), fused), rest
		return
	}
}
