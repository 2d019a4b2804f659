package lower

import (
	"fmt"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

// Sizes, lays out and places allocations.

// Limits on private memory, in bytes.
const (
	largestStackBuffer = 32 << 10
	largestLocalBuffer = 16 << 10 // in a GPU thread
)

// storage is the memory of an argument, or of one realization of a function.
type storage struct {
	name    string
	buffers []*ir.Buffer // one for each tuple element
	dims    []dimLayout

	param    *def.Param // of an argument
	role     string     // "Input" or "Output"
	traced   bool
	bindings []plan.DimBinding

	owner                *function
	computedAt, storedAt *site
	size                 *ir.Expr // in elements, an int64
	racers               *racers  // nil unless some stage's iterations write one element at once

	// For a GPU block's storage that needs no barriers but its own, if any.
	registers map[int64]int64 // each thread's, by what its offsets have beyond the thread's own part
	isRing    bool            // its last dimension counts the slots of a prefetch
}

// dimLayout places one dimension. All but min are values that the host can compute, which lets
// allocations be hoisted and shared memory be sized before a launch.
type dimLayout struct {
	min, extent *ir.Expr
	stride      *ir.Expr // an int64
	fold        *ir.Expr // if set, coordinates wrap at this extent
}

func (d dimLayout) interval() arith.Interval { return arith.Counting(d.min, d.extent) }

func (st *storage) requireBounded(region box) {
	if st.owner != nil {
		region.requireBounded(st.owner.String())
	}
	region.requireBounded(fmt.Sprintf("Buffer %q", st.name))
}

// newStorage is the memory for f, which is computed at s.
func (s *site) newStorage(f *function) *storage {
	st := &storage{name: f.Title(), owner: f, computedAt: s, storedAt: s}
	if f.isOutput {
		// Each element keeps its own storage, with the strides of its argument.
		st.buffers = ir.Map(f.Outputs, func(param *def.Param) *ir.Buffer { return s.externals[param].buffers[0] })
		return st
	}
	st.storedAt, st.dims = s.outerSite(f, f.StoreAt), make([]dimLayout, len(f.Args))
	for _, t := range f.Types {
		buffer := s.pool.Buffer(f.Title(), t, ir.Heap)
		buffer.Alignment = 16
		st.buffers, s.storages[buffer] = append(st.buffers, buffer), st
	}
	return st
}

// register has the storage sized as soon as its site has seen all that touches it.
func (st *storage) register() {
	if !st.owner.isOutput {
		st.storedAt.pending = append(st.storedAt.pending, st)
	}
}

// allocatePending lays out the storage that only body uses, and takes it out of touched.
func (s *site) allocatePending(body ir.Stmt, touched footprint) ir.Stmt {
	for _, st := range s.pending {
		region, ok := touched[st]
		if !ok {
			continue
		}
		delete(touched, st)
		st.requireBounded(region)
		s.layOut(st, region)
		if st.computedAt != s {
			s.storedOnly = append(s.storedOnly, st)
		}
		body = s.traceRealization(st.owner, region, body)
		if home := s.allocationSite(st); home != s {
			home.hoisted = append(home.hoisted, st)
		} else {
			body = st.allocate(body)
		}
	}
	s.pending = nil
	return body
}

func (st *storage) allocate(body ir.Stmt) ir.Stmt {
	for _, buffer := range st.buffers {
		if count, constant := st.size.AsInt(); constant {
			buffer.Elements = int(count)
		}
		body = &ir.Allocate{Buffer: buffer, Size: st.size, Body: body}
	}
	return body
}

func (s *site) layOut(st *storage, region box) {
	f := st.owner
	st.size = ir.Number(ir.Int64, 1)
	for position, d := range f.Order {
		dim, label := &st.dims[d], f.Name+"."+f.Args[d].Name
		dim.min, dim.extent = region[d].Min, dim.fold
		if s.nest == nil {
			dim.min = s.name(label+".first", dim.min)
		}
		if dim.fold == nil {
			dim.extent = s.storageExtent(f, d, region[d].Extent())
		}
		dim.extent = s.name(label+".stored", dim.extent)
		padded := dim.extent
		if alignment := f.Dims[d].StorageAlignment; alignment != nil {
			s.checkPositive(s.parameterExpr(alignment), fmt.Sprintf("The storage alignment of %s in %v", f.Args[d].Name, f))
			padded = roundUp(padded, s.parameterExpr(alignment))
		} else if position == 0 && len(f.Order) > 1 && arith.UpperBound(padded) > 256 {
			padded = rowPitch(padded)
		}
		isShared := s.nest != nil && s.loop != nil && s.loop.Kind == ir.GPUBlock
		if isShared && position == 2 && f.Dims[f.Order[1]].StorageAlignment == nil {
			st.size = s.planePitch(st.size, slices.Min(ir.Map(f.Types, ir.Type.Bytes)))
		}
		dim.stride = st.size
		st.size = s.name(label+".size", s.checkedProduct(f, st.size, arith.Cast(ir.Int64, s.name(label+".padded", padded))))
	}
}

// rowPitch pads a long row so that the next starts on a vector, an odd number of vectors on: rows a
// large power of two apart contend for the same cache sets.
func rowPitch(extent *ir.Expr) *ir.Expr {
	return arith.Plus(roundUp(arith.Plus(extent, 16), ir.Int(32)), -16)
}

// planePitch puts planes of shared memory an odd number of wide accesses apart, so that the threads of a warp
// can read the same place in different planes from different banks.
func (l *lowering) planePitch(elements *ir.Expr, bytes int) *ir.Expr {
	wide := int64(plan.MaxAlignment / bytes)
	if count, ok := elements.AsInt(); ok && count%(2*wide) == 0 && count >= 16*wide && l.Retry&ir.RetryUnpadded == 0 {
		l.padsPlanes = true
		return arith.Plus(elements, wide)
	}
	return elements
}

func (s *site) checkedProduct(f *function, size, extent *ir.Expr) *ir.Expr {
	a, constantSize := size.AsInt()
	if b, ok := extent.AsInt(); ok && constantSize && float64(a)*float64(b) > 1<<56 {
		fail("%v needs more than 2^56 elements of storage. Limit the indices at which it is called with clamp().", f)
	}
	return arith.Mul(size, extent)
}

func (s *site) storageExtent(f *function, d int, needed *ir.Expr) *ir.Expr {
	extent := s.largest(needed)
	if extent == nil {
		box{{}}.requireBounded(f.String())
	}
	if f.Dims[d].StorageExtent == nil {
		return arith.Max(extent, ir.Int(1))
	}
	declared := s.parameterExpr(f.Dims[d].StorageExtent)
	s.check(arith.LE(extent, declared), ir.RetryGuarded, "The explicit allocation bound (", declared,
		fmt.Sprintf(") of dimension %s of %s is too small to store the required region (", f.Args[d].Name, f.Title()), extent,
		"). Raise it.")
	return declared
}

// allocationSite chooses the kind of memory, and lifts what comes from the heap out of serial
// loops. Mapping GPU loops later moves to shared memory what several threads use.
func (s *site) allocationSite(st *storage) *site {
	f := st.owner
	home, limit := s.outerSite(f, f.HoistAt), int64(largestStackBuffer)
	if s.isOnGPU() {
		limit = largestLocalBuffer
	} else if f.Memory == def.MemoryGPUShared {
		fail("%v is stored in GPU shared memory, but not inside a GPU block loop. Compute it at a gpu_blocks variable.", f)
	}
	count, constant := st.size.AsInt()
	if f.Memory == def.MemoryRegister && !constant {
		fail("%v is stored in registers, but its size is not a constant. Give it a bound() or bound_extent(), or "+
			"compute it inside a split.", f)
	}
	if s.nest != nil && f.Memory != def.MemoryHeap && constant &&
		!slices.ContainsFunc(f.Types, func(t ir.Type) bool { return count*int64(t.Bytes()) > limit }) {
		for _, buffer := range st.buffers {
			buffer.Memory = ir.Stack
		}
		return home
	}
	for !s.isOnGPU() && home.nest != nil && (home.loop == nil || isSequential(home.loop.Kind)) {
		home = home.parent
	}
	return home
}

func (s *site) isOnGPU() bool {
	return s.nest != nil && (s.loop != nil && isGPU(s.loop.Kind) || s.parent.isOnGPU())
}
