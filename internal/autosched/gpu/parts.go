package gpu

import (
	"cmp"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// parts is the strategy for a reduction with too few results to fill the device. It is carried out by a rewrite, which
// gives each part of the domain a result of its own; that reduction and the merge are then planned like any others.
type parts struct {
	*reductions
	stage  *model.Stage
	whole  []def.Var // the variables whose every value is a part
	cut    def.Var   // the next one, which is cut into lengths
	length float64
	cost   float64 // beside that of the traffic of the reduction as it was
}

func (p *parts) Cost(float64) float64            { return p.cost }
func (*parts) Join(*model.Node) []model.Strategy { return nil }

// Write is only reached if tuning picks this option, when it is too late to rewrite.
func (p *parts) Write(w *directive.Writer) {
	p.reductions.Cost(0)
	p.reductions.Write(w)
}

// bestParts tries each number of parts for a head's largest stage, or gives nil.
func (g *target) bestParts(r *reductions) (best *parts) {
	const leastPart = 128 // iterations; fewer would be unrolled in one thread
	s := slices.MaxFunc(r.head.Stages, func(a, b *model.Stage) int { return cmp.Compare(a.AllPoints(), b.AllPoints()) })
	if s.Reduction() == nil {
		return nil
	}
	whole, rank := sweepOf(s, allDims(r.head)), s.Rank()
	for count := 2.0; count*leastPart <= s.DomainSize(); count *= 2 {
		p := &parts{reductions: r, stage: s}
		first := p.divide(whole, count)
		partials := r.head.Size() * count * r.head.Bytes
		_, cost := g.bestGeometry([]sweep{first}, keptAxes(first.axes), rank+len(s.Domain),
			whole.touchedBytes*whole.loads+partials)
		merge := mergeSweep(r.head, whole, count)
		_, merging := g.bestGeometry([]sweep{merge}, keptAxes(merge.axes), rank, partials)
		if p.cost = cost + merging; best == nil || p.cost < best.cost {
			best = p
		}
		if count*r.head.Size() > g.threadsAt(fullOccupancy) && s.DomainSize()/count < mostAdditions {
			break
		}
	}
	return best
}

// divide chooses the variables that make about count parts, from the outermost inwards, and describes their sweep.
func (p *parts) divide(w sweep, count float64) sweep {
	w.axes = slices.Clone(w.axes)
	var domain []int
	for i, a := range w.axes {
		if a.v.Reduction {
			domain = append(domain, i)
		}
	}
	if w.isOrdered {
		slices.SortFunc(domain, func(a, b int) int { return p.stage.LoopIndex(w.axes[a].v) - p.stage.LoopIndex(w.axes[b].v) })
	}
	dim := p.stage.Rank()
	for place, i := range slices.Backward(domain) {
		a := &w.axes[i]
		if a.extent <= count && place > 0 {
			p.whole, a.dim, dim, count = append(p.whole, a.v), dim, dim+1, count/a.extent
			continue
		}
		p.cut, p.length = a.v, ceilPowerOfTwo(max(a.extent/count, 1))
		lengths := axis{extent: max(a.extent/p.length, 1), stride: a.stride * p.length, dim: dim}
		a.extent, a.isConstant = p.length, true
		w.axes = slices.Insert(w.axes, i+1, lengths)
		break
	}
	return w
}

// mergeSweep describes the reduction of a head's partial results.
func mergeSweep(head *model.Node, whole sweep, count float64) sweep {
	merge := whole
	merge.axes, merge.ops, merge.loads, merge.bytes, merge.mayWiden = keptAxes(whole.axes), whole.results, whole.results,
		head.Widest, false
	stride := head.Widest
	for i := range merge.axes {
		merge.axes[i].stride, stride = stride, stride*merge.axes[i].extent
	}
	merge.axes = append(merge.axes, axis{v: def.Var{Reduction: true}, extent: count, stride: stride, dim: swept})
	merge.touchedBytes = stride * count
	return merge
}

// prepareReduction rewrites a reduction for the strategy that suits it best.
func prepareReduction(r *model.Rewriting, n *model.Node) bool {
	if n.Folded || len(n.Stages) == 1 || n.Group.Best().Strategy == nil {
		return false
	}
	strategy := n.Group.Best().Strategy
	if n.IsArgument() { // a wrapper cannot stand in for an output
		n.Stages[0].Cursor(r.Writer).Detach(len(n.Stages))
		return true
	}
	for _, s := range n.Stages {
		if s.CombinesInTeams() && !s.MergesInAnyOrder() { // its initial value must win all ties
			s.Cursor(r.Writer).RFactor()
			return true
		}
	}
	p, isInParts := strategy.(*parts)
	if isInParts = isInParts && r.Pays(true); isInParts {
		at := p.stage.Cursor(r.Writer)
		at.Split(p.cut, "c", p.length, def.GuardWithIf)
		slices.Reverse(p.whole)
		at.RFactor(append([]def.Var{p.cut}, p.whole...)...)
	}
	return isInParts
}
