package cpu

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
)

// inlined is the strategy for a head with short rows that reads a reduction at its own points. The reduction stays
// inline, with no storage whose rows would have gaps, so that both can run along the head's fused axes.
type inlined struct {
	c    *target
	head *model.Node
	best boxing
}

// inlining gives that strategy, or nil.
func (c *target) inlining(head *model.Node, m member) *inlined {
	const mostRows = 32 // that are read at once
	update := m.Stages[len(m.Stages)-1]
	if len(m.Stages) != 2 || len(m.Uses) != 1 || slices.Contains(m.dims, swept) || len(m.dims) != len(head.Region) ||
		!isLongReduction(update) || update.DomainSize() > mostRows || len(m.Stages[0].Uses) > 0 ||
		len(update.Predicates) > 0 || computesWithCoordinates(update) {
		return nil
	}
	local := layouts{m.Node: anyLayout}
	n := c.fused(head.Stages[0], withoutLocals(nestOf(head.Stages[0], counting(len(head.Region)), local)))
	if n.fusion == nil {
		return nil
	}
	reads := withoutLocals(nestOf(update, m.dims, local))
	var previous axis
	for i, v := range n.fusion[:len(n.fusion)-1] {
		a := reads.axes[reads.indexOf(update.LoopVar(slices.Index(m.dims, head.Stages[0].DimOf(v))))]
		isSparse := i == 0 && slices.ContainsFunc(counting(len(a.strides)), func(k int) bool {
			return a.strides[k] > reads.accesses[k].bytes
		})
		if isSparse || i > 0 && !reads.continues(update, previous, a) {
			return nil
		}
		previous = a
	}
	n.ops += update.DomainSize() * (update.Ops + float64(update.Loads))
	n.widest = max(n.widest, update.Widest)
	return &inlined{c, head, c.bestBoxing(n)}
}

// withoutLocals has the accesses to Funcs within a box stay in one place, as in a register.
func withoutLocals(n *nest) *nest {
	for k, each := range n.accesses {
		for _, a := range n.axes {
			if each.array == nil {
				a.strides[k] = 0
			}
		}
	}
	return n
}

func (g *inlined) Cost(traffic float64) float64 {
	return groupCost + g.best.cost + traffic*byteCost(traffic/trafficSlack)
}

func (*inlined) Join(*model.Node) []model.Strategy { return nil }

func (g *inlined) Write(w *directive.Writer) {
	at := g.head.Stages[0].Cursor(w)
	g.head.WriteStorage(w)
	g.best.nests[0].writeFusion(at)
	g.c.writeNest(at, g.c.head(g.best))
}
