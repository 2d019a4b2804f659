package halgo

import (
	"errors"

	"halgo/internal/def"
)

// Source is a Func or an ImageParam.
//
// The boundary conditions extend a Source beyond the given bounds. Dimensions with no Range, or a
// zero one, pass through. An ImageParam with no Range at all is extended beyond its own bounds.
type Source interface {
	At(coordinates ...any) Expr
	Err() error
	source() def.Source
}

func (f Func) source() def.Source       { return f.fn }
func (p ImageParam) source() def.Source { return p.param }

// RepeatEdge reads the nearest element.
func RepeatEdge(source Source, bounds ...Range) Func { return extend(def.RepeatEdge, source, bounds) }

// RepeatImage tiles the plane with the source.
func RepeatImage(source Source, bounds ...Range) Func { return extend(def.RepeatImage, source, bounds) }

// MirrorImage reflects the source, repeating the elements at its edges.
func MirrorImage(source Source, bounds ...Range) Func { return extend(def.MirrorImage, source, bounds) }

// MirrorInterior reflects the source about the elements at its edges.
func MirrorInterior(source Source, bounds ...Range) Func {
	return extend(def.MirrorInterior, source, bounds)
}

// ConstantExterior is value outside the bounds: an operand, or a []any for a tuple.
func ConstantExterior(source Source, value any, bounds ...Range) Func {
	values, ok := value.([]any)
	if !ok {
		values = []any{value}
	}
	operands, err := convertAll(values, operandOf)
	if err != nil {
		return failedFunc(err)
	}
	return extend(func(source def.Source, bounds []def.Bounds) (*def.Func, error) {
		return def.ConstantExterior(source, operands, bounds)
	}, source, bounds)
}

func extend(condition func(def.Source, []def.Bounds) (*def.Func, error), source Source, ranges []Range) Func {
	if source == nil {
		return failedFunc(errZeroValue)
	}
	if image, ok := source.(ImageParam); ok && len(ranges) == 0 {
		ranges = image.Bounds()
	}
	bounds, err := convertAll(ranges, boundsOf)
	if err = errors.Join(source.Err(), err); err != nil {
		return failedFunc(err)
	}
	return read(source, func() Func { return funcOr(condition(source.source(), bounds)) })
}
