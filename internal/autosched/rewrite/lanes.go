package rewrite

import (
	"halgo/internal/autosched/directive"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// LaneReduction keeps a partial result in each of some vector lanes along reduction variable r, for one point of
// the pure variables at a time. With 8 lanes, total(y) += in(r, y) becomes
//
//	partial(lane, y) += in(8*r + lane, y)
//	total(y) += partial(r_v, y)
func LaneReduction(at directive.Cursor, r def.Var, lanes float64, pure []def.Var) {
	others := at.ReductionVars(r)
	partial, lane := at.RFactor(at.Split(r, "v", lanes, def.GuardWithIf))
	point := def.Outermost
	if len(pure) > 0 {
		point = at.Split(pure[0], "e", 1, def.GuardWithIf)
	}
	partial.ComputeAt(at.Level(point))
	partial.StoreInnermost(lane[0])
	partial.PureStage().Reorder(lane, pure)
	partial.PureStage().Mark(ir.Vectorized, lane...)
	partial.Reorder(lane, []def.Var{r}, others, pure)
	partial.Mark(ir.Vectorized, lane...)
}
