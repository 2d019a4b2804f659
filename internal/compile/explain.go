package compile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lower"
	"halgo/internal/plan"
)

// Explanation describes to people what a pipeline is compiled to. Its texts may change between releases.
type Explanation struct {
	Nodes []Node // the input arrays, then the Funcs as scheduled, producers first
	// Schedule is Python that defines apply_schedule if it IsAutomatic, and otherwise lists the directives.
	Schedule    string
	IsAutomatic bool
	OnGPU       bool
	Sizes       []int64 // of the first output, in the call that is described
	LoopNest    string
	C, CUDA     string
	// Problem says why the pipeline cannot be compiled. The texts above are then incomplete.
	Problem string
}

// Node is an input array or a Func.
type Node struct {
	Name, Origin string
	Types        []string
	Rank         int
	Updates      int
	Role         string // "input", "inline", "loop", "root" or "output"
	Loop         string // that it is computed at, for the role "loop"
	Producers    []int  // indices of Nodes
}

// Explain describes the variant for a request. Without layouts, sizes come from the estimates that
// were declared. It makes no machine code.
func (p *Pipeline) Explain(ctx context.Context, request plan.Request) Explanation {
	if len(request.Layouts) == 0 {
		request.Layouts = p.estimatedLayouts()
	}
	e := Explanation{IsAutomatic: p.isAutomatic(), OnGPU: request.GPU != nil}
	e.Sizes = ir.Map(request.Layouts[len(p.inputs)].Dims, func(d plan.Dim) int64 { return d.Extent })
	program, err := p.Specialize(ctx, request)
	chosen := schedule{graph: p.graph}
	if err == nil {
		chosen = p.scheduleOf(program)
		e.LoopNest, err = lower.LoopNest(ctx, chosen.graph, p.configFor(request))
	}
	if err == nil {
		e.C, err = joinSources(program.CPUSource)
	}
	if err == nil {
		e.CUDA, err = joinSources(program.CUDASource)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		e.Problem = "Compiling it takes too long to wait for here."
	} else if err != nil {
		e.Problem = err.Error()
	}
	e.Nodes, e.Schedule = nodesOf(chosen.graph), chosen.source
	if !e.IsAutomatic {
		e.Schedule = strings.Join(slices.Concat(ir.Map(p.graph.Funcs, (*def.Func).Directives)...), "\n")
	}
	return e
}

func joinSources(sources func() ([]plan.Source, error)) (string, error) {
	files, err := sources()
	return strings.Join(ir.Map(files, func(file plan.Source) string { return file.Text }), "\n"), err
}

func nodesOf(graph *def.Graph) (nodes []Node) {
	indices := map[ir.Referent]int{}
	for _, input := range graph.Inputs {
		if input.IsBuffer {
			indices[input] = len(nodes)
			nodes = append(nodes, Node{
				Name: input.Name, Types: []string{input.Type.String()}, Rank: len(input.Dims), Role: "input",
			})
		}
	}
	for _, f := range graph.Funcs {
		node := Node{
			Name: f.Title(), Origin: f.Origin, Types: ir.Map(f.Types, ir.Type.String), Rank: f.Rank(),
			Updates:   len(f.Stages) - 1,
			Role:      [...]string{def.Inlined: "inline", def.Root: "root", def.AtLoop: "loop"}[f.ComputeAt.Kind],
			Producers: ir.Map(f.Callees(), func(callee ir.Referent) int { return indices[callee] }),
		}
		switch level := f.ComputeAt; {
		case slices.Contains(graph.Outputs, f):
			node.Role = "output"
		case level.Kind == def.AtLoop:
			node.Loop = fmt.Sprint(level.Func.Title(), ".", level.Var.Name)
		case f.IsInlineReader():
			indices[f] = node.Producers[0]
			continue
		}
		indices[f], nodes = len(nodes), append(nodes, node)
	}
	return nodes
}
