package halgo

import (
	"errors"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// ImageParam is a buffer that each call of a pipeline supplies: an input, or an output as
// Func.OutputBuffers gives it.
type ImageParam struct{ argument }

// NewImageParam makes an input buffer.
func NewImageParam(t Type, dimensions int, name string) ImageParam {
	return ImageParam{argument{def.NewImage(t, dimensions, name)}}
}

// NewEmbeddedImage makes the input that stands for a concrete buffer used in a definition. It
// differs from other ImageParams only in how reads of it print, and in Embedded.
func NewEmbeddedImage(t Type, dimensions int, name string) ImageParam {
	p := NewImageParam(t, dimensions, name)
	p.param.Embedded = true
	return p
}

// Embedded reports whether NewEmbeddedImage made p.
func (p ImageParam) Embedded() bool { return read(p.param, func() bool { return p.param.Embedded }) }

// Dimensions is the buffer's rank.
func (p ImageParam) Dimensions() int { return read(p.param, func() int { return len(p.param.Dims) }) }

// At reads an element.
func (p ImageParam) At(coordinates ...any) Expr {
	nodes, err := convertAll(coordinates, nodeOf)
	if err = errors.Join(p.Err(), err); err != nil {
		return Expr{err: err}
	}
	return read(p.param, func() Expr { return newExpr(p.param.Call(nodes)) })
}

// Func is the Func through which pipelines read p. It is inlined unless scheduled.
func (p ImageParam) Func() Func {
	if err := p.Err(); err != nil {
		return failedFunc(err)
	}
	return read(p.param, func() Func { return funcOr(p.param.Func()) })
}

// In is p.Func().In.
func (p ImageParam) In(consumers ...Func) Func { return p.Func().In(consumers...) }

// Width is the extent of dimension 0.
func (p ImageParam) Width() Expr { return p.Dim(0).Extent() }

// Height is the extent of dimension 1.
func (p ImageParam) Height() Expr { return p.Dim(1).Extent() }

// Bounds gives the minimum and extent of every dimension, as for NewRDom.
func (p ImageParam) Bounds() []Range {
	bounds := make([]Range, p.Dimensions())
	for i := range bounds {
		bounds[i] = Range{p.Dim(i).Min(), p.Dim(i).Extent()}
	}
	return bounds
}

// HostAlignment is the alignment in bytes that calls must meet.
func (p ImageParam) HostAlignment() int {
	return read(p.param, func() int { return max(p.param.HostAlignment, p.param.Type.Bytes()) })
}

// SetHostAlignment declares the alignment in bytes that calls must meet.
func (p ImageParam) SetHostAlignment(bytes int) ImageParam {
	change(p.param, nil, func() error { return p.param.SetHostAlignment(bytes) })
	return p
}

// SetWhole declares that each call passes only a window of an array with these extents, in that
// array's coordinates. From then on p's bounds, as definitions see them, are the whole array's.
func (p ImageParam) SetWhole(extents ...int) ImageParam {
	change(p.param, nil, func() error { return p.param.SetWhole(extents) })
	return p
}

// TraceLoads reports every read of p.
func (p ImageParam) TraceLoads() ImageParam {
	change(p.param, nil, func() error { p.param.TraceLoads = true; return nil })
	return p
}

// Dimension is one dimension of an ImageParam, which keeps the errors of the calls on it.
type Dimension struct {
	Image ImageParam
	Index int
}

// Dim is one dimension of p.
func (p ImageParam) Dim(index int) Dimension { return Dimension{p, index} }

func (d Dimension) field(kind def.FieldKind) Expr {
	if err := d.Image.Err(); err != nil {
		return Expr{err: err}
	}
	return read(d.Image.param, func() Expr { return newExpr(d.Image.param.Field(d.Index, kind)) })
}

// Min is the first coordinate.
func (d Dimension) Min() Expr { return d.field(def.MinField) }

// Extent is the number of coordinates.
func (d Dimension) Extent() Expr { return d.field(def.ExtentField) }

// Stride is the distance in elements between neighbours.
func (d Dimension) Stride() Expr { return d.field(def.StrideField) }

// Max is the last coordinate.
func (d Dimension) Max() Expr { return d.Min().Add(d.Extent()).Sub(1) }

func (d Dimension) constrain(kind def.FieldKind, value any) Dimension {
	d.Image.declare(func(v []*ir.Expr) error { return d.Image.param.Constrain(d.Index, kind, v[0]) }, value)
	return d
}

// SetMin requires a minimum of every call. Nil lifts the requirement.
func (d Dimension) SetMin(value any) Dimension { return d.constrain(def.MinField, value) }

// SetExtent requires an extent of every call. Nil lifts the requirement.
func (d Dimension) SetExtent(value any) Dimension { return d.constrain(def.ExtentField, value) }

// SetStride requires a stride of every call. Nil lifts the requirement.
func (d Dimension) SetStride(value any) Dimension { return d.constrain(def.StrideField, value) }

// SetBounds is SetMin and SetExtent.
func (d Dimension) SetBounds(low, extent any) Dimension { return d.SetMin(low).SetExtent(extent) }

// SetEstimate gives typical bounds.
func (d Dimension) SetEstimate(low, extent any) Dimension {
	d.Image.declare(func(v []*ir.Expr) error {
		return d.Image.param.EstimateDim(d.Index, def.Bounds{Min: v[0], Extent: v[1]})
	}, low, extent)
	return d
}

// Declared holds what was set on a Dimension. What was not is undefined.
type Declared struct{ Min, Extent, Stride, MinEstimate, ExtentEstimate Expr }

// Declared gives what was set on d.
func (d Dimension) Declared() Declared {
	return read(d.Image.param, func() Declared {
		if d.Index < 0 || d.Index >= len(d.Image.param.Dims) {
			return Declared{}
		}
		dim := d.Image.param.Dims[d.Index]
		e := exprsOf([]*ir.Expr{dim.Min, dim.Extent, dim.Stride, dim.MinEstimate, dim.ExtentEstimate})
		return Declared{e[0], e[1], e[2], e[3], e[4]}
	})
}
