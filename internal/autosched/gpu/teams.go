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

// mostTeamCode bounds the operations that a thread of a team has unrolled.
const mostTeamCode = 400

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

// suitsTeams reports whether one team of threads for each point of a reduction is enough.
func (g *target) suitsTeams(s *model.Stage) bool {
	const mostDomain = 1 << 14 // iterations, for teams that do not fill the device
	isCoalesced, points := s.Streams(s.Owner.Along), s.Owner.Size()
	if isCoalesced && points*teamThreads(s.DomainSize()) >= g.threadsAt(halfOccupancy) {
		return true
	}
	return s.DomainSize() <= mostDomain && (isCoalesced || points < warpThreads)
}

// leastThreadIterations is what each thread should have of a reduction, to pay for combining its result.
const leastThreadIterations = 16

func teamThreads(iterations float64) float64 {
	return clamp(floorPowerOfTwo(iterations/leastThreadIterations), warpThreads, largeBlock)
}

// teamVariable is the variable to deal to threads: the one that runs through memory, or else the longest.
func teamVariable(s *model.Stage) int {
	if r := s.StreamedVar(-1); r >= 0 {
		return r
	}
	return rewrite.ChunkVariable(s, math.Inf(1))
}

// teamFor is the team that suits the length of a stage's reduction.
func teamFor(s *model.Stage) team {
	const mostOtherIterations = 4 // of the variables that are not dealt, that count towards a team's size
	r := teamVariable(s)
	extent := s.Vars[r].Extent()
	return newTeam(s, r, teamThreads(extent*min(s.DomainSize()/extent, mostOtherIterations)))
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

// writeTeams gives each pure point a team of threads. Small teams share a block.
func writeTeams(at directive.Cursor, s *model.Stage) {
	t, pure := teamFor(s), s.PureVars()
	if len(pure) == 0 {
		t.write(at, s)
		at.Mark(ir.GPUBlock, singleBlock(at))
		return
	}
	points := at.Fuse(pure...)
	teams := at.Split(points, "t", max(smallBlock/t.threads, 1), def.GuardWithIf)
	t.write(at, s, []def.Var{teams, points})
	at.Mark(ir.GPUThread, teams)
	at.Mark(ir.GPUBlock, points)
}

// writeTeamsInBlocks is writeTeams for a Func whose only update is s, and which need not be stored
// itself. Each block starts and finishes its points in shared memory, and a wrapper stores them.
// That spares the first stage its own launch.
func writeTeamsInBlocks(at directive.Cursor, s *model.Stage) {
	t := teamFor(s)
	wrapper, pure := at.Wrapper(), s.PureVars()
	if at.Failed() {
		return
	}
	if wrapper.ComputeRoot(); s.Owner.Contiguous >= 0 {
		wrapper.StoreInnermost(s.LoopVar(s.Owner.Contiguous))
	}
	// The points of a block lie along one dimension, since those of a fused loop would form no box.
	var teams []def.Var
	if count := smallBlock / t.threads; count > 1 && len(pure) > 0 {
		teams = []def.Var{at.Fresh(pure[0], "row")}
		for _, stage := range []directive.Cursor{wrapper, at.PureStage(), at} {
			stage.SplitAs(pure[0], teams[0], count, def.GuardWithIf)
			stage.Reorder(teams, pure)
			stage.Mark(ir.GPUThread, teams...)
		}
	} else {
		wrapper.Reorder(pure)
	}
	if len(pure) == 0 {
		pure = []def.Var{singleBlock(wrapper)}
	}
	block := wrapper.Fuse(pure...)
	wrapper.Mark(ir.GPUBlock, block)
	at.ComputeAt(wrapper.Level(block))
	t.write(at, s, teams, s.PureVars())
}
