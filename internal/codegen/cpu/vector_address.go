package cpu

import (
	"math"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// address is the offset of an access in a vectorized loop, as the sum of two parts.
type address struct {
	buffer           *ir.Buffer
	uniform, varying arith.Linear
	t                ir.Type
}

func (f *function) addressOf(buffer *ir.Buffer, index []*ir.Expr) address {
	offset := f.Offset(buffer, index)
	varying, rest := arith.Modular(offset).Split(func(term arith.Term) bool { return f.chunk.varies(term.Atom) })
	return address{buffer: buffer, uniform: rest, varying: varying, t: offset.Type}
}

// inLane is the value that a function of the lane's number has in one lane.
func (c *chunk) inLane(e *ir.Expr, lane int) *ir.Expr {
	return arith.Substitute(e, c.lane, ir.Int(int64(lane)))
}

// pointer is the address of the element at the uniform part of a, plus more.
func (f *function) pointer(a address, more arith.Linear) value {
	offset := a.uniform.Plus(more, 1)
	constant := offset.Constant
	offset.Constant = 0
	return codegen.Inline("(%s + (%s + %d))", f.Lookup(a.buffer), f.Scalar(offset.Expr(a.t)), constant)
}

// firstLane is the varying part of a in lane 0.
func (c *chunk) firstLane(a address) arith.Linear {
	return arith.Modular(c.inLane(a.varying.Expr(a.t), 0))
}

// pattern gives each lane's distance from the first lane's element, or nil unless all are small constants.
func (c *chunk) pattern(a address) []int {
	const farthest = 1 << 20
	varying := a.varying.Expr(a.t)
	if distances, ok := c.patterns[varying]; ok || c.variation(varying) == byState {
		return distances
	}
	first, distances := c.firstLane(a), []int{0}
	for lane := 1; lane < c.lanes; lane++ {
		distance := arith.Modular(c.inLane(varying, lane)).Plus(first, -1)
		if len(distance.Terms) > 0 || distance.Constant < -farthest || distance.Constant > farthest {
			distances = nil
			break
		}
		distances = append(distances, int(distance.Constant))
	}
	c.patterns[varying] = distances
	return distances
}

// strideOf is the step of a pattern, or 0 if it has none.
func strideOf(pattern []int) int {
	for lane, distance := range pattern {
		if distance != lane*pattern[1] {
			return 0
		}
	}
	if pattern == nil {
		return 0
	}
	return pattern[1]
}

// course describes how an integer moves across the lanes.
type course struct {
	period    int   // it is monotonic along every period'th lane
	direction int64 // 1 if it rises there, -1 if it falls and 0 if it stays
	spread    int64 // the most that two lanes can differ by
}

const longestPeriod = 2

// unknownCourse has too large a spread to be of use, and leaves room for arithmetic on it.
var unknownCourse = course{period: 1, spread: math.MaxInt32}

func (a course) known() bool { return a.spread < unknownCourse.spread }

func (a course) joined(b course, spread int64) course {
	if !a.known() || !b.known() || a.direction*b.direction < 0 {
		return unknownCourse
	}
	return course{max(a.period, b.period), min(1, max(-1, a.direction+b.direction)), min(spread, unknownCourse.spread)}
}

func (c *chunk) linearCourse(sum arith.Linear, depth int) course {
	total := course{period: 1}
	for _, term := range sum.Terms {
		part, size := c.course(term.Atom, depth), term.Coefficient
		if size < 0 {
			part.direction, size = -part.direction, -size
		}
		total = total.joined(part, total.spread+part.spread*size)
	}
	return total
}

func (c *chunk) course(e *ir.Expr, depth int) course {
	const deepest = 8
	switch {
	case !c.varies(e):
		return course{period: 1}
	case e == c.lane:
		return course{1, 1, int64(c.lanes - 1)}
	case depth > deepest || len(e.Args) == 0 || e.Op == ir.OpLoad || e.Type != ir.Int32 && e.Type != ir.Int64:
		return unknownCourse
	}
	of := func(arg *ir.Expr) course { return c.linearCourse(arith.Linearize(arg), depth+1) }
	a := of(e.Args[0])
	divisor, _ := e.Args[len(e.Args)-1].AsInt()
	byConstant := e.Args[len(e.Args)-1].Op == ir.OpConst && divisor > 0 && divisor < math.MaxInt32
	switch {
	case !a.known():
	case e.Op == ir.OpCast && e.Type == ir.Int64:
		return a
	case e.Op == ir.OpMin || e.Op == ir.OpMax:
		b := of(e.Args[1])
		return a.joined(b, max(a.spread, b.spread))
	case e.Op == ir.OpDiv && byConstant:
		return course{a.period, a.direction, (a.spread + divisor - 1) / divisor}
	case e.Op == ir.OpMod && divisor == longestPeriod && byConstant && c.isAffine(e.Args[0]):
		return course{longestPeriod, 0, divisor - 1}
	}
	return unknownCourse
}

func (c *chunk) isAffine(e *ir.Expr) bool {
	others, _ := arith.Linearize(e).Split(func(term arith.Term) bool { return term.Atom != c.lane && c.varies(term.Atom) })
	return len(others.Terms) == 0
}

// ends gives the least and the greatest value that e takes in an active lane. Both are attained.
// Under a mask, the period must be 1.
func (c *chunk) ends(e *ir.Expr, course course) (least, most *ir.Expr) {
	for i := range course.period {
		low, high := c.inLane(e, i), c.inLane(e, c.lanes-1-i)
		if c.active != nil {
			low, high = arith.Substitute(e, c.lane, c.active.first), arith.Substitute(e, c.lane, c.active.last)
		}
		if course.direction < 0 {
			low, high = high, low
		}
		if i > 0 {
			low, high = arith.Min(low, least), arith.Max(high, most)
		}
		least, most = low, high
	}
	return least, most
}

// low32 is the low half of a sum in each lane.
func (f *function) low32(sum arith.Linear) value {
	var total *ir.Expr
	for _, term := range sum.Terms {
		part := f.chunk.lowWord(term.Atom)
		if term.Coefficient != 1 {
			part = codegen.With(ir.OpMul, part, term.Coefficient)
		}
		if total != nil {
			part = ir.Apply(ir.OpAdd, total, part)
		}
		total = part
	}
	if total == nil {
		total = ir.Number(ir.UInt32, 0)
	}
	return f.vector(total)
}

// lowWord is the low half of an integer, from the low halves of its operands where those are enough.
func (c *chunk) lowWord(e *ir.Expr) *ir.Expr {
	switch {
	case e.Type != ir.Int64 || !c.varies(e):
	case e.Op == ir.OpCast && e.Args[0].Type.IsInteger():
		return c.lowWord(e.Args[0])
	case e.Op == ir.OpAdd, e.Op == ir.OpSub, e.Op == ir.OpMul:
		return ir.Apply(e.Op, c.lowWord(e.Args[0]), c.lowWord(e.Args[1]))
	}
	return codegen.Converted(ir.UInt32, e)
}

// offsets is the whole offset in each lane, with the type of its elements.
func (f *function) offsets(a address) (value, ir.Type) {
	if f.WideOffsets {
		return f.vector(a.uniform.Plus(a.varying, 1).Expr(a.t)), a.t
	}
	return f.defineVector(ir.Int32, "%s + (u32)%s", f.low32(a.varying), f.Scalar(a.uniform.Expr(a.t))), ir.Int32
}
