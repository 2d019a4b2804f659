package cuda

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"halgo/internal/backend"
	"halgo/internal/plan"
)

// The limits that all supported GPUs share.
const (
	maxBlockSize       = 1024
	maxBlockDepth      = 64
	maxGridHeight      = 65535 // and depth
	defaultSharedBytes = 48 << 10
)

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
	b := c.boundIn(s.context)
	if b == nil {
		if b, err = s.bind(c); err != nil {
			return err
		}
	}
	if s.kernels = b.kernels; !b.isCaptured.Load() {
		if capturing, err := s.Capturing(); err != nil {
			return err
		} else if capturing {
			b.isCaptured.Store(true)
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
