package compile

import (
	"slices"

	"halgo/internal/def"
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

func precisionOf(request plan.Request) precision {
	if request.GPU != nil {
		return alignedLayout
	}
	return denseLayout
}

// factsFor is all that a variant could assume of a call's arrays.
func (p *Pipeline) factsFor(request plan.Request) []lower.BufferFacts {
	precise := precisionOf(request)
	facts := ir.Map(request.Layouts, func(layout plan.Layout) lower.BufferFacts { return factsOf(layout, precise) })
	if precise == alignedLayout {
		p.fixReductionLengths(facts, request.Layouts)
	}
	return facts
}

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

// fixReductionLengths makes constants of the round row lengths that a reduction runs over. Threads then
// take their parts of a row with no loop or guard, and keep them in registers from one sweep to the next.
func (p *Pipeline) fixReductionLengths(facts []lower.BufferFacts, layouts []plan.Layout) {
	const round, longest = 128, 1 << 14
	arguments, lengths := p.arguments(), map[int64]bool{}
	walk := ir.Visitor(func(e *ir.Expr) bool {
		if field, ok := e.Ref.(def.Field); ok && field.Kind == def.ExtentField && slices.Contains(arguments, field.Buffer) {
			dim := layouts[slices.Index(arguments, field.Buffer)].Dims[field.Dim]
			lengths[dim.Extent] = true
		} else if n, ok := e.AsInt(); ok {
			lengths[n] = true
		}
		return true
	})
	for _, f := range p.graph.Funcs {
		for _, stage := range f.Stages {
			for _, r := range stage.Domain {
				walk(r.Extent)
			}
		}
	}
	for i, layout := range layouts {
		for d, dim := range layout.Dims {
			if lengths[dim.Extent] && dim.Extent%round == 0 && dim.Extent <= longest && (dim.Stride == 0 || dim.Stride == 1) {
				facts[i].Dims[d].Extent = lower.Fact{Constant: true, Value: dim.Extent}
			}
		}
	}
}

func looser(fact lower.Fact) int64 {
	if fact.Constant {
		return fact.Value
	}
	return 1
}

func cloneFacts(facts []lower.BufferFacts) []lower.BufferFacts {
	return ir.Map(facts, func(f lower.BufferFacts) lower.BufferFacts { f.Dims = slices.Clone(f.Dims); return f })
}

// weaken leaves of some facts what also holds where others do.
func weaken(facts, others []lower.BufferFacts) {
	common := func(a, b lower.Fact) lower.Fact {
		switch {
		case a == b:
			return a
		case a.Value%16 == 0 && b.Value%16 == 0:
			return lower.Fact{Value: 16}
		case a.Value%4 == 0 && b.Value%4 == 0:
			return lower.Fact{Value: 4}
		}
		return lower.Fact{Value: 1}
	}
	for i, other := range others {
		facts[i].Alignment = min(facts[i].Alignment, other.Alignment)
		for d, theirs := range other.Dims {
			own := facts[i].Dims[d]
			facts[i].Dims[d] = lower.DimFacts{
				Min: common(own.Min, theirs.Min), Extent: common(own.Extent, theirs.Extent),
				Stride: common(own.Stride, theirs.Stride), LeastExtent: min(own.LeastExtent, theirs.LeastExtent),
			}
		}
	}
}

// implies reports whether others hold wherever some facts do.
func implies(facts, others []lower.BufferFacts) bool {
	common := cloneFacts(others)
	weaken(common, facts)
	return slices.EqualFunc(common, others, func(a, b lower.BufferFacts) bool {
		return a.Alignment == b.Alignment && slices.Equal(a.Dims, b.Dims)
	})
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
