package gpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/ir"
)

// contracting is the strategy for a contraction and its consumers, as one kernel. A block takes a tile of the result,
// which its threads hold in registers. It stages chunks of the operands in shared memory, ahead of their use, and at
// the end works out the head from the sums.
//
// Between the two may come a search, such as the argmin that finds each point's nearest centre. It reduces over the
// contraction's rows, so a block takes the tiles of all those in turn.
type contracting struct {
	g         *target
	head      *model.Node
	search    *model.Stage  // or nil
	dims      []int         // the head's, for each of the last Func to join; swept for the one that is searched
	*blocking               // once the contraction has joined
	producers []*model.Node // that are worked out as they are staged
}

func readsReduction(s *model.Stage) bool {
	return slices.ContainsFunc(s.Uses, func(u *model.Use) bool {
		return !u.IsRecursive() && u.To.Depth > 0 && u.Regularity() == model.Affine
	})
}

// searchOf is the update of a Func that reduces another reduction along one variable, or nil.
func searchOf(n *model.Node) *model.Stage {
	if len(n.Stages) != 2 || !n.IsPointwise() || n.HasOpenStage() {
		return nil
	}
	if s := n.Stages[1]; len(s.Domain) == 1 && len(s.Predicates) == 0 && s.Reduction() != nil && readsReduction(s) {
		return s
	}
	return nil
}

// contractionOptions lists the strategies for a head that is a contraction, or that may be joined by one.
func (g *target) contractionOptions(head *model.Node) (options []*model.Option) {
	whole := contracting{g: g, head: head, search: searchOf(head), dims: allDims(head)}
	if whole.search != nil || len(head.Stages) == 1 && readsReduction(head.Stages[0]) {
		options = append(options, model.NewStrategyOption(head, &whole))
	}
	c := g.contractionOf(head, head.Pitch)
	if c == nil {
		return options
	}
	for _, strategy := range (contracting{g: g, head: head, dims: whole.dims}).blocked(c) {
		options = append(options, model.NewStrategyOption(head, strategy))
	}
	if inParts := g.contractionInParts(c); inParts != nil {
		options = append(options, model.NewStrategyOption(head, inParts))
	}
	return options
}

// unfoldFilter gives loops of its own to a short filter over small planes, so that a block may stage its input, and
// its boundary condition with it.
func unfoldFilter(r *model.Rewriting, n *model.Node) bool {
	if r.StoresLittle || !n.Folded || len(n.Func.Stages) != 2 || len(n.Func.Stages[1].Domain) < 2 ||
		len(n.Uses) != 1 || len(n.Uses[0].Calls) != 1 || n.Uses[0].Regularity() != model.Affine ||
		slices.Contains(r.Unfolded, n.Func) || !r.Pays(hasSmallPlanes(n)) {
		return false
	}
	r.Unfolded = append(r.Unfolded, n.Func)
	return true
}

// blocked lists the strategy with each of the best blockings of its contraction.
func (s contracting) blocked(c *contraction) []model.Strategy {
	return ir.Map(s.g.bestBlockings(c, 1), func(b *blocking) model.Strategy {
		each := s
		each.blocking = b
		return &each
	})
}

// contractionInParts cuts up a domain that is long beside the result, or gives nil.
func (g *target) contractionInParts(c *contraction) (best *parts) {
	const leastPart = 256 // terms
	head, length := c.Owner, c.Vars[c.chunked].Extent()
	for count := 2.0; count <= length && count*leastPart <= c.DomainSize(); count *= 2 {
		blockings := g.bestBlockings(c, count)
		if len(blockings) == 0 {
			continue
		}
		partials, read := head.Size()*count*head.Bytes, 0.0
		for _, u := range c.Uses {
			read += u.Touched() * u.To.Bytes
		}
		merging := g.launchTime() + peakMemoryTime(partials) + g.fromCycles(count*l2Cycles/reductionUnroll)
		if cost := g.blockingCost(blockings[0], read+partials) + merging; best == nil || cost < best.cost {
			whole := &reductions{g: g, head: head, members: []reducer{{head, allDims(head)}}}
			best = &parts{
				reductions: whole, stage: c.Stage, cut: c.LoopVar(c.chunked), length: ceilPowerOfTwo(length / count), cost: cost,
			}
		}
	}
	return best
}

// Join takes a search, a contraction, and then pure Funcs that only that reads.
func (s *contracting) Join(n *model.Node) []model.Strategy {
	larger := *s
	if s.blocking != nil {
		isOperand := slices.ContainsFunc(s.operands, func(o operand) bool { return o.from == n })
		isOthers := func(u *model.Use) bool { return u.From != s.Stage }
		if !isOperand || len(n.Stages) > 1 || n.Folded || slices.ContainsFunc(n.Uses, isOthers) {
			return nil
		}
		larger.producers = append(slices.Clip(s.producers), n)
		return []model.Strategy{&larger}
	}
	if larger.dims = s.dimsOf(n); larger.dims == nil {
		return nil
	}
	c := s.g.contractionOf(n, func(d int) float64 {
		if larger.dims[d] == swept {
			return math.Inf(1)
		}
		return s.head.Pitch(larger.dims[d])
	})
	switch searched := slices.Index(larger.dims, swept); {
	case c != nil && s.search == nil:
		return larger.blocked(c)
	case c != nil && !c.isFilter && slices.Equal(c.sides[rows], []int{searched}):
		c.isSearched, c.factorBytes = true, 0
		return larger.blocked(c)
	case s.search == nil && searchOf(n) != nil:
		larger.search = searchOf(n)
		return []model.Strategy{&larger}
	}
	return nil
}

// dimsOf gives dims for a Func that the last to join reads once at each of its points, or else nil.
func (s *contracting) dimsOf(n *model.Node) []int {
	reader, theirs := s.head.Stages[0], s.dims
	if s.search != nil {
		reader, theirs = s.search, append(slices.Clip(s.dims), swept)
	}
	if len(n.Uses) != 1 || n.Uses[0].From != reader || len(n.Uses[0].Calls) != 1 || len(n.Region) != len(theirs) {
		return nil
	}
	var dims []int
	for d := range n.Region {
		variable, ok := n.Uses[0].Follows(d)
		if !ok || variable < 0 || slices.Contains(dims, theirs[variable]) {
			return nil
		}
		dims = append(dims, theirs[variable])
	}
	return dims
}

func (s *contracting) Cost(traffic float64) float64 {
	if s.blocking == nil {
		return math.Inf(1)
	}
	priced := *s.blocking
	priced.staged = slices.Clone(priced.staged)
	for i, o := range s.operands {
		if slices.Contains(s.producers, o.from) {
			stage := o.from.Stages[0]
			priced.staged[i].isCopied, priced.staged[i].ops = false, o.ops+s.g.InlineCost(stage.Ops, float64(stage.Loads))
		}
	}
	if s.search != nil {
		priced.consumerOps = s.search.Ops
	} else if s.head != s.Owner {
		priced.consumerOps = s.head.Stages[0].Ops
	}
	return s.g.blockingCost(&priced, traffic)
}
