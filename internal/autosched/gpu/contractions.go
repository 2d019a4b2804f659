package gpu

import (
	"cmp"
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// contraction is a reduction in which some operands are the same for all of one group of dimensions, its columns, and
// the others for all of another, its rows. In out(x, y) += a(r, y) * b(x, r), those are x and y. In a convolution the
// pixels are one group and the output channels the other.
//
// A filter has no such groups, but its neighbouring points share most of a window. Its columns are its first dimension,
// and its rows the others that the window slides over.
type contraction struct {
	*model.Stage
	operands []operand
	sides    [2][]int // the dimensions of the columns and of the rows, in the order of the result's memory
	chunked  int      // the reduction variable that a block stages a chunk of at a time
	taps     []int    // those that it stages whole
	ops      float64  // for each term, once the operands are worked out

	factorBytes int // if it suits tensor cores
	isFilter    bool
	isSearched  bool // one block takes all its rows
}

// The sides of a contraction.
const (
	columns = iota
	rows
)

// operand is what a term takes from one element of another node.
type operand struct {
	def.Operand
	from *model.Node
	dims []model.Form
	ops  float64 // to work it out from that element
}

// dimOf is the operand's dimension that a variable of the stage moves, or -1.
func (o *operand) dimOf(variable int) int {
	return slices.IndexFunc(o.dims, func(f model.Form) bool { return f.Slope[variable] != 0 })
}

// follows reports whether a variable moves one dimension by steps of one, and no other.
func (o *operand) follows(variable int) bool {
	d := o.dimOf(variable)
	moves := func(f model.Form) bool { return f.Slope[variable] != 0 }
	return d >= 0 && o.dims[d].Slope[variable] == 1 && !slices.ContainsFunc(o.dims[d+1:], moves)
}

// movesAlone reports whether an operand follows a variable in a dimension that nothing else moves within a tile.
func (c *contraction) movesAlone(o *operand, variable int) bool {
	if !o.follows(variable) {
		return false
	}
	for other, slope := range o.dims[o.dimOf(variable)].Slope[:len(c.Vars)] {
		if slope != 0 && other != variable && (other >= c.Rank() || slices.Contains(slices.Concat(c.sides[:]...), other)) {
			return false
		}
	}
	return true
}

// contractionOf recognises one in a Func's only reduction, or gives nil. pitch orders the Func's dimensions.
func (g *target) contractionOf(n *model.Node, pitch func(d int) float64) *contraction {
	const leastTerms, mostOperands = 9, 8
	reduces := func(s *model.Stage) bool { return len(s.Domain) > 0 }
	at := slices.IndexFunc(n.Stages, reduces)
	if g.exact || at < 0 || slices.ContainsFunc(n.Stages[at+1:], reduces) || !n.IsPointwise() || n.HasOpenStage() {
		return nil
	}
	c := &contraction{Stage: n.Stages[at]}
	if !c.MayReorder() || c.DomainSize() < leastTerms || len(c.Specializations) > 0 || c.Scatters() {
		return nil
	}
	if !c.findOperands(g) || len(c.operands) > mostOperands || !c.findSides(pitch) || !c.hasUniformConditions() {
		return nil
	}
	if c.divideDomain(); c.isFilter && len(c.taps) != len(c.Domain)-1 {
		return nil
	}
	isPlain := func(o operand) bool { return c.movesAlone(&o, c.chunked) }
	if g.hasTensorCores && !c.isFilter && len(c.operands) == 2 && isPlain(c.operands[0]) && isPlain(c.operands[1]) &&
		c.MatrixProduct() != nil && c.hasOperandsForFactors() && !c.skipsTermsOfChunks() {
		c.factorBytes = c.MatrixProduct().Factors[0].Type.Bytes()
	}
	return c
}

// findOperands reports whether all that the stage reads is operands, at places that move by whole steps.
func (c *contraction) findOperands(g *target) bool {
	for _, each := range c.Operands() {
		o := operand{Operand: each, from: c.Callee(each.Call), dims: ir.Map(each.Call.Args, c.FormOf)}
		if slices.ContainsFunc(o.dims, func(f model.Form) bool { return f.Gathers || f.Motion != model.Affine }) {
			return false
		}
		o.ops, _ = c.workBetween(g, []*ir.Expr{each.Value}, []*ir.Expr{each.Call})
		c.operands = append(c.operands, o)
	}
	ops, readsMore := c.workBetween(g, c.Values, ir.Map(c.operands, func(o operand) *ir.Expr { return o.Value }))
	c.ops = max(ops-multiplyOps, 1)
	return !readsMore
}

// workBetween counts the operations that give some values from some others, and reports whether they read more.
func (c *contraction) workBetween(g *target, values, given []*ir.Expr) (ops float64, readsMore bool) {
	visit := ir.Visitor(func(e *ir.Expr) bool {
		switch {
		case e.Ref == c.Func, slices.ContainsFunc(given, func(known *ir.Expr) bool { return ir.Equal(known, e) }):
			return false
		case e.Op == ir.OpCall:
			readsMore = true
		case len(e.Args) > 0 && !e.Op.IsHint() && (e.Op != ir.OpCast || e.Type.IsFloat()):
			ops += g.OpCost(e)
		}
		return true
	})
	for _, value := range values {
		visit(value)
	}
	return ops, readsMore
}

// hasOperandsForFactors reports whether the two factors of a matrix product each follow from an operand of their own.
func (c *contraction) hasOperandsForFactors() bool {
	return !slices.ContainsFunc(c.MatrixProduct().Factors[:], func(factor *ir.Expr) bool {
		return !slices.ContainsFunc(c.operands, func(o operand) (found bool) {
			ir.Visitor(func(e *ir.Expr) bool {
				found = found || ir.Equal(e, factor)
				return !found
			})(o.Value)
			return found
		})
	})
}

// findSides groups the dimensions by the operands that move with them, and takes the largest two that share none.
func (c *contraction) findSides(pitch func(d int) float64) bool {
	const leastSide = 8 // points
	type group struct {
		movers uint
		dims   []int
	}
	dims := slices.DeleteFunc(allDims(c.Owner), func(d int) bool { return c.Vars[d].Extent() == 1 })
	slices.SortStableFunc(dims, func(a, b int) int { return cmp.Compare(pitch(a), pitch(b)) })
	var groups []group
	for _, d := range dims {
		var movers uint
		for i, o := range c.operands {
			if o.dimOf(d) >= 0 {
				movers |= 1 << i
			}
		}
		if i := slices.IndexFunc(groups, func(g group) bool { return g.movers == movers }); i >= 0 {
			groups[i].dims = append(groups[i].dims, d)
		} else if movers != 0 {
			groups = append(groups, group{movers, []int{d}})
		}
	}
	most := 0.0
	for i, a := range groups {
		for _, b := range groups[i+1:] {
			wide, high := c.volume(a.dims), c.volume(b.dims)
			if a.movers&b.movers == 0 && min(wide, high) >= leastSide && wide*high > most {
				c.sides, most = [2][]int{a.dims, b.dims}, wide*high
			}
		}
	}
	if most == 0 && len(dims) > 1 && len(c.Domain) > 1 && !slices.Contains(c.Constant[c.Rank():], false) {
		c.isFilter, c.sides = true, [2][]int{dims[:1], slices.DeleteFunc(dims[1:], func(d int) bool { return !c.slides(d) })}
		return len(c.sides[rows]) > 0 && min(c.volume(c.sides[columns]), c.volume(c.sides[rows])) >= leastSide
	}
	return most > 0
}

// slides reports whether some operand's coordinate is the sum of a variable and another.
func (c *contraction) slides(variable int) bool {
	return slices.ContainsFunc(c.operands, func(o operand) bool {
		return o.dimOf(variable) >= 0 && slices.ContainsFunc(o.dims[o.dimOf(variable)].Slope[c.Rank():], isNonzero) &&
			slices.ContainsFunc(o.dims[o.dimOf(variable)].Slope[:c.Rank()], isNonzero)
	})
}

func isNonzero(slope float32) bool { return slope != 0 }

func (c *contraction) volume(variables []int) float64 {
	return model.Volume(ir.Map(variables, func(v int) model.Span { return c.Vars[v] }))
}

// hasUniformConditions reports whether all the points of a tile add the same terms.
func (c *contraction) hasUniformConditions() (isUniform bool) {
	isUniform = true
	tiled := ir.Map(slices.Concat(c.sides[:]...), c.LoopVar)
	for _, condition := range c.Predicates {
		ir.Visitor(func(e *ir.Expr) bool {
			v, isVar := def.VarOf(e)
			isUniform = isUniform && e.Op != ir.OpCall && !(isVar && slices.Contains(tiled, v))
			return isUniform
		})(condition)
	}
	return isUniform
}

// skipsTermsOfChunks reports whether a condition does more to a chunk than end it early, or leave it out.
func (c *contraction) skipsTermsOfChunks() bool {
	var skips func(condition *ir.Expr) bool
	skips = func(condition *ir.Expr) (found bool) {
		switch e := ir.Bare(condition); {
		case e.Op == ir.OpAnd:
			return slices.ContainsFunc(e.Args, skips)
		case e.Op.IsComparison() && e.Args[0].Type == ir.Int32:
			excess := c.FormOf(ir.Sub(e.Args[0], e.Args[1]))
			rising := map[ir.Op]float32{ir.OpLT: 1, ir.OpLE: 1, ir.OpGT: -1, ir.OpGE: -1}[e.Op]
			if excess.Motion == model.Affine && rising*excess.Slope[c.chunked] > 0 {
				return false
			}
		}
		ir.Visitor(func(e *ir.Expr) bool {
			v, isVar := def.VarOf(e)
			found = found || isVar && v == c.LoopVar(c.chunked)
			return !found
		})(condition)
		return found
	}
	return slices.ContainsFunc(c.Predicates, skips)
}

// divideDomain chooses the longest variable for chunks, but rather one that slides over no dimension of the result.
func (c *contraction) divideDomain() {
	const mostTaps, slidingWeight = 128, 1. / 16
	var domain []int
	for r := c.Rank(); r < len(c.Vars); r++ {
		domain = append(domain, r)
	}
	weight := func(r int) float64 {
		if c.isFilter {
			return float64(r) // the outermost, all of which is one chunk
		} else if slices.ContainsFunc(c.operands, func(o operand) bool { return o.dimOf(r) >= 0 && !c.movesAlone(&o, r) }) {
			return c.Vars[r].Extent() * slidingWeight
		}
		return c.Vars[r].Extent()
	}
	c.chunked = slices.MaxFunc(domain, func(a, b int) int { return cmp.Compare(weight(a), weight(b)) })
	for _, r := range domain {
		if r != c.chunked && c.Constant[r] && c.volume(c.taps)*c.Vars[r].Extent() <= mostTaps {
			c.taps = append(c.taps, r)
		}
	}
}
