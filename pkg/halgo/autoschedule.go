package halgo

import (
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

// Layout is the dimensions of an array, and the alignment of its first element in bytes.
type Layout = plan.Layout

// ApplyAutoSchedule gives the pipeline's Funcs the directives that suit a target and some arrays: a
// layout for each of Inputs, then for each output's elements. With no layouts it goes by the
// estimates that were declared. Picks choose among each group's tilings; 0 is the best guess.
func (p *Pipeline) ApplyAutoSchedule(target Target, layouts []Layout, picks []int) (AutoSchedule, error) {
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
	request := plan.Request{Layouts: layouts}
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
	return AutoSchedule{written.Source, written.Choices}, written.Apply(graph.Originals())
}
