package compile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"halgo/internal/codegen"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

// Source prints the C and CUDA that a request would run.
func (p *Pipeline) Source(ctx context.Context, request plan.Request) (string, error) {
	if request.Layouts != nil {
		if err := p.checkLayouts(request.Layouts); err != nil {
			return "", err
		}
	}
	program, err := p.Specialize(ctx, request)
	if err != nil {
		return "", err
	}
	cpu, cpuErr := program.CPUSource()
	cuda, cudaErr := program.CUDASource()
	texts := ir.Map(slices.Concat(cpu, cuda), func(source plan.Source) string { return source.Text })
	return strings.Join(texts, "\f\n"), errors.Join(cpuErr, cudaErr)
}

// attachSources lets a program print its kernels, when they are first needed.
func (p *Pipeline) attachSources(program *plan.Program, request plan.Request) {
	options := codegen.Options{
		Features: p.options.CPUFeatures, StrictFloat: p.options.StrictFloat, Sanitize: p.options.Sanitize,
		WideOffsets: request.Retry&ir.RetryWide != 0,
	}
	if request.GPU != nil {
		options.Architecture = request.GPU.Architecture
	}
	var pool sync.Mutex // both printers add to the program's expressions
	printer := func(onGPU bool, emit func([]*ir.Kernel, codegen.Options) ([]plan.Source, error)) func() ([]plan.Source, error) {
		return sync.OnceValues(func() ([]plan.Source, error) {
			kernels := slices.DeleteFunc(slices.Clone(program.Kernels), func(k *ir.Kernel) bool { return (k.CUDA != nil) != onGPU })
			if len(kernels) == 0 {
				return nil, nil
			}
			pool.Lock()
			defer pool.Unlock()
			return emit(kernels, options)
		})
	}
	program.CPUSource, program.CUDASource = printer(false, codegen.CPU), printer(true, codegen.CUDA)
}
