package pybind

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
	"unsafe"

	"halgo/internal/compile"
	"halgo/internal/interp"
	"halgo/internal/native"
	"halgo/pkg/halgo"
	"halgo/pkg/runtime"
)

// SettingNames lists the environment variables that the runtime reads, separated by spaces.
func SettingNames() (names string, err error) {
	defer recoverTo(&err)
	runtime.SettingsFrom(func(name string) string {
		names += name + " "
		return ""
	})
	return names + compile.DebugVariables, nil
}

// Configure replaces the runtime's settings with those of an environment, given as a JSON object.
func Configure(environment string) (err error) {
	defer recoverTo(&err)
	var variables map[string]string
	if err := json.Unmarshal([]byte(environment), &variables); err != nil {
		return err
	}
	getenv := func(name string) string { return variables[name] }
	runtime.Configure(runtime.SettingsFrom(getenv))
	compile.SetDebugging(getenv)
	return nil
}

func pipelineAndTarget(pipelineID int64, text string) (pipeline *halgo.Pipeline, target halgo.Target, err error) {
	if pipeline, err = lookup[*halgo.Pipeline](pipelineID); err == nil && text != "" {
		target, err = halgo.ParseTarget(text)
	}
	return pipeline, target, err
}

func inputsOf(list string) (ids []int64, inputs []halgo.Input, err error) {
	if err := json.Unmarshal([]byte(list), &ids); err != nil {
		return nil, nil, err
	}
	inputs = make([]halgo.Input, len(ids))
	for i := 0; i < len(ids) && err == nil; i++ {
		inputs[i], err = lookup[halgo.Input](ids[i])
	}
	return ids, inputs, err
}

// CompileCallable compiles a pipeline that takes the inputs of a JSON list of IDs. The target may be empty.
func CompileCallable(pipelineID int64, target, inputIDs string) (id int64, err error) {
	defer recoverTo(&err)
	pipeline, parsed, err := pipelineAndTarget(pipelineID, target)
	if err != nil {
		return 0, err
	}
	_, inputs, err := inputsOf(inputIDs)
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

// DescribeProgram lists a Callable's arguments as JSON, each input with its ID among those of a JSON list.
func DescribeProgram(id int64, inputIDs string) (text string, err error) {
	defer recoverTo(&err)
	callable, err := lookup[*halgo.Callable](id)
	if err != nil {
		return "", err
	}
	ids, candidates, err := inputsOf(inputIDs)
	if err != nil {
		return "", err
	}
	idOf := map[halgo.Input]int64{}
	for i, candidate := range candidates {
		idOf[candidate] = ids[i]
	}
	type argument struct {
		runtime.Param
		ID int64
	}
	var arguments []argument
	for _, param := range callable.Params() {
		arguments = append(arguments, argument{Param: param})
	}
	for i, input := range callable.Inputs() {
		arguments[i].ID = idOf[input]
	}
	return jsonText(map[string]any{"Params": arguments, "UsesGPU": callable.Executable().UsesGPU()})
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

func jsonText(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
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
