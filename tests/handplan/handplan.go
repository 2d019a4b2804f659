// Package handplan writes programs by hand, so that the runtime can be tested without the compiler.
// It also has the settings and arrays that tests need to run those, or any other pipeline.
package handplan

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"halgo/internal/ir"
	"halgo/internal/plan"
)

// Chain is a plan.Compiler for a pipeline (in, gain, out) on float32 images of any strides. Each of
// its stages maps x to x*gain + 1. It treats the arrays as if all minimums were 0.
type Chain struct {
	// Stages has a letter for each: c for the CPU and g for the GPU.
	Stages string
	// Prologue is C that a CPU stage runs at the start of each row y, in a parallel loop.
	Prologue string
	// Edit, if set, changes each program.
	Edit func(*Builder)

	Specializations atomic.Int64
	programs        [4]atomic.Pointer[plan.Program] // by ir.Retry
}

// Builder is a program under construction.
type Builder struct {
	plan.Program
	Pool     *ir.Pool
	Retry    ir.Retry
	Launches []*ir.Launch
}

// Params implements plan.Compiler.
func (c *Chain) Params() []plan.Param {
	return []plan.Param{
		{Name: "in", Type: ir.Float32, IsBuffer: true, Rank: 2},
		{Name: "gain", Type: ir.Float32},
		{Name: "out", Type: ir.Float32, IsBuffer: true, IsOutput: true, Rank: 2},
	}
}

// NeedsGPU implements plan.Compiler.
func (c *Chain) NeedsGPU() bool { return strings.Contains(c.Stages, "g") }

// Specialize implements plan.Compiler.
func (c *Chain) Specialize(_ context.Context, request plan.Request) (*plan.Program, error) {
	c.Specializations.Add(1)
	if c.programs[request.Retry].Load() == nil {
		c.programs[request.Retry].CompareAndSwap(nil, c.build(request.Retry))
	}
	return c.programs[request.Retry].Load(), nil
}

func (b *Builder) variable(name string, t ir.Type) *ir.Expr {
	return b.Pool.Variable(name, t, ir.Known{})
}

func (b *Builder) image(name string, memory ir.Memory) plan.Binding {
	binding := plan.Binding{Buffer: b.Pool.Buffer(name, ir.Float32, memory)}
	for range 2 {
		binding.Dims = append(binding.Dims, plan.DimBinding{
			Min: b.variable("min", ir.Int32), Extent: b.variable("extent", ir.Int32), Stride: b.variable("stride", ir.Int64),
		})
	}
	return binding
}

// Width is that of the output.
func (b *Builder) Width() *ir.Expr { return b.Args[2].Dims[0].Extent }

// Prepend runs statements before the rest of the host plan.
func (b *Builder) Prepend(statements ...ir.Stmt) { b.Host = ir.Sequence(append(statements, b.Host)...) }

func (c *Chain) build(retry ir.Retry) *plan.Program {
	b := &Builder{Pool: ir.NewPool(), Retry: retry}
	in, gain, out := b.image("in", ir.External), b.variable("gain", ir.Float32), b.image("out", ir.External)
	b.Args = []plan.Binding{in, {Scalar: gain}, out}
	width, height := out.Dims[0].Extent, out.Dims[1].Extent

	var sources [2][]plan.Source
	var scratch []plan.Binding
	to := out
	for stage := len(c.Stages) - 1; stage >= 0; stage-- {
		from := in
		if stage > 0 {
			from = b.image(fmt.Sprint("stage", stage), ir.Heap)
			scratch = append(scratch, from)
		}
		kernel := &ir.Kernel{
			Name: fmt.Sprint("kernel", stage), Label: fmt.Sprint("stage ", stage),
			Buffers: []ir.Access{{Buffer: from.Buffer, Read: true}, {Buffer: to.Buffer, Write: true}},
			Scalars: []*ir.Expr{
				gain, width, height, from.Dims[0].Stride, from.Dims[1].Stride, to.Dims[0].Stride, to.Dims[1].Stride,
			},
		}
		launch, text, side := &ir.Launch{Kernel: kernel}, plan.ABI+fmt.Sprintf(cpuKernel, c.Prologue, kernel.Name), 0
		if c.Stages[stage] == 'g' {
			kernel.CUDA, text, side = &ir.CUDAKernel{}, fmt.Sprintf(cudaKernel, kernel.Name), 1
			launch.Grid = [3]*ir.Expr{ir.Apply(ir.OpDiv, ir.Apply(ir.OpAdd, width, ir.Int(1)), ir.Int(2)), height, ir.Int(1)}
			launch.Threads, launch.SharedBytes = [3]*ir.Expr{ir.Int(2), ir.Int(1), ir.Int(1)}, ir.Int(0)
		}
		sources[side] = append(sources[side], plan.Source{Text: text, Kernels: []*ir.Kernel{kernel}})
		b.Kernels, b.Launches = append(b.Kernels, kernel), append(b.Launches, launch)
		b.Prepend(launch)
		to = from
	}
	for _, image := range scratch {
		b.Prepend(
			&ir.Let{Var: image.Dims[0].Stride, Value: ir.Number(ir.Int64, 1)},
			&ir.Let{Var: image.Dims[1].Stride, Value: ir.Cast(ir.Int64, width)},
		)
		b.Host = &ir.Allocate{
			Buffer: image.Buffer, Size: ir.Apply(ir.OpMul, ir.Cast(ir.Int64, width), ir.Cast(ir.Int64, height)), Body: b.Host,
		}
	}
	for d, dim := range out.Dims {
		b.Prepend(&ir.Assert{
			Cond:    ir.Apply(ir.OpLE, dim.Extent, in.Dims[d].Extent),
			Message: []*ir.Expr{ir.String("in is accessed at "), ir.Apply(ir.OpSub, dim.Extent, ir.Int(1))},
		})
		for _, image := range []plan.Binding{in, out} {
			image.Dims[d].TouchedMin, image.Dims[d].TouchedMax = ir.Int(0), ir.Apply(ir.OpSub, dim.Extent, ir.Int(1))
		}
	}
	b.CPUSource = func() ([]plan.Source, error) { return sources[0], nil }
	b.CUDASource = func() ([]plan.Source, error) { return sources[1], nil }
	if c.Edit != nil {
		c.Edit(b)
	}
	return &b.Program
}

const cpuKernel = `
static int row(halgo_call *call, int y, void *closure) {
  const long long *a = closure;
  %s
  for (int x = 0; x < (int)a[3]; x++)
    ((float *)a[1])[x * a[7] + y * a[8]] = ((float *)a[0])[x * a[5] + y * a[6]] * *(float *)&a[2] + 1;
  return 0;
}
int %s(halgo_call *call, const unsigned long long *args) {
  return call->parallel_for(call, row, 0, (int)args[4], (void *)args);
}`

const cudaKernel = `
extern "C" __global__ void %s(const float *from, float *to, float gain, int width, int height,
    long long from_x, long long from_y, long long to_x, long long to_y, int first_y, int first_z) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y + first_y;
  if (x < width) to[x * to_x + y * to_y] = from[x * from_x + y * from_y] * gain + 1;
}`
