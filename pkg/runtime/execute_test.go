package runtime_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/pkg/runtime"
	. "halgo/tests/handplan"
)

func TestMain(m *testing.M) { Main(m) }

var defaults runtime.Options

// check runs the chain on a ramp and, if that succeeds, checks the result.
func check(t *testing.T, chain *Chain, e *runtime.Executable, width, height int, options runtime.Options) error {
	out := Image(t, width, height)
	err := e.Run(Request(Image(t, width, height), 2, out, options))
	if err == nil {
		assert.Equal(t, chain.Apply(Ramp(width*height), 2), Values(t, out, defaults))
	}
	return err
}

func view(t *testing.T, of *runtime.Buffer, offset int, dims ...runtime.Dim) *runtime.Buffer {
	buffer, err := runtime.Borrow(ir.Float32, dims, runtime.Memory{Address: of.Address() + uintptr(4*offset), Owner: of})
	require.NoError(t, err)
	return buffer
}

func dim(extent, stride int64) runtime.Dim { return runtime.Dim{Extent: extent, Stride: stride} }

func TestRepeatCallsPatchScalarsWithoutResolvingOrAllocating(t *testing.T) {
	chain := &Chain{Stages: "ccc"}
	e, in, out := chain.Executable(), Image(t, 8, 5), Image(t, 8, 5)
	for _, gain := range []float32{1, 2, 3} {
		require.NoError(t, e.Run(Request(in, gain, out, defaults)))
		assert.Equal(t, chain.Apply(Ramp(40), gain), Values(t, out, defaults))
	}
	assert.EqualValues(t, 1, chain.Specializations.Load())

	request := Request(in, 2, out, defaults)
	assert.Zero(t, Allocations(func() { _ = e.Run(request) }))
}

func TestScalarsThatThePlanReadsAreCheckedOnEachCall(t *testing.T) {
	// A short condition is tested on the spot; a long one makes a new signature.
	width := func(b *Builder) *ir.Expr { return ir.Cast(ir.Float32, b.Width()) }
	for _, each := range []struct {
		resolutions int64
		limit       func(*Builder) *ir.Expr
	}{
		{1, func(*Builder) *ir.Expr { return ir.Float(ir.Float32, 3) }},
		{1, width},
		{2, func(b *Builder) *ir.Expr {
			limit := width(b)
			for range 6 {
				limit = ir.Apply(ir.OpMin, limit, ir.Add(limit, limit))
			}
			return limit
		}},
	} {
		chain := &Chain{Stages: "c", Edit: func(b *Builder) {
			gain := b.Args[1].Scalar
			b.Prepend(&ir.Assert{Cond: ir.Apply(ir.OpLT, gain, each.limit(b)), Message: []*ir.Expr{ir.String("gain is "), gain}})
		}}
		e, image := chain.Executable(), Image(t, 3, 2)
		for _, gain := range []float32{1, 2, 1} {
			assert.NoError(t, e.Run(Request(image, gain, image, defaults)))
		}
		assert.Equal(t, each.resolutions, chain.Specializations.Load())
		assert.EqualError(t, e.Run(Request(image, 4, image, defaults)), "gain is 4.000000")
	}
}

func TestMoreSignaturesThanTheCacheHoldsFromManyGoroutines(t *testing.T) {
	chain := &Chain{Stages: "cc"}
	e := chain.Executable()
	var callers sync.WaitGroup
	for height := 1; height <= 8; height++ {
		callers.Go(func() {
			for i := range 120 {
				assert.NoError(t, check(t, chain, e, 1+i%60, height, defaults))
			}
		})
	}
	callers.Wait()
}

func TestBadArgumentsAreRefusedByNameBeforeAnyWrite(t *testing.T) {
	e := (&Chain{Stages: "c"}).Executable()
	setDims := func(arg *runtime.Arg, dims ...runtime.Dim) { arg.Dims = &dims[0] }
	for want, spoil := range map[string]func(args []runtime.Arg){
		"Input buffer in has type float32 but":   func(a []runtime.Arg) { a[0].Type = ir.Int32 },
		"in requires a buffer of exactly 2":      func(a []runtime.Arg) { a[0].Rank = 1 },
		"in must be an array":                    func(a []runtime.Arg) { a[0] = a[1] },
		"gain must be a scalar":                  func(a []runtime.Arg) { a[1] = a[0] },
		"in has no memory":                       func(a []runtime.Arg) { a[0].Data = 0 },
		"not aligned to its 4-byte elements":     func(a []runtime.Arg) { a[0].Data++ },
		"Output buffer out is read-only":         func(a []runtime.Arg) { a[2].Flags |= runtime.ReadOnly },
		"out has strides that make its elements": func(a []runtime.Arg) { setDims(&a[2], dim(4, 1), dim(4, 0)) },
		"elements overlap in memory":             func(a []runtime.Arg) { setDims(&a[2], dim(4, 1), dim(4, 3)) },
		"in has the negative extent -1":          func(a []runtime.Arg) { setDims(&a[0], dim(-1, 1), dim(4, 4)) },
		"coordinates must fit 32 bits":           func(a []runtime.Arg) { setDims(&a[0], dim(1<<31, 0), dim(4, 4)) },
		"in spans more memory than exists":       func(a []runtime.Arg) { setDims(&a[0], dim(4, math.MinInt64), dim(4, 4)) },
		"in is accessed at 3":                    func(a []runtime.Arg) { setDims(&a[0], dim(3, 1), dim(4, 4)) },
	} {
		out := Image(t, 4, 4)
		request := Request(Image(t, 4, 4), 2, out, defaults)
		spoil(request.Args)
		assert.ErrorContains(t, e.Run(request), want)
		assert.Equal(t, Ramp(16), Values(t, out, defaults))
	}
	assert.ErrorContains(t, e.Run(&runtime.Request{}), "takes 3 arguments, but got 0")
}

func TestEmptyOutputsNeedNoProgram(t *testing.T) {
	chain := &Chain{Stages: "g"}
	assert.NoError(t, check(t, chain, chain.Executable(), 6, 0, defaults))
	assert.Zero(t, chain.Specializations.Load())
}

func TestAnInputThatOverlapsTheOutputIsCopied(t *testing.T) {
	chain := &Chain{Stages: "c"}
	memory := Image(t, 4, 4)
	flipped := view(t, memory, 15, dim(4, -1), dim(4, -4))
	require.NoError(t, chain.Executable().Run(Request(flipped, 2, memory, defaults)))
	want := chain.Apply(Ramp(16), 2)
	slices.Reverse(want)
	assert.Equal(t, want, Values(t, memory, defaults))
}

type twoOutputs struct{ *Chain }

func (c twoOutputs) Params() []plan.Param {
	params := c.Chain.Params()
	params[0].IsOutput = true
	return params
}

func TestOutputsMayInterleaveButNotOverlap(t *testing.T) {
	e, memory := runtime.NewExecutable(twoOutputs{&Chain{Stages: "c"}}, runtime.Config{}), Image(t, 9, 4)
	channel := func(offset int) *runtime.Buffer { return view(t, memory, offset, dim(4, 2), dim(4, 8)) }
	assert.NoError(t, e.Run(Request(channel(0), 2, channel(1), defaults)))
	assert.ErrorContains(t, e.Run(Request(channel(0), 2, channel(2), defaults)), "out overlaps the output in")
}

func TestARefusalAsksForTheVariantThatItNames(t *testing.T) {
	compiled := map[ir.Retry]bool{}
	chain := &Chain{Stages: "c", Edit: func(b *Builder) {
		if b.Retry == 0 {
			b.Prepend(&ir.Assert{
				Cond: ir.Apply(ir.OpLE, ir.Int(8), b.Width()), Message: []*ir.Expr{ir.String("narrow")}, Retry: ir.RetryGuarded,
			})
		}
		source := b.CPUSource
		b.CPUSource = func() ([]plan.Source, error) {
			compiled[b.Retry] = true
			return source()
		}
	}}
	e := chain.Executable()
	assert.EqualError(t, e.Run(Request(Image(t, 2, 2), 2, Image(t, 3, 2), defaults)), "in is accessed at 2")
	assert.Empty(t, compiled)
	assert.NoError(t, check(t, chain, e, 3, 2, defaults))
	assert.Equal(t, map[ir.Retry]bool{ir.RetryGuarded: true}, compiled)
}

func TestOverflowInThePlanRefusesTheCall(t *testing.T) {
	chain := &Chain{Stages: "c", Edit: func(b *Builder) {
		b.Prepend(&ir.Evaluate{Value: ir.Apply(ir.OpMul, b.Width(), ir.Int(1<<30))})
	}}
	assert.NoError(t, check(t, chain, chain.Executable(), 1, 1, defaults))
	assert.ErrorContains(t, check(t, chain, chain.Executable(), 2, 1, defaults), "overflows int32 in 2 * 1073741824")
}

func hostEvent(site int, operands ...*ir.Expr) ir.Stmt {
	args := append([]*ir.Expr{ir.Int(0), ir.Truth(true)}, operands...)
	return &ir.Evaluate{Value: ir.New(ir.Expr{Op: ir.OpEvent, Type: ir.Int32, Value: ir.Value(site), Args: args})}
}

func TestLongHostLoopsAreCheckedFirstAndRunInFull(t *testing.T) {
	chain := &Chain{Stages: "cc", Edit: func(b *Builder) {
		i := b.Pool.Variable("i", ir.Int32, ir.Known{})
		b.Sites = []plan.Site{{Kind: plan.PrintSite, Operands: []ir.Type{ir.Int32}, Text: []string{"", ""}}}
		b.Host = &ir.For{Var: i, Min: ir.Int(1), Max: ir.Apply(ir.OpMul, b.Width(), ir.Int(3000)), Body: ir.Block{
			&ir.Assert{Cond: ir.Apply(ir.OpLT, i, ir.Int(8000)), Message: []*ir.Expr{ir.String("late")}},
			hostEvent(0, ir.Apply(ir.OpAdd, i, ir.Int(1))), b.Host,
		}}
	}}
	var printed []string
	options := with(runtime.Handlers{Print: func(_ *runtime.Call, message string) error {
		printed = append(printed, message)
		return nil
	}})
	assert.EqualError(t, check(t, chain, chain.Executable(), 3, 1, options), "late")
	assert.Empty(t, printed)
	require.NoError(t, check(t, chain, chain.Executable(), 2, 1, options))
	assert.Len(t, printed, 6000)
	assert.Equal(t, "6001", printed[5999])
}

func TestAllocationsPastTheLimitAreErrors(t *testing.T) {
	Configure(t, func(s *runtime.Settings) { s.AllocationLimit = 1000 })
	for want, chain := range map[string]*Chain{
		"cannot store stage1": {Stages: "cc"},
		"2000 bytes exceeds":  {Stages: "c", Prologue: "if (!call->allocate(call, 2000)) return 1;"},
	} {
		err := check(t, chain, chain.Executable(), 20, 20, defaults)
		assert.ErrorIs(t, err, runtime.ErrOutOfMemory)
		assert.ErrorContains(t, err, want)
	}
}

func TestAnEndlessKernelCanBeStopped(t *testing.T) {
	chain := &Chain{
		Stages: "c", Prologue: "if (y == 1) { call->event(call, 0, 0); while (!call->stop) {} return call->stop; }",
		Edit: func(b *Builder) { b.Sites = []plan.Site{{Kind: plan.PrintSite}} },
	}
	e := chain.Executable()
	onPrint := func(action func()) runtime.Options {
		return with(runtime.Handlers{Print: func(*runtime.Call, string) error {
			go action()
			return nil
		}})
	}
	options := onPrint(runtime.Interrupt)
	options.Interruptible = true
	assert.Equal(t, runtime.ErrInterrupted, check(t, chain, e, 2, 2, options))

	ctx, cancel := context.WithCancel(t.Context())
	options = onPrint(cancel)
	options.Cancel = ctx
	assert.Equal(t, context.Canceled, check(t, chain, e, 2, 2, options))
	assert.NoError(t, check(t, chain, e, 2, 1, defaults))
}

type endlessCompiler struct{ *Chain }

func (endlessCompiler) Specialize(ctx context.Context, _ plan.Request) (*plan.Program, error) {
	runtime.Interrupt()
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestCompilingCanBeInterrupted(t *testing.T) {
	e := runtime.NewExecutable(endlessCompiler{&Chain{}}, runtime.Config{})
	assert.Equal(t, runtime.ErrInterrupted, e.Precompile(runtime.Options{Interruptible: true}))
}

func TestBoundsQueries(t *testing.T) {
	e := (&Chain{Stages: "c", Edit: func(b *Builder) {
		rounded := b.Pool.Variable("rounded", ir.Int32, ir.Known{})
		b.Args[2].Dims[0].TouchedMax = ir.Apply(ir.OpSub, rounded, ir.Int(1))
		b.Prepend(
			&ir.Let{Var: rounded, Value: ir.Apply(ir.OpAnd, ir.Apply(ir.OpAdd, b.Width(), ir.Int(3)), ir.Int(-4))},
			&ir.Assert{Cond: ir.Apply(ir.OpEQ, rounded, b.Width())},
		)
	}}).Executable()
	request := Request(Image(t, 8, 3), 2, Image(t, 1, 1), defaults)
	request.Args[2] = runtime.UnallocatedArg(ir.Float32, runtime.DenseDims(5, 3))
	bounds, err := e.OutputBounds(request)
	require.NoError(t, err)
	assert.Equal(t, [][]runtime.Dim{nil, nil, runtime.DenseDims(8, 3)}, bounds)
	assert.ErrorContains(t, e.Run(request), "out has no memory")

	request.Args[0] = runtime.UnallocatedArg(ir.Float32, make([]runtime.Dim, 2))
	bounds, err = e.InputBounds(request)
	require.NoError(t, err)
	assert.Equal(t, [][]runtime.Dim{runtime.DenseDims(8, 3), nil, runtime.DenseDims(8, 3)}, bounds)
}

func TestTheDebugLogNamesEachCall(t *testing.T) {
	var log strings.Builder
	Configure(t, func(s *runtime.Settings) { s.Debug, s.Log = true, &log })
	chain := &Chain{Stages: "cc"}
	require.NoError(t, check(t, chain, chain.Executable(), 2, 2, defaults))
	assert.Regexp(t, `(?s)run chain.*malloc 16 bytes.*launch stage 1 on the CPU user_context=.*free`, log.String())
}

func BenchmarkRepeatCall(b *testing.B) {
	e, request := (&Chain{Stages: "c"}).Executable(), Request(Image(b, 4, 1), 2, Image(b, 4, 1), defaults)
	request.Buffers = nil
	require.NoError(b, e.Run(request))
	for b.Loop() {
		_ = e.Run(request)
	}
}
