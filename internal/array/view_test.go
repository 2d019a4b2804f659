package array

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/ir"
)

// inPython lists the places that start:stop:step takes of some number.
func inPython(size, start, stop, step int64) []int32 {
	low, high := int64(0), size
	first, end := low, high
	if step < 0 {
		low, high = -1, size-1
		first, end = high, low
	}
	clamped := func(given, otherwise int64) int64 {
		if given == open {
			return otherwise
		} else if given < 0 {
			given += size
		}
		return min(max(given, low), high)
	}
	places := []int32{}
	for at := clamped(start, first); (clamped(stop, end)-at)*step > 0; at += step {
		places = append(places, int32(at))
	}
	return places
}

func TestASliceIsPythonsAtEverySizeThatItsGuardsAdmit(t *testing.T) {
	ends, served := []int64{open, -7, -2, 0, 3, 9}, 0
	for _, start := range ends {
		for _, stop := range ends {
			for _, step := range []int64{1, 2, -1, -3} {
				g := newTraced(t)
				part := slice(g.input("n", 5), 0, start, stop, step)
				part.node()
				for _, size := range []int64{1, 4, 5, 11} {
					if a := counting(size); size == 5 || g.serves(a) {
						served++
						assert.Equal(t, inPython(size, start, stop, step), g.run(part, a).elements, "%d:%d:%d", start, stop, step)
					}
				}
			}
		}
	}
	assert.Greater(t, served, 2*len(ends)*len(ends)*4)
}

func TestViewsCompose(t *testing.T) {
	g := newTraced(t)
	a := g.input("nm", 4, 5)
	turned := slice(slice(a, 0, open, open, -1).Rearrange([]int{1, -1, 0}), 0, 1, open, 2)
	assert.Len(t, turned.steps, 1)
	assert.Equal(t, dense{[]int64{2, 1, 3}, []int32{9, 5, 1, 11, 7, 3}}, g.run(turned, counting(3, 4)))
	assert.Equal(t, vector(8, 9, 10, 11), g.run(a.At(0, Constant(-1)), counting(3, 4)))
	assert.Equal(t, vector(0, 5, 10), g.run(a.Diagonal(0, 1), counting(3, 4)))
	assert.Equal(t, []int32{0, 1, 2, 1, 2, 3}, g.run(a.At(0, Size{}).Windows(0, Constant(3)), counting(3, 4)).elements)
	assert.ErrorAs(t, errorOf(func() { a.At(1, Constant(5)) }), &IndexError{})
}

func TestAnAssignmentReadsBeforeItWritesAndReachesEveryView(t *testing.T) {
	g := newTraced(t)
	a := g.input("n", 6)
	backwards, before := slice(a, 0, open, open, -1), a.Copy(true)
	slice(a, 0, 1, open, 1).Assign(slice(a, 0, open, -1, 1))
	slice(backwards, 0, open, open, 3).Assign(g.Fill(ir.Int(9), nil))
	assert.Equal(t, vector(0, 9, 1, 2, 9), g.run(a, counting(5)))
	assert.Equal(t, vector(9, 2, 1, 9, 0), g.run(backwards, counting(5)))
	assert.Equal(t, counting(5), g.run(before, counting(5)))
	assert.ErrorContains(t, errorOf(func() { a.BroadcastTo(a.shape).Assign(before) }), "read-only")
}

func TestArgumentsMustBeApartIfOneIsUsedAfterTheOtherIsWritten(t *testing.T) {
	g := newTraced(t)
	a, b := g.input("n", 3), g.input("m", 3)
	a.Assign(b.Copy(true))
	assert.Empty(t, g.Apart())
	b.node()
	assert.Len(t, g.Apart(), 1)
}
