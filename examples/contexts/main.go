// Two goroutines run one pipeline at once, each with its own allocator and, given a GPU, its own stream.
//
//	go run ./examples/contexts
//	HALGO_DEBUG=1 go run ./examples/contexts    # logs each runtime call with its context and stream
package main

import (
	"errors"
	"fmt"
	"log"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"halgo/pkg/cuda"
	"halgo/pkg/halgo"
	"halgo/pkg/runtime"
)

const width, height = 128, 64

// blur averages each pixel with its eight neighbours, in two stages, and scales it.
func blur(onGPU bool) (*halgo.Callable, error) {
	x, y, xi, yi := halgo.NewVar("x"), halgo.NewVar("y"), halgo.NewVar("xi"), halgo.NewVar("yi")
	source, gain := halgo.NewImageParam(halgo.Float32, 2, "source"), halgo.NewParam(halgo.Float32, "gain")
	edged, rows, out := halgo.RepeatEdge(source), halgo.NewFunc("rows"), halgo.NewFunc("out")
	left, right, above, below := x.Expr().Sub(1), x.Expr().Add(1), y.Expr().Sub(1), y.Expr().Add(1)
	first := rows.Ref(x, y).Set(edged.At(left, y).Add(edged.At(x, y)).Add(edged.At(right, y)))
	second := out.Ref(x, y).Set(rows.At(x, above).Add(rows.At(x, y)).Add(rows.At(x, below)).Mul(gain).Div(9))
	rows.ComputeRoot()
	for _, stage := range []halgo.Stage{first, second} {
		if onGPU {
			stage.GPUTile(halgo.Axis{Var: x, Inner: xi, Factor: 32}, halgo.Axis{Var: y, Inner: yi, Factor: 8})
		} else {
			stage.Vectorize(x, 8).Parallel(y, 16)
		}
	}
	return halgo.NewPipeline(out).Compile(halgo.HostTarget(), source, gain)
}

// meter is an allocator that counts what passes through it on the way to halgo's own.
type meter struct{ bytes, live atomic.Int64 }

func meterOf(call *runtime.Call) *meter { return call.Context().Data.(*meter) }

func (m *meter) add(size int64) {
	m.bytes.Add(size)
	m.live.Add(1)
}

var metered = runtime.Handlers{
	Malloc: func(call *runtime.Call, size int64) (uintptr, error) {
		meterOf(call).add(size)
		return runtime.DefaultMalloc(call, size)
	},
	Free: func(call *runtime.Call, address uintptr) error {
		meterOf(call).live.Add(-1)
		return runtime.DefaultFree(call, address)
	},
	DeviceMalloc: func(call *runtime.Call, size int64, stream uintptr) (uintptr, error) {
		meterOf(call).add(size)
		return runtime.DefaultDeviceMalloc(call, size, stream)
	},
	DeviceFree: func(call *runtime.Call, address, stream uintptr) error {
		meterOf(call).live.Add(-1)
		return runtime.DefaultDeviceFree(call, address, stream)
	},
}

// work blurs a flat grey image, and reports the result.
func work(callable *halgo.Callable, onGPU bool, gain float32) (report string, err error) {
	allocations := new(meter)
	context := &runtime.UserContext{Handlers: metered, Data: allocations}
	if onGPU {
		stream, streamErr := cuda.NewStream(runtime.Options{})
		if streamErr != nil {
			return "", streamErr
		}
		defer func() { err = errors.Join(err, stream.Destroy()) }()
		context.Stream, context.HasStream = uintptr(stream), true
	}

	grey, blurred := make([]float32, width*height), make([]float32, width*height)
	for i := range grey {
		grey[i] = 0.5
	}
	source, sourceErr := runtime.FromSlice(grey, width, height)
	output, outputErr := runtime.FromSlice(blurred, width, height)
	if err := errors.Join(sourceErr, outputErr); err != nil {
		return "", err
	}
	if err := callable.Call(runtime.Options{Context: context}, source, gain, output); err != nil {
		return "", err
	}
	return fmt.Sprintf("gain %v: grey became %.2f, using %d bytes, with %d allocations left",
		gain, blurred[0], allocations.bytes.Load(), allocations.live.Load()), nil
}

func run(onGPU bool) ([]string, error) {
	callable, err := blur(onGPU)
	if err != nil {
		return nil, err
	}
	reports := make([]string, 2)
	var workers errgroup.Group
	for i := range reports {
		workers.Go(func() (err error) {
			reports[i], err = work(callable, onGPU, float32(i+2))
			return err
		})
	}
	return reports, workers.Wait()
}

func main() {
	reports, err := run(cuda.IsAvailable())
	if err != nil {
		log.Fatal(err)
	}
	for _, report := range reports {
		fmt.Println(report)
	}
}
