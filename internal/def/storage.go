package def

import (
	"cmp"
	"slices"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// The directives that say where a Func is computed, and how it is stored.

// directed records that a directive was applied, unless it failed.
func (f *Func) directed(err error) error {
	f.Directed = f.Directed || err == nil
	return err
}

func (f *Func) setLevel(slot *LoopLevel, level LoopLevel) error {
	if level.Kind == AtLoop && level.Func == nil {
		return lang.Errorf("In schedule for %s, a LoopLevel must name a Func.", f)
	}
	*slot = level
	return f.directed(nil)
}

// SetComputeAt sets where f is computed.
func (f *Func) SetComputeAt(level LoopLevel) error {
	err := f.setLevel(&f.ComputeAt, level)
	f.IsPlaced = f.IsPlaced || err == nil
	return err
}

// SetStoreAt sets where f is stored.
func (f *Func) SetStoreAt(level LoopLevel) error { return f.setLevel(&f.StoreAt, level) }

// SetHoistAt sets where f is allocated.
func (f *Func) SetHoistAt(level LoopLevel) error { return f.setLevel(&f.HoistAt, level) }

// StoreIn chooses the memory that holds f.
func (f *Func) StoreIn(memory MemoryType) error {
	if memory > MemoryGPUShared {
		return lang.Errorf("In schedule for %s, %d is not a kind of memory that halgo supports.", f, memory)
	}
	f.Memory = memory
	return f.directed(nil)
}

// mostPrefetch bounds the turns of GPUPrefetch.
const mostPrefetch = 7

// GPUPrefetch has a GPU block compute f some turns of its loop before they read it, and copy in the background.
func (f *Func) GPUPrefetch(turns int) error {
	if turns < 0 || turns > mostPrefetch {
		return lang.Errorf("In schedule for %s, gpu_prefetch() takes from 0 to %d turns, not %d.", f, mostPrefetch, turns)
	}
	f.Slots = turns + 1
	return f.directed(nil)
}

// GPUTensorCores lets the updates of f that sum products run on tensor cores, where their loops fit those.
func (f *Func) GPUTensorCores() error {
	reduces := func(s *Stage) bool { return len(s.Domain) > 0 }
	if !slices.ContainsFunc(f.Stages, reduces) ||
		slices.ContainsFunc(f.Stages, func(s *Stage) bool { return reduces(s) && s.MatrixProduct() == nil }) {
		return lang.Errorf("In schedule for %s, gpu_tensor_cores() needs reductions that each sum products of two "+
			"float16s, two bfloat16s or two results of tf32(), or in int32 of two 8-bit integers.", f)
	}
	f.TensorCores, f.Frozen = true, true // a later update might have other factors
	return f.directed(nil)
}

// SetMemoize allows f to be kept between calls.
func (f *Func) SetMemoize() error {
	f.Memoize = true
	return f.directed(nil)
}

// onDim applies a directive, whose size must be positive, to the dimension v.
func (f *Func) onDim(directive string, v Var, size *ir.Expr, assignments func(*Dim) []assignment) error {
	at := slices.Index(f.Args, v)
	if at < 0 {
		if strings.Contains(directive, "storage") {
			return lang.Errorf("In schedule for %s, could not find var %s to %s.", f, v, directive)
		}
		return lang.Errorf("Can't %s variable %s of function %s because %s is not one of the pure variables of %s.",
			directive, v, f, v, f)
	}
	subject := lang.Errorf("In schedule for %s, the size given to %s %s", f, directive, v).Error()
	if err := checkPositive(subject, size); err != nil {
		return err
	}
	return assignSizes(subject, assignments(&f.Dims[at])...)
}

// Bound fixes the region computed along v, and so its estimate. A nil minimum fixes only the extent.
func (f *Func) Bound(v Var, low, extent *ir.Expr) error {
	return f.onDim("bound", v, extent, func(d *Dim) []assignment {
		return []assignment{{&d.Min, cmp.Or(low, d.Min)}, {&d.Extent, extent}}
	})
}

// SetEstimate gives the typical bounds along v.
func (f *Func) SetEstimate(v Var, low, extent *ir.Expr) error {
	return f.onDim("provide an estimate on", v, extent, func(d *Dim) []assignment {
		return []assignment{{&d.MinEstimate, low}, {&d.ExtentEstimate, extent}}
	})
}

// AlignBounds aligns the region computed along v. A nil remainder aligns only its extent.
func (f *Func) AlignBounds(v Var, modulus, remainder *ir.Expr) error {
	return f.directed(f.onDim("align bounds of", v, modulus, func(d *Dim) []assignment {
		return []assignment{{&d.Modulus, modulus}, {&d.Remainder, remainder}}
	}))
}

// BoundStorage fixes the extent allocated along v.
func (f *Func) BoundStorage(v Var, extent *ir.Expr) error {
	return f.directed(f.onDim("bound the storage of", v, extent, func(d *Dim) []assignment {
		return []assignment{{&d.StorageExtent, extent}}
	}))
}

// AlignStorage rounds up the extent allocated along v.
func (f *Func) AlignStorage(v Var, alignment *ir.Expr) error {
	return f.directed(f.onDim("align the storage of", v, alignment, func(d *Dim) []assignment {
		return []assignment{{&d.StorageAlignment, alignment}}
	}))
}

// FoldStorage stores v in a circular buffer.
func (f *Func) FoldStorage(v Var, extent *ir.Expr) error {
	return f.directed(f.onDim("fold the storage of", v, extent, func(d *Dim) []assignment {
		return []assignment{{&d.Fold, extent}}
	}))
}

// ReorderStorage arranges the given dimensions, innermost first, in the places that they hold.
func (f *Func) ReorderStorage(vars ...Var) error {
	dims, places := make([]int, len(vars)), make([]int, len(vars))
	for i, v := range vars {
		if dims[i] = slices.Index(f.Args, v); dims[i] < 0 {
			return lang.Errorf("In schedule for %s, could not find var %s to reorder in the storage.", f, v)
		}
		if slices.Index(vars, v) < i {
			return lang.Errorf("In schedule for %s, call to reorder_storage references %s twice.", f, v)
		}
		places[i] = slices.Index(f.Order, dims[i])
	}
	slices.Sort(places)
	for i, place := range places {
		f.Order[place] = dims[i]
	}
	return f.directed(nil)
}

// sizes lists the directives on d. Some are nil.
func (d Dim) sizes() []*ir.Expr {
	return []*ir.Expr{
		d.Min, d.Extent, d.Modulus, d.Remainder, d.StorageExtent, d.StorageAlignment, d.Fold, d.MinEstimate, d.ExtentEstimate,
	}
}
