package runtime

import (
	"fmt"
	"math"
	"sync"

	"halgo/internal/host"
)

// DefaultDoParFor runs the iterations on halgo's thread pool, and returns the first error.
func DefaultDoParFor(_ *Call, task Task, min, extent int) error {
	if min < math.MinInt32 || extent > math.MaxInt32 || min > math.MaxInt32-max(extent, 0)+1 {
		return fmt.Errorf("a parallel loop of %d iterations from %d does not fit 32 bits", extent, min)
	}
	var first error
	var once sync.Once
	host.RunOnPool(func(index int) bool {
		err := guard("do_par_for", func() error { return task(index) })
		if err != nil {
			once.Do(func() { first = err })
		}
		return err == nil
	}, min, max(extent, 0))
	return unwrapHandlerError(first)
}

// DefaultDoTask runs the task.
func DefaultDoTask(_ *Call, task Task, index int) error { return task(index) }

// parallelFor runs a kernel's loop through the handlers.
func (c *Call) parallelFor(body func(index int) bool, min, extent int) error {
	if extent <= 0 {
		return nil
	}
	iteration := func(index int) error {
		if c.stopped() || !body(index) {
			return c.stopReason()
		}
		return nil
	}
	if doTask := c.handlers.DoTask; doTask != nil {
		direct := iteration
		iteration = func(index int) error {
			return c.lend("do_task", direct, index, 1, func(task Task) error { return doTask(c, task, index) })
		}
	}
	doParFor := c.handlers.DoParFor
	if doParFor == nil {
		doParFor = DefaultDoParFor
	}
	return c.lend("do_par_for", iteration, min, extent, func(task Task) error { return doParFor(c, task, min, extent) })
}

// lend lets a handler run iterations, and holds it to running each exactly once, in time. They use
// the stack of the kernel that waits here, so one that ran later would corrupt memory.
func (c *Call) lend(name string, iteration Task, min, extent int, handler func(Task) error) error {
	var (
		mutex   sync.Mutex
		running sync.WaitGroup
		over    bool
		count   int
		started = make([]uint64, (extent+63)/64)
	)
	admit := func(index int) (err error) {
		mutex.Lock()
		defer mutex.Unlock()
		switch offset := index - min; {
		case over:
			return fmt.Errorf("a task was run after its %s handler had returned", name)
		case offset < 0 || offset >= extent:
			err = fmt.Errorf("the %s handler ran iteration %d, which is outside [%d, %d]", name, index, min, min+extent-1)
		case started[offset/64]>>(offset%64)&1 != 0:
			err = fmt.Errorf("the %s handler ran iteration %d twice", name, index)
		default:
			started[offset/64] |= 1 << (offset % 64)
			count++
			running.Add(1)
		}
		c.fail(err)
		return err
	}
	c.fail(guard(name, func() error {
		return handler(func(index int) error {
			if err := admit(index); err != nil {
				return err
			}
			defer running.Done()
			err := iteration(index)
			c.fail(err)
			return unwrapHandlerError(err)
		})
	}))
	mutex.Lock()
	over = true
	mutex.Unlock()
	running.Wait()
	switch {
	case c.stopped():
		return c.stopReason()
	case count < extent:
		return fmt.Errorf("the %s handler returned after running %d of %d iterations; it must run them all",
			name, count, extent)
	}
	return nil
}
