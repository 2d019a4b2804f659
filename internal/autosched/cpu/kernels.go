package cpu

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/ir"
)

// kernel is the innermost loops of a contraction: a step of results in registers, and the iterations that update it.
//
// For a matrix product it might be 2 vectors along a row by 6 rows. Each iteration then loads 2 vectors of one operand
// and 6 elements of the other, for 12 multiplications. If its vectors instead run along the reduction, as suits dot
// products of bytes, the step's results are scalars.
type kernel struct {
	along  int // the axis of the vectors, or swept
	across int // another that is unrolled, or -1
	dot    int // the reduction variable of the vectors, or -1
	lanes  float64
	size   []float64 // points along each axis
	sweeps map[*accumulator]sweep
}

// sweep is the loops over an accumulator's domain.
type sweep struct {
	order    []int           // innermost first
	unrolled map[int]float64 // iterations of some of those, which come before all the loops that are left
	tap      int             // the first, if its iterations share vectors with the next rows'; or -1
	skip     float64         // between the taps that are unrolled: 1, or the lanes if they share with the next vectors
}

// registers is how many vectors the processor holds.
func (c *target) registers() float64 {
	const widest = 64
	if c.VectorBytes == widest {
		return 2 * mostAccumulators
	}
	return mostAccumulators
}

// main is the accumulator with the most iterations.
func (k *contraction) main() *accumulator {
	return slices.MaxFunc(k.sums, func(a, b *accumulator) int {
		return cmp.Compare(a.update.AllPoints(), b.update.AllPoints())
	})
}

// side is the copies of a step along one axis.
type side struct {
	axis   int
	copies float64
}

var noSide = side{-1, 1}

// kernels lists those that fit the extents and the registers.
func (k *contraction) kernels() (all []*kernel) {
	const leastDot = 8
	main, rank := k.main(), len(k.head.Region)
	add := func(kn kernel, columns, rows side) {
		kn.across, kn.size = rows.axis, slices.Repeat([]float64{1}, len(k.extents))
		for _, each := range []side{columns, rows} {
			if each.axis >= 0 {
				kn.size[each.axis] = each.copies
			}
		}
		if kn.along != swept {
			if kn.size[kn.along] *= kn.lanes; kn.size[kn.along] > k.extents[kn.along] {
				return
			}
		}
		if k.planSweeps(&kn); k.fits(&kn, columns.copies, rows.copies) {
			all = append(all, &kn)
		}
	}
	// Of a host's variables only the innermost may be unrolled, since its ties go to the first.
	for _, rows := range k.sides(min(rank+1, len(k.extents)), 2, 3, 4, 5, 6, 7, 8, 12) {
		for _, columns := range k.sides(rank, 1, 2, 3, 4, 6, 8) {
			if columns.axis == rows.axis && columns != noSide {
				continue
			}
			if columns != noSide {
				lanes := min(k.c.sumLanes(main), floorPowerOfTwo(k.extents[columns.axis]))
				add(kernel{along: columns.axis, dot: -1, lanes: lanes}, columns, rows)
			}
			if !k.mayRunAlongDomain() || columns != noSide && (columns.copies == 1 || rows.axis < columns.axis) {
				continue // the same step is listed in another way
			}
			for _, r := range main.domain() {
				if lanes := min(k.c.dotLanes(main), floorPowerOfTwo(main.extent(r))); main.extent(r) >= leastDot {
					add(kernel{along: swept, dot: r, lanes: lanes}, columns, rows)
				}
			}
		}
	}
	if len(all) == 0 { // a tuple too wide for the registers, or a single result
		all = append(all, &kernel{along: swept, across: -1, dot: -1, size: slices.Repeat([]float64{1}, len(k.extents))})
		k.planSweeps(all[0])
	}
	return all
}

// sides lists noSide, and some numbers of copies along each of the first axes.
func (k *contraction) sides(axes int, counts ...float64) []side {
	sides := []side{noSide}
	for axis := range axes {
		for _, copies := range counts {
			if k.extents[axis] >= max(copies, 2) && !k.isChunk(axis) {
				sides = append(sides, side{axis, copies})
			}
		}
	}
	return sides
}

// isChunk reports whether an axis tells apart the chunks of a domain, of which the last is shorter.
func (k *contraction) isChunk(axis int) bool {
	return slices.Contains(k.c.chunked, k.head.Func) && axis == len(k.head.Region)-1
}

// mayRunAlongDomain reports whether there is one plain sum, with at most a host around it.
func (k *contraction) mayRunAlongDomain() bool {
	main := k.main()
	isSibling := func(a *accumulator) bool { return a != main && a != main.host }
	value := ir.Bare(main.update.Values[0])
	return len(main.update.Values) == 1 && value.Op == ir.OpAdd && main.update.CanSweepWith(main.update.Stage) &&
		!(value.Type.IsFloat() && value.Type.Bytes() < wordBytes) && !slices.ContainsFunc(k.sums, isSibling)
}

// sumLanes is how many of an accumulator's values a vector holds. Sums of 16-bit floats are held in 32 bits.
func (c *target) sumLanes(a *accumulator) float64 {
	if a.Func.Types[0].IsFloat() {
		return float64(c.VectorBytes) / max(a.update.Widest, wordBytes)
	}
	return float64(c.VectorBytes) / a.update.Widest
}

// dotLanes is how many iterations a vector takes. One instruction multiplies or compares narrow integers, and adds
// neighbouring results in wider lanes.
func (c *target) dotLanes(a *accumulator) float64 {
	widest := 1.0
	for _, r := range a.reads {
		widest = max(widest, r.To.Widest)
	}
	if a.Func.Types[0].IsFloat() || a.update.Widest > wordBytes {
		return c.sumLanes(a)
	}
	return float64(c.VectorBytes) / widest
}

// fits reports whether each accumulator leaves registers for its operands.
func (k *contraction) fits(kn *kernel, width, height float64) bool {
	const mostHostOps = 600 // in a step
	return !slices.ContainsFunc(k.sums, func(a *accumulator) bool {
		if a.isHost {
			return width*height*a.update.Ops > mostHostOps
		}
		operands := min(width, height) + 1
		if s := kn.sweeps[a]; s.skip > 1 {
			operands = s.unrolled[s.tap] + 1
		} else if s.tap >= 0 {
			vector, row := kn.vectorVariable(a), a.variableOn(kn.across)
			operands = min(height, s.unrolled[s.tap]) + 1
			if slices.ContainsFunc(a.reads, func(r *read) bool { return r.movesWith(vector) && !r.movesWith(row) }) {
				operands = (operands-1)*width + 1 // the weights are vectors too
			}
		}
		if k.c.VectorBytes <= blockBytes || !a.isPlainProduct() { // there is a term that is not added at once
			operands++
		}
		return width*height*float64(len(a.Func.Types))+operands > k.c.registers()
	})
}

// instructions is those of one update of one vector. A multiplication of floats is fused with the addition.
func (a *accumulator) instructions() float64 {
	ops := a.update.Ops - a.Bodies[1].IndexOps
	if a.Func.Types[0].IsFloat() {
		ops--
	}
	return max(ops, 1)
}

func (a *accumulator) isPlainProduct() bool { return a.instructions() < 2 }

// vectorVariable is the update's variable that vectors run along, or -1.
func (kn *kernel) vectorVariable(a *accumulator) int {
	if kn.dot >= 0 && !a.isHost {
		return kn.dot
	}
	return a.variableOn(kn.along)
}

// copies is how many statements a step has for one axis.
func (kn *kernel) copies(axis int) float64 {
	if axis == kn.along {
		return kn.size[axis] / kn.lanes
	}
	return kn.size[axis]
}

func (kn *kernel) statements() float64 {
	total := 1.0
	for axis := range kn.size {
		total *= kn.copies(axis)
	}
	return total
}

func (k *contraction) planSweeps(kn *kernel) {
	kn.sweeps = map[*accumulator]sweep{}
	for _, a := range k.sums {
		kn.sweeps[a] = kn.sweepOf(a)
	}
}

// sweepOf unrolls the taps that share rows, or else the short variables, and puts the longest of the rest innermost.
func (kn *kernel) sweepOf(a *accumulator) sweep {
	const (
		mostStatements   = 120
		leastTaps        = 3
		mostSkippingTaps = 4
		leastLong        = 16
	)
	s := sweep{order: a.domain(), unrolled: map[int]float64{}, tap: -1, skip: 1}
	if !a.update.MayReorder() {
		return s
	}
	vector, row, statements := kn.vectorVariable(a), a.variableOn(kn.across), kn.statements()
	shares := func(r int, inVectors bool) bool {
		return slices.ContainsFunc(a.reads, func(each *read) bool {
			if inVectors {
				return each.movesWith(vector) && each.slidesWith(row, r)
			}
			return !each.movesWith(vector) && each.movesWith(row) && each.slope(each.dimMovedBy(row), r) != 0
		})
	}
	for _, r := range s.order {
		if s.tap < 0 && kn.dot < 0 && a.extent(r) >= leastTaps && shares(r, true) {
			s.tap, s.unrolled[r] = r, tapsAtATime(a.extent(r), a.update.Constant[r])
			statements *= s.unrolled[r]
		}
	}
	for _, r := range s.order {
		slides := func(each *read) bool { return each.slidesWith(vector, r) && each.slope(each.dimMovedBy(r), r) == 1 }
		isOneRow := kn.dot < 0 && row < 0 && statements > 1
		if s.tap < 0 && isOneRow && a.extent(r) > kn.lanes && slices.ContainsFunc(a.reads, slides) {
			s.tap, s.skip, s.unrolled[r] = r, kn.lanes, min(math.Ceil(a.extent(r)/kn.lanes), mostSkippingTaps)
			statements *= s.unrolled[r]
		}
	}
	hasLoop := slices.ContainsFunc(s.order, func(r int) bool { return r != kn.dot && a.extent(r) > model.ShortExtent })
	for _, r := range s.order {
		// Elements that rows share would be kept in registers, and so would the addresses of each row for each tap.
		takesAddresses := func(each *read) bool {
			return each.movesWith(row) && each.stride(staging{}, r) > model.ChannelCount*each.bytes
		}
		isShort := a.update.Constant[r] && a.extent(r) <= model.ShortExtent && statements*a.extent(r) <= mostStatements
		mayUnroll := kn.dot >= 0 && a.update.Constant[kn.dot] && statements < leastTaps ||
			kn.dot < 0 && !shares(r, false) && !(hasLoop && slices.ContainsFunc(a.reads, takesAddresses))
		if r != s.tap && r != kn.dot && isShort && mayUnroll {
			s.unrolled[r], statements = a.extent(r), statements*a.extent(r)
		}
	}
	rank := func(r int) float64 {
		switch {
		case r == s.tap:
			return -3
		case s.unrolled[r] > 0:
			return -2
		case r == kn.dot:
			return -1
		case a.extent(r) >= leastLong:
			return 0
		}
		return 1
	}
	slices.SortStableFunc(s.order, func(x, y int) int { return cmp.Compare(rank(x), rank(y)) })
	return s
}

// tapsAtATime is how many to unroll. With more, the C compiler would keep all their weights on the stack.
func tapsAtATime(count float64, isConstant bool) (taps float64) {
	const fewest, usual, most = 5, 8, 13
	if !isConstant {
		return min(usual, floorPowerOfTwo(count))
	}
	taps = min(count, most)
	for fewer := taps - 1; fewer >= fewest; fewer-- {
		if math.Mod(count, fewer) < math.Mod(count, taps) {
			taps = fewer
		}
	}
	return taps
}

// innermostLoop is the first variable that is left with a loop, or -1.
func (s sweep) innermostLoop(a *accumulator) int {
	for _, r := range s.order {
		if s.unrolled[r] < a.extent(r) && a.extent(r) > 1 {
			return r
		}
	}
	return -1
}
