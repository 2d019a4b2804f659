package compile

import (
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"slices"

	"halgo/internal/autosched"
	"halgo/internal/codegen/cpu"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

const (
	// mostSchedules bounds the automatic schedules that a pipeline remembers.
	mostSchedules = 256
	// mostInlinedLoads is the largest pipeline that is worth compiling with its pure Funcs inlined.
	mostInlinedLoads = 2000
)

// schedule is a graph that is ready to lower.
type schedule struct {
	graph    *def.Graph
	source   string              // of an automatic schedule
	written  *autosched.Schedule // likewise
	fallback ir.Retry            // what to try if it needs more of an argument than there is
}

func (p *Pipeline) isAutomatic() bool { return p.whyManual() == nil }

// whyManual says why the pipeline gets no automatic schedule, if it gets none.
func (p *Pipeline) whyManual() error {
	o := p.options
	switch completes := o.CompleteSchedule || p.graph.CompletesSchedule; {
	case !completes && !o.AutoSchedule:
		return errors.New("automatic scheduling is turned off; set halgo.config.auto_schedule before compiling the pipeline")
	case !completes && p.graph.Scheduled():
		return errors.New("the pipeline has scheduling directives already; remove them, or have the rest scheduled by " +
			"hl.jit(f, complete_schedule=True) or Pipeline.apply_autoscheduler")
	case o.TraceLoads || o.TraceStores || o.TraceRealizations || o.TracePipeline || !autosched.Supports(p.graph):
		return errors.New("a pipeline that prints, traces or uses undef cannot be scheduled automatically; " +
			"schedule it by hand")
	}
	return nil
}

func (p *Pipeline) scheduleFor(request plan.Request) (schedule, error) {
	if !p.isAutomatic() {
		return schedule{graph: p.graph}, nil
	}
	call := request
	request.Layouts = ir.Map(request.Layouts, sizeClass)
	key := fmt.Sprint(request.Layouts, request.GPU, request.Retry&^(ir.RetryWide|ir.RetryUnpadded|ir.RetryTails))
	if known, ok := p.schedules[key]; ok {
		return known, nil
	}
	wanted := p.scheduleRequest(request)
	if p.options.Tunings != nil {
		wanted.Picks = p.tuningFor(call).Picks
	}
	graph, written, err := autosched.Write(p.graph, wanted)
	if err != nil {
		return schedule{}, err
	}
	if dump := debugging().dump; dump != nil {
		fmt.Fprintln(dump, written.Source)
	}
	chosen := schedule{graph: graph, source: written.Source, written: written, fallback: ir.RetryGuarded}
	if request.Retry&ir.RetryGuarded != 0 && written.InlinedLoads <= mostInlinedLoads {
		chosen.fallback = ir.RetryInlined
	}
	if len(p.schedules) >= mostSchedules {
		clear(p.schedules)
	}
	p.schedules[key] = chosen
	return chosen, nil
}

// AutoSchedule is what the automatic scheduler writes for a request. Without layouts, sizes come
// from the estimates that were declared.
func (p *Pipeline) AutoSchedule(request plan.Request) (*autosched.Schedule, error) {
	if err := p.whyManual(); err != nil {
		return nil, err
	}
	if len(request.Layouts) == 0 {
		request.Layouts = p.estimatedLayouts()
	}
	if err := p.checkLayouts(request.Layouts); err != nil {
		return nil, err
	}
	request.Layouts = ir.Map(request.Layouts, sizeClass)
	_, written, err := autosched.Write(p.graph, p.scheduleRequest(request))
	return written, err
}

// Waste describes how the pipeline's own schedule multiplies its work, at the estimated sizes, or is empty.
func (p *Pipeline) Waste() string {
	if !autosched.Supports(p.graph) {
		return ""
	}
	const channels = 3
	layouts, typical := p.estimatedLayouts(), typicalLayouts(p.params)
	for i, layout := range layouts {
		for d := 2; d < len(layout.Dims); d++ {
			if layout.Dims[d].Extent == typical[i].Dims[d].Extent { // a guess, and too large a one would raise false alarms
				layout.Dims[d].Extent = channels
			}
		}
	}
	return autosched.Waste(p.graph, p.scheduleRequest(plan.Request{Layouts: layouts}))
}

func (p *Pipeline) checkLayouts(layouts []plan.Layout) error {
	if !slices.EqualFunc(layouts, p.params, func(l plan.Layout, param plan.Param) bool {
		return len(l.Dims) == param.Rank
	}) {
		return fmt.Errorf("the compiler needs a layout of the right rank for each of the pipeline's %d arguments",
			len(p.params))
	}
	return nil
}

func (p *Pipeline) scheduleRequest(request plan.Request) autosched.Request {
	layouts := map[*def.Param]plan.Layout{}
	for i, param := range p.arguments() {
		layouts[param] = request.Layouts[i]
	}
	return autosched.Request{
		Layouts: layouts, Picks: p.options.Picks, GPU: request.GPU, Unbounded: p.unbounded,
		Exact: request.Retry&ir.RetryGuarded != 0, Inline: request.Retry&ir.RetryInlined != 0,
		VectorBytes: cpu.VectorBytes(p.options.CPUFeatures), Cores: runtime.NumCPU(),
	}
}

func (p *Pipeline) arguments() []*def.Param {
	all := slices.Clone(p.inputs)
	for _, output := range p.graph.Outputs {
		all = append(all, output.Outputs...)
	}
	return all
}

// sizeClass stands for all the layouts that get one schedule: long extents and strides are rounded
// down to a power of two. Its alignment is 16 only if all its rows are aligned too.
func sizeClass(layout plan.Layout) plan.Layout {
	round := func(n int64) int64 {
		if n = max(n, -n); n <= smallConstant {
			return n
		}
		return max(int64(1)<<(bits.Len64(uint64(n))-1), smallConstant+1)
	}
	class := plan.Layout{Alignment: layout.Alignment / 16 * 16}
	for _, dim := range layout.Dims {
		isRow := dim.Stride >= 0 && dim.Stride <= smallConstant
		if dim.Extent > 1 && !isRow && dim.Stride%4 != 0 || isRow && dim.Extent > smallConstant &&
			(dim.Extent%4 != 0 || dim.Min%4 != 0) {
			class.Alignment = 0
		}
		class.Dims = append(class.Dims, plan.Dim{Extent: round(dim.Extent), Stride: round(dim.Stride)})
	}
	return class
}

// estimatedLayouts is typical layouts with the extents and strides that were declared or estimated.
func (p *Pipeline) estimatedLayouts() []plan.Layout {
	layouts := typicalLayouts(p.params)
	constant := func(into *int64, candidates ...*ir.Expr) {
		for _, e := range candidates {
			if e != nil && e.Op == ir.OpConst {
				*into = e.Value.Int()
			}
		}
	}
	for i, param := range p.arguments() {
		dense := int64(1)
		for d, declared := range p.graph.Declared(param).Dims {
			dim := &layouts[i].Dims[d]
			for _, output := range p.graph.Outputs {
				if slices.Contains(output.Outputs, param) {
					constant(&dim.Extent, output.Dims[d].ExtentEstimate, output.Dims[d].Extent)
				}
			}
			dim.Stride = dense
			constant(&dim.Extent, declared.ExtentEstimate, declared.Extent)
			constant(&dim.Stride, declared.Stride)
			dense *= dim.Extent
		}
	}
	return layouts
}
