package cpu

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// writeScan runs many scans side by side: in vectors if they lie side by side in memory, and
// otherwise unrolled, so that they at least do not wait for each other.
func (c *target) writeScan(at directive.Cursor, s *model.Stage, isParallel bool) {
	const (
		stripVectors      = 16 // that advance together
		interleavedScans  = 4
		leastVectorExtent = 8
	)
	n := s.Owner
	var inner []def.Var
	long := slices.DeleteFunc(s.PureVars(), func(v def.Var) bool { return n.Extent(s.DimOf(v)) <= model.ChannelCount })
	switch r := s.Rank(); {
	case n.Along >= 0 && s.IsPureIn(n.Along):
		x := s.LoopVar(n.Along)
		inner = c.vectors(at, s, x, c.lanes(s, n.Extent(n.Along)))
		inner = append(inner, at.Split(x, "i", stripVectors, def.GuardWithIf))
	case len(s.Domain) == 0:
	case !s.IsRacy(s.LoopVar(r)) && s.Vars[r].Extent() >= leastVectorExtent:
		at.Mark(ir.Vectorized, at.Split(s.LoopVar(r), "v", c.lanes(s, s.Vars[r].Extent()), def.GuardWithIf))
	case len(long) > 0:
		inner = []def.Var{at.Unrolled(long[0], interleavedScans)}
	}
	reduction, pure := at.ReductionVars(), s.PureVars()
	at.Reorder(inner, reduction, pure)
	switch last := len(reduction) - 1; {
	case !isParallel:
	case len(pure) > 0:
		at.Mark(ir.Parallel, at.Fuse(pure...))
	case last > 0 && !s.IsRacy(reduction[last]):
		at.Mark(ir.Parallel, reduction[last])
	}
}
