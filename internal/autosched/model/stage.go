package model

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Stage is a definition that gets loops of its own, with all that is inlined into it.
type Stage struct {
	*def.Stage
	Owner    *Node
	Vars     []Span  // pure dimensions, then reduction variables
	Constant []bool  // the variables whose extents are compile-time constants
	Sites    []Form  // where it writes
	Ops      float64 // in one iteration
	Loads    int     // likewise
	Widest   float64 // of the values that it works on, in bytes
	Uses     []*Use

	UsesFloats   bool
	Open         int  // how many of its reduction variables, from the innermost, run until data ends them
	HasOpenLoops bool // those, or the loops of what is inlined into it

	opsWith [MostVars]float64
	limited []bool // the reduction variables whose extents are constants, or at most what Vars says

	evaluator *evaluator
}

// FormOf estimates a coordinate in the stage's own definition.
func (s *Stage) FormOf(e *ir.Expr) Form { return s.evaluator.of(e) }

// Callee is the node that a call reads.
func (s *Stage) Callee(call *ir.Expr) *Node { return s.evaluator.graph.Callee(call) }

// Rank is the number of pure dimensions, and so the index of the first reduction variable.
func (s *Stage) Rank() int { return len(s.Owner.Func.Args) }

// DomainSize is the number of iterations for each pure point.
func (s *Stage) DomainSize() float64 { return Volume(s.Vars[s.Rank():]) }

// Points is the number of iterations that cover a box of the pure dimensions.
func (s *Stage) Points(box []Span) float64 {
	total := s.DomainSize()
	for d, over := range box {
		if s.IsPureIn(d) {
			total *= over.Extent()
		}
	}
	return total
}

// AllPoints is the number of iterations that cover the whole region.
func (s *Stage) AllPoints() float64 { return s.Points(s.Owner.Region) }

// PurePoints is the number of iterations of the pure loops, which are independent of each other.
func (s *Stage) PurePoints() float64 { return s.AllPoints() / s.DomainSize() }

// Over is the stage's variables with the pure ones limited to a box.
func (s *Stage) Over(box []Span) []Span {
	if len(s.Domain) == 0 {
		return box
	}
	return slices.Concat(box, s.Vars[s.Rank():])
}

// LoopVar is the variable that has an index in Vars.
func (s *Stage) LoopVar(index int) def.Var {
	if index < s.Rank() {
		return s.Owner.Func.Args[index]
	}
	return s.Domain[index-s.Rank()].Var
}

// PureVars lists the stage's pure variables, other than those of some dimensions, in storage order.
func (s *Stage) PureVars(except ...int) []def.Var {
	var dims []int
	for d := range s.Rank() {
		if s.IsPureIn(d) && !slices.Contains(except, d) {
			dims = append(dims, d)
		}
	}
	s.Owner.sortByPitch(dims)
	return ir.Map(dims, s.LoopVar)
}

// DimOf is the dimension of a pure variable, or -1.
func (s *Stage) DimOf(v def.Var) int { return slices.Index(s.Owner.Func.Args, v) }

// IsRacy reports whether the iterations of one of the stage's loops depend on each other.
func (s *Stage) IsRacy(v def.Var) bool { return s.Loops[s.LoopIndex(v)].Racy && !s.AllowRaces }

// IsPointwise reports whether the stage writes each point from its own iterations alone.
func (s *Stage) IsPointwise() bool {
	for d := range s.Rank() {
		if !s.IsPureIn(d) {
			return false
		}
	}
	return true
}

// IsScatter reports whether the stage is a reduction into places that depend on data, like a histogram.
func (s *Stage) IsScatter() bool { return !s.IsPointwise() && s.Reduction() != nil && gathers(s.Sites) }

// IsScan reports whether a stage walks along a dimension, or reads other points of its own Func.
func (s *Stage) IsScan() bool { return !s.IsPointwise() && !s.IsScatter() }

// MayReorder reports whether the stage's reduction gives the same result in any order, rounding aside.
func (s *Stage) MayReorder() bool {
	if len(s.Domain) == 0 || s.Open > 0 {
		return false
	}
	reduction := s.Reduction()
	return reduction != nil && !reduction.BreaksTies
}

// HasShortReduction reports whether the whole domain is worth unrolling.
func (s *Stage) HasShortReduction() bool {
	const (
		mostIterations       = 64
		mostImpureIterations = 8   // of a scan or a scatter
		mostCode             = 300 // operations, unrolled
	)
	if slices.Contains(s.Constant[s.Rank():], false) {
		return false
	}
	size := s.DomainSize()
	return size <= mostIterations && size*s.Ops <= mostCode && (s.IsPointwise() || size <= mostImpureIterations)
}

// StreamedVar is the reduction variable along which a stage reads memory in order, if its pure
// dimension x does worse; or -1. For total(y) += in(r, y) it is r; for total(x) += in(x, r) there is none.
func (s *Stage) StreamedVar(x int) int {
	const (
		leastExtent = 32
		pureWeight  = 2 // of a read that suits x, against one that suits the reduction variable
	)
	best, bestScore := -1, 0.0
	for r := s.Rank(); r < len(s.Vars); r++ {
		score := 0.0
		for _, u := range s.Uses {
			switch alongX, alongR := u.Stride(x), u.Stride(r); {
			case u.IsRecursive() || alongR == 0:
			case alongR <= DenseStride && (x < 0 || alongX > SparseStride):
				score += u.To.Widest
			case alongX > 0 && alongX <= SparseStride:
				score -= pureWeight * u.To.Widest
			}
		}
		if s.Vars[r].Extent() >= leastExtent && score > bestScore {
			best, bestScore = r, score
		}
	}
	return best
}

// Streams reports whether there is a StreamedVar.
func (s *Stage) Streams(x int) bool { return s.StreamedVar(x) >= 0 }

// LargestRead is the use that touches the most of another node, or nil.
func (s *Stage) LargestRead() *Use {
	var largest *Use
	most := 0.0
	for _, u := range s.Uses {
		if bytes := u.Touched() * u.To.Bytes; !u.IsRecursive() && bytes > most {
			largest, most = u, bytes
		}
	}
	return largest
}

// AddsFloats reports whether the stage's rounding errors grow with the length of its domain.
func (s *Stage) AddsFloats() bool {
	return len(s.Domain) > 0 && slices.ContainsFunc(s.Values, func(value *ir.Expr) bool {
		op := ir.Bare(value).Op
		return value.Type.IsFloat() && (op == ir.OpAdd || op == ir.OpSub)
	})
}
