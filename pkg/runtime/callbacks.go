package runtime

import (
	"unsafe"

	"halgo/internal/host"
	"halgo/internal/steps"
)

// callbacks is a Call as the packages below this one see it, which keeps these methods out of the public type.
type callbacks Call

var (
	_ host.Owner = (*callbacks)(nil)
	_ steps.Call = (*callbacks)(nil)
)

func (c *Call) callbacks() *callbacks { return (*callbacks)(c) }

func (b *callbacks) Allocate(bytes int64) uintptr {
	c := (*Call)(b)
	address, err := c.allocateHost(bytes)
	c.fail(err)
	return address
}

func (b *callbacks) Release(address uintptr) {
	c := (*Call)(b)
	c.fail(c.releaseHost(address))
}

func (b *callbacks) ParallelFor(body func(index int) bool, min, extent int) bool {
	c := (*Call)(b)
	return !c.fail(c.parallelFor(body, min, extent))
}

func (b *callbacks) Event(site int, operands *uint64) bool {
	c, at := (*Call)(b), &b.sites[site]
	return !c.fail(c.report(at, unsafe.Slice(operands, len(at.Operands))))
}

func (b *callbacks) Scalar(arg int) uint64 { return b.args[arg].Data }

func (b *callbacks) Dims(arg int) []Dim { return b.args[arg].dims() }

func (b *callbacks) Stopped() error {
	if c := (*Call)(b); c.stopped() {
		return c.stopReason()
	}
	return nil
}

func (*callbacks) CheckAllocation(bytes int64) error { return CheckAllocation(bytes) }

func (*callbacks) FindExtern(name string) (uintptr, error) { return findExtern(name) }
