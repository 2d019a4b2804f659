package cuda

import (
	"errors"
	"fmt"
	"math"
	goruntime "runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"halgo/internal/backend"
	"halgo/internal/native"
	"halgo/internal/plan"
	"halgo/internal/toolchain"
)

// The limits that all supported GPUs share.
const (
	maxBlockSize       = 1024
	maxBlockDepth      = 64
	maxGridHeight      = 65535 // and depth
	defaultSharedBytes = 48 << 10
)

// code implements backend.Code. It is for one architecture.
type code struct {
	images []image

	mutex    sync.Mutex // held to replace bindings
	bindings atomic.Pointer[[]binding]
}

// image is one CUBIN.
type image struct {
	key     toolchain.Key
	cubin   []byte
	kernels []string
}

// binding is code as loaded in one context.
type binding struct {
	context *contextState
	kernels map[string]*kernel
}

type module struct {
	handle  uintptr
	kernels map[string]*kernel
}

type kernel struct {
	handle      uintptr
	maxThreads  int64 // in a block, given its registers
	sharedBytes atomic.Int64
}

func (provider) CheckLaunch(gpu *plan.GPU, launch *backend.Launch) error {
	threads := launch.Threads
	switch {
	case slices.Max(threads[:]) > maxBlockSize || launch.BlockSize() > maxBlockSize || threads[2] > maxBlockDepth:
		return fmt.Errorf("the GPU schedule of %s needs blocks of %d x %d x %d threads, but CUDA allows %d in all and %d "+
			"in the third dimension; use smaller gpu_threads or gpu_tile extents",
			launch.Label, threads[0], threads[1], threads[2], maxBlockSize, maxBlockDepth)
	case launch.SharedBytes > int64(gpu.MaxSharedBytes):
		return fmt.Errorf("the GPU schedule of %s needs %d bytes of shared memory for each block, but this GPU has %d; "+
			"use smaller tiles, or compute fewer stages inside the block", launch.Label, launch.SharedBytes, gpu.MaxSharedBytes)
	case slices.Max(launch.Grid[:]) > math.MaxInt32:
		return fmt.Errorf("the GPU schedule of %s needs a grid of %v blocks, but each extent must fit 32 bits; "+
			"use larger tiles", launch.Label, launch.Grid)
	}
	return nil
}

func (s *session) Load(loadable backend.Code, largest []backend.Launch) (err error) {
	c := loadable.(*code)
	if s.kernels = c.boundIn(s.context); s.kernels == nil {
		if s.kernels, err = s.bind(c); err != nil {
			return err
		}
	}
	for i := range largest {
		launch := &largest[i]
		k := s.kernels[launch.Kernel]
		if launch.BlockSize() > k.maxThreads {
			return fmt.Errorf("the GPU schedule of %s needs blocks of %d threads, but its registers leave room for %d; "+
				"use smaller blocks, or unroll less", launch.Label, launch.BlockSize(), k.maxThreads)
		}
		if launch.SharedBytes > k.sharedBytes.Load() {
			if err := s.allowSharedMemory(k, launch.SharedBytes); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) allowSharedMemory(k *kernel, bytes int64) error {
	s.context.mutex.Lock()
	defer s.context.mutex.Unlock()
	bytes = max(bytes, k.sharedBytes.Load())
	err := s.call(cuFuncSetAttribute, k.handle, functionMaxDynamicShared, uintptr(bytes))
	if err == nil {
		k.sharedBytes.Store(bytes)
	}
	return err
}

func (c *code) boundIn(context *contextState) map[string]*kernel {
	for _, b := range *c.bindings.Load() {
		if b.context == context {
			return b.kernels
		}
	}
	return nil
}

func (s *session) bind(c *code) (map[string]*kernel, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if kernels := c.boundIn(s.context); kernels != nil {
		return kernels, nil
	}
	kernels := map[string]*kernel{}
	for i := range c.images {
		if err := s.despiteCapture(func() error { return s.loadImage(&c.images[i], kernels) }); err != nil {
			return nil, err
		}
	}
	bindings := slices.DeleteFunc(slices.Clone(*c.bindings.Load()), func(b binding) bool {
		return b.context.retired.Load()
	})
	c.bindings.Store(new(append(bindings, binding{s.context, kernels})))
	return kernels, nil
}

// loadImage adds an image's kernels to those given. Equal images share a module.
func (s *session) loadImage(from *image, kernels map[string]*kernel) (err error) {
	s.context.mutex.Lock()
	defer s.context.mutex.Unlock()
	m := s.context.modules[from.key]
	if m == nil {
		if m, err = s.loadModule(from); err != nil {
			return err
		}
		s.context.modules[from.key] = m
	}
	for name, k := range m.kernels {
		kernels[name] = k
	}
	return nil
}

func (s *session) loadModule(from *image) (*module, error) {
	var pins goruntime.Pinner
	defer pins.Unpin()
	handle, err := s.query(cuModuleLoadData, native.Out, native.Pin(&pins, &from.cubin[0]))
	if err != nil {
		return nil, err
	}
	m := &module{handle, map[string]*kernel{}}
	for _, name := range from.kernels {
		function, err := s.query(cuModuleGetFunction, native.Out, handle, native.PinString(&pins, name))
		var maxThreads int
		if err == nil {
			maxThreads, err = s.integer(cuFuncGetAttribute, native.Out, functionMaxThreads, function)
		}
		if err != nil {
			return nil, errors.Join(err, s.call(cuModuleUnload, handle))
		}
		m.kernels[name] = &kernel{handle: function, maxThreads: int64(maxThreads)}
		m.kernels[name].sharedBytes.Store(defaultSharedBytes)
	}
	return m, nil
}

// gridOrigin is what every kernel takes after the plan's arguments: the y and z of its first block.
type gridOrigin [2]uint64

// Launch cuts a grid that is too tall or deep into pieces, and tells each where it starts.
func (s *session) Launch(launch *backend.Launch, args []uint64) error {
	s.values, s.addresses = append(append(s.values[:0], args...), new(gridOrigin)[:]...), s.addresses[:0]
	origin := (*gridOrigin)(s.values[len(args):])
	for i := range s.values {
		s.addresses = append(s.addresses, uintptr(unsafe.Pointer(&s.values[i])))
	}
	function, grid, threads := s.kernels[launch.Kernel].handle, &launch.Grid, &launch.Threads
	for z := int64(0); z < grid[2]; z += maxGridHeight {
		for y := int64(0); y < grid[1]; y += maxGridHeight {
			*origin = gridOrigin{uint64(y), uint64(z)}
			err := s.call(cuLaunchKernel, function,
				uintptr(grid[0]), uintptr(min(grid[1]-y, maxGridHeight)), uintptr(min(grid[2]-z, maxGridHeight)),
				uintptr(threads[0]), uintptr(threads[1]), uintptr(threads[2]),
				uintptr(launch.SharedBytes), s.stream, uintptr(unsafe.Pointer(&s.addresses[0])), 0)
			if err != nil {
				return fmt.Errorf("could not launch %s: %w", launch.Label, err)
			}
		}
	}
	return nil
}
