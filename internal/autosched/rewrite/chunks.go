package rewrite

import (
	"math"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// ChunkVariable is the reduction variable to cut into chunks: the outermost that is long enough, or else the longest.
func ChunkVariable(s *model.Stage, chunks float64) int {
	longest := s.Rank()
	for r := len(s.Vars) - 1; r >= s.Rank(); r-- {
		if s.Vars[r].Extent() >= chunks {
			return r
		} else if s.Vars[r].Extent() > s.Vars[longest].Extent() {
			longest = r
		}
	}
	return longest
}

// Chunk moves a stage's work to a Func with a result for each chunk of reduction variable r, and describes
// that Func's update. The chunk is its last dimension. With a length of 100,
//
//	total(x) += in(x, r)
//
// becomes two stages, of which the first has chunks that can run in parallel:
//
//	partial(x, chunk) += in(x, 100*chunk + r_c)
//	total(x) += partial(x, r)
func Chunk(at directive.Cursor, s *model.Stage, r int, length float64) (directive.Cursor, *model.Stage) {
	at.Split(s.LoopVar(r), "c", length, def.GuardWithIf)
	partial, _ := at.RFactor(s.LoopVar(r))
	if at.Failed() {
		return at, s
	}
	chunks, rank := model.SpanOfCount(math.Ceil(s.Vars[r].Extent()/length)), s.Rank()
	owner := *s.Owner
	owner.Func, owner.Layout = partial.Func(), nil
	owner.Region, owner.Fixed = append(slices.Clone(owner.Region), chunks), append(slices.Clone(owner.Fixed), false)
	if owner.Contiguous >= 0 {
		partial.StoreInnermost(owner.Func.Args[owner.Contiguous])
	}
	update := *s
	update.Owner, update.Stage = &owner, partial.Stage()
	update.Vars = slices.Insert(slices.Clone(s.Vars), rank, chunks)
	update.Constant = slices.Insert(slices.Clone(s.Constant), rank, false)
	update.Vars[r+1], update.Constant[r+1] = model.SpanOfCount(length), false
	update.Uses = ir.Map(s.Uses, func(u *model.Use) *model.Use {
		shifted := &model.Use{From: &update, To: u.To, Dims: slices.Clone(u.Dims), Calls: u.Calls, Turns: u.Turns}
		if u.IsRecursive() {
			shifted.To = &owner
			shifted.Dims = append(shifted.Dims, model.VariableForm(r))
		}
		for d := range shifted.Dims { // the reduction variables move up by one, to make room for the chunk
			slope := &shifted.Dims[d].Slope
			chunkSlope := slope[r] * float32(length)
			copy(slope[rank+1:], slope[rank:])
			slope[rank] = chunkSlope
		}
		return shifted
	})
	return partial, &update
}

// Merge describes what Chunk leaves of a stage: one operation for each chunk of the partial result's update.
func Merge(s, update *model.Stage) *model.Stage {
	n := s.Owner
	return &model.Stage{
		Stage: s.Stage, Owner: n, Ops: 1,
		Vars:     append(slices.Clone(n.Region), update.Vars[s.Rank()]),
		Constant: append(slices.Clone(n.Fixed), false),
	}
}
