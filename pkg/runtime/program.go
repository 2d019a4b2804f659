package runtime

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/internal/toolchain"
)

// program is a variant of a pipeline, with what the runtime has derived from it.
type program struct {
	*plan.Program
	slots   map[*ir.Buffer]int // an argument's index, or one past those for each allocation
	scalars map[*ir.Expr]int   // the arguments' indices
	steers  []int              // the scalar arguments that decide what the host plan does
	kernels map[*ir.Kernel]int // indices into machineCode.cpu

	extents  map[*ir.Expr]argumentDim
	rechecks map[*ir.Expr][]int // the conditions that each call tests, with the scalars that they read

	memos map[*ir.Memo]int // numbers that no other program has

	slotCount       int
	hasCPU, hasCUDA bool

	building chan struct{}        // a lock that can be given up on; it guards code
	code     map[int]*machineCode // by GPU architecture
}

// machineCode holds a program's kernels.
type machineCode struct {
	cpu       []uintptr
	libraries []*toolchain.Library // keep those loaded
	device    Code
}

func newProgram(source *plan.Program) *program {
	p := &program{
		Program: source, slots: map[*ir.Buffer]int{}, scalars: map[*ir.Expr]int{}, kernels: map[*ir.Kernel]int{},
		memos: map[*ir.Memo]int{}, slotCount: len(source.Args), building: make(chan struct{}, 1), code: map[int]*machineCode{},
		extents: map[*ir.Expr]argumentDim{}, rechecks: map[*ir.Expr][]int{},
	}
	for i, binding := range source.Args {
		if binding.Scalar != nil {
			p.scalars[binding.Scalar] = i
		} else {
			p.slots[binding.Buffer] = i
		}
		for d, dim := range binding.Dims {
			p.extents[dim.Extent] = argumentDim{i, d}
		}
	}
	for i, kernel := range source.Kernels {
		p.kernels[kernel] = i
		p.hasCPU, p.hasCUDA = p.hasCPU || kernel.CUDA == nil, p.hasCUDA || kernel.CUDA != nil
	}
	noteScalars := ir.Visitor(func(e *ir.Expr) bool {
		if index, ok := p.scalars[e]; ok {
			p.steers = append(p.steers, index)
		}
		return true
	})
	ir.WalkStmts(source.Host, func(s ir.Stmt) bool {
		switch s := s.(type) {
		case *ir.Allocate:
			p.slots[s.Buffer] = p.slotCount
			p.slotCount++
		case *ir.Memoized:
			p.memos[s.Memo] = int(lastMemo.Add(1))
		case *ir.Assert:
			if scalars, ok := p.scalarsToRecheck(s); ok {
				p.rechecks[s.Cond] = scalars
			} else {
				noteScalars(s.Cond)
			}
			return false
		}
		ir.Children(s, noteScalars, nil)
		return true
	})
	p.dropSettledRechecks()
	return p
}

// machineCode compiles the program for the call's GPU, once.
func (p *program) machineCode(c *Call) (code *machineCode, err error) {
	architecture := 0
	if p.hasCUDA {
		architecture = c.gpu().Architecture
		// This only finds NVRTC, which may call the user's handlers and so belongs on this thread.
		if _, err := registeredDevice.Compile(context.Background(), nil, architecture); err != nil {
			return nil, err
		}
	}
	err = c.cancellable(func(ctx context.Context) (err error) {
		select {
		case p.building <- struct{}{}:
			defer func() { <-p.building }()
		case <-ctx.Done():
			return ctx.Err()
		}
		if code = p.code[architecture]; code != nil {
			return nil
		}
		if c.debug {
			c.logf("compile %d kernels", len(p.Kernels))
		}
		if code, err = p.build(ctx, architecture); err == nil {
			p.code[architecture] = code
		}
		return err
	})
	return code, err
}

func (p *program) build(ctx context.Context, architecture int) (*machineCode, error) {
	code := &machineCode{cpu: make([]uintptr, len(p.Kernels))}
	var cpu errgroup.Group
	if p.hasCPU {
		sources, err := p.CPUSource()
		if err != nil {
			return nil, err
		}
		cpu.Go(func() error { return p.buildCPU(ctx, sources, code) })
	}
	var err error
	if p.hasCUDA {
		code.device, err = p.buildCUDA(ctx, architecture)
	}
	return code, cmp.Or(err, cpu.Wait())
}

func (p *program) buildCUDA(ctx context.Context, architecture int) (Code, error) {
	sources, err := p.CUDASource()
	if err != nil {
		return nil, err
	}
	return registeredDevice.Compile(ctx, sources, architecture)
}

func (p *program) buildCPU(ctx context.Context, sources []plan.Source, code *machineCode) error {
	current := CurrentSettings()
	compiler, err := current.CCompiler()
	if err != nil {
		return err
	}
	code.libraries, err = toolchain.InParallel(ctx, sources, func(ctx context.Context, source plan.Source) (*toolchain.Library, error) {
		return compiler.Build(ctx, source, current.Cache())
	})
	if err != nil {
		return err
	}
	for i, source := range sources {
		for _, kernel := range source.Kernels {
			address := code.libraries[i].Symbol(kernel.Name)
			if address == 0 {
				return fmt.Errorf("the compiled code of %s lacks its kernel %s", kernel.Label, kernel.Name)
			}
			code.cpu[p.kernels[kernel]] = address
		}
	}
	return nil
}
