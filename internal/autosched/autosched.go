// Package autosched writes ordinary schedules for pipelines that have none.
//
// It visits each Func once, consumers first, so the time it takes is linear. For each it compares
// three estimates: substituting the Func into its callers, computing it within the tiles of the
// group that uses it, and storing it whole as the head of a new group. A group keeps a running cost
// for every tiling that the target offers, and takes the cheapest at the end.
package autosched

import (
	"fmt"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

// Request describes the calls that a schedule is for.
type Request struct {
	// Layouts has the sizes of each input and output buffer. The schedule is correct for any sizes,
	// and suits those up to twice as large. An Alignment of 16 means that every row is so aligned.
	Layouts map[*def.Param]plan.Layout
	// Exact forbids computing outside the regions that the definitions need.
	Exact bool
	// Inline keeps every Func but the outputs inline, so that each input is read just where the
	// definitions read it, and not over the boxes around those places.
	Inline bool
	// Picks chooses, for each group in turn, among its tilings: 0, or none, is the best by estimate.
	Picks []int

	GPU         *plan.GPU // nil for the CPU
	VectorBytes int
	Cores       int
}

// Schedule is a list of directives.
type Schedule struct {
	// Source is Python that defines apply_schedule(pipeline).
	Source string
	// Directives is its calls one by one, whatever the length of their names.
	Directives []string
	// Choices is the number of tilings that each group has to pick from.
	Choices []int
	// InlinedLoads estimates how many loads one point would take with every Func inlined.
	InlinedLoads float64

	steps []step
}

// Apply gives the directives to the Funcs of the graph, or to the originals of those.
func (s *Schedule) Apply(funcs []*def.Func) error {
	table := slices.Clone(funcs)
	for _, apply := range s.steps {
		if err := apply(&table); err != nil {
			return err
		}
	}
	return nil
}

// Supports reports whether a graph can be scheduled automatically. One that prints, traces, requires
// or leaves values undefined cannot, since what it does depends on which points are computed.
func Supports(graph *def.Graph) bool {
	special := func(e *ir.Expr) bool { return e.Has(ir.HasEffect | ir.HasUndef) }
	for _, f := range graph.Funcs {
		if f.Trace.Loads || f.Trace.Stores || f.Trace.Realizations || !f.Defined() {
			return false
		}
		for _, stage := range f.Stages {
			if len(f.Args)+len(stage.Domain) > mostVars || slices.ContainsFunc(slices.Concat(stage.Args, stage.Values, stage.Predicates), special) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(graph.Inputs, func(p *def.Param) bool { return graph.Declared(p).TraceLoads })
}

// Write schedules a copy of the graph, and returns it with the directives that it was given.
func Write(graph *def.Graph, request Request) (*def.Graph, *Schedule, error) {
	scheduled, err := graph.Clone()
	if err != nil {
		return nil, nil, err
	}
	p := newPlanner(scheduled, request)
	p.plan()
	w := newWriter(scheduled.Funcs)
	schedule := &Schedule{InlinedLoads: p.inlinedLoads()}
	for _, n := range slices.Backward(p.nodes) {
		if (n.wrappedFor != nil || n.folded) && n.group != nil {
			w.wrap(n)
		}
	}
	for i, g := range p.groups {
		pick := 0
		if i < len(request.Picks) {
			pick = request.Picks[i]
		}
		options := g.ranked()
		schedule.Choices = append(schedule.Choices, len(options))
		p.target.write(w, g, options[min(max(pick, 0), len(options)-1)])
	}
	if w.err != nil {
		return nil, nil, fmt.Errorf("the automatic scheduler wrote an illegal directive: %w", w.err)
	}
	schedule.Source, schedule.Directives, schedule.steps = w.source(), w.directives, w.steps
	scheduled, err = scheduled.Clone()
	return scheduled, schedule, err
}
