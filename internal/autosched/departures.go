package autosched

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"halgo/internal/autosched/model"
)

// The choices that lost on cost, which tuning may take in place of the scheduler's own.

// Question is something that the scheduler decides for a Func.
type Question uint8

// The questions.
const (
	Placing      Question = iota // whether it is inlined, joins a group or is stored whole
	Rewriting                    // whether one of the target's rewrites applies to it
	Strategizing                 // which kind of option runs the group that it heads
	Tiling                       // which of that group's ranked options
)

// The answers to Placing and Rewriting. Those to the others are a model.Option's Kind, and a rank.
const (
	inlined = "inline"
	joined  = "join"
	stored  = "store"
	applied = "apply"
	skipped = "skip"
)

// Decision is one question about one Func.
type Decision struct {
	Question Question
	Func     int // its place in the graph, where those that rewrites make come last
	Rewrite  int // for Rewriting, the place in the target's list
}

// Departure answers a Decision whatever the estimates say. One that is not possible has no effect, so any
// departures give a legal schedule.
type Departure struct {
	Decision
	Answer string
}

// Alternative is a Departure that a schedule could have taken.
type Alternative struct {
	Departure
	// Among names the options that a rank counts. It differs once the group has other members, or another strategy.
	Among string
}

// Added is some departures with this one, less those that it overrules.
func (d Departure) Added(others []Departure) []Departure {
	return append(slices.DeleteFunc(slices.Clone(others), d.Overrules), d)
}

// Overrules reports whether another departure means nothing beside this one.
func (d Departure) Overrules(other Departure) bool {
	return other.Decision == d.Decision || other.Func == d.Func && other.Question == Tiling
}

// answer is what a request's departures say to a decision, or empty.
func (r Request) answer(decision Decision) string {
	if i := slices.IndexFunc(r.Departures, func(d Departure) bool { return d.Decision == decision }); i >= 0 {
		return r.Departures[i].Answer
	}
	return ""
}

// rankFor is the place, among a group's ranked options, of the one to write.
func (r Request) rankFor(group int, head *model.Node, choices int) (rank int) {
	if answer := r.answer(Decision{Question: Tiling, Func: head.Source}); answer != "" {
		_, _ = fmt.Sscan(answer, &rank) // the best, if it is no number
	} else if group < len(r.Picks) {
		rank = r.Picks[group]
	}
	return min(max(rank, 0), choices-1)
}

// unpriced is the excess of a runner-up that was set aside by a rule, and not by its cost.
const unpriced = -1

// runnerUp is an Alternative, with what is needed to guess how much it promises.
type runnerUp struct {
	Alternative
	node   *model.Node // nil for a rewrite, whose node is of an earlier plan
	excess float64     // of its estimate over the choice's
	place  int         // among runners-up that are much alike
}

// offerPlacing notes another place for a Func.
func (p *planner) offerPlacing(n *model.Node, answer string, excess float64) {
	departure := Departure{Decision{Question: Placing, Func: n.Source}, answer}
	p.runnersUp = append(p.runnersUp, runnerUp{Alternative: Alternative{Departure: departure}, node: n, excess: excess})
}

// offerOptions notes the other ways to run a group.
func (p *planner) offerOptions(g *model.Group, ranked []*model.Option, chosen int) {
	head, cost := g.Head, g.CostOf(ranked[chosen])
	offer := func(question Question, answer, among string, o *model.Option, place int) {
		alternative := Alternative{Departure{Decision{Question: question, Func: head.Source}, answer}, among}
		p.runnersUp = append(p.runnersUp, runnerUp{alternative, head, max(g.CostOf(o)-cost, 0), place})
	}
	for _, o := range g.BestOfEachKind() {
		if o.Kind() != ranked[chosen].Kind() {
			offer(Strategizing, o.Kind(), "", o, 0)
		}
	}
	among := g.PreferredKind
	for _, n := range p.graph.Nodes {
		if n.Group == g {
			among += fmt.Sprint(" ", n.Source)
		}
	}
	for rank, o := range ranked {
		if rank != chosen {
			offer(Tiling, fmt.Sprint(rank), among, o, rank)
		}
	}
}

// rewriteLog lasts through all the plans of one schedule.
type rewriteLog struct {
	done       []Decision // none is forced a second time
	departures []Departure
}

// tryRewrite runs a rewrite on a Func. If that asks whether it pays, the request may answer, and otherwise the opposite
// of its estimate is an alternative.
func (p *planner) tryRewrite(index int, rewrite model.Rewrite, n *model.Node) (changed bool) {
	decision := Decision{Rewriting, n.Source, index}
	answer, log := p.request.answer(decision), p.rewriteLog
	isForced, hasAsked := answer == applied && !slices.Contains(log.done, decision), false
	p.rewriting.Pays = func(byEstimate bool) bool {
		hasAsked = true
		return answer != skipped && (byEstimate || isForced)
	}
	opposite := Departure{decision, applied}
	if changed = rewrite(p.rewriting, n); changed {
		opposite.Answer = skipped
	}
	isNew := !slices.Contains(log.departures, opposite) && (changed || !slices.Contains(log.done, decision))
	if hasAsked && answer == "" && isNew {
		log.departures = append(log.departures, opposite)
	}
	if changed && hasAsked {
		log.done = append(log.done, decision)
	}
	return changed
}

// alternatives lists the runners-up, the most promising first, given the cost of each group.
//
// A change promises more the more time its groups take, and the nearer its estimate came to winning. A group's tilings
// differ little, so each further one promises less.
func (p *planner) alternatives(costs map[*model.Group]float64, total float64) []Alternative {
	const unpricedRatio = 2 // taken for an estimate over the choice's
	all := p.runnersUp
	for _, departure := range p.rewriteLog.departures {
		all = append(all, runnerUp{Alternative{Departure: departure}, nil, unpriced, len(p.rewriteLog.departures) / 2})
	}
	promises := map[Alternative]float64{}
	for _, r := range all {
		stake, ratio := total, float64(unpricedRatio)
		if r.node != nil {
			stake = costs[r.node.Group]
		}
		if r.Question == Placing {
			seen := map[*model.Group]bool{r.node.Group: true}
			for _, u := range r.node.Uses {
				if g := u.From.Owner.Group; !seen[g] {
					seen[g], stake = true, stake+costs[g]
				}
			}
		}
		if r.excess != unpriced {
			ratio = 1 + r.excess/stake
		}
		promises[r.Alternative] = stake / (ratio * ratio * float64(1+r.place))
	}
	var alternatives []Alternative
	for _, r := range all {
		if !math.IsInf(r.excess, 1) {
			alternatives = append(alternatives, r.Alternative)
		}
	}
	slices.SortStableFunc(alternatives, func(a, b Alternative) int { return cmp.Compare(promises[b], promises[a]) })
	return alternatives
}
