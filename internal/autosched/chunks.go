package autosched

import (
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Cuts a long reduction into chunks that run in parallel.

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

// sweep is the update of a partial result, with the stage that it came from.
type sweep struct {
	cursor
	origin *stage
}

// sweepsWith reports whether two reductions read one producer, and neither depends on the other.
func (s *stage) sweepsWith(other *stage) bool {
	sharesRead := slices.ContainsFunc(s.uses, func(u *use) bool {
		return slices.ContainsFunc(other.uses, func(v *use) bool { return u.to == v.to })
	})
	// Funcs behind equally many updates cannot depend on each other, nor can two such sets.
	return sharesRead && s.owner != other.owner && s.owner.depth == other.owner.depth &&
		len(s.owner.stages) == 2 && len(other.owner.stages) == 2
}

// hasSibling reports whether shareLoops might find another reduction to sweep with.
func (s *stage) hasSibling() bool {
	return slices.ContainsFunc(s.uses, func(u *use) bool {
		return slices.ContainsFunc(u.to.uses, func(v *use) bool { return v.from.reductions() > 1 && s.sweepsWith(v.from) })
	})
}

// shareLoops runs a partial result's update in the loops of an earlier one that reads the same
// producer in the same way, so that memory is swept once for both.
func (c cursor) shareLoops(origin *stage) {
	if c.err != nil {
		return
	}
	mine := c.f().Stages[c.index]
	sameSplit := func(a, b def.Split) bool {
		return a.Kind == b.Kind && a.Old == b.Old && a.Inner == b.Inner && (a.Factor == nil || ir.Equal(a.Factor, b.Factor))
	}
	for _, other := range c.sweeps {
		theirs := other.f().Stages[other.index]
		if origin.sweepsWith(other.origin) && slices.Equal(mine.Loops, theirs.Loops) && slices.EqualFunc(mine.Splits, theirs.Splits, sameSplit) {
			c.computeWith(level{other.cursor, mine.Loops[0].Var})
			return
		}
	}
	c.sweeps = append(c.sweeps, sweep{c, origin})
}
