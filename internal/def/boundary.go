package def

import (
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Boundary conditions.

// Source is a *Func, or a *Param that is a buffer. A boundary condition extends it beyond some
// Bounds; dimensions with none, or with zero ones, pass through.
type Source interface {
	ir.Referent
	Title() string
	arguments() []Var
	read(coordinates []*ir.Expr) ([]*ir.Expr, error)
}

func (f *Func) arguments() []Var                                { return f.Args }
func (f *Func) read(coordinates []*ir.Expr) ([]*ir.Expr, error) { return f.Call(coordinates) }
func (p *Param) arguments() []Var                               { return implicitVars(len(p.Dims)) }

func (p *Param) read(coordinates []*ir.Expr) ([]*ir.Expr, error) {
	call, err := p.Call(coordinates)
	return []*ir.Expr{call}, err
}

func (b Bounds) last() *ir.Expr { return ir.Sub(ir.Add(b.Min, b.Extent), ir.Int(1)) }

func (b Bounds) clamp(x *ir.Expr) *ir.Expr { return ir.Max(ir.Min(x, b.last()), b.Min) }

func (b Bounds) excludes(x *ir.Expr) *ir.Expr {
	return ir.Or(ir.Apply(ir.OpLT, x, b.Min), ir.Apply(ir.OpGE, x, ir.Add(b.Min, b.Extent)))
}

func clampToEdge(x *ir.Expr, b Bounds) *ir.Expr { return b.clamp(ir.Likely(x)) }

// mirroring is folding for a reflection. Its clamp changes no value either: it shows bounds
// inference that a read goes no further inside than its coordinate lies outside.
func mirroring(fold func(offset, extent *ir.Expr) *ir.Expr) func(*ir.Expr, Bounds) *ir.Expr {
	return folding(func(offset, extent *ir.Expr) *ir.Expr {
		highest := ir.Max(offset, ir.Sub(ir.Int(0), offset))
		lowest := ir.Min(offset, ir.Sub(ir.Mul(ir.Sub(extent, ir.Int(1)), ir.Int(2)), offset))
		return ir.Max(ir.Min(fold(offset, extent), highest), lowest)
	})
}

// folding maps a coordinate outside the bounds by fold, which takes and gives offsets from Min.
func folding(fold func(offset, extent *ir.Expr) *ir.Expr) func(*ir.Expr, Bounds) *ir.Expr {
	return func(x *ir.Expr, b Bounds) *ir.Expr {
		// The clamp changes no value, but lets bounds inference see the range.
		outside := b.clamp(ir.Add(fold(ir.Sub(x, b.Min), b.Extent), b.Min))
		return ir.Select(b.excludes(x), outside, ir.Likely(clampToEdge(x, b)))
	}
}

// inwards maps a coordinate into the bounds, for each boundary condition that has no values of its own.
var inwards = map[string]func(*ir.Expr, Bounds) *ir.Expr{
	"repeat_edge":  clampToEdge,
	"repeat_image": folding(ir.Mod),
	"mirror_image": mirroring(func(offset, extent *ir.Expr) *ir.Expr {
		period := ir.Mul(extent, ir.Int(2))
		phase := ir.Mod(offset, period)
		return ir.Min(phase, ir.Sub(ir.Sub(period, ir.Int(1)), phase))
	}),
	"mirror_interior": mirroring(func(offset, extent *ir.Expr) *ir.Expr {
		period := ir.Mul(ir.Sub(extent, ir.Int(1)), ir.Int(2))
		phase := ir.Mod(offset, period)
		return ir.Min(phase, ir.Sub(period, phase))
	}),
}

// Inward is the coordinate that the boundary condition of some name reads for x.
func Inward(name string, x *ir.Expr, b Bounds) (*ir.Expr, error) {
	if inwards[name] == nil {
		return nil, lang.Errorf("%q is not a boundary condition.", name)
	}
	return inwards[name](x, b), nil
}

// RepeatEdge reads the nearest element.
func RepeatEdge(source Source, bounds []Bounds) (*Func, error) {
	return extend("repeat_edge", source, bounds, clampToEdge, nil)
}

// RepeatImage tiles the plane with the source.
func RepeatImage(source Source, bounds []Bounds) (*Func, error) {
	return extend("repeat_image", source, bounds, inwards["repeat_image"], nil)
}

// MirrorImage reflects the source, repeating the elements at its edges.
func MirrorImage(source Source, bounds []Bounds) (*Func, error) {
	return extend("mirror_image", source, bounds, inwards["mirror_image"], nil)
}

// MirrorInterior reflects the source about the elements at its edges.
func MirrorInterior(source Source, bounds []Bounds) (*Func, error) {
	return extend("mirror_interior", source, bounds, inwards["mirror_interior"], nil)
}

// ConstantExterior has the given values, one for each tuple element, outside the bounds.
func ConstantExterior(source Source, exterior []lang.Operand, bounds []Bounds) (*Func, error) {
	if len(exterior) == 0 {
		return nil, lang.Errorf("constant_exterior needs a value for the exterior of %q.", source)
	}
	return extend("constant_exterior", source, bounds, clampToEdge, exterior)
}

func extend(
	name string, source Source, bounds []Bounds, inward func(*ir.Expr, Bounds) *ir.Expr, exterior []lang.Operand,
) (*Func, error) {
	args := varExprs(source.arguments())
	if _, err := source.read(args); err != nil {
		return nil, err
	}
	if len(bounds) > len(args) {
		return nil, lang.Errorf("%s called with more bounds (%d) than dimensions (%d) Func %s has.", name, len(bounds),
			len(args), source)
	}
	coordinates, outside := slices.Clone(args), ir.Truth(false)
	for i, b := range bounds {
		if b.Min == nil && b.Extent == nil {
			continue
		}
		if b.Min == nil || b.Extent == nil {
			return nil, lang.Errorf("Partially undefined bounds for dimension %v of Func %s", args[i], source)
		}
		if b.Min, b.Extent = lang.Lossless(ir.Int32, b.Min), lang.Lossless(ir.Int32, b.Extent); b.Min == nil ||
			b.Extent == nil {
			return nil, lang.Errorf("The bounds given to %s for dimension %v of Func %s must be int32.", name, args[i], source)
		}
		coordinates[i], outside = inward(args[i], b), ir.Or(outside, b.excludes(args[i]))
	}
	values, err := source.read(coordinates)
	if err == nil && exterior != nil {
		err = maskExterior(values, outside, exterior)
	}
	if err != nil {
		return nil, err
	}
	f := NewFunc(name)
	f.Alias = source.Title() + ".boundary"
	return f, f.define(args, values, nil)
}

func maskExterior(values []*ir.Expr, outside *ir.Expr, exterior []lang.Operand) (err error) {
	if len(exterior) != len(values) {
		return lang.Errorf("constant_exterior was given %d values for a Func that returns %d.", len(exterior), len(values))
	}
	for i, value := range values {
		if values[i], err = lang.Apply("select", lang.Of(outside), exterior[i], lang.Of(ir.Likely(value))); err != nil {
			return err
		}
	}
	return nil
}
