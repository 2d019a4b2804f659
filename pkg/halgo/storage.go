package halgo

import (
	"halgo/internal/def"
	"halgo/internal/ir"
)

// MemoryType is where a Func is stored.
type MemoryType = def.MemoryType

// The kinds of memory.
const (
	MemoryAuto      = def.MemoryAuto
	MemoryHeap      = def.MemoryHeap
	MemoryStack     = def.MemoryStack
	MemoryRegister  = def.MemoryRegister
	MemoryGPUShared = def.MemoryGPUShared
)

// arrange applies a directive to f as a whole. Operands arrive converted, and may be undefined.
func (f Func) arrange(directive func([]*ir.Expr) error, operands ...any) Func {
	nodes, err := convertAll(operands, optionalNode)
	change(f.fn, err, func() error { return directive(nodes) })
	return f
}

// ComputeAt computes what is needed of f in each iteration of level.
func (f Func) ComputeAt(level LoopLevel) Func {
	return f.arrange(func([]*ir.Expr) error { return f.fn.SetComputeAt(level.level) })
}

// ComputeRoot is ComputeAt(Root).
func (f Func) ComputeRoot() Func { return f.ComputeAt(Root) }

// StoreAt keeps the values of f through each iteration of level, so that they are reused.
func (f Func) StoreAt(level LoopLevel) Func {
	return f.arrange(func([]*ir.Expr) error { return f.fn.SetStoreAt(level.level) })
}

// HoistStorage allocates f at level, without reusing its values.
func (f Func) HoistStorage(level LoopLevel) Func {
	return f.arrange(func([]*ir.Expr) error { return f.fn.SetHoistAt(level.level) })
}

// StoreIn chooses the memory that holds f.
func (f Func) StoreIn(memory MemoryType) Func {
	return f.arrange(func([]*ir.Expr) error { return f.fn.StoreIn(memory) })
}

// GPUPrefetch has a GPU block compute f, into shared memory, some turns of its loop before they read it.
func (f Func) GPUPrefetch(turns int) Func {
	return f.arrange(func([]*ir.Expr) error { return f.fn.GPUPrefetch(turns) })
}

// GPUTensorCores lets the updates of f that sum products run on tensor cores, where their loops fit those.
func (f Func) GPUTensorCores() Func {
	return f.arrange(func([]*ir.Expr) error { return f.fn.GPUTensorCores() })
}

// Memoize allows f to be kept between calls with equal parameters.
func (f Func) Memoize() Func { return f.arrange(func([]*ir.Expr) error { return f.fn.SetMemoize() }) }

// Bound fixes the region computed along v. A nil minimum fixes only the extent.
func (f Func) Bound(v Var, low, extent any) Func {
	return f.arrange(func(n []*ir.Expr) error { return f.fn.Bound(v.loopVar(), n[0], n[1]) }, low, extent)
}

// SetEstimate gives the typical bounds of an output along v.
func (f Func) SetEstimate(v Var, low, extent any) Func {
	return f.arrange(func(n []*ir.Expr) error { return f.fn.SetEstimate(v.loopVar(), n[0], n[1]) }, low, extent)
}

// AlignBounds widens the region computed along v until its extent is a multiple of modulus and its
// minimum leaves the given remainder. A nil remainder leaves the minimum alone.
func (f Func) AlignBounds(v Var, modulus, remainder any) Func {
	return f.arrange(func(n []*ir.Expr) error { return f.fn.AlignBounds(v.loopVar(), n[0], n[1]) }, modulus, remainder)
}

// BoundStorage fixes the extent allocated along v.
func (f Func) BoundStorage(v Var, extent any) Func {
	return f.arrange(func(n []*ir.Expr) error { return f.fn.BoundStorage(v.loopVar(), n[0]) }, extent)
}

// AlignStorage rounds the extent allocated along v up to a multiple of alignment.
func (f Func) AlignStorage(v Var, alignment any) Func {
	return f.arrange(func(n []*ir.Expr) error { return f.fn.AlignStorage(v.loopVar(), n[0]) }, alignment)
}

// FoldStorage stores v in a circular buffer of the given extent.
func (f Func) FoldStorage(v Var, extent any) Func {
	return f.arrange(func(n []*ir.Expr) error { return f.fn.FoldStorage(v.loopVar(), n[0]) }, extent)
}

// ReorderStorage arranges the given dimensions in memory, innermost first.
func (f Func) ReorderStorage(vars ...Var) Func {
	return f.arrange(func([]*ir.Expr) error { return f.fn.ReorderStorage(ir.Map(vars, Var.loopVar)...) })
}

// TraceLoads reports every read of f.
func (f Func) TraceLoads() Func {
	return f.arrange(func([]*ir.Expr) error { f.fn.Trace.Loads = true; return nil })
}

// TraceStores reports every write of f.
func (f Func) TraceStores() Func {
	return f.arrange(func([]*ir.Expr) error { f.fn.Trace.Stores = true; return nil })
}

// TraceRealizations reports where f is allocated, produced and consumed.
func (f Func) TraceRealizations() Func {
	return f.arrange(func([]*ir.Expr) error { f.fn.Trace.Realizations = true; return nil })
}

// AddTraceTag reports tag at the start of a traced pipeline.
func (f Func) AddTraceTag(tag string) Func {
	return f.arrange(func([]*ir.Expr) error { f.fn.Trace.Tags = append(f.fn.Trace.Tags, tag); return nil })
}
