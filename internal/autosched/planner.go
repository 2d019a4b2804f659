package autosched

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// target is a kind of processor: what it costs to run a tiling there, and how to write one down.
// Costs count simple operations on one element.
type target interface {
	opCost(e *ir.Expr) float64
	// tilings lists the ways to run a group whose head has the given main stage, with their costs.
	tilings(main *stage) []*option
	// trimmed lists slightly smaller tilings, without members, that might suit the members of an option better.
	trimmed(main *stage, o *option) []*option
	// join lists the ways to give an option one more member. Those in which it does not fit are nil.
	join(o *option, member *node) []*option
	// total is the cost of a whole group that moves some bytes to and from main memory.
	total(o *option, traffic float64) float64
	// inlineCost is what it costs to add some operations and loads to an existing stage.
	inlineCost(ops, loads float64) float64
	write(w *writer, g *group, o *option)
}

type planner struct {
	Request
	graph  *def.Graph
	target target
	nodes  []*node // the Funcs, producers first
	byRef  map[ir.Referent]*node
	groups []*group // consumers first
}

func newPlanner(graph *def.Graph, request Request) *planner {
	p := &planner{Request: request, graph: graph, byRef: map[ir.Referent]*node{}}
	if p.target = (cpu{request}); request.GPU != nil {
		p.target = gpu{request}
	}
	for _, input := range graph.Inputs {
		if input.IsBuffer {
			p.byRef[input] = p.external(&node{bytes: float64(input.Type.Bytes()), widest: float64(input.Type.Bytes())}, input)
		}
	}
	for i, f := range graph.Funcs {
		n := &node{f: f, source: i, index: i}
		for _, t := range f.Types {
			n.bytes, n.widest = n.bytes+float64(t.Bytes()), max(n.widest, float64(t.Bytes()))
		}
		for _, definition := range f.Stages {
			n.bodies = append(n.bodies, describe(definition, p.target.opCost))
		}
		for _, b := range n.bodies {
			for _, call := range b.calls {
				if producer := p.byRef[call.Ref]; producer != nil {
					n.depth = max(n.depth, producer.depth)
				}
			}
		}
		n.depth += min(len(f.Stages)-1, 1)
		if slices.Contains(graph.Outputs, f) {
			p.external(n, f.Outputs[0])
		} else {
			n.along = p.inheritedDirection(n)
			n.contiguous, n.folded = n.along, p.isShort(f)
		}
		p.nodes, p.byRef[f] = append(p.nodes, n), n
	}
	return p
}

func (p *planner) isShort(f *def.Func) bool {
	steps := 0.0
	for _, update := range f.Stages[1:] {
		count := 1.0
		for _, r := range update.Domain {
			over, constant := p.rangeOf(r.Min, r.Extent)
			if count *= over.extent(); !constant {
				return false
			}
		}
		steps += count
	}
	return f.HasPlainUpdates() && steps <= def.ShortReduction
}

// external gives a node the region and the layout of an argument.
func (p *planner) external(n *node, param *def.Param) *node {
	layout := p.Layouts[param]
	n.layout, n.contiguous, n.along = &layout, -1, -1
	for d, dim := range layout.Dims {
		n.region = append(n.region, span{float64(dim.Min), float64(dim.Min + max(dim.Extent, 1) - 1)})
		n.fixed = append(n.fixed, dim.Extent <= channelCount)
		closer := func(than int) bool { return dim.Stride != 0 && (than < 0 || n.pitch(d) < n.pitch(than)) }
		if dim.Extent > 1 && closer(n.contiguous) {
			n.contiguous = d
		}
		if dim.Extent > channelCount && closer(n.along) {
			n.along = d
		}
	}
	return n
}

// inheritedDirection is the dimension of a Func along which most of its calls run through their
// producers' rows.
func (p *planner) inheritedDirection(n *node) int {
	votes := make([]int, len(n.f.Args))
	for _, b := range n.bodies {
		for _, call := range b.calls {
			if producer := p.byRef[call.Ref]; producer != nil && producer.along >= 0 {
				ir.Visitor(func(e *ir.Expr) bool {
					if v, ok := def.VarOf(e); ok && slices.Contains(n.f.Args, v) {
						votes[slices.Index(n.f.Args, v)]++
					}
					return e.Op != ir.OpCall
				})(call.Args[producer.along])
			}
		}
	}
	if len(votes) == 0 {
		return -1
	}
	for _, update := range n.f.Stages[1:] {
		for d := range votes {
			if !update.IsPureIn(d) {
				votes[d] = -1 // vectors and threads must run across a scan, not along it
			}
		}
	}
	return slices.Index(votes, slices.Max(votes))
}

func (p *planner) plan() {
	for _, n := range slices.Backward(p.nodes) {
		if n.layout == nil && len(n.uses) == 0 {
			continue
		}
		if n.layout == nil && (p.Inline || !p.findRegion(n)) {
			p.inline(n, n.uses) // only its callers know where it is needed
			continue
		}
		p.makeStages(n)
		p.decide(n)
	}
}

func (p *planner) inlinedLoads() float64 {
	loads, most := map[ir.Referent]float64{}, 0.0
	for _, n := range p.nodes {
		for _, b := range n.bodies {
			for _, call := range b.calls {
				if call.Ref != n.f {
					loads[n.f] += max(loads[call.Ref], 1)
				}
			}
		}
		most = max(most, loads[n.f])
	}
	return most
}
