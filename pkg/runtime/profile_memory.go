package runtime

import (
	"errors"
	"slices"
	"sync"

	"halgo/internal/ir"
	"halgo/internal/steps"
)

// meterHeap finds the most host memory that a launch holds at once.
func (c *Call) meterHeap(launch func() error) (peak int64, err error) {
	malloc, free := c.handlers.Malloc, c.handlers.Free
	defer func() {
		c.handlers.Malloc, c.handlers.Free = malloc, free
		c.route()
	}()
	var mutex sync.Mutex
	var held int64
	sizes := map[uintptr]int64{}
	allocate, release := malloc, free
	if allocate == nil {
		allocate = DefaultMalloc
	}
	if release == nil {
		release = DefaultFree
	}
	c.handlers.Malloc = func(c *Call, size int64) (uintptr, error) {
		address, err := allocate(c, size)
		mutex.Lock()
		defer mutex.Unlock()
		sizes[address], held = size, held+size
		peak = max(peak, held)
		return address, err
	}
	c.handlers.Free = func(c *Call, address uintptr) error {
		mutex.Lock()
		held -= sizes[address]
		mutex.Unlock()
		return release(c, address)
	}
	c.route()
	err = launch()
	return peak, err
}

// countBytes goes through the plan for what each stage moves, computes and allocates, and returns the peak.
func (p *profiler) countBytes(c *Call, r *resolution) (peak int64, err error) {
	type buffer struct {
		bytes  int64
		isLive bool
		users  []*profiledStage
	}
	buffers := make([]buffer, r.program.SlotCount)
	touched, err := touchedBytes(c, r)
	for i, bytes := range touched {
		buffers[i] = buffer{bytes: bytes, isLive: true}
	}
	var live int64
	count := func(s steps.Step) error {
		switch s.Kind {
		case steps.Allocate:
			buffers[s.Index] = buffer{bytes: s.Bytes}
		case steps.Release:
			if buffers[s.Index].isLive {
				live -= buffers[s.Index].bytes
			}
		case steps.RunOnCPU, steps.RunOnDevice, steps.CallExtern:
			stage, allocated := p.stages[keyOf(&s)], int64(0)
			for i, o := range s.Operands {
				b := &buffers[o.Slot]
				if !b.isLive {
					b.isLive, allocated = true, allocated+b.bytes
				}
				if stage == nil || slices.Contains(b.users, stage) {
					continue
				}
				if b.users = append(b.users, stage); o.Write {
					stage.WrittenBytes += b.bytes
				}
				if !o.Write || s.Kind != steps.CallExtern && r.program.Kernels[s.Index].Buffers[i].Read {
					stage.ReadBytes += b.bytes
				}
			}
			if stage != nil && stage.Launches > 0 && s.Kind != steps.CallExtern {
				stage.countWork(c, &s, r)
			}
			live += allocated
			if peak = max(peak, live); stage != nil { // one that is memoized may never have run
				stage.MemoryBytes, stage.LocalBytes = max(stage.MemoryBytes, allocated), max(stage.LocalBytes, localBytes(&s, r))
				peak = max(peak, live+stage.heapBytes)
			}
		}
		return nil
	}
	if r.Streamed {
		err = errors.Join(err, r.program.Walk(c.callbacks(), count))
	}
	for _, s := range r.Steps {
		err = errors.Join(err, count(s))
	}
	return peak, err
}

// touchedBytes is the size of the region that the call uses of each argument.
func touchedBytes(c *Call, r *resolution) (sizes []int64, err error) {
	regions, err := r.program.Regions(c.callbacks())
	if err != nil {
		return nil, err
	}
	for i, binding := range r.program.Args {
		bytes := int64(c.args[i].Type.Bytes())
		for d, dim := range binding.Dims {
			if actual := c.args[i].dims()[d]; dim.TouchedMin != nil && actual.Stride != 0 {
				low, high, err := regions.Touched(dim)
				if err != nil {
					return nil, err
				}
				bytes *= min(max(high-low+1, 0), actual.Extent)
			}
		}
		sizes = append(sizes, bytes)
	}
	return sizes, nil
}

func localBytes(s *steps.Step, r *resolution) int64 {
	switch s.Kind {
	case steps.RunOnDevice:
		return s.Launch.SharedBytes
	case steps.RunOnCPU:
		return stackBytes(r.program.Kernels[s.Index].Body)
	}
	return 0
}

func stackBytes(s ir.Stmt) (deepest int64) {
	ir.Children(s, nil, func(inner ir.Stmt) { deepest = max(deepest, stackBytes(inner)) })
	if a, ok := s.(*ir.Allocate); ok && a.Buffer.Memory == ir.Stack {
		count, _ := a.Size.AsInt()
		deepest += count * int64(a.Buffer.Type.Bytes())
	}
	return deepest
}
