package autosched

import (
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// check looks at a finished plan for what its costs leave out, and reports whether to plan again.
//
// Costs know of time, but not of room. With out(i) = sum(w(i, j) * v(j)) / sum(w(i, j)), it may be quickest to store w,
// which is the square of the arrays in size. Such a Func is computed where it is read, unless that repeats it often.
func (p *planner) check() (changed bool) {
	const (
		mostScratchRatio = 16       // of one stored Func to the arguments
		smallScratch     = 64 << 20 // bytes that any Func may take
		mostRepeats      = 8
	)
	limit := max(smallScratch, mostScratchRatio*float64(p.graph.ArgumentBytes()))
	for _, g := range p.groups {
		n := g.Head
		isFree := p.givens.mayRewrite(n.Func) && p.rewriting.PrescriptionFor(n.Func) == nil &&
			!slices.Contains(p.rewriting.Stored, n.Func) && !slices.Contains(p.rewriting.Unstored, n.Func)
		if isFree && mayRecompute(n) && n.Size()*n.Bytes > limit && evaluations(n.Uses...) <= mostRepeats*n.Size() {
			p.rewriting.Unstored, changed = append(p.rewriting.Unstored, n.Func), true
		}
	}
	return changed
}

// detachBounded frees the definitions of Funcs with a bound that might be computed in tiles, since each tile would
// compute all that is within the bound. What keeps the bound is a plain copy.
func (p *planner) detachBounded() (changed bool) {
	isBounded := func(d def.Dim) bool { return d.Extent != nil }
	for _, n := range p.graph.Nodes {
		if n.IsArgument() || n.Group == nil || !p.isOpen(n) || !slices.ContainsFunc(n.Func.Dims, isBounded) {
			continue
		}
		// The reduction of a head may be computed in the tiles of a wrapper.
		if n.Group.Head != n || len(n.Stages) > 1 && n.IsPointwise() {
			n.Stages[0].Cursor(p.rewriting.Writer).Detach(len(n.Func.Stages))
			p.rewriting.Settled, changed = append(p.rewriting.Settled, n.Func), true
		}
	}
	return changed
}

func mayRecompute(n *model.Node) bool { return isPureIntermediate(n) && !n.IsLoop && fitsInCallers(n) }
