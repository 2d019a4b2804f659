package halgo

import (
	"errors"
	"sync/atomic"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Pipeline is a set of output Funcs that are computed together. It follows later changes to them.
type Pipeline struct {
	definition *def.Pipeline
	snapshot   atomic.Pointer[def.Graph]
	jit        jitState
}

// NewPipeline makes a pipeline. Its outputs are checked when it is first used.
func NewPipeline(outputs ...Func) *Pipeline {
	return &Pipeline{definition: &def.Pipeline{Outputs: ir.Map(outputs, func(f Func) *def.Func { return f.fn })}}
}

// Outputs are the Funcs that p was made from.
func (p *Pipeline) Outputs() []Func { return ir.Map(p.definition.Outputs, funcOf) }

// AddRequirement makes every call fail with message, made of strings and operands, unless a
// condition on parameters holds.
func (p *Pipeline) AddRequirement(condition any, message ...any) error {
	node, conditionErr := nodeOf(condition)
	parts, messageErr := messageOf(message)
	if err := errors.Join(conditionErr, messageErr); err != nil {
		return err
	}
	definitions.Lock()
	defer definitions.Unlock()
	return p.definition.Require(node, parts)
}

// AddRequirementsOf gives p the requirements that other has now.
func (p *Pipeline) AddRequirementsOf(other *Pipeline) {
	definitions.Lock()
	defer definitions.Unlock()
	p.definition.Requirements = append(p.definition.Requirements, other.definition.Requirements...)
	p.definition.Touch()
}

func messageOf(parts []any) ([]*ir.Expr, error) {
	return convertAll(parts, func(part any) (*ir.Expr, error) {
		if text, ok := part.(string); ok {
			return ir.String(text), nil
		}
		return nodeOf(part)
	})
}

// Snapshot checks the pipeline and gives a copy of it, which must not be changed. It returns the
// same pointer, at the cost of a few atomic loads, until something that the copy depends on changes.
func (p *Pipeline) Snapshot() (*def.Graph, error) {
	graph := p.snapshot.Load()
	if graph != nil && graph.SurelyCurrent() {
		return graph, nil
	}
	definitions.Lock()
	defer definitions.Unlock()
	if graph = p.snapshot.Load(); graph != nil && graph.Current() {
		return graph, nil
	}
	graph, err := p.definition.Snapshot()
	p.snapshot.Store(graph)
	return graph, err
}

// Inputs lists every parameter that p mentions, in a deterministic order.
func (p *Pipeline) Inputs() ([]Input, error) {
	graph, err := p.Snapshot()
	if err != nil {
		return nil, err
	}
	return ir.Map(graph.Inputs, inputOf), nil
}

// MeasuredOutputs names the output buffers whose bounds a definition mentions. If there are any, the
// value at a point may depend on how much is computed at once.
func (p *Pipeline) MeasuredOutputs() ([]string, error) {
	graph, err := p.Snapshot()
	if err != nil {
		return nil, err
	}
	return ir.Map(graph.MeasuredOutputs(), (*def.Param).Label), nil
}

// Funcs lists every Func that p needs, producers first.
func (p *Pipeline) Funcs() ([]Func, error) {
	graph, err := p.Snapshot()
	if err != nil {
		return nil, err
	}
	return ir.Map(graph.Originals(), funcOf), nil
}

// Structure is a short digest of what a printed schedule counts on: the Funcs in order, their variables and stages,
// and which call which.
func (p *Pipeline) Structure() (string, error) {
	graph, err := p.Snapshot()
	if err != nil {
		return "", err
	}
	return def.Structure(graph.Funcs), nil
}

// Pipeline is the pipeline whose only output is f. Every call gives the same one.
func (f Func) Pipeline() *Pipeline {
	if f.fn == nil {
		return NewPipeline(f)
	}
	return read(f.fn, func() *Pipeline {
		if f.fn.Owner == nil {
			f.fn.Owner = NewPipeline(f)
		}
		return f.fn.Owner.(*Pipeline)
	})
}
