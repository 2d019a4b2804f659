package array

import (
	"errors"
	"fmt"
	"slices"

	"halgo/internal/def"
)

// mostPieces leaves room in one definition for the variables that a schedule adds.
const mostPieces = def.MaxRank / 2

var (
	errTooManyPieces = fmt.Errorf("together they have more than %d dimensions", mostPieces)
	errApart         = errors.New("they do not read their inputs alike")
)

// member is a map or a fold of a nest or, with no node, one of its results.
type member struct {
	node          *node
	domain        pieces // over which it reads its operands
	kept, reduced pieces
	operands      []*reading
	connectedTo   *member // nil for the one that stands for all that share loops with it
	loops, folded []int   // on which it depends, and over which it folds; sorted
}

func (m *member) representative() *member {
	for m.connectedTo != nil {
		m = m.connectedTo
	}
	return m
}

func (m *member) connect(other *member) {
	if a, b := m.representative(), other.representative(); a != b {
		a.connectedTo = b
	}
}

// sharing finds the pieces that the members behind some arrays have in common.
type sharing struct {
	unifier
	members []*member // operands first
	results []*member
	byNode  map[*node]*member
}

// Obstacle says why some arrays cannot be computed in one nest of loops with no division, or gives "" if they can.
func (*Graph) Obstacle(arrays []*Array) string {
	s, err := share(arrays)
	isApart := func(m *member) bool { return m.representative() != s.results[0].representative() }
	if err == nil && slices.ContainsFunc(s.results, isApart) {
		err = errApart
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

func share(arrays []*Array) (*sharing, error) {
	s := &sharing{byNode: map[*node]*member{}}
	for _, a := range arrays {
		result, err := s.add(nil, a.shape, []*node{a.node()})
		if err != nil {
			return nil, err
		}
		s.results = append(s.results, result)
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	s.shareInputs()
	return s, nil
}

func (s *sharing) add(n *node, shape []Size, operands []*node) (*member, error) {
	m := &member{node: n, domain: newPieces(shape)}
	for i, run := range m.domain {
		if n != nil && n.fold != nil && slices.Contains(n.fold.axes, i) {
			m.reduced = append(m.reduced, run)
		} else {
			m.kept = append(m.kept, run)
		}
	}
	for _, operand := range operands {
		r, err := s.behind(reading{operand, m.domain})
		if err == nil && r.node.strided == nil {
			err = s.join(m, r)
		}
		if err != nil {
			return nil, err
		}
		m.operands = append(m.operands, &r)
	}
	s.members = append(s.members, m)
	return m, nil
}

func (s *sharing) join(reader *member, r reading) (err error) {
	n := r.node
	switch {
	case s.byNode[n] != nil:
	case n.fold != nil:
		s.byNode[n], err = s.add(n, n.operands[0].shape(), n.operands)
	case n.isMap && len(n.types) == 1:
		s.byNode[n], err = s.add(n, n.shape(), n.operands)
	default:
		err = fmt.Errorf("a nest has only maps, folds and views of strided arrays, and no %s", n.name)
	}
	if err != nil {
		return err
	}
	reader.connect(s.byNode[n])
	return s.unify(s.byNode[n].kept, r.pieces)
}

func (s *sharing) check() error {
	for _, m := range s.members {
		leaves := m.domain.leaves()
		if len(distinct(leaves)) < len(leaves) {
			return errTwice
		} else if len(leaves) > mostPieces {
			return errTooManyPieces
		}
	}
	return nil
}

// attempt undoes a change unless it succeeds and leaves all members sound.
func (s *sharing) attempt(change func() error) bool {
	before := len(s.replaced)
	if change() == nil && (len(s.replaced) == before || s.check() == nil) {
		return true
	}
	s.undo(before)
	return false
}

// shareInputs does what is optional. It reads inputs past their views, and has those that read all of one do so alike.
func (s *sharing) shareInputs() {
	type sweep struct {
		reader *member
		pieces pieces
	}
	sweeps := map[*node][]sweep{}
	for _, m := range s.members {
		for _, r := range m.operands {
			if r.node.strided == nil {
				continue
			}
			var base reading
			if shows := r.node.strided.shows; shows != nil && s.attempt(func() (err error) {
				base, err = s.behind(reading{shows, r.pieces})
				return err
			}) {
				*r = base
			}
			if count := len(r.pieces.leaves()); count == 0 || count < len(m.domain.leaves()) {
				continue
			}
			at := slices.IndexFunc(sweeps[r.node], func(other sweep) bool {
				return s.attempt(func() error { return s.unify(other.pieces, r.pieces) })
			})
			if at >= 0 {
				m.connect(sweeps[r.node][at].reader)
			} else {
				sweeps[r.node] = append(sweeps[r.node], sweep{m, r.pieces})
			}
		}
	}
}

// distinct keeps the first of each.
func distinct[T comparable](items []T) (kept []T) {
	for _, item := range items {
		if !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}
