// Package workcount counts the arithmetic of a lowered kernel, and says how long a machine must take for that.
//
//	scopes.go  gives each operation to the loop or branch in which it is computed
//	sample.go  finds how often those run, by following random iterations
//	limits.go  turns counts and a machine's rates into least times
package workcount

import (
	"halgo/internal/backend"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

// Work is what some launches of a kernel do, in all their threads and lanes.
type Work struct {
	Launches float64
	// Operations counts those on values, each function as one. Loads, stores and integer coordinates are free.
	Operations float64
	// Slots weighs those by their least cost, in float32 multiply-adds.
	Slots float64
	// AccessedBytes is that of every load and store, but for those of the stack and of shared memory.
	AccessedBytes float64
	// Waits counts the turns of long loops that wait for the turn before, in float additions. Lanes wait together.
	Waits float64
	// Threads is the GPU threads or CPU tasks of each launch, summed.
	Threads float64
	// Forks is how often a CPU kernel hands a loop to other threads.
	Forks float64
	// IsOpen says that data decide the length of some loop, which is counted as one turn.
	IsOpen bool
}

// Add includes more launches.
func (w *Work) Add(more Work) {
	w.Launches, w.Threads, w.IsOpen = w.Launches+more.Launches, w.Threads+more.Threads, w.IsOpen || more.IsOpen
	w.addTimes(more, 1)
}

// addTimes adds the counts that grow with the turns of a loop.
func (w *Work) addTimes(part Work, times float64) {
	w.Operations, w.Slots = w.Operations+times*part.Operations, w.Slots+times*part.Slots
	w.Waits, w.Forks = w.Waits+times*part.Waits, w.Forks+times*part.Forks
	w.AccessedBytes += times * part.AccessedBytes
}

// Counter counts the launches of one kernel.
type Counter struct {
	kernel *ir.Kernel
	root   *scope
	lets   map[*ir.Expr]*ir.Expr
}

// NewCounter needs a GPU only for a CUDA kernel.
func NewCounter(kernel *ir.Kernel, gpu *plan.GPU) *Counter {
	if kernel.CUDA == nil {
		gpu = nil
	}
	b := newBuilder(kernel, gpu)
	b.visit(kernel.Body)
	return &Counter{kernel, b.stack[0], b.lets}
}

// Count takes the kernel's scalars, as ir.Value.Stored gives them, and a CUDA kernel's launch. It is exact if all the
// turns of each loop are alike, and otherwise a good estimate.
func (c *Counter) Count(scalars []uint64, launch *backend.Launch) Work {
	const samples = 256
	s := newSampler(c.lets)
	total, copies := Work{Launches: 1, Threads: 1}, 1.0
	if launch != nil {
		copies = float64(launch.BlockSize()) * float64(launch.Grid[0]) * float64(launch.Grid[1]) * float64(launch.Grid[2])
	}
	for range samples {
		clear(s.known)
		for i, scalar := range c.kernel.Scalars {
			s.known[scalar] = outcome{ir.FromStored(scalar.Type, scalars[i]), true}
		}
		if cuda := c.kernel.CUDA; cuda != nil {
			for d := range launch.Grid {
				s.pick(cuda.BlockIndex[d], 0, launch.Grid[d])
				s.pick(cuda.ThreadIndex[d], 0, launch.Threads[d])
			}
		}
		one := s.follow(c.root)
		total.addTimes(one, copies/samples)
		total.Threads, total.IsOpen = max(total.Threads, copies*one.Threads), total.IsOpen || one.IsOpen
	}
	return total
}
