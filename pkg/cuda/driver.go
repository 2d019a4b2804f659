// Package cuda runs kernels on NVIDIA GPUs. It opens the driver and NVRTC when they are first
// needed, so building and importing it take no CUDA toolkit. Importing it registers it with
// package runtime.
package cuda

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"sync"
	"sync/atomic"

	"halgo/internal/native"
	"halgo/pkg/runtime"
)

// function is a function of the driver, by its exported symbol. A bare name is the oldest version.
type function struct {
	name  string
	index int
}

var functionNames []string

func declare(name string) function {
	functionNames = append(functionNames, name)
	return function{name, len(functionNames) - 1}
}

var (
	cuInit                            = declare("cuInit")
	cuDriverGetVersion                = declare("cuDriverGetVersion")
	cuGetErrorName                    = declare("cuGetErrorName")
	cuGetErrorString                  = declare("cuGetErrorString")
	cuDeviceGetCount                  = declare("cuDeviceGetCount")
	cuDeviceGet                       = declare("cuDeviceGet")
	cuDeviceGetName                   = declare("cuDeviceGetName")
	cuDeviceTotalMem                  = declare("cuDeviceTotalMem_v2")
	cuDeviceGetAttribute              = declare("cuDeviceGetAttribute")
	cuDevicePrimaryCtxRetain          = declare("cuDevicePrimaryCtxRetain")
	cuDevicePrimaryCtxGetState        = declare("cuDevicePrimaryCtxGetState")
	cuCtxGetCurrent                   = declare("cuCtxGetCurrent")
	cuCtxPushCurrent                  = declare("cuCtxPushCurrent_v2")
	cuCtxPopCurrent                   = declare("cuCtxPopCurrent_v2")
	cuCtxGetId                        = declare("cuCtxGetId")
	cuCtxGetDevice                    = declare("cuCtxGetDevice")
	cuCtxSynchronize                  = declare("cuCtxSynchronize")
	cuModuleLoadData                  = declare("cuModuleLoadData")
	cuModuleUnload                    = declare("cuModuleUnload")
	cuModuleGetFunction               = declare("cuModuleGetFunction")
	cuFuncGetAttribute                = declare("cuFuncGetAttribute")
	cuFuncSetAttribute                = declare("cuFuncSetAttribute")
	cuLaunchKernel                    = declare("cuLaunchKernel")
	cuMemAlloc                        = declare("cuMemAlloc_v2")
	cuMemAllocManaged                 = declare("cuMemAllocManaged")
	cuMemFree                         = declare("cuMemFree_v2")
	cuMemPoolCreate                   = declare("cuMemPoolCreate")
	cuMemPoolDestroy                  = declare("cuMemPoolDestroy")
	cuMemPoolSetAttribute             = declare("cuMemPoolSetAttribute")
	cuMemPoolTrimTo                   = declare("cuMemPoolTrimTo")
	cuMemAllocFromPoolAsync           = declare("cuMemAllocFromPoolAsync")
	cuMemFreeAsync                    = declare("cuMemFreeAsync")
	cuMemcpyHtoDAsync                 = declare("cuMemcpyHtoDAsync_v2")
	cuMemcpyDtoHAsync                 = declare("cuMemcpyDtoHAsync_v2")
	cuMemcpyDtoDAsync                 = declare("cuMemcpyDtoDAsync_v2")
	cuMemcpy2DAsync                   = declare("cuMemcpy2DAsync_v2")
	cuStreamGetCtx                    = declare("cuStreamGetCtx")
	cuStreamCreate                    = declare("cuStreamCreate")
	cuStreamDestroy                   = declare("cuStreamDestroy_v2")
	cuStreamSynchronize               = declare("cuStreamSynchronize")
	cuStreamIsCapturing               = declare("cuStreamIsCapturing")
	cuStreamWaitEvent                 = declare("cuStreamWaitEvent")
	cuEventCreate                     = declare("cuEventCreate")
	cuEventRecord                     = declare("cuEventRecord")
	cuEventSynchronize                = declare("cuEventSynchronize")
	cuEventElapsedTime                = declare("cuEventElapsedTime")
	cuEventDestroy                    = declare("cuEventDestroy_v2")
	cuPointerGetAttributes            = declare("cuPointerGetAttributes")
	cuThreadExchangeStreamCaptureMode = declare("cuThreadExchangeStreamCaptureMode")
)

// Constants of cuda.h.
const (
	errorOutOfMemory    = 2
	errorNotInitialized = 3
	errorNoDevice       = 100

	deviceMultiprocessorCount = 16
	deviceComputeMajor        = 75
	deviceComputeMinor        = 76
	deviceMaxSharedOptIn      = 97
	deviceSupportsPools       = 115

	functionMaxThreads       = 0
	functionMaxDynamicShared = 8

	allocationPinned     = 1
	locationDevice       = 1
	poolReleaseThreshold = 4
	attachGlobal         = 1
	pointerIsManaged     = 8
	memoryHost           = 1
	memoryDevice         = 2

	streamLegacy       = 1
	streamPerThread    = 2
	streamNonBlocking  = 1
	eventDisableTiming = 2
	captureModeRelaxed = 2
)

const oldestDriver = 12000

// ErrUnavailable is wrapped by the errors that say why CUDA cannot be used at all.
var ErrUnavailable = errors.New("CUDA is not available")

// Error is a failed call of the driver.
type Error struct {
	Function string
	Code     int // a CUresult
	Text     string
}

func (e *Error) Error() string { return fmt.Sprintf("CUDA's %s failed: %s", e.Function, e.Text) }

// Is matches runtime.ErrOutOfMemory.
func (e *Error) Is(target error) bool {
	return target == runtime.ErrOutOfMemory && e.Code == errorOutOfMemory
}

// driver is the loaded library, and all that is known of its devices and contexts.
type driver struct {
	functions []uintptr
	version   int
	devices   []*device
	contexts  sync.Map // from a handle to its *contextState
}

var loadedDriver atomic.Pointer[driver]

// caller calls the driver, and logs if asked to.
type caller struct {
	*driver
	log func(string)
}

// connect loads the driver if need be. It takes no lock, since loading may run the user's
// handlers, and it does not remember a failure, since the settings may change.
func connect(log func(string)) (caller, error) {
	if d := loadedDriver.Load(); d != nil {
		return caller{d, log}, nil
	}
	functions, err := runtime.FindSymbols(runtime.CurrentSettings().CUDADriver, functionNames)
	if _, missing := err.(runtime.LoadError); missing {
		return caller{}, fmt.Errorf("%w: the NVIDIA driver could not be loaded (%w); install driver 525 or later, "+
			"or run on the CPU", ErrUnavailable, err)
	} else if err != nil {
		return caller{}, err
	}
	c := caller{&driver{functions: functions}, log}
	if err := c.start(); err != nil {
		return caller{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	loadedDriver.CompareAndSwap(nil, c.driver)
	return connect(log)
}

func (c caller) start() (err error) {
	if err := c.call(cuInit, 0); err != nil {
		switch err.(*Error).Code {
		case errorNoDevice:
			return fmt.Errorf("%w; check nvidia-smi and CUDA_VISIBLE_DEVICES", err)
		case errorNotInitialized:
			return fmt.Errorf("%w; a process forked from one that used CUDA cannot use it, so start workers with spawn", err)
		}
		return err
	}
	if c.version, err = c.integer(cuDriverGetVersion, native.Out); err != nil {
		return err
	} else if c.version < oldestDriver {
		return fmt.Errorf("the NVIDIA driver supports only CUDA %d; install driver 525 or later", c.version/1000)
	}
	count, err := c.integer(cuDeviceGetCount, native.Out)
	if err == nil && count == 0 {
		return errors.New("the driver sees no device; check nvidia-smi and CUDA_VISIBLE_DEVICES")
	}
	for ordinal := 0; ordinal < count && err == nil; ordinal++ {
		var d *device
		d, err = c.describeDevice(ordinal)
		c.devices = append(c.devices, d)
	}
	return err
}

// query calls a function, and returns what it wrote through the argument native.Out.
func (c caller) query(f function, args ...uintptr) (uintptr, error) {
	result, out := native.Call(c.functions[f.index], args...)
	code := int(int32(result))
	if c.log != nil {
		c.log(fmt.Sprint(f.name, " -> ", code))
	}
	if code == 0 {
		return out, nil
	}
	_, name := native.Call(c.functions[cuGetErrorName.index], uintptr(code), native.Out)
	_, text := native.Call(c.functions[cuGetErrorString.index], uintptr(code), native.Out)
	return 0, &Error{f.name, code, fmt.Sprintf("%s (%s, %d)", native.String(text), native.String(name), code)}
}

func (c caller) call(f function, args ...uintptr) error {
	_, err := c.query(f, args...)
	return err
}

func (c caller) integer(f function, args ...uintptr) (int, error) {
	out, err := c.query(f, args...)
	return int(int32(out)), err
}

// inContext runs work with a context current.
func (c caller) inContext(context uintptr, work func() error) error {
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	if err := c.call(cuCtxPushCurrent, context); err != nil {
		return err
	}
	return errors.Join(work(), c.call(cuCtxPopCurrent, native.Out))
}

// despiteCapture runs work that no graph records, but which a capture on any thread would forbid.
func (c caller) despiteCapture(work func() error) error {
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	var pins goruntime.Pinner
	defer pins.Unpin()
	mode := native.Pin(&pins, new(int32(captureModeRelaxed)))
	if err := c.call(cuThreadExchangeStreamCaptureMode, mode); err != nil {
		return err
	}
	return errors.Join(work(), c.call(cuThreadExchangeStreamCaptureMode, mode))
}
