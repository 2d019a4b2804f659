package cpu

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// nest describes a stage's loops by how they move through memory. It is all that is needed to price and to write
// them, so it also serves for the stages that rfactor makes on the way.
type nest struct {
	axes     []axis   // in the order of memory, innermost first
	accesses []access // the store, then the reads
	ops      float64
	widest   float64 // of its values, in bytes
	state    float64 // bytes of a point
	tail     def.Tail
	fusion   []def.Var // that its first axis is made of, and then its own variable

	commutes   bool // its racy axes may be cut up in any way
	isOrdered  bool // but must stay in their own order
	addsFloats bool
	hasLanes   bool // its first axis is the lanes of a reduction

	isRunningSum bool // of words, which the printer puts in vectors if it is the innermost loop

	boxes    []def.Var // the loops over boxes, which lie outside the axes
	batch    float64   // boxes in a task, or 0 to run them in turn
	isShared bool      // the loop over tasks, with a sibling: members need another inside it
}

// axis is a variable of a nest.
type axis struct {
	v          def.Var
	extent     float64
	isConstant bool
	isRacy     bool      // its iterations depend on each other
	isCut      bool      // extent is that of a box, and there are more
	dim        int       // of the group's box that it follows, or swept
	strides    []float64 // in bytes, for each access
}

// swept stands for the dimension of an axis that every box takes whole.
const swept = -1

// access is a nest's store, or its reads of one array.
type access struct {
	array    *model.Node // nil if it is computed within the box
	bytes    float64     // of an element
	count    float64
	size     float64 // bytes that the whole stage touches
	isGather bool
}

// layouts has the innermost dimension of each Func that is computed within a box.
type layouts map[*model.Node]int

// anyLayout is that of a Func which will be laid out to suit its loops.
const anyLayout = -1

// nestOf describes a stage. Its first variables follow some dimensions of a box, and some Funcs are local to that.
func nestOf(s *model.Stage, dims []int, local layouts) *nest {
	owner := s.Owner
	n := &nest{ops: s.Ops, widest: s.Widest, state: owner.Bytes, tail: s.Tail(), isOrdered: true}
	if isLongReduction(s) {
		n.commutes, n.isOrdered, n.addsFloats = true, s.Reduction().BreaksTies, s.AddsFloats()
	}
	n.isRunningSum = isRunningSum(s)
	uses := accessesOf(s)
	for _, u := range uses {
		a := access{
			array: u.To, bytes: u.To.Widest, count: float64(len(u.Calls)), size: u.Touched() * u.To.Bytes,
			isGather: u.Gathers() || u.Motion() >= model.Sized,
		}
		if _, isLocal := local[u.To]; isLocal {
			a.array = nil
		}
		n.accesses = append(n.accesses, a)
	}
	for i, over := range s.Vars {
		if i < s.Rank() && !s.IsPureIn(i) {
			continue
		}
		a := axis{v: s.LoopVar(i), extent: over.Extent(), isConstant: s.Constant[i], dim: swept}
		if a.isRacy = i >= s.Rank() && (s.IsPointwise() || s.IsRacy(a.v)); !a.isRacy && i < len(dims) {
			a.dim = dims[i]
		}
		for _, u := range uses {
			stride := u.Stride(i)
			if innermost, isLocal := local[u.To]; isLocal && stride > 0 {
				if stride = model.SparseStride; innermost == anyLayout || u.Dims[innermost].Slope[i] != 0 {
					stride = u.To.Widest
				}
			}
			a.strides = append(a.strides, stride)
		}
		n.axes = append(n.axes, a)
	}
	n.sortAxes()
	return n
}

// accessesOf lists a stage's store and its reads, but for that of the point which it replaces.
func accessesOf(s *model.Stage) []*model.Use {
	uses := slices.DeleteFunc(slices.Clone(s.Uses), func(u *model.Use) bool { return u.IsRecursive() && s.IsPointwise() })
	written := &model.Use{From: s, To: s.Owner, Dims: s.Sites, Calls: [][]model.Form{s.Sites}, Turns: 1}
	return slices.Insert(uses, 0, written)
}

// isLongReduction reports whether a stage folds a domain that is not simply unrolled, and may do so in parts.
func isLongReduction(s *model.Stage) bool {
	// The conditions of a filtered domain would be unrolled with it.
	isUnrolled := s.HasShortReduction() && (len(s.Predicates) == 0 || s.DomainSize() < model.ShortExtent)
	if len(s.Domain) == 0 || !s.IsPointwise() || isUnrolled {
		return false
	}
	monoid := s.Reduction()
	return monoid != nil && monoid.Commutes
}

// sortAxes follows the largest array that moves along each axis. The store leads, unless it is much smaller.
func (n *nest) sortAxes() {
	const storeWeight = 4
	weight := func(k int) float64 {
		if n.accesses[k].array == nil {
			return 0
		} else if k == 0 {
			return storeWeight * n.accesses[k].size
		}
		return n.accesses[k].size
	}
	leaders := counting(len(n.accesses))
	slices.SortStableFunc(leaders, func(a, b int) int { return cmp.Compare(weight(b), weight(a)) })
	stride := func(a axis) float64 {
		if at := slices.IndexFunc(leaders, func(k int) bool { return a.strides[k] > 0 }); at >= 0 && a.extent > 1 {
			return a.strides[leaders[at]]
		}
		return math.Inf(1)
	}
	racy := racyAxes(n.axes)
	slices.SortStableFunc(n.axes, func(a, b axis) int { return cmp.Compare(stride(a), stride(b)) })
	for i, a := range n.axes {
		if a.isRacy && n.isOrdered {
			n.axes[i], racy = racy[0], racy[1:]
		}
	}
}

func counting(count int) []int {
	all := make([]int, count)
	for i := range all {
		all[i] = i
	}
	return all
}

// with is the nest over other axes, with no boxes.
func (n *nest) with(axes ...[]axis) *nest {
	changed := *n
	changed.axes, changed.boxes, changed.batch = slices.Concat(axes...), nil, 0
	return &changed
}

// within is the nest over one box, which has an extent for each dimension.
func (n *nest) within(box []float64) *nest {
	limited := n.with(n.axes)
	for i, a := range limited.axes {
		if a.dim != swept && box[a.dim] < a.extent {
			limited.axes[i].extent, limited.axes[i].isConstant, limited.axes[i].isCut = box[a.dim], true, true
		}
	}
	return limited
}

// merging is what is left of a nest once rfactor has moved its work to a partial result that is computed within it.
func (n *nest) merging(axes ...[]axis) *nest {
	const wordOps = 2 // to merge one word of a tuple
	merge, bytes := *n, n.accesses[0].bytes
	merge.ops, merge.commutes, merge.addsFloats = max(wordOps*n.state/wordBytes-1, 1), false, false
	merge.accesses = []access{n.accesses[0], {bytes: bytes, count: math.Ceil(n.state / bytes)}}
	merge.axes = ir.Map(slices.Concat(axes...), func(a axis) axis {
		if a.strides = []float64{a.strides[0], model.SparseStride}; a.isRacy {
			a.strides[1] = bytes
		}
		return a
	})
	return &merge
}

// partial is the nest of such a partial result, over some of the axes.
func (n *nest) partial(axes ...[]axis) *nest {
	p := n.with(axes...)
	p.accesses = slices.Clone(n.accesses)
	p.accesses[0].array = nil
	for i, a := range p.axes {
		p.axes[i].strides = slices.Clone(a.strides)
		if p.axes[i].strides[0] = 0; !a.isRacy {
			p.axes[i].strides[0] = n.accesses[0].bytes
		}
	}
	return p
}

func (n *nest) indexOf(v def.Var) int {
	return slices.IndexFunc(n.axes, func(a axis) bool { return a.v == v })
}

// racyEnd is how many axes there are up to the outermost racy one.
func (n *nest) racyEnd() int {
	end := len(n.axes)
	for end > 0 && !n.axes[end-1].isRacy {
		end--
	}
	return end
}

// freeAxes lists those that are not racy.
func freeAxes(axes []axis) []axis {
	return slices.DeleteFunc(slices.Clone(axes), func(a axis) bool { return a.isRacy })
}

func racyAxes(axes []axis) []axis {
	return slices.DeleteFunc(slices.Clone(axes), func(a axis) bool { return !a.isRacy })
}

func points(axes []axis) float64 {
	total := 1.0
	for _, a := range axes {
		total *= a.extent
	}
	return total
}

// chain is how many iterations update one point, each after the last.
func (n *nest) chain() float64 { return points(racyAxes(n.axes)) }

// along lists the axes that an access moves with, in the order of its memory.
func (n *nest) along(k int) []axis {
	axes := slices.DeleteFunc(slices.Clone(n.axes), func(a axis) bool { return a.strides[k] == 0 })
	slices.SortStableFunc(axes, func(a, b axis) int { return cmp.Compare(a.strides[k], b.strides[k]) })
	return axes
}

func ceilPowerOfTwo(x float64) float64  { return math.Exp2(math.Ceil(math.Log2(max(x, 1)))) }
func floorPowerOfTwo(x float64) float64 { return math.Exp2(math.Floor(math.Log2(max(x, 1)))) }
