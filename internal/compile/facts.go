package compile

import (
	"halgo/internal/ir"
	"halgo/internal/lower"
	"halgo/internal/plan"
)

// smallConstant is the largest extent or stride that a variant takes as a constant: enough for the
// channels of an image.
const smallConstant = 4

// longExtent is known to exceed the usual splits, which spares their tails a case.
const longExtent = 256

// precision is how much of a layout a variant assumes.
type precision int

const (
	anyLayout     precision = iota // only which buffers are empty
	denseLayout                    // also unit strides, zero minimums and small constants
	alignedLayout                  // also multiples of a vector, which a GPU's wide accesses need
)

func factsOf(layout plan.Layout, p precision) lower.BufferFacts {
	var facts lower.BufferFacts
	if p == alignedLayout && layout.Alignment >= 16 {
		facts.Alignment = 16
	}
	fact := func(n int64, constant bool) lower.Fact {
		switch {
		case constant && p >= denseLayout:
			return lower.Fact{Constant: true, Value: n}
		case p == alignedLayout && n%16 == 0:
			return lower.Fact{Value: 16}
		case p == alignedLayout && n%4 == 0:
			return lower.Fact{Value: 4}
		}
		return lower.Fact{Value: 1}
	}
	for _, dim := range layout.Dims {
		known := lower.DimFacts{
			Min:    fact(dim.Min, dim.Min == 0),
			Extent: fact(dim.Extent, dim.Extent <= smallConstant),
			Stride: fact(dim.Stride, dim.Stride >= -1 && dim.Stride <= smallConstant),
		}
		if dim.Extent >= longExtent && p >= denseLayout {
			known.LeastExtent = longExtent
		}
		if dim.Extent == 0 {
			known.Extent = lower.Fact{Constant: true}
		}
		if dim.Stride < -1 || dim.Stride > smallConstant {
			// Only along a row does a vector's fit matter.
			known.Min.Value, known.Extent.Value = looser(known.Min), looser(known.Extent)
		}
		facts.Dims = append(facts.Dims, known)
	}
	return facts
}

func looser(fact lower.Fact) int64 {
	if fact.Constant {
		return fact.Value
	}
	return 1
}

// typicalLayouts stands for a call that has not been made yet: dense, aligned and large.
func typicalLayouts(params []plan.Param) []plan.Layout {
	return ir.Map(params, func(param plan.Param) plan.Layout {
		layout, stride := plan.Layout{Alignment: 16}, int64(1)
		for d := range param.Rank {
			extent := int64(1024)
			if d >= 2 {
				extent = 16
			}
			layout.Dims = append(layout.Dims, plan.Dim{Extent: extent, Stride: stride})
			stride = min(stride*extent, 1<<30)
		}
		return layout
	})
}
