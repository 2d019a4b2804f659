package array

import (
	"errors"
	"slices"

	"halgo/internal/ir"
)

// Each axis of a value is a run of pieces, outermost first. To compute one value from another identifies their pieces,
// and a reshape cuts them until both shapes are made of the same ones. Loops over the pieces then need no division.

type piece struct {
	size  Size
	parts []*piece // what has replaced it
}

// pieces has those of each axis. One of size 1 has none.
type pieces [][]*piece

var (
	errUnequal = errors.New("their sizes are not known to be equal")
	errTwice   = errors.New("a value is read along two different dimensions")
	errAcross  = errors.New("a view between them cuts across dimensions")
	errPartial = errors.New("a view between them shows only part of a dimension")
)

func newPieces(shape []Size) pieces {
	return ir.Map(shape, func(size Size) []*piece {
		if size.is(1) {
			return nil
		}
		return []*piece{{size: size}}
	})
}

// leaves gives those that now make up the axes, outermost first.
func (p pieces) leaves() (found []*piece) {
	var visit func(run []*piece)
	visit = func(run []*piece) {
		for _, each := range run {
			if visit(each.parts); each.parts == nil {
				found = append(found, each)
			}
		}
	}
	for _, run := range p {
		visit(run)
	}
	return found
}

func sizesOfPieces(run []*piece) []Size { return ir.Map(run, func(p *piece) Size { return p.size }) }

// unifier changes pieces, and can undo that.
type unifier struct{ replaced []*piece }

func (u *unifier) replace(old *piece, parts ...*piece) {
	old.parts, u.replaced = parts, append(u.replaced, old)
}

// undo keeps only so many replacements.
func (u *unifier) undo(kept int) {
	for _, each := range u.replaced[kept:] {
		each.parts = nil
	}
	u.replaced = u.replaced[:kept]
}

// unify makes two runs with the same number of elements the same.
func (u *unifier) unify(first, second pieces) error {
	for at := 0; ; {
		a, b := first.leaves(), second.leaves()
		for at < min(len(a), len(b)) && a[at] == b[at] {
			at++
		}
		if at == len(a) && at == len(b) {
			return nil
		} else if at == len(a) || at == len(b) {
			return errUnequal
		}
		x, y := a[at], b[at]
		if slices.Contains(b, x) || slices.Contains(a, y) {
			return errTwice
		} else if x.size.isSame(y.size) {
			u.replace(y, x)
		} else if rest, ok := x.size.dividedBy(y.size); ok {
			u.replace(x, y, &piece{size: rest})
		} else if rest, ok := y.size.dividedBy(x.size); ok {
			u.replace(y, x, &piece{size: rest})
		} else {
			return errAcross
		}
	}
}

// reading is a value, with the pieces along which it is read.
type reading struct {
	node   *node
	pieces pieces
}

// behind looks through views and reshapes.
func (u *unifier) behind(r reading) (reading, error) {
	for r.node.view != nil || r.node.name == "reshape" {
		shape := r.node.operands[0].shape()
		source := reading{r.node.operands[0], newPieces(shape)}
		if r.node.view == nil {
			if err := u.unify(r.pieces, source.pieces); err != nil {
				return r, err
			}
		}
		for i, size := range shape {
			if r.node.view == nil || size.is(1) {
				continue
			}
			followed := r.node.view.follows(i, size)
			if followed < 0 {
				return r, errPartial
			}
			source.pieces[i] = r.pieces[followed]
		}
		r = source
	}
	return r, nil
}
