package halgo

import (
	"halgo/internal/autosched"
	"halgo/internal/compile"
	"halgo/internal/plan"
)

// AutoSchedule is a schedule that the automatic scheduler wrote.
type AutoSchedule struct {
	// Source is Python that defines apply_schedule(pipeline), which gives the same directives.
	Source string
	// Choices is the number of tilings that each group of fused Funcs could have had.
	Choices []int
}

func autoScheduleOf(written *autosched.Schedule) AutoSchedule {
	return AutoSchedule{written.Source, written.Choices}
}

// ApplyAutoSchedule gives the pipeline's Funcs the directives that suit a target and the estimates
// declared on its inputs and outputs. Picks choose among each group's tilings; 0 is the best guess.
func (p *Pipeline) ApplyAutoSchedule(target Target, picks ...int) (AutoSchedule, error) {
	options, err := target.options()
	if err != nil {
		return AutoSchedule{}, err
	}
	graph, err := p.Snapshot()
	if err != nil {
		return AutoSchedule{}, err
	}
	options.Picks = picks
	compiler, err := compile.New(graph, graph.Inputs, options)
	if err != nil {
		return AutoSchedule{}, err
	}
	var request plan.Request
	if target.Has("cuda") {
		request.GPU = &typicalGPU
	}
	written, err := compiler.AutoSchedule(request)
	if err != nil {
		return AutoSchedule{}, err
	}
	definitions.Lock()
	defer definitions.Unlock()
	for _, f := range graph.Originals() {
		f.Touch()
	}
	return autoScheduleOf(written), written.Apply(graph.Originals())
}
