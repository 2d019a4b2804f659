package autosched

import (
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// chunkVariable is the reduction variable to cut into chunks: the outermost that is long enough.
func (s *stage) chunkVariable(chunks float64) int {
	longest := s.rank()
	for r := len(s.vars) - 1; r >= s.rank(); r-- {
		if s.vars[r].extent() >= chunks {
			return r
		} else if s.vars[r].extent() > s.vars[longest].extent() {
			longest = r
		}
	}
	return longest
}

// chunked moves a stage's work to a Func with a result for each chunk of the domain, and describes
// that Func's update. The chunk is its last dimension.
func (c cursor) chunked(s *stage, r int, length float64) (cursor, *stage) {
	c.split(s.loopVar(r), "c", length, def.GuardWithIf)
	partial, _ := c.rfactor(s.loopVar(r))
	if c.err != nil {
		return c, s
	}
	chunks, rank := math.Ceil(s.vars[r].extent()/length), s.rank()
	owner := *s.owner
	owner.f, owner.layout = partial.f(), nil
	owner.region, owner.fixed = append(slices.Clone(owner.region), spanOfCount(chunks)), append(slices.Clone(owner.fixed), false)
	if owner.contiguous >= 0 {
		partial.storeInnermost(owner.f.Args[owner.contiguous])
	}
	update := *s
	update.owner, update.index, update.Stage = &owner, 1, owner.f.Stages[1]
	update.vars, update.constant = slices.Insert(slices.Clone(s.vars), rank, spanOfCount(chunks)), slices.Insert(slices.Clone(s.constant), rank, false)
	update.vars[r+1], update.constant[r+1] = spanOfCount(length), false
	update.uses = ir.Map(s.uses, func(u *use) *use {
		shifted := &use{from: &update, to: u.to, dims: slices.Clone(u.dims), calls: u.calls}
		if u.to == s.owner {
			shifted.to = &owner
			shifted.dims = append(shifted.dims, variableForm(r))
		}
		for d := range shifted.dims {
			slope := &shifted.dims[d].slope
			chunkSlope := slope[r] * float32(length)
			copy(slope[rank+1:], slope[rank:])
			slope[rank] = chunkSlope
		}
		return shifted
	})
	return partial, &update
}
