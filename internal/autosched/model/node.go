package model

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/plan"
)

const (
	// ChannelCount is the longest dimension that is unrolled whole, like the channels of an image.
	ChannelCount = 4
	// ShortExtent is the longest dimension that one thread or one row may take whole.
	ShortExtent = 16
	// guessedPitch is the bytes between the rows of a Func whose layout is not yet known.
	guessedPitch = 4096
	// indexOpCost is the work of an operation on coordinates, most of which are hoisted or folded.
	indexOpCost = 0.1
)

// Node is a Func or an input buffer.
type Node struct {
	Func   *def.Func    // nil for an input
	Source int          // its place in the graph's Funcs
	Index  int          // the Func that takes its directives: the same, or a wrapper
	Bytes  float64      // of a point, all tuple elements together
	Widest float64      // the largest element, in bytes
	Layout *plan.Layout // of an input or an output

	Bodies     []Body
	Depth      int // the most Funcs with updates on a path from it to an input, itself included
	Contiguous int // the dimension that is innermost in memory, or -1
	Along      int // the dimension to run vectors or threads along, or -1

	Uses    []*Use // by the stages that are not inlined
	Region  []Span // where it is needed
	Fixed   []bool // the dimensions of Region whose extents are compile-time constants
	Stages  []*Stage
	Group   *Group // nil if it is inlined, or not yet decided
	Folded  bool   // it stays inline, where its short updates become one expression; a wrapper stores it
	IsExact bool   // no tail may compute it outside its region
	IsLoop  bool   // it is Folded, but its updates stay loops, which each point leaves by itself
	// WrappedFor, if set, is the only caller that reads stored values; the others inline it.
	WrappedFor *Node
}

// IsArgument reports whether the node is an input or an output, whose layout and region the caller sets.
func (n *Node) IsArgument() bool { return n.Layout != nil }

// IsInput reports whether the node is an input buffer.
func (n *Node) IsInput() bool { return n.Func == nil }

// HasUpdates reports whether the node is a Func with update definitions.
func (n *Node) HasUpdates() bool { return n.Func != nil && len(n.Func.Stages) > 1 }

// IsReduction reports whether the node has updates that take loops, even if it is inlined.
func (n *Node) IsReduction() bool { return n.HasUpdates() && !n.Folded }

// IsPointwise reports whether all its stages are.
func (n *Node) IsPointwise() bool {
	return !slices.ContainsFunc(n.Stages, func(s *Stage) bool { return !s.IsPointwise() })
}

// Calls reports whether the node's own definitions call a Func.
func (n *Node) Calls(callee *Node) bool {
	return slices.ContainsFunc(n.Bodies, func(b Body) bool {
		return slices.ContainsFunc(b.Calls, func(call *ir.Expr) bool { return call.Ref == callee.Func })
	})
}

// KeepLayout has the node stored in the order that its Func has now.
func (n *Node) KeepLayout() {
	if !n.IsArgument() && len(n.Region) > 0 {
		n.Contiguous = n.Func.Order[0]
		n.Along = n.Func.Order[max(slices.IndexFunc(n.Func.Order, func(d int) bool { return n.Extent(d) > ChannelCount }), 0)]
	}
}

// Size is the number of points in its region.
func (n *Node) Size() float64 { return Volume(n.Region) }

// ComputedShare is the part of its region that is computed: all, unless it is inlined into callers that need less.
func (n *Node) ComputedShare() float64 {
	if n.Group != nil {
		return 1
	}
	calls := 0.0
	for _, u := range n.Uses {
		calls += u.From.AllPoints() * float64(len(u.Calls))
	}
	return min(calls/n.Size(), 1)
}

// Extent is that of a dimension of its region, or 1 for none.
func (n *Node) Extent(d int) float64 {
	if d < 0 {
		return 1
	}
	return n.Region[d].Extent()
}

// Pitch is the distance in bytes between neighbours in one dimension of a stored node.
func (n *Node) Pitch(d int) float64 {
	switch {
	case n.IsArgument():
		return math.Abs(float64(n.Layout.Dims[d].Stride)) * n.Widest
	case d == n.Contiguous:
		return n.Widest
	}
	return guessedPitch
}

// sortByPitch puts dimensions in storage order.
func (n *Node) sortByPitch(dims []int) {
	slices.SortStableFunc(dims, func(a, b int) int { return int(n.Pitch(a) - n.Pitch(b)) })
}

// Body is what one definition computes, before anything is inlined into it.
type Body struct {
	Calls    []*ir.Expr
	Domain   []Span
	IndexOps float64 // the part of ops that is on coordinates
	ops      float64
	widest   float64 // of the values that it works on, in bytes

	usesFloats bool
	args       []def.Var
	opsWith    []float64 // for each of args, the part of ops that depends on it
}

// Work is the operations and loads of one iteration. The value that an update replaces takes no load.
func (b Body) Work() float64 { return b.ops + float64(max(len(b.Calls)-1, 0)) }

// describe counts a definition's operations and lists its calls.
func describe(definition *def.Stage, cost func(*ir.Expr) float64) Body {
	b := Body{widest: 1, args: definition.Func.Args, opsWith: make([]float64, len(definition.Func.Args))}
	dimensionsOf := dimensionFinder(b.args)
	walk := ir.Visitor(func(e *ir.Expr) bool {
		switch {
		case e.Op == ir.OpCall:
			b.Calls = append(b.Calls, e)
		case e.Op.IsHint() || len(e.Args) == 0:
			return true
		case !e.Has(ir.ReadsMemory | ir.HasFloat):
			b.ops, b.IndexOps = b.ops+indexOpCost, b.IndexOps+indexOpCost
			return true
		default:
			b.ops += cost(e)
			for d := range b.args {
				b.opsWith[d] += float64(dimensionsOf(e)>>d&1) * cost(e)
			}
		}
		b.widest, b.usesFloats = max(b.widest, float64(e.Type.Bytes())), b.usesFloats || e.Type.IsFloat()
		return true
	})
	for _, e := range definition.Definition() {
		walk(e)
	}
	return b
}

// Strides gives the bytes between neighbours in each dimension: of an argument itself, and otherwise of the largest
// array that its definitions read.
func (n *Node) Strides() []float64 {
	strides, most := make([]float64, len(n.Region)), 0.0
	for d := range strides {
		strides[d] = n.Pitch(d)
	}
	for _, s := range n.Stages {
		u := s.LargestRead()
		if n.IsArgument() || u == nil || u.Touched() <= max(most, n.Size()/ChannelCount) {
			continue
		}
		most = u.Touched()
		for d := range strides {
			moves := func(slope float32) bool { return slope != 0 }
			strides[d] = cmp.Or(u.Stride(slices.IndexFunc(s.Sites[d].Slope[:], moves)), math.Inf(1))
		}
	}
	return strides
}
