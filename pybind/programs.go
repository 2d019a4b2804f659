// Compiles, describes and interprets pipelines.

package pybind

import (
	"context"
	"fmt"
	"time"
	"unsafe"

	"halgo/internal/interp"
	"halgo/internal/native"
	"halgo/pkg/halgo"
	"halgo/pkg/runtime"
)

func pipelineAndTarget(pipelineID int64, text string) (pipeline *halgo.Pipeline, target halgo.Target, err error) {
	if pipeline, err = lookup[*halgo.Pipeline](pipelineID); err == nil && text != "" {
		target, err = halgo.ParseTarget(text)
	}
	return pipeline, target, err
}

// compileCallable gives the ID of a new Callable. The target may be empty.
func compileCallable(pipelineID int64, target string, inputs ...halgo.Input) (int64, error) {
	pipeline, parsed, err := pipelineAndTarget(pipelineID, target)
	if err != nil {
		return 0, err
	}
	callable, err := pipeline.Compile(parsed, inputs...)
	if err != nil {
		return 0, err
	}
	return newHandle(callable), nil
}

// CurrentCallable gives the Callable that realizes a pipeline: under the ID known, if it is still that one.
func CurrentCallable(pipelineID int64, target string, known int64) (id int64, err error) {
	defer recoverTo(&err)
	pipeline, parsed, err := pipelineAndTarget(pipelineID, target)
	if err != nil {
		return 0, err
	}
	callable, err := pipeline.JIT(parsed)
	if err != nil {
		return 0, err
	}
	if previous, _ := lookup[*halgo.Callable](known); previous == callable {
		return known, nil
	}
	return newHandle(callable), nil
}

// InvalidateCache drops the Callables that a pipeline keeps.
func InvalidateCache(pipelineID int64) (err error) {
	defer recoverTo(&err)
	pipeline, err := lookup[*halgo.Pipeline](pipelineID)
	if err == nil {
		pipeline.InvalidateCache()
	}
	return err
}

// argument is one of a Callable's, in the terms that Python gets.
type argument struct {
	Name  string
	Type  halgo.Type
	Rank  any // nil for a scalar
	Input any // nil for an output
}

type callableDescription struct {
	Arguments []argument
	UsesGPU   bool
}

func describeCallable(id int64) (callableDescription, error) {
	callable, err := lookup[*halgo.Callable](id)
	if err != nil {
		return callableDescription{}, err
	}
	arguments := make([]argument, len(callable.Params()))
	for i, param := range callable.Params() {
		arguments[i] = argument{Name: param.Name, Type: param.Type}
		if param.IsBuffer {
			arguments[i].Rank = param.Rank
		}
	}
	for i, input := range callable.Inputs() {
		arguments[i].Input = input
	}
	return callableDescription{arguments, callable.Executable().UsesGPU()}, nil
}

// ExplainPipeline gives a pipeline's halgo.Explanation as JSON. The target may be empty.
func ExplainPipeline(pipelineID int64, target string) (text string, err error) {
	defer recoverTo(&err)
	pipeline, parsed, err := pipelineAndTarget(pipelineID, target)
	if err != nil {
		return "", err
	}
	// Showing a pipeline must not hold up a notebook.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	explanation, err := pipeline.Explain(ctx, parsed)
	if err != nil {
		return "", err
	}
	return jsonText(explanation)
}

// interpret evaluates a pipeline with no regard to its schedule.
func (v *visit) interpret(pipelineID int64) error {
	pipeline, err := lookup[*halgo.Pipeline](pipelineID)
	if err != nil {
		return err
	}
	graph, err := pipeline.Snapshot()
	if err != nil {
		return err
	}
	args := make([]interp.Arg, len(v.Args))
	for i, arg := range v.Args {
		switch {
		case arg.Flags&runtime.Array == 0:
			args[i] = interp.Arg{Type: arg.Type, Scalar: arg.Data}
		case arg.Flags&runtime.OnDevice != 0 || arg.Flags&runtime.ReadOnly != 0 && i >= len(graph.Inputs):
			return fmt.Errorf("the interpreter needs host memory, and writable outputs, but argument %d is not so", i)
		default:
			args[i] = interp.Arg{Type: arg.Type, Data: native.Pointer(uintptr(arg.Data)), Dims: unsafe.Slice(arg.Dims, arg.Rank)}
		}
	}
	return interp.Run(context.Background(), graph, args, func(message string) { _ = v.all.Print(nil, message) })
}
