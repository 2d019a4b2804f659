package def

import (
	"slices"

	"halgo/internal/ir"
)

// Which parts of a schedule are set, and which are open.

// HasLoopDirectives reports whether anything has been said of how s runs.
func (s *Stage) HasLoopDirectives() bool {
	isAsDefined := func(loop Loop, v Var) bool {
		return loop.Var == v && loop.Kind == ir.Serial && loop.Partition == ir.PartitionAuto
	}
	return len(s.Splits) > 0 || len(s.Specializations) > 0 || s.Atomic || s.ComputeWith != LoopLevel{} ||
		!slices.EqualFunc(s.Loops, append(s.Variables(), Outermost), isAsDefined)
}

// HasStorageDirectives reports whether anything has been said of f's memory, beyond where f is computed.
func (f *Func) HasStorageDirectives() bool {
	isLaidOut := func(d Dim) bool {
		return d.Modulus != nil || d.StorageExtent != nil || d.StorageAlignment != nil || d.Fold != nil
	}
	return f.StoreAt != LoopLevel{} || f.HoistAt != LoopLevel{} || f.Memory != MemoryAuto || f.Memoize ||
		f.Slots > 0 || f.TensorCores || !slices.IsSorted(f.Order) || slices.ContainsFunc(f.Dims, isLaidOut)
}

// LoopsNamedIn lists the loops of s that other Funcs are computed or stored at, or share.
func (g *Graph) LoopsNamedIn(s *Stage) (named []Var) {
	for _, f := range g.Funcs {
		levels := []LoopLevel{f.ComputeAt, f.StoreAt, f.HoistAt}
		for _, stage := range f.Stages {
			levels = append(levels, stage.ComputeWith)
		}
		for _, level := range levels {
			if level.isIn(s) {
				named = append(named, level.Var)
			}
		}
	}
	return named
}

// SharesLoops reports whether another stage is computed with s.
func (g *Graph) SharesLoops(s *Stage) bool {
	return slices.ContainsFunc(g.Funcs, func(f *Func) bool {
		return slices.ContainsFunc(f.Stages, func(other *Stage) bool { return other.ComputeWith.isIn(s) })
	})
}

func (l LoopLevel) isIn(s *Stage) bool {
	return l.Func == s.Func && (l.Stage < 0 || l.Stage == s.Index)
}
