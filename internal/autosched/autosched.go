// Package autosched writes ordinary schedules for pipelines that have none, or only part of one.
//
// It visits each Func once, consumers first, so the time it takes is linear. For each it compares
// three estimates: substituting the Func into its callers, computing it within the tiles of the
// group that uses it, and storing it whole as the head of a new group. A group keeps a running cost
// for every tiling that the target offers, and takes the cheapest at the end. Rewrites then look at the
// plan, and if one changes the definitions, the graph is planned afresh.
//
// This package is the driver. Below it, each importing only later ones:
//
//	cpu, gpu   a target's strategies, a file each, and what they cost
//	rewrite    changes to the graph that strategies share
//	model      stages, footprints, groups and tilings, and the interface of a target
//	directive  applies directives, and prints them as Python
package autosched

import (
	"fmt"
	"slices"

	"halgo/internal/autosched/cpu"
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/gpu"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

// Request describes the calls that a schedule is for.
type Request struct {
	// Layouts has the sizes of each input and output buffer. The schedule is correct for any sizes,
	// and suits those up to twice as large. An Alignment of 16 means that every row is so aligned.
	Layouts map[*def.Param]plan.Layout
	// Sizes has what is known of some expressions of the arguments. The first entry for each counts.
	Sizes []Size
	// Exact forbids computing outside the regions that the definitions need.
	Exact bool
	// Strided says that the rows of some argument have gaps between them, which the layouts may not show.
	Strided bool
	// Inline keeps pure Funcs inline, so that each input is read just where the definitions read it, and not
	// over the boxes around those places. Reductions are stored whole.
	Inline bool
	// Unbounded lists Funcs that have no box to store, by their places in the graph.
	Unbounded []int
	// Picks chooses, for each group in turn, among its tilings: 0, or none, is the best by estimate.
	Picks []int
	// Departures overrule the estimates, and Picks.
	Departures []Departure

	GPU         *plan.GPU // nil for the CPU
	VectorBytes int
	Cores       int
}

// Size is what is known of a length that arrives with a call, such as a radius.
type Size = model.Size

// Certainty says how well a Size is known.
type Certainty = model.Regularity

// The certainties.
const (
	Exactly = model.Affine // lowering takes it as a constant
	AtMost  = model.Bounded
	Roughly = model.Sized
)

func (r Request) machine() model.Machine {
	return model.Machine{GPU: r.GPU, VectorBytes: r.VectorBytes, Cores: r.Cores}
}

func (r Request) target() model.Target {
	machine := r.machine()
	if r.GPU != nil {
		return gpu.New(machine, r.Exact)
	}
	return cpu.New(machine, r.Strided)
}

// Schedule is a list of directives.
type Schedule struct {
	// Source is Python that defines apply_schedule(pipeline).
	Source string
	// Directives is its calls one by one, whatever the length of their names.
	Directives []string
	// Choices is the number of tilings that each group has to pick from.
	Choices []int
	// Alternatives are the other choices that were open, the most promising first.
	Alternatives []Alternative
	// Cost is the estimate of its time, in the target's own unit.
	Cost float64
	// InlinedLoads estimates how many loads one point would take with every pure Func inlined.
	InlinedLoads float64

	script directive.Script
}

// Apply gives the directives to the Funcs of the graph, or to the originals of those.
func (s *Schedule) Apply(funcs []*def.Func) error { return s.script.Apply(funcs) }

// Supports reports whether a graph can be scheduled automatically. One that prints, traces or leaves
// values undefined cannot, since what it does depends on which points are computed, and in what order.
func Supports(graph *def.Graph) bool {
	for _, f := range graph.Funcs {
		if f.Trace.Loads || f.Trace.Stores || f.Trace.Realizations || !f.Defined() {
			return false
		}
		stages := f.Stages
		if slices.Contains(graph.Outputs, f) && isMappedInPlace(f) {
			stages = stages[1:]
		}
		for _, stage := range stages {
			if len(f.Args)+len(stage.Domain) > model.MostVars || f.Extern == "" && printsOrIsUndefined(stage) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(graph.Inputs, func(p *def.Param) bool { return graph.Declared(p).TraceLoads })
}

// isMappedInPlace reports whether a Func starts as undef, and then has one update of each point. No rewrite moves that.
func isMappedInPlace(f *def.Func) bool {
	isDefined := func(e *ir.Expr) bool { return e.Op != ir.OpUndef }
	return len(f.Stages) == 2 && !slices.ContainsFunc(f.Stages[0].Values, isDefined) && len(f.Stages[1].Domain) == 0 &&
		slices.EqualFunc(f.Stages[0].Args, f.Stages[1].Args, ir.Equal)
}

func printsOrIsUndefined(s *def.Stage) (found bool) {
	visit := ir.Visitor(func(e *ir.Expr) bool {
		found = found || e.Op == ir.OpPrint || e.Op == ir.OpUndef
		return !found && e.Has(ir.HasEffect|ir.HasUndef)
	})
	args, values := s.Stores()
	for _, e := range slices.Concat(args, values, s.Predicates) {
		visit(e)
	}
	return found
}

// Write schedules a copy of the graph, and returns it with the directives that it was given.
func Write(graph *def.Graph, request Request) (*def.Graph, *Schedule, error) {
	scheduled, err := graph.Clone()
	if err != nil {
		return nil, nil, err
	}
	w := directive.NewWriter(scheduled.Funcs)
	p, err := planAndRewrite(scheduled, w, request)
	if err != nil {
		return nil, nil, fmt.Errorf("the automatic scheduler made an illegal rewrite: %w", err)
	}
	schedule := &Schedule{InlinedLoads: p.graph.InlinedLoads()}
	for _, n := range slices.Backward(p.graph.Nodes) {
		if (n.WrappedFor != nil || n.Folded) && n.Group != nil {
			rewrite.Wrap(w, n)
		}
	}
	costs := map[*model.Group]float64{}
	for i, g := range p.groups {
		options := g.Ranked()
		rank := request.rankFor(i, g.Head, len(options))
		p.offerOptions(g, options, rank)
		costs[g] = g.CostOf(options[rank])
		schedule.Choices, schedule.Cost = append(schedule.Choices, len(options)), schedule.Cost+costs[g]
		if chosen := options[rank]; chosen.Strategy != nil {
			chosen.Strategy.Write(w)
		} else {
			p.target.Write(w, g, chosen)
		}
	}
	if err := w.Err(); err != nil {
		return nil, nil, fmt.Errorf("the automatic scheduler wrote an illegal directive: %w", err)
	}
	w.Shorten()
	schedule.Alternatives = p.alternatives(costs, schedule.Cost)
	schedule.Source, schedule.Directives, schedule.script = w.Source(), w.Directives(), w.Script()
	// What runs is what is printed.
	if scheduled, err = graph.Clone(); err != nil {
		return nil, nil, err
	}
	if err := schedule.Apply(scheduled.Funcs); err != nil {
		return nil, nil, fmt.Errorf("the automatic scheduler printed an illegal directive: %w", err)
	}
	scheduled, err = scheduled.Clone()
	return scheduled, schedule, err
}
