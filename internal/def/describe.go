package def

import (
	"fmt"
	"slices"
	"strings"

	"halgo/internal/ir"
)

// What a Func reads and how it is scheduled, for people.

// Callees lists the other Funcs and the buffers that f's definitions read.
func (f *Func) Callees() (callees []ir.Referent) {
	for _, call := range surveyOf(f.exprs()...).calls {
		if call.Ref != f && !slices.Contains(callees, call.Ref) {
			callees = append(callees, call.Ref)
		}
	}
	return callees
}

// Directives describes f's schedule for people, as directives that would have its effect. Each line
// is for the Func, an update or a specialization.
func (f *Func) Directives() (lines []string) {
	var describe func(subject string, s *Stage, calls []string)
	describe = func(subject string, s *Stage, calls []string) {
		if calls = append(calls, s.directives()...); len(calls) > 0 {
			lines = append(lines, subject+"."+strings.Join(calls, "."))
		}
		for _, special := range s.Specializations {
			if special.Stage == nil {
				lines = append(lines, fmt.Sprintf("%s.specialize_fail(%q)", subject, special.Failure))
			} else {
				describe(fmt.Sprintf("%s.specialize(%v)", subject, special.Cond), special.Stage, nil)
			}
		}
	}
	describe(f.Name, f.Stages[0], f.storageDirectives())
	for _, update := range f.Stages[1:] {
		describe(update.Name(), update, nil)
	}
	return lines
}

// callList collects the texts of method calls.
type callList []string

func (c *callList) addIf(wanted bool, method string, args ...any) {
	if wanted {
		*c = append(*c, method+"("+strings.Join(ir.Map(args, func(arg any) string { return fmt.Sprint(arg) }), ", ")+")")
	}
}

func (c *callList) addLevel(atRoot, atLoop string, level LoopLevel) {
	c.addIf(level.Kind == Root, atRoot)
	if level.Kind == AtLoop {
		c.addIf(true, atLoop, level.Func.Name, level.Var.Name)
	}
}

var memoryNames = [...]string{
	MemoryHeap: "Heap", MemoryStack: "Stack", MemoryRegister: "Register", MemoryGPUShared: "GPUShared",
}

func (f *Func) storageDirectives() (calls callList) {
	calls.addLevel("compute_root", "compute_at", f.ComputeAt)
	calls.addLevel("store_root", "store_at", f.StoreAt)
	calls.addLevel("hoist_storage_root", "hoist_storage", f.HoistAt)
	calls.addIf(f.Memory != MemoryAuto, "store_in", "MemoryType."+memoryNames[f.Memory])
	calls.addIf(!slices.IsSorted(f.Order), "reorder_storage",
		ir.Map(f.Order, func(d int) any { return f.Args[d].Name })...)
	calls.addIf(f.Memoize, "memoize")
	calls.addIf(f.Slots > 0, "gpu_prefetch", f.Slots-1)
	calls.addIf(f.TensorCores, "gpu_tensor_cores")
	for d, dim := range f.Dims {
		name := f.Args[d].Name
		calls.addIf(dim.Min != nil, "bound", name, dim.Min, dim.Extent)
		calls.addIf(dim.Min == nil && dim.Extent != nil, "bound_extent", name, dim.Extent)
		calls.addIf(dim.Remainder != nil, "align_bounds", name, dim.Modulus, dim.Remainder)
		calls.addIf(dim.Remainder == nil && dim.Modulus != nil, "align_extent", name, dim.Modulus)
		calls.addIf(dim.StorageExtent != nil, "bound_storage", name, dim.StorageExtent)
		calls.addIf(dim.StorageAlignment != nil, "align_storage", name, dim.StorageAlignment)
		calls.addIf(dim.Fold != nil, "fold_storage", name, dim.Fold)
	}
	return calls
}

// MarkNames gives the directive that makes a loop of each kind but Serial.
var MarkNames = map[ir.LoopKind]string{
	ir.Parallel: "parallel", ir.Vectorized: "vectorize", ir.Unrolled: "unroll",
	ir.GPUBlock: "gpu_blocks", ir.GPUThread: "gpu_threads", ir.GPULane: "gpu_lanes",
}

func (s *Stage) directives() (calls callList) {
	calls.addIf(s.Atomic, "atomic")
	calls.addIf(s.Combining != ir.Combining{}, "gpu_combine", s.Combining.Slots, s.Combining.Runs)
	calls.addIf(s.AllowRaces, "allow_race_conditions")
	order := s.Variables() // as the splits leave it
	replace := func(old Var, by ...Var) {
		if at := slices.Index(order, old); at >= 0 {
			order = slices.Replace(order, at, at+1, by...)
		}
	}
	for _, split := range s.Splits {
		switch old, outer, inner := split.Old, split.Outer, split.Inner; split.Kind {
		case SplitVar:
			args := []any{old.Name, outer.Name, inner.Name, split.Factor}
			if split.Tail != TailAuto {
				args = append(args, "TailStrategy."+split.Tail.String())
			}
			calls.addIf(true, "split", args...)
			replace(old, inner, outer)
		case FuseVars:
			calls.addIf(true, "fuse", inner.Name, outer.Name, old.Name)
			replace(outer)
			replace(inner, old)
		case RenameVar:
			calls.addIf(true, "rename", old.Name, outer.Name)
			replace(old, outer)
		}
	}
	loops := ir.Map(s.Loops[:len(s.Loops)-1], func(loop Loop) Var { return loop.Var })
	calls.addIf(!slices.Equal(loops, order), "reorder", ir.Map(loops, func(v Var) any { return v.Name })...)
	for _, loop := range s.Loops {
		calls.addIf(loop.Kind != ir.Serial, MarkNames[loop.Kind], loop.Var.Name)
		calls.addIf(loop.Partition == ir.PartitionNever, "never_partition", loop.Var.Name)
		calls.addIf(loop.Partition == ir.PartitionAlways, "always_partition", loop.Var.Name)
	}
	calls.addLevel("", "compute_with", s.ComputeWith)
	return calls
}
