// Package autodiff differentiates pipelines in reverse mode.
//
// The adjoint of a Func is another Func, defined everywhere and zero outside the box that the
// outputs need. Funcs are visited consumers first. Each read in a definition gives a flow: a value
// to add at some index of the callee's adjoint, for every point of the definition. A flow becomes a
// gather where its index can be inverted, and a scatter elsewhere. Boxes are expressions of
// parameters, so one gradient serves all sizes.
package autodiff

import (
	"errors"
	"fmt"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
	"halgo/internal/unwind"
)

// Seed gives the adjoint of an output over a region.
type Seed struct {
	Output  *def.Func
	Adjoint *def.Func // nil for ones
	Region  []def.Bounds
}

// Gradient is the adjoint of an input, or of a Func as one of its definitions leaves it.
type Gradient struct {
	Of     ir.Referent // a *def.Param or a *def.Func
	Update int         // -1 for an input or a pure definition
	Func   *def.Func   // nil if there is an error
	Err    error
}

// ErrFlat marks the error of something that moves the outputs only in steps, if at all.
var ErrFlat = errors.New("its gradient is zero wherever it exists")

// differentiator holds one pipeline and its adjoints as pooled expressions.
type differentiator struct {
	pool     *ir.Pool
	coords   []*ir.Expr // the pure variables of every function
	sites    []*ir.Expr // the coordinates of a flow's target, while its index is inverted
	counters []*ir.Expr // the reduction variables of every stage

	functions []*function // those of the pipeline, producers first
	imported  map[ir.Referent]*function
	elements  map[ir.Referent]element // by Buffer, or by the Symbol of a scalar
	uniforms  map[ir.Referent]*ir.Expr
	originals map[*ir.Expr]*ir.Expr // the inverse of uniforms
	singular  map[*ir.Expr]bool
}

// Propagate gives the gradient of everything that the outputs mention. It freezes them.
func Propagate(seeds []Seed) (gradients []Gradient, err error) {
	d := &differentiator{
		pool: ir.NewPool(), imported: map[ir.Referent]*function{}, elements: map[ir.Referent]element{},
		uniforms: map[ir.Referent]*ir.Expr{}, originals: map[*ir.Expr]*ir.Expr{}, singular: map[*ir.Expr]bool{},
	}
	for range def.MaxRank + 1 {
		d.coords, d.sites = append(d.coords, d.variable(arith.Interval{})), append(d.sites, d.variable(arith.Interval{}))
	}
	var pipeline []*function
	if err := unwind.Try(func() { pipeline = d.start(seeds) }); err != nil {
		return nil, err
	}
	for _, f := range slices.Backward(pipeline) {
		d.visit(f)
	}
	for _, f := range pipeline {
		gradient := Gradient{Of: f.source, Update: f.update}
		gradient.Err = unwind.Try(func() { gradient.Func = d.publish(f) })
		gradients = append(gradients, gradient)
	}
	return gradients, nil
}

// start imports the pipeline, which it returns, and deposits the seeds.
func (d *differentiator) start(seeds []Seed) []*function {
	regions := ir.Map(seeds, d.regionOf)
	outputs := ir.Map(seeds, func(seed Seed) *function { return d.importFunc(seed.Output) })
	pipeline := slices.Clone(d.functions)
	for i, f := range outputs {
		values := ir.Map(f.elements, func(b *ir.Buffer) *ir.Expr { return ir.Number(b.Type, 1) })
		if adjoint := seeds[i].Adjoint; adjoint != nil {
			values = d.importFunc(adjoint).at(d.pure(f))
		}
		seed := d.newSums(f, "_seed")
		for e, value := range values {
			if seed[e] != nil {
				d.deposit(seed[e], d.pointwise(regions[i], arith.Cast(seed[e].t, value)))
				d.deposit(f.sums[e], d.pointwise(regions[i], d.finish(seed[e]).at(d.pure(f))[0]))
			}
		}
	}
	return pipeline
}

// regionOf checks a seed. From then on, the fields of the output's buffers stand for its region.
func (d *differentiator) regionOf(seed Seed) box {
	output, adjoint := seed.Output, seed.Adjoint
	checkDefined(output)
	rank := output.Rank()
	switch {
	case !slices.ContainsFunc(output.Types, ir.Type.IsFloat):
		refuse("Can't differentiate Func %q, which has type %v. Define it in floating point.", output, output.Types[0])
	case len(seed.Region) != rank:
		refuse("Func %q has %d dimensions, but the region of its adjoint has %d. Sum it to a scalar, or pass an adjoint "+
			"with a (min, extent) for each dimension.", output, rank, len(seed.Region))
	case adjoint != nil:
		if checkDefined(adjoint); adjoint.Rank() != rank || len(adjoint.Types) != len(output.Types) {
			refuse("The adjoint %q has %d dimensions and %d values, but Func %q has %d and %d. They must match.",
				adjoint, adjoint.Rank(), len(adjoint.Types), output, rank, len(output.Types))
		}
	}
	if rank == 0 {
		return box{}
	}
	domain := def.NewRDom("region", seed.Region)
	if domain.Fault != nil {
		refuse("The region of the adjoint of %q may mention only parameters.\n%w", output, domain.Fault)
	}
	region := ir.Map(domain.Dims, d.importRange)
	for _, buffer := range output.Outputs {
		for dim, over := range region {
			d.uniforms[def.Field{Buffer: buffer, Dim: dim, Kind: def.MinField}] = over.Min
			d.uniforms[def.Field{Buffer: buffer, Dim: dim, Kind: def.ExtentField}] = over.Extent()
		}
	}
	return region
}

// visit completes the adjoint of f, whose consumers are done, and passes it on to what f reads.
func (d *differentiator) visit(f *function) {
	var needed box
	f.adjoints = make([]*function, len(f.elements))
	for e, s := range f.sums {
		if s != nil && s.box != nil {
			f.adjoints[e], needed = d.finish(s), needed.union(s.box)
		}
	}
	fault := f.fault
	if fault == nil && needed != nil && f.values != nil {
		fault = unwind.Try(func() { d.differentiate(f, needed) })
	}
	if fault != nil {
		d.spoil(fault, f.values...)
		if f.previous != nil {
			f.previous.fault = fault
		}
	}
}

// spoil gives an error to everything whose gradient would have passed through some values.
func (d *differentiator) spoil(fault error, values ...*ir.Expr) {
	walk := ir.Visitor(func(e *ir.Expr) bool {
		if read, ok := d.elements[e.Ref]; ok && read.adjoints == nil {
			read.fault = fault
		}
		rounds := e.Op == ir.OpCast && e.Type.IsInteger() && e.Args[0].Type.IsFloat()
		return e.Op != ir.OpLoad && !e.Type.IsBool() && !rounds
	})
	for _, value := range values {
		walk(value)
	}
}

// publish gives the adjoint of f in f's own types, as a Func that may be realized over any region.
func (d *differentiator) publish(f *function) *def.Func {
	first := slices.IndexFunc(f.adjoints, func(adjoint *function) bool { return adjoint != nil })
	subject := fmt.Sprintf("Can't differentiate with respect to %q", f.source.Label())
	switch {
	case !slices.ContainsFunc(f.elements, func(b *ir.Buffer) bool { return b.Type.IsFloat() }):
		refuse("%s, which has type %v. Only floating-point values have gradients.", subject, f.elements[0].Type)
	case f.fault != nil:
		refuse("%s: %w", subject, f.fault)
	case f.wasSubstituted:
		refuse("%s, which is read at coordinates that could be anything. Limit them with clamp().", subject)
	case first < 0:
		refuse("%s: %w, since it reaches the output only through integers, comparisons or rounding, or is overwritten.",
			subject, ErrFlat)
	}
	if only := f.adjoints[first]; len(f.elements) == 1 && only.elements[0].Type == f.elements[0].Type &&
		!d.scatters(only) {
		return d.emit(only)
	}
	values := make([]*ir.Expr, len(f.elements))
	for e, buffer := range f.elements {
		if values[e] = ir.Number(buffer.Type, 0); f.adjoints[e] != nil {
			values[e] = arith.Cast(buffer.Type, f.adjoints[e].at(d.pure(f))[0])
		}
	}
	return d.emit(d.define(f.name+"_gradient", f.vars, values...))
}

func refuse(format string, args ...any) { unwind.If(lang.Errorf(format, args...)) }
