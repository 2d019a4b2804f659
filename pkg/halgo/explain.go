package halgo

import (
	"context"

	"halgo/internal/compile"
	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/pkg/runtime"
)

// Explanation describes to people what a pipeline is compiled to: its stages, schedule, loops and source.
type Explanation = compile.Explanation

// Explain describes p for dense arrays of the estimated sizes. It needs no compiler or GPU, and
// leaves the outputs open to further updates.
func (p *Pipeline) Explain(ctx context.Context, target Target) (Explanation, error) {
	definitions.Lock()
	graph, err := p.definition.Preview()
	definitions.Unlock()
	if err != nil {
		return Explanation{}, err
	}
	callable, err := p.compile(graph, target, !manualSchedules.Load(), ir.Map(graph.Inputs, inputOf))
	if err != nil {
		return Explanation{}, err
	}
	return callable.compiler.Explain(ctx, callable.typicalRequest()), nil
}

// LoopNest prints the loops that the schedule makes.
func (c *Callable) LoopNest() (string, error) { return c.compiler.LoopNest() }

// LoweredText prints the program for a typical call on dense arrays.
func (c *Callable) LoweredText(ctx context.Context) (string, error) {
	return c.compiler.LoweredText(ctx, c.typicalRequest())
}

// Source prints the C and CUDA for a call on arrays with some layouts, or with none for a typical
// call. Form feeds separate the files. It needs no GPU or compiler.
func (c *Callable) Source(ctx context.Context, layouts ...Layout) (string, error) {
	request := c.typicalRequest()
	if len(layouts) > 0 {
		request.Layouts = layouts
	}
	return c.compiler.Source(ctx, request)
}

// Check reports a faulty schedule now, rather than at the first call. It needs no GPU or compiler.
func (c *Callable) Check(options runtime.Options) error {
	return c.executable.Lower(options, c.typicalRequest())
}

// typicalGPU lets a GPU schedule be printed on a machine that has none.
var typicalGPU = plan.GPU{Architecture: 90, Multiprocessors: 132, MaxSharedBytes: 227 << 10}

func (c *Callable) typicalRequest() (request plan.Request) {
	if c.executable.UsesGPU() {
		request.GPU = &typicalGPU
	}
	return request
}
