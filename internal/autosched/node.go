package autosched

import (
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

// The graph of Funcs, stages and uses that the scheduler works on.

const (
	// channelCount is the longest dimension that is unrolled whole, like the channels of an image.
	channelCount = 4
	// shortExtent is the longest dimension that one thread or one row may take whole.
	shortExtent = 16
)

// node is a Func or an input buffer.
type node struct {
	f      *def.Func // nil for an input
	source int       // its place in the graph's Funcs
	index  int       // the Func that takes its directives: the same, or a wrapper
	bytes  float64   // of a point, all tuple elements together
	widest float64   // the largest element, in bytes
	layout *plan.Layout

	bodies     []body
	depth      int // the most Funcs with updates on a path from it to an input, itself included
	contiguous int // the dimension that is innermost in memory, or -1
	along      int // the dimension to run vectors or threads along, or -1

	uses   []*use // by the stages that are not inlined
	region []span
	fixed  []bool // the dimensions of region whose extents are compile-time constants
	stages []*stage
	group  *group
	folded bool // it stays inline, where its short updates become one expression; a wrapper stores it
	// wrappedFor, if set, is the only caller that reads stored values; the others inline it.
	wrappedFor *node
}

// body is what one definition computes, before anything is inlined into it.
type body struct {
	calls    []*ir.Expr
	ops      float64
	indexOps float64 // the part of ops that is on coordinates
	widest   float64 // of the values that it works on, in bytes
}

// stage is a definition that gets loops of its own.
type stage struct {
	owner *node
	index int
	*def.Stage
	vars     []span // pure dimensions, then reduction variables
	constant []bool // the variables whose extents are compile-time constants
	sites    []form // where it writes
	ops      float64
	widest   float64
	uses     []*use
	loads    int
}

// use is the calls from one stage to one node that differ only in their offsets.
type use struct {
	from  *stage
	to    *node
	dims  []form // their union
	calls [][]form
}

func (n *node) size() float64 { return volume(n.region) }

func volume(spans []span) float64 {
	total := 1.0
	for _, s := range spans {
		total *= s.extent()
	}
	return total
}

func (n *node) extent(d int) float64 {
	if d < 0 {
		return 1
	}
	return n.region[d].extent()
}

// pitch is the distance in bytes between neighbours in one dimension of a stored node.
func (n *node) pitch(d int) float64 {
	switch {
	case n.layout != nil:
		return math.Abs(float64(n.layout.Dims[d].Stride)) * n.widest
	case d == n.contiguous:
		return n.widest
	}
	return 4096
}

func (s *stage) rank() int { return len(s.owner.f.Args) }

// reductions is the number of iterations for each pure point.
func (s *stage) reductions() float64 { return volume(s.vars[s.rank():]) }

// points is the number of iterations that cover a box of the pure dimensions.
func (s *stage) points(box []span) float64 {
	total := s.reductions()
	for d, over := range box {
		if s.IsPureIn(d) {
			total *= over.extent()
		}
	}
	return total
}

// over is the stage's variables with the pure ones limited to a box.
func (s *stage) over(box []span) []span {
	if len(s.Domain) == 0 {
		return box
	}
	return slices.Concat(box, s.vars[s.rank():])
}

func (s *stage) loopVar(index int) def.Var {
	if index < s.rank() {
		return s.owner.f.Args[index]
	}
	return s.Domain[index-s.rank()].Var
}

// isPointwise reports whether the stage writes each point from its own iterations alone.
func (s *stage) isPointwise() bool {
	for d := range s.rank() {
		if !s.IsPureIn(d) {
			return false
		}
	}
	return true
}

// isScan reports whether a stage walks along a dimension, or reads other points of its own Func.
func (s *stage) isScan() bool {
	return !s.isPointwise() && (s.Reduction() == nil || !slices.ContainsFunc(s.sites, func(f form) bool { return f.gathers }))
}

// mayReorder reports whether the stage's reduction gives the same result in any order, rounding aside.
func (s *stage) mayReorder() bool {
	if len(s.Domain) == 0 {
		return false
	}
	reduction := s.Reduction()
	return reduction != nil && !reduction.BreaksTies
}

// hasShortReduction reports whether the whole domain is worth unrolling.
func (s *stage) hasShortReduction() bool {
	return !slices.Contains(s.constant[s.rank():], false) && s.reductions() <= 64 && s.reductions()*s.ops <= 300 &&
		(s.isPointwise() || s.reductions() <= 8)
}

// stride is how many bytes apart a use's reads are when one variable of its stage grows by one.
func (u *use) stride(variable int) float64 {
	if variable < 0 {
		return 0
	}
	total := 0.0
	for d := range u.dims {
		total += math.Abs(float64(u.dims[d].slope[variable])) * u.to.pitch(d)
	}
	return total
}

func (u *use) gathers() bool {
	return slices.ContainsFunc(u.dims, func(f form) bool { return f.gathers })
}

func (u *use) regularity() regularity {
	worst := affine
	for d := range u.dims {
		worst = max(worst, u.dims[d].regularity)
	}
	return worst
}

// reach is the box that a use reads as its stage's variables range over spans.
func (u *use) reach(vars []span) []span {
	box := make([]span, len(u.dims))
	for d := range box {
		box[d] = u.dims[d].reach(vars)
	}
	return box
}

// streamed is the reduction variable along which a stage reads memory in order, if its pure
// dimension x does worse; or -1.
func (s *stage) streamed(x int) int {
	best, bestScore := -1, 0.0
	for r := s.rank(); r < len(s.vars); r++ {
		score := 0.0
		for _, u := range s.uses {
			across := u.stride(x)
			if step := u.stride(r); u.to != s.owner && step > 0 && step <= 16 && (x < 0 || across > 64) {
				score += u.to.widest
			} else if across > 0 && across <= 64 && step > 0 && u.to != s.owner {
				score -= 2 * u.to.widest
			}
		}
		if s.vars[r].extent() >= 32 && score > bestScore {
			best, bestScore = r, score
		}
	}
	return best
}

// describe counts a definition's operations and lists its calls.
func describe(definition *def.Stage, cost func(*ir.Expr) float64) body {
	b := body{widest: 1}
	walk := ir.Visitor(func(e *ir.Expr) bool {
		switch {
		case e.Op == ir.OpCall:
			b.calls = append(b.calls, e)
		case e.Op.IsHint() || len(e.Args) == 0:
			return true
		case !e.Has(ir.ReadsMemory | ir.HasFloat):
			b.ops, b.indexOps = b.ops+0.1, b.indexOps+0.1 // mostly hoisted or folded
			return true
		default:
			b.ops += cost(e)
		}
		b.widest = max(b.widest, float64(e.Type.Bytes()))
		return true
	})
	for _, e := range slices.Concat(definition.Args, definition.Values, definition.Predicates) {
		walk(e)
	}
	return b
}
