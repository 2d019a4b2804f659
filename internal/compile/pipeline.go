package compile

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lower"
	"halgo/internal/plan"
)

// mostVariants is how many variants of a pipeline assume things of their arguments. Further kinds of
// call share ones that assume nothing.
const mostVariants = 64

// Pipeline makes and keeps the variants of one snapshot of a pipeline. It implements plan.Compiler.
type Pipeline struct {
	graph   *def.Graph
	inputs  []*def.Param
	params  []plan.Param
	options Options

	busy     chan struct{} // a lock whose waiters can be cancelled
	variants map[string]*plan.Program
}

// New prepares to compile a graph whose calls pass the given inputs, and then the outputs.
func New(graph *def.Graph, inputs []*def.Param, options Options) (*Pipeline, error) {
	p := &Pipeline{graph: graph, inputs: inputs, options: options, busy: make(chan struct{}, 1), variants: map[string]*plan.Program{}}
	for _, used := range graph.Inputs {
		if !slices.Contains(inputs, used) {
			return nil, fmt.Errorf("%q is used by the pipeline but was not found in the argument list. Add it there", used.Name)
		}
	}
	add := func(param *def.Param, isOutput bool) {
		p.params = append(p.params, plan.Param{
			Name: param.Name, Type: param.Type, IsBuffer: param.IsBuffer, IsOutput: isOutput, Rank: len(param.Dims),
		})
	}
	for _, input := range inputs {
		add(input, false)
	}
	for _, output := range graph.Outputs {
		for _, element := range output.Outputs {
			add(element, true)
		}
	}
	return p, nil
}

// Params lists the inputs, then each output's elements.
func (p *Pipeline) Params() []plan.Param { return p.params }

// NeedsGPU reports whether the schedule has GPU loops.
func (p *Pipeline) NeedsGPU() bool {
	for _, f := range p.graph.Funcs {
		for _, stage := range f.Stages {
			for _, variant := range stage.Variants() {
				if slices.ContainsFunc(variant.Loops, func(loop def.Loop) bool { return loop.Kind >= ir.GPUBlock }) {
					return true
				}
			}
		}
	}
	return false
}

// Specialize returns the variant that serves a request.
func (p *Pipeline) Specialize(ctx context.Context, request plan.Request) (*plan.Program, error) {
	select {
	case p.busy <- struct{}{}:
		defer func() { <-p.busy }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	v, err := p.choose(ctx, request, denseLayout)
	if err == nil && p.variants[v.key] == nil && len(p.variants) >= mostVariants {
		v, err = p.choose(ctx, request, anyLayout)
	}
	if err != nil {
		return nil, err
	}
	if p.variants[v.key] == nil {
		program, err := lower.Lower(ctx, v.graph, v.config)
		if err != nil {
			return nil, err
		}
		p.attachSources(program, request)
		p.variants[v.key] = program
	}
	return p.variants[v.key], nil
}

// variant is a schedule with what it may assume of a call.
type variant struct {
	graph  *def.Graph
	config lower.Config
	key    string
}

func (p *Pipeline) choose(_ context.Context, request plan.Request, precise precision) (variant, error) {
	if request.Layouts == nil {
		request.Layouts = typicalLayouts(p.params)
	}
	if request.GPU != nil && precise == denseLayout {
		precise = alignedLayout
	}
	v := variant{graph: p.graph, config: lower.Config{
		Inputs: p.inputs, GPU: request.GPU, Retry: request.Retry,
		Facts:         ir.Map(request.Layouts, func(layout plan.Layout) lower.BufferFacts { return factsOf(layout, precise) }),
		Trace:         def.Trace{Loads: p.options.TraceLoads, Stores: p.options.TraceStores, Realizations: p.options.TraceRealizations},
		TracePipeline: p.options.TracePipeline,
		Verify:        debugging().verify, Dump: debugging().dump,
	}}
	v.key = fmt.Sprint(v.config.Facts, request.GPU, request.Retry)
	return v, nil
}

// LoweredText prints the program that a request would run.
func (p *Pipeline) LoweredText(ctx context.Context, request plan.Request) (string, error) {
	program, err := p.Specialize(ctx, request)
	if err != nil {
		return "", err
	}
	return ir.Format(program.Host), nil
}

// LoopNest prints the loops that the schedule, as written, asks for.
func (p *Pipeline) LoopNest() (string, error) {
	ctx := context.Background()
	v, err := p.choose(ctx, plan.Request{GPU: &plan.GPU{}}, denseLayout)
	if err != nil {
		return "", err
	}
	return lower.LoopNest(ctx, p.graph, v.config)
}

type debugSwitches struct {
	verify bool
	dump   io.Writer
}

var debugging = sync.OnceValue(func() debugSwitches {
	switches := debugSwitches{verify: os.Getenv("HALGO_VERIFY") == "1"}
	if os.Getenv("HALGO_DUMP") == "1" {
		switches.dump = os.Stderr
	}
	return switches
})
