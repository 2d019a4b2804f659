package gpu

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/autosched/rewrite"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// team is the threads, from a warp to a block, that share one point's reduction and combine by atomics.
//
// With 32 threads and a width of 4, thread t takes iterations 4t to 4t+3 of the variable, then 128+4t to 128+4t+3,
// and so on. Each load is wide, and the team's loads are coalesced.
type team struct {
	variable int // the reduction variable that is dealt to them
	threads  float64
	width    float64 // neighbouring iterations that a thread takes at a time
}

// mayCooperate reports whether threads can share a stage's reduction. Atomics update each element of a tuple
// alone, so none may depend on another.
func mayCooperate(s *model.Stage) bool {
	for element, value := range s.Values {
		coupled := false
		ir.Visitor(func(e *ir.Expr) bool {
			coupled = coupled || e.Ref == s.Func && int(e.Value) != element
			return e.Has(ir.ReadsMemory)
		})(value)
		if coupled {
			return false
		}
	}
	return s.MayReorder()
}

// teamVariable is the variable to deal to threads: the one that runs through memory, or else the longest.
func teamVariable(s *model.Stage) int {
	if r := s.StreamedVar(-1); r >= 0 {
		return r
	}
	return rewrite.ChunkVariable(s, math.Inf(1))
}

// newTeam gives each thread as many iterations of r at a time as make one wide access.
func newTeam(s *model.Stage, r int, threads float64) team {
	width := 1.0
	for _, u := range s.Uses {
		if isDense(u, r) && (isAligned(u.To) || u.To.Widest == 1) {
			width = max(width, wideAccess/u.To.Widest)
		}
	}
	for width > 1 && (width*threads > s.Vars[r].Extent() || width*s.Ops > mostTeamCode) {
		width /= 2
	}
	return team{r, threads, width}
}

// write deals a stage's reduction to the team, inside some outer loops.
func (t team) write(at directive.Cursor, s *model.Stage, outer ...[]def.Var) {
	at.Atomic()
	loops, thread := t.split(at, s)
	at.Reorder(loops, []def.Var{thread}, slices.Concat(outer...))
	at.Mark(ir.GPUThread, thread)
}

// split makes the loop over the team's threads, and lists one thread's loops, innermost first.
func (t team) split(at directive.Cursor, s *model.Stage) (loops []def.Var, thread def.Var) {
	const mostInFlight = 32 // elements, for each thread
	v := s.LoopVar(t.variable)
	if t.width > 1 {
		loops = []def.Var{at.Unrolled(v, t.width)}
	}
	thread = at.Split(v, "t", t.threads, def.GuardWithIf)
	iterations := min(math.Floor(s.Vars[t.variable].Extent()/(t.width*t.threads)), mostInFlight/t.width)
	if iterations > 1 && iterations*t.width*s.Ops <= mostTeamCode {
		loops = append(loops, at.Unrolled(v, min(iterations, reductionUnroll)))
	}
	loops = append(loops, v)
	return slices.Concat(loops, at.ReductionVars(append(loops, thread)...)), thread
}
