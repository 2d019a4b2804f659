package gpu

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// joinRegisters computes a member within each step of the one nest that uses it, or gives nil.
func joinRegisters(o *model.Option, p model.Placement) *model.Option {
	n := p.Node
	if p.Nest == nil || slices.ContainsFunc(n.Uses, func(u *model.Use) bool { return !canReadRegisters(o, u) }) {
		return nil
	}
	larger, bytes := o.With(&p), model.Volume(p.Step)*n.Bytes
	inRegisters := n.IsPointwise() // which cannot be indexed, so scans and scatters are kept in shared memory
	if inRegisters {
		p.RegisterBytes = bytes
	} else {
		larger.ScratchBytes += bytes * blockThreads(o)
	}
	for _, s := range n.Stages {
		charge(larger, p.Nest.Steps, stepCounts(s, &p))
		countStep(&p, s)
	}
	if inRegisters {
		for _, u := range n.Uses {
			charge(larger, -p.Nest.Steps, loadCounts(u, o.PlacementOf(u.From.Owner)))
		}
	}
	fitsThread := registerPressure(larger, p.Nest) <= mostRegisterBytes && codeSize(larger, p.Nest) <= mostCode
	if !fitsThread || larger.ScratchBytes > mostShared {
		return nil
	}
	return larger
}

// canReadRegisters reports whether a use's indices are constants once its step is unrolled, and its consumer
// has one loop over threads to compute a producer in.
func canReadRegisters(o *model.Option, u *model.Use) bool {
	consumer := o.PlacementOf(u.From.Owner)
	hasSeveralLoops := consumer != o.Head && consumer.HasLoops() && len(consumer.Node.Stages) > 1
	return !hasSeveralLoops && u.Regularity() == model.Affine && (u.From.HasShortReduction() || !movesWithDomain(u))
}

func movesWithDomain(u *model.Use) bool {
	for r := u.From.Rank(); r < len(u.From.Vars); r++ {
		if u.Stride(r) != 0 {
			return true
		}
	}
	return false
}

// registerPressure is the bytes that one step of a nest holds at once. Values are consumed as they are
// made, so the largest member counts in full, and the others and the inputs by half.
func registerPressure(o *model.Option, nest *model.Placement) float64 {
	bytes, largest := 0.0, 0.0
	for p := o.Last; p != nil; p = p.Previous {
		if p.Nest == nest {
			bytes, largest = bytes+p.RegisterBytes/2+p.InputBytes/2, max(largest, p.RegisterBytes)
		}
	}
	return bytes + largest/2
}

// codeSize is the unrolled operations in one step of a nest.
func codeSize(o *model.Option, nest *model.Placement) (ops float64) {
	for p := o.Last; p != nil; p = p.Previous {
		if p.Nest == nest {
			ops += p.CodeSize
		}
	}
	return ops
}

func placeInThread(at directive.Cursor, p *model.Placement, thread directive.Level) {
	if at.ComputeAt(thread); !p.Node.IsPointwise() {
		at.StoreInShared()
	}
}

// writeUnrolled runs a stage over one step, unrolled inside its reduction.
func writeUnrolled(at directive.Cursor, s *model.Stage, step []model.Span) {
	var unrolled []def.Var
	for _, v := range s.PureVars() {
		if count := step[s.DimOf(v)].Extent(); count > 1 {
			unrolled = append(unrolled, at.Unrolled(v, count))
		}
	}
	at.Reorder(unrolled, s.ReductionLoops(at, reductionUnroll), s.PureVars())
}
