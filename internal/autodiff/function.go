package autodiff

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/idiom"
	"halgo/internal/ir"
)

// function is an input, or a Func as one of its definitions leaves it. An update has a previous
// function, and loads from its own elements where it reads the Func.
type function struct {
	name     string
	vars     []def.Var
	elements []*ir.Buffer
	previous *function
	stage    // has no values for an input

	source ir.Referent // the user's Func or Param, if any
	update int         // which of the Func's updates this is, or -1
	live   ir.Referent // what a definition calls to read it, once that exists

	isRead         bool // by more than the next update
	isAdjoint      bool // is zero outside the box of the function that it is read for
	wasSubstituted bool // into some consumer, so its own adjoint is incomplete
	isWhileLoop    bool
	isHidden       bool // no user can ask for its adjoint
	limits         []arith.Interval

	sums     []*sum      // collects each float element's adjoint
	adjoints []*function // set once visited; nil for an element that nothing flows to
	fault    error
}

// stage stores values at args for each point of its domain at which guard holds.
type stage struct {
	args, values []*ir.Expr
	domain       []arith.Interval // of the counters, innermost first
	guard        *ir.Expr
	isScatter    bool // of a flow whose index could not be inverted
	isOpen       bool // the guard ends its inner loops, whose extents are only limits
}

// element is one value of a function.
type element struct {
	*function
	index int
}

// at reads every element.
func (f *function) at(coordinates []*ir.Expr) []*ir.Expr {
	f.isRead = true
	return ir.Map(f.elements, func(b *ir.Buffer) *ir.Expr { return ir.Load(b, coordinates...) })
}

// isRunning reports whether e is a read of f.
func (f *function) isRunning(e *ir.Expr) bool {
	return e.Op == ir.OpLoad && slices.Contains(f.elements, e.Buffer())
}

// asUpdate describes f's definition for the recognisers.
func (f *function) asUpdate() *idiom.Update {
	element := func(e *ir.Expr) int {
		if e.Op != ir.OpLoad {
			return -1
		}
		return slices.Index(f.elements, e.Buffer())
	}
	return &idiom.Update{Place: f.args, Values: f.values, Conditions: []*ir.Expr{f.guard}, Element: element}
}

// readsIn lists the reads of f in some expressions.
func (f *function) readsIn(exprs ...*ir.Expr) []*ir.Expr {
	return slices.DeleteFunc(ir.Loads(exprs...), func(load *ir.Expr) bool { return !f.isRunning(load) })
}

func (f *function) isReadIn(exprs ...*ir.Expr) bool { return len(f.readsIn(exprs...)) > 0 }

func (d *differentiator) variable(over arith.Interval) *ir.Expr {
	return d.pool.Variable("v", ir.Int32, ir.Known{Min: over.Min, Max: over.Max})
}

func (d *differentiator) counter(index int) *ir.Expr {
	for len(d.counters) <= index {
		d.counters = append(d.counters, d.variable(arith.Interval{}))
	}
	return d.counters[index]
}

// pure gives the variables of f.
func (d *differentiator) pure(f *function) []*ir.Expr { return slices.Clip(d.coords[:len(f.vars)]) }

func (d *differentiator) declare(name string, vars []def.Var, types []ir.Type) *function {
	f := &function{name: name, vars: vars, update: -1, stage: stage{guard: ir.Truth(true)}}
	f.args = d.pure(f)
	for index, t := range types {
		buffer := d.pool.Buffer(name, t, ir.Heap)
		f.elements, d.elements[buffer] = append(f.elements, buffer), element{f, index}
	}
	return f
}

// define makes a pure function.
func (d *differentiator) define(name string, vars []def.Var, values ...*ir.Expr) *function {
	f := d.declare(name, vars, ir.Map(values, func(e *ir.Expr) ir.Type { return e.Type }))
	f.values = values
	return f
}

// extend starts an update of f, which the caller gives values.
func (d *differentiator) extend(f *function, args []*ir.Expr, domain []arith.Interval) *function {
	next := d.declare(f.name, f.vars, ir.Map(f.elements, func(b *ir.Buffer) ir.Type { return b.Type }))
	next.previous, next.args, next.domain, next.isAdjoint = f, args, domain, f.isAdjoint
	return next
}

// accumulate adds an update that adds to each element of f.
func (d *differentiator) accumulate(f *function, s stage) *function {
	next := d.extend(f, s.args, s.domain)
	if s.isOpen {
		next.guard, next.isOpen = s.guard, true
	}
	for e, value := range s.values {
		next.values = append(next.values, plus(ir.Load(next.elements[e], s.args...), value))
	}
	return next
}

// scatters reports whether any definition of f writes elsewhere than at its own variables.
func (d *differentiator) scatters(f *function) bool {
	return f != nil && (!slices.Equal(f.args, d.pure(f)) || d.scatters(f.previous))
}

// box has an interval for each dimension. A nil box is no region at all.
type box []arith.Interval

func (b box) union(other box) box {
	joined := append(box{}, other...)
	for dim := range b {
		joined[dim] = b[dim].Union(other[dim])
	}
	return joined
}

// limited makes what functions can hold visible to bounds inference, by clamping each read to that.
func (d *differentiator) limited(e *ir.Expr) *ir.Expr {
	return arith.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		if !e.Has(ir.ReadsMemory) {
			return e
		} else if e.Op != ir.OpLoad {
			return nil
		}
		read := d.elements[e.Ref]
		return clamp(e, d.limitsOf(read).Map(arith.Substituter(bind(d.pure(read.function), e.Args))))
	})(e)
}

// limitsOf bounds the value of a pure function in terms of its variables.
func (d *differentiator) limitsOf(e element) arith.Interval {
	if e.values == nil || e.previous != nil {
		return arith.Interval{}
	}
	if e.limits == nil {
		e.limits = ir.Map(e.values, func(value *ir.Expr) arith.Interval {
			return arith.ValueRange(d.limited(value), d.pure(e.function))
		})
	}
	return e.limits[e.index]
}
