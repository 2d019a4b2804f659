package halgo

import (
	"sync/atomic"

	"halgo/internal/autosched"
	"halgo/internal/compile"
	"halgo/internal/plan"
	"halgo/pkg/cuda"
	"halgo/pkg/runtime"
)

var manualSchedules atomic.Bool

// SetAutoSchedule says whether a pipeline with no scheduling directives is scheduled automatically,
// as it is by default. Callables that exist stay as they are.
func SetAutoSchedule(on bool) { manualSchedules.Store(!on) }

// CompleteSchedule has p scheduled automatically for each call's arrays even if it has directives. Those are kept,
// and the scheduler settles what they leave open. Without it, that takes Halide's defaults: inline and serial.
func (p *Pipeline) CompleteSchedule() {
	definitions.Lock()
	defer definitions.Unlock()
	p.definition.CompletesSchedule = true
	p.definition.Touch()
}

// PerformanceWarning names a Func that p's hand schedule leaves inline at many times the work, and the remedy. It is
// empty if there is none. Sizes come from the estimates that were declared.
func (p *Pipeline) PerformanceWarning() (string, error) {
	graph, err := p.Snapshot()
	if err != nil || !graph.Scheduled() || graph.CompletesSchedule {
		return "", err
	}
	compiler, err := compile.New(graph, graph.Inputs, compile.Options{})
	if err != nil {
		return "", err
	}
	return compiler.Waste(), nil
}

// AutoSchedule is a schedule that the automatic scheduler wrote.
type AutoSchedule struct {
	// Source is Python that defines apply_schedule(pipeline), which gives the same directives.
	Source string
	// Choices is the number of tilings that each group of fused Funcs could have had.
	Choices []int
	// Alternatives is the number of other choices that were open: of tilings, strategies, rewrites and what is fused.
	Alternatives int
}

func autoScheduleOf(written *autosched.Schedule) AutoSchedule {
	return AutoSchedule{written.Source, written.Choices, len(written.Alternatives)}
}

// AutoScheduleFor is the automatic schedule that a call would run with. It runs nothing, and makes
// no machine code.
func (c *Callable) AutoScheduleFor(request *runtime.Request) (schedule AutoSchedule, err error) {
	err = c.executable.Rehearse(request, func(r *runtime.Rehearsal) error {
		written, err := contender{compiler: c.compiler, executable: c.executable}.schedule(r)
		if err == nil {
			schedule = autoScheduleOf(written)
		}
		return err
	})
	return schedule, err
}

// Layout is the dimensions of an array, and the alignment of its first element in bytes.
type Layout = plan.Layout

// CanAutoSchedule reports whether the pipeline is free of what the automatic scheduler leaves alone,
// such as prints and undef.
func (p *Pipeline) CanAutoSchedule() (bool, error) {
	graph, err := p.Snapshot()
	return err == nil && autosched.Supports(graph), err
}

// ApplyAutoSchedule gives the pipeline's Funcs the directives that suit a target and some arrays: a
// layout for each of Inputs, then for each output's elements. With no layouts it goes by the
// estimates that were declared. Picks choose among each group's tilings; 0 is the best guess.
// Each of the alternatives takes one of those that the schedule so far has; 0 is the most promising.
// Directives that the Funcs have already are kept.
// A CUDA target means the first GPU, or a typical one on a machine that has none.
func (p *Pipeline) ApplyAutoSchedule(
	target Target, layouts []Layout, picks []int, alternatives ...int,
) (AutoSchedule, error) {
	options, err := target.options()
	if err != nil {
		return AutoSchedule{}, err
	}
	graph, err := p.Snapshot()
	if err != nil {
		return AutoSchedule{}, err
	}
	options.CompleteSchedule, options.Picks = true, picks
	compiler, err := compile.New(graph, graph.Inputs, options)
	if err != nil {
		return AutoSchedule{}, err
	}
	request := plan.Request{Layouts: layouts}
	if target.Has("cuda") {
		request.GPU = &typicalGPU
		if devices, _ := cuda.Devices(); len(devices) > 0 {
			request.GPU = &devices[0].GPU
		}
	}
	written, err := compiler.AutoSchedule(request, alternatives...)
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
