package cuda

import (
	"errors"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/ir"
	"halgo/internal/native"
	"halgo/internal/plan"
	"halgo/internal/toolchain"
	"halgo/pkg/runtime"
	. "halgo/tests/handplan"
	"halgo/tests/standin"
)

func TestMain(m *testing.M) { Main(m) }

var defaults runtime.Options

func bytesOf(values []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), 4*len(values))
}

func borrow(t *testing.T, memory runtime.Memory, dims ...runtime.Dim) *runtime.Buffer {
	buffer, err := runtime.Borrow(ir.Float32, dims, memory)
	require.NoError(t, err)
	return buffer
}

// deviceImage is a ramp in a device's memory, as a framework would own it.
func deviceImage(t *testing.T, driver *standin.Driver, device, width, height int) *runtime.Buffer {
	address := driver.Malloc(device, 4*width*height)
	t.Cleanup(func() {
		driver.Synchronize()
		driver.Free(address)
	})
	driver.Write(address, bytesOf(Ramp(width*height)))
	return borrow(t, runtime.Memory{Address: address, Flags: runtime.OnDevice, Device: device},
		runtime.DenseDims(width, height)...)
}

func assertHolds(t *testing.T, driver *standin.Driver, buffer *runtime.Buffer, want []float32) {
	t.Helper()
	assert.Equal(t, bytesOf(want), driver.Read(buffer.Address(), 4*len(want)))
}

func count(calls []standin.Call, part string) int {
	return len(slices.DeleteFunc(slices.Clone(calls), func(c standin.Call) bool {
		return !strings.Contains(c.Name, part)
	}))
}

func inContext(context uintptr) runtime.Options {
	return runtime.Options{Context: &runtime.UserContext{CUDAContext: context}}
}

func TestStructsHaveTheDriversSizes(t *testing.T) {
	assert.EqualValues(t, 128, unsafe.Sizeof(copy2D{}))
	assert.EqualValues(t, 88, unsafe.Sizeof(poolProperties{}))
}

func TestAMissingDriverSaysWhatToInstall(t *testing.T) {
	defer loadedDriver.Store(loadedDriver.Swap(nil))
	Configure(t, func(s *runtime.Settings) { s.CUDADriver = "libabsent.so" })
	assert.False(t, IsAvailable())
	err := (&Chain{Stages: "g"}).Executable().Precompile(defaults)
	assert.ErrorIs(t, err, ErrUnavailable)
	assert.ErrorContains(t, err, "install driver 525")
}

func TestACallOnDeviceArraysOnlyEnqueues(t *testing.T) {
	driver, chain := UseStandIn(t), &Chain{Stages: "ggggg"}
	e, stream := chain.Executable(), Stream(driver.NewStream(driver.Primary(0)))
	in, out := deviceImage(t, driver, 0, 16, 4), deviceImage(t, driver, 0, 16, 4)
	require.NoError(t, e.Run(Request(in, 1, out, stream.Options())))
	driver.ClearCalls()
	request := Request(in, 2, out, stream.Options())
	require.NoError(t, e.Run(request))
	calls := driver.Calls()
	assert.Equal(t, []int{5, 1, 0, 0, 0}, []int{
		count(calls, "Launch"), count(calls, "MemAlloc"), count(calls, "Memcpy"), count(calls, "Synchronize"),
		count(calls, "Module"),
	})
	for _, call := range calls {
		assert.True(t, call.Name != "cuLaunchKernel" || call.Stream == uintptr(stream))
	}
	assert.EqualValues(t, stream, request.Used.Stream)
	request.Args[0].Flags, request.Args[0].Stream = request.Args[0].Flags|runtime.HasStream|runtime.Rejoin, uintptr(stream)
	assert.Zero(t, Allocations(func() { _ = e.Run(request) }))
	scratch := deviceImage(t, driver, 0, 64, 64).Address()
	request.Fallback = &runtime.Handlers{
		DeviceMalloc: func(*runtime.Call, int64, uintptr) (uintptr, error) { return scratch, nil },
		DeviceFree:   func(*runtime.Call, uintptr, uintptr) error { return nil },
	}
	require.NoError(t, e.Run(request))
	assert.Zero(t, Allocations(func() { _ = e.Run(request) }), "with a framework's allocator")
	assertHolds(t, driver, out, chain.Apply(Ramp(64), 2))
}

func TestMixedStagesCopyOnlyWhatIsStale(t *testing.T) {
	driver := UseStandIn(t)
	for stages, copies := range map[string]int{"g": 3, "cggc": 2, "gcg": 5} {
		chain, out := &Chain{Stages: stages}, Image(t, 5, 3)
		driver.ClearCalls()
		require.NoError(t, chain.Executable().Run(Request(Image(t, 5, 3), 2, out, defaults)))
		assert.Equal(t, copies, count(driver.Calls(), "Memcpy"), stages)
		assert.Equal(t, chain.Apply(Ramp(15), 2), Values(t, out, defaults))
	}
}

func TestTheCCompilerRunsWhileTheCUDAIsPrinted(t *testing.T) {
	UseStandIn(t)
	cc := filepath.Join(t.TempDir(), "cc")
	require.NoError(t, os.WriteFile(cc, []byte("#!/bin/sh\ntouch \"$0.started\"; exec cc \"$@\""), 0o700))
	Configure(t, func(s *runtime.Settings) { s.CC = cc })
	hasStarted := func() bool {
		_, err := os.Stat(cc + ".started")
		return err == nil
	}
	chain := &Chain{Stages: "cg", Edit: func(b *Builder) {
		source := b.CUDASource
		b.CUDASource = func() ([]plan.Source, error) {
			assert.Eventually(t, hasStarted, time.Minute, time.Millisecond)
			return source()
		}
	}}
	assert.NoError(t, chain.Executable().Precompile(defaults))
}

func TestStagingKeepsStridesAndSparesTheGapsOfAnOutput(t *testing.T) {
	driver := UseStandIn(t)
	type layout struct{ first, x, y int64 }
	inputs, outputs := []layout{{0, 1, 0}, {63, -9, -1}, {1, 1, 1}, {2, 1, 29}},
		[]layout{{1, 1, 3}, {40, -2, 9}, {5, 11, -2}, {3, 1, 20}}
	for _, stages := range []string{"g", "c"} {
		chain := &Chain{Stages: stages}
		e := chain.Executable()
		for i, from := range inputs {
			// Each kind of kernel gets arrays from the other side.
			whole := func() (*runtime.Buffer, runtime.ArgFlags) {
				if stages == "g" {
					return Image(t, 8, 8), 0
				}
				return deviceImage(t, driver, 0, 8, 8), runtime.OnDevice
			}
			part := func(of *runtime.Buffer, flags runtime.ArgFlags, l layout) *runtime.Buffer {
				return borrow(t, runtime.Memory{Address: of.Address() + uintptr(4*l.first), Flags: flags, Owner: of},
					runtime.Dim{Extent: 3, Stride: l.x}, runtime.Dim{Extent: 3, Stride: l.y})
			}
			in, flags := whole()
			out, _ := whole()
			to, want := outputs[i], Ramp(64)
			require.NoError(t, e.Run(Request(part(in, flags, from), 2, part(out, flags, to), defaults)))
			for n := range int64(9) {
				want[to.first+n%3*to.x+n/3*to.y] = float32(from.first+n%3*from.x+n/3*from.y)*2 + 1
			}
			assert.Equal(t, want, Values(t, out, defaults))
		}
	}
}

func TestAnInputThatIsAlsoTheOutput(t *testing.T) {
	driver, chain := UseStandIn(t), &Chain{Stages: "g"}
	image := deviceImage(t, driver, 0, 2, 2)
	transposed := borrow(t, runtime.Memory{Address: image.Address(), Flags: runtime.OnDevice},
		runtime.Dim{Extent: 2, Stride: 2}, runtime.Dim{Extent: 2, Stride: 1})
	require.NoError(t, chain.Executable().Run(Request(transposed, 2, image, defaults)))
	assertHolds(t, driver, image, []float32{1, 5, 3, 7})
}

func TestTallGridsAreLaunchedInPieces(t *testing.T) {
	driver, chain, out := UseStandIn(t), &Chain{Stages: "g"}, Image(t, 1, 66000)
	require.NoError(t, chain.Executable().Run(Request(Image(t, 1, 66000), 2, out, defaults)))
	assert.Equal(t, 2, count(driver.Calls(), "Launch"))
	assert.Equal(t, chain.Apply(Ramp(66000), 2), Values(t, out, defaults))
}

func TestLimitsAreRefusedByNameBeforeLaunching(t *testing.T) {
	driver, image := UseStandIn(t), Image(t, 2, 2)
	run := func(threads, sharedBytes int64) error {
		return (&Chain{Stages: "gg", Edit: func(b *Builder) {
			b.Launches[0].Threads[1], b.Launches[0].SharedBytes = ir.Int(threads), ir.Int(sharedBytes)
		}}).Executable().Run(Request(image, 2, image, defaults))
	}
	assert.ErrorContains(t, run(513, 0), "stage 1 needs blocks of 2 x 513 x 1 threads")
	assert.ErrorContains(t, run(1, 1<<20), "stage 1 needs 1048576 bytes of shared memory")
	assert.Zero(t, count(driver.Calls(), "Launch"))
	assert.NoError(t, run(1, 64<<10))
}

func TestTwoDevices(t *testing.T) {
	driver, chain := UseStandIn(t), &Chain{Stages: "gg"}
	e := chain.Executable()
	images := []*runtime.Buffer{deviceImage(t, driver, 0, 3, 2), deviceImage(t, driver, 1, 3, 2)}
	assert.ErrorContains(t, e.Run(Request(images[0], 2, images[1], defaults)),
		"out is on CUDA device 1, but in is on device 0")
	assert.ErrorContains(t, e.Run(Request(images[0], 2, images[0], inContext(driver.Primary(1)))), "is on CUDA device 1")
	for device, image := range images {
		request := Request(image, 2, image, defaults)
		require.NoError(t, e.Run(request))
		assert.Equal(t, driver.Primary(device), request.Used.Context)
		assertHolds(t, driver, image, chain.Apply(Ramp(6), 2))
	}
	options := runtime.Options{Context: &runtime.UserContext{Device: 2, HasDevice: true}}
	assert.ErrorContains(t, e.Precompile(options), "there is no CUDA device 2")
}

func TestBorrowedContexts(t *testing.T) {
	driver, chain := UseStandIn(t), &Chain{Stages: "gg"}
	e := chain.Executable()
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	driver.SetCurrent(driver.Primary(1))
	defer driver.SetCurrent(0)
	modules := driver.Live()["modules"]
	for round := range 4 {
		context, out := driver.NewContext(0), Image(t, 3, 2)
		driver.ClearCalls()
		require.NoError(t, e.Run(Request(Image(t, 3, 2), 2, out, inContext(context))))
		assert.Equal(t, chain.Apply(Ramp(6), 2), Values(t, out, defaults))
		assert.Zero(t, count(driver.Calls(), "Retain"))
		assert.Equal(t, driver.Primary(1), driver.Current())

		foreign := inContext(context)
		foreign.Stream, foreign.HasStream = driver.NewStream(driver.Primary(0)), true
		assert.ErrorContains(t, e.Precompile(foreign), "belongs to the CUDA context")
		if round%2 == 0 {
			require.NoError(t, ReleaseContext(context))
			assert.Equal(t, modules, driver.Live()["modules"])
		}
		driver.DestroyContext(context)
	}
	assert.ErrorContains(t, e.Precompile(inContext(7)), "7 is not a CUDA context")
	assert.ErrorContains(t, e.Precompile(Stream(7).Options()), "7 is not a CUDA stream")
}

func TestAnArrayUsedOnAnotherStreamIsOrderedBothWays(t *testing.T) {
	driver, chain := UseStandIn(t), &Chain{Stages: "g"}
	e, context := chain.Executable(), driver.NewContext(0)
	defer driver.DestroyContext(context)
	for _, own := range []uintptr{0, driver.NewStream(driver.Primary(0))} {
		for _, other := range []uintptr{driver.NewStream(driver.Primary(0)), driver.NewStream(context)} {
			address := deviceImage(t, driver, 0, 3, 2).Address()
			image := borrow(t, runtime.Memory{
				Address: address, Flags: runtime.OnDevice | runtime.HasStream | runtime.Rejoin, Stream: own,
			},
				runtime.DenseDims(3, 2)...)
			require.NoError(t, errors.Join(
				e.Run(Request(image, 2, image, defaults)), e.Run(Request(image, 3, image, Stream(other).Options())),
			))
			assert.Equal(t, chain.Apply(chain.Apply(Ramp(6), 2), 3), Values(t, image, defaults))
		}
	}
}

func TestManyThreadsWithTheirOwnContextsAndStreams(t *testing.T) {
	driver, chain := UseStandIn(t), &Chain{Stages: "gg"}
	e, contexts := chain.Executable(), []uintptr{driver.Primary(0), driver.NewContext(0)}
	defer driver.DestroyContext(contexts[1])
	var acquires, releases atomic.Int64
	var threads sync.WaitGroup
	for i := range 8 {
		in, out, stream := deviceImage(t, driver, 0, 3, 2), deviceImage(t, driver, 0, 3, 2), driver.NewStream(contexts[i%2])
		options := runtime.Options{Context: &runtime.UserContext{Handlers: runtime.Handlers{
			CUDAAcquireContext: func(*runtime.Call, bool) (uintptr, error) {
				acquires.Add(1)
				return contexts[i%2], nil
			},
			CUDAReleaseContext: func(*runtime.Call) error {
				releases.Add(1)
				return nil
			},
			CUDAGetStream: func(*runtime.Call, uintptr) (uintptr, error) { return stream, nil },
		}}}
		threads.Go(func() {
			for gain := range 25 {
				assert.NoError(t, e.Run(Request(in, float32(i+gain), out, options)))
				assert.Equal(t, chain.Apply(Ramp(6), float32(i+gain)), Values(t, out, options))
			}
		})
	}
	threads.Wait()
	assert.Equal(t, []int64{400, 400}, []int64{acquires.Load(), releases.Load()})
}

func TestCallsCanBeCapturedInAGraph(t *testing.T) {
	driver, chain := UseStandIn(t), &Chain{Stages: "ggg"}
	e, stream := chain.Executable(), Stream(driver.NewStream(driver.Primary(1)))
	in, out := deviceImage(t, driver, 1, 3, 2), deviceImage(t, driver, 1, 3, 2)
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	graph := driver.Capture(uintptr(stream), func() {
		request := Request(in, 2, out, stream.Options())
		request.Args[0].Flags |= runtime.HasStream | runtime.Rejoin
		assert.NoError(t, e.Run(request))
		assert.ErrorContains(t, e.Run(Request(Image(t, 3, 2), 2, out, stream.Options())), "a CUDA graph cannot capture")
	})
	require.NotZero(t, graph)
	for _, values := range [][]float32{Ramp(6), {5, 4, 3, 2, 1, 0}} {
		driver.Write(in.Address(), bytesOf(values))
		driver.Replay(graph, uintptr(stream))
		assertHolds(t, driver, out, chain.Apply(values, 2))
	}
}

func TestBuffersWithACopyOnTheDevice(t *testing.T) {
	driver, chain := UseStandIn(t), &Chain{Stages: "g"}
	pixels := Ramp(6)
	in, err := runtime.FromSlice(pixels, 3, 2)
	require.NoError(t, err)
	e, out, stream := chain.Executable(), Image(t, 3, 2), Stream(driver.NewStream(driver.Primary(0)))
	allocations := driver.Live()["allocations"]
	require.NoError(t, errors.Join(in.CopyToDevice(defaults), out.CopyToDevice(defaults)))
	driver.ClearCalls()
	require.NoError(t, e.Run(Request(in, 2, out, stream.Options())))
	assert.Zero(t, count(driver.Calls(), "Memcpy"))
	assert.True(t, out.DeviceDirty())
	assert.Equal(t, chain.Apply(pixels, 2), Values(t, out, defaults))
	assert.False(t, out.DeviceDirty())

	pixels[0] = 9
	in.SetHostDirty(true)
	require.NoError(t, e.Run(Request(in, 2, out, stream.Options())))
	require.NoError(t, (&Chain{Stages: "c"}).Executable().Run(Request(out, 2, out, defaults)))
	assert.True(t, out.HostDirty())
	assert.Equal(t, chain.Apply(chain.Apply(pixels, 2), 2), Values(t, out, defaults))

	require.NoError(t, errors.Join(in.DeviceFree(defaults), out.DeviceFree(defaults)))
	driver.Synchronize()
	assert.False(t, out.HasDeviceAllocation())
	assert.Equal(t, allocations, driver.Live()["allocations"])
}

func TestManagedMemory(t *testing.T) {
	driver := UseStandIn(t)
	empty, err := MallocManaged(0, defaults)
	require.NoError(t, err)
	host, err := runtime.DefaultMalloc(nil, 8)
	require.NoError(t, err)
	for address, want := range map[uintptr]bool{empty: true, host: false} {
		isManaged, err := IsManaged(address)
		assert.NoError(t, err)
		assert.Equal(t, want, isManaged)
		assert.NoError(t, Free(address))
		assert.ErrorContains(t, Free(address), "already freed")
	}

	var images [2]*runtime.Buffer
	for i := range images {
		images[i], err = NewManagedBuffer(ir.Float32, []int{3, 2}, defaults)
		require.NoError(t, err)
		defer func() { assert.NoError(t, Free(images[i].Address())) }()
	}
	copy(native.Bytes(images[0].Address(), 24), bytesOf(Ramp(6)))
	for _, chain := range []*Chain{{Stages: "c"}, {Stages: "gg"}} {
		driver.ClearCalls()
		require.NoError(t, chain.Executable().Run(Request(images[0], 2, images[1], defaults)))
		assert.Equal(t, bytesOf(chain.Apply(Ramp(6), 2)), native.Bytes(images[1].Address(), 24))
		assert.Zero(t, count(driver.Calls(), "Memcpy"))
	}
}

func TestMarksAndManagedMemoryMayOutliveTheirContext(t *testing.T) {
	driver := UseStandIn(t)
	for _, destroyFirst := range []bool{false, true} {
		context := driver.NewContext(0)
		mark, err := NewMark(inContext(context))
		require.NoError(t, err)
		address, err := MallocManaged(8, inContext(context))
		require.NoError(t, err)
		if destroyFirst {
			driver.DestroyContext(context)
		} else {
			defer driver.DestroyContext(context)
		}
		driver.ClearCalls()
		done, err := mark.Finish(true)
		assert.NoError(t, err)
		assert.True(t, done)
		assert.NoError(t, Free(address))
		assert.ErrorContains(t, Free(address), "already freed")
		assert.Equal(t, destroyFirst, count(driver.Calls(), "EventSynchronize") == 0)
	}
}

func TestEachDriverCallFailingInTurn(t *testing.T) {
	driver, chain := UseStandIn(t), &Chain{Stages: "gcgg"}
	e, context := chain.Executable(), driver.NewContext(0)
	defer driver.DestroyContext(context)
	options := Stream(driver.NewStream(context)).Options()
	in := borrow(t, runtime.Memory{
		Address: deviceImage(t, driver, 0, 3, 2).Address(), Flags: runtime.OnDevice | runtime.HasStream | runtime.Rejoin,
	},
		runtime.DenseDims(3, 2)...)
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	run := func() error {
		out := Image(t, 3, 2)
		err := e.Run(Request(in, 2, out, options))
		if err == nil {
			assert.Equal(t, chain.Apply(Ramp(6), 2), Values(t, out, defaults))
		}
		return err
	}
	settled := func() map[string]int {
		require.NoError(t, run())
		require.NoError(t, ReleaseContext(context))
		return driver.Live()
	}
	before := settled()
	for n := 1; ; n++ {
		driver.FailCall(n, standin.OutOfMemory)
		err := run()
		if driver.FailCall(0, 0) {
			assert.NoError(t, err)
			assert.Greater(t, n, 50)
			return
		}
		require.ErrorIs(t, err, runtime.ErrOutOfMemory, "call %d", n)
		require.Zero(t, driver.Current(), "call %d: %v", n, err)
		require.Equal(t, before, settled(), "call %d: %v", n, err)
	}
}

func TestEachCUDAHandlerFailingInTurn(t *testing.T) {
	driver, chain, failure := UseStandIn(t), &Chain{Stages: "gg"}, errors.New("mine")
	e := chain.Executable()
	allocations := driver.Live()["allocations"]
	for failAt := 1; ; failAt++ {
		calls, held := 0, 0
		step := func(next func() (uintptr, error)) (uintptr, error) {
			if calls++; calls == failAt {
				return 0, failure
			}
			return next()
		}
		after := func(done error) error {
			_, err := step(func() (uintptr, error) { return 0, done })
			return err
		}
		err := e.Run(Request(Image(t, 3, 2), 2, Image(t, 3, 2),
			runtime.Options{Context: &runtime.UserContext{Handlers: runtime.Handlers{
				CUDAAcquireContext: func(call *runtime.Call, create bool) (uintptr, error) {
					held++
					return step(func() (uintptr, error) { return runtime.DefaultCUDAAcquireContext(call, create) })
				},
				CUDAReleaseContext: func(call *runtime.Call) error {
					held--
					return after(runtime.DefaultCUDAReleaseContext(call))
				},
				CUDAGetStream: func(call *runtime.Call, context uintptr) (uintptr, error) {
					return step(func() (uintptr, error) { return runtime.DefaultCUDAGetStream(call, context) })
				},
				DeviceMalloc: func(call *runtime.Call, size int64, stream uintptr) (uintptr, error) {
					return step(func() (uintptr, error) { return runtime.DefaultDeviceMalloc(call, size, stream) })
				},
				DeviceFree: func(call *runtime.Call, address, stream uintptr) error {
					return after(runtime.DefaultDeviceFree(call, address, stream))
				},
			}}}))
		driver.Synchronize()
		assert.Zero(t, held)
		assert.Equal(t, allocations, driver.Live()["allocations"])
		if calls < failAt {
			assert.NoError(t, err)
			assert.Equal(t, 9, calls)
			return
		}
		require.Same(t, failure, err)
	}
}

func TestACollectedBuffersDeviceMemoryGoesBackToItsAllocator(t *testing.T) {
	driver := UseStandIn(t)
	allocations, freed := driver.Live()["allocations"], false
	context := &runtime.UserContext{}
	context.Handlers.DeviceFree = func(call *runtime.Call, address, stream uintptr) error {
		freed = call.Context() == context
		return runtime.DefaultDeviceFree(call, address, stream)
	}
	require.NoError(t, Image(t, 3, 2).CopyToDevice(runtime.Options{Context: context}))
	for tries := 0; !freed && tries < 1000; tries++ {
		goruntime.GC()
		require.NoError(t, ReleaseUnusedAllocations())
	}
	assert.True(t, freed)
	assert.Equal(t, allocations, driver.Live()["allocations"])
}

func TestModulesGoSomeTimeAfterTheirCodeUnlessCaptured(t *testing.T) {
	driver := UseStandIn(t)
	context := driver.NewContext(0)
	defer driver.DestroyContext(context)
	source := plan.Source{Text: `extern "C" __global__ void nothing() {}`}
	require.NoError(t, withSession(inContext(context), func(s *session) error {
		compiled, err := provider{}.Compile(t.Context(), []plan.Source{source}, s.GPU().Architecture)
		require.NoError(t, err)
		for i := range 2 * mostUnusedModules {
			variant, b := compiled.(*code).images[0], &binding{kernels: map[string]*kernel{}}
			variant.key = toolchain.NewKey(strconv.Itoa(i))
			require.NoError(t, s.loadImage(&variant, b))
			b.isCaptured.Store(i == 0)
			b.release()
		}
		assert.Len(t, s.context.modules, mostUnusedModules)
		assert.Contains(t, s.context.modules, toolchain.NewKey("0"))
		return nil
	}))
	assert.NoError(t, ReleaseContext(context))
}
