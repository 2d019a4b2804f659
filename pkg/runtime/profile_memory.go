package runtime

import (
	"errors"
	"slices"
	"sync"

	"halgo/internal/ir"
	"halgo/internal/unwind"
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

// countBytes goes through the plan for what each stage moves and allocates, and returns the peak.
func (p *profiler) countBytes(c *Call, r *resolution) (peak int64, err error) {
	type buffer struct {
		bytes  int64
		isLive bool
		users  []*profiledStage
	}
	buffers := make([]buffer, r.program.slotCount)
	touched, err := touchedBytes(c, r)
	for i, bytes := range touched {
		buffers[i] = buffer{bytes: bytes, isLive: true}
	}
	var live int64
	count := func(s step) error {
		switch s.kind {
		case allocate:
			buffers[s.index] = buffer{bytes: s.bytes}
		case release:
			if buffers[s.index].isLive {
				live -= buffers[s.index].bytes
			}
		case runOnCPU, runOnDevice, callExtern:
			stage, allocated := p.stages[keyOf(&s)], int64(0)
			for i, o := range s.operands {
				b := &buffers[o.slot]
				if !b.isLive {
					b.isLive, allocated = true, allocated+b.bytes
				}
				if stage == nil || slices.Contains(b.users, stage) {
					continue
				}
				if b.users = append(b.users, stage); o.write {
					stage.WrittenBytes += b.bytes
				}
				if !o.write || s.kind != callExtern && r.program.Kernels[s.index].Buffers[i].Read {
					stage.ReadBytes += b.bytes
				}
			}
			live += allocated
			if peak = max(peak, live); stage != nil { // one that is memoized may never have run
				stage.MemoryBytes, stage.LocalBytes = max(stage.MemoryBytes, allocated), max(stage.LocalBytes, localBytes(&s, r))
				peak = max(peak, live+stage.heapBytes)
			}
		}
		return nil
	}
	if r.streamed {
		err = errors.Join(err, walkPlan(c, r.program, count))
	}
	for _, s := range r.steps {
		err = errors.Join(err, count(s))
	}
	return peak, err
}

// touchedBytes is the size of the region that the call uses of each argument.
func touchedBytes(c *Call, r *resolution) (sizes []int64, err error) {
	defer unwind.Catch(&err)
	v := newEvaluator(r.program, c.args)
	v.bindLeadingLets(r.program.Host)
	for i, binding := range r.program.Args {
		bytes := int64(c.args[i].Type.Bytes())
		for d, dim := range binding.Dims {
			if actual := c.args[i].dims()[d]; dim.TouchedMin != nil && actual.Stride != 0 {
				bytes *= min(max(v.integer(dim.TouchedMax)-v.integer(dim.TouchedMin)+1, 0), actual.Extent)
			}
		}
		sizes = append(sizes, bytes)
	}
	return sizes, nil
}

func localBytes(s *step, r *resolution) int64 {
	switch s.kind {
	case runOnDevice:
		return s.launch.SharedBytes
	case runOnCPU:
		return stackBytes(r.program.Kernels[s.index].Body)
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
