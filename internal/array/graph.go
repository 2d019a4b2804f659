// Package array is the array graph: broadcasting, views, indexing, assignment, reductions, scans and loops on whole
// arrays, lowered to Funcs with no schedule. Axes are in NumPy's order, outermost first.
//
// Sizes are symbols, and each has its value in one example. Whatever the graph decides by that example, it records as
// a Guard, so the Funcs serve any sizes for which the guards hold.
//
// A front supplies the meaning of each elementwise operator as an expression, and so its own promotion rules.
// Errors are carried by package unwind. The caller holds the lock on definitions.
package array

import (
	"fmt"
	"slices"
	"strings"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// Graph holds the values that one function computes. It serves one goroutine at a time.
type Graph struct {
	nodes     []*node
	interned  map[string][]*node
	origin    string
	atoms     int
	quotients map[string]*atom
	sizeExprs map[*ir.Expr]Size
	guards    []guard
	guarded   map[string]int // positions among the guards, by relation and symbolic part
	checks    []*check
	isExact   bool // sizes are not equal just because the example's are
	aliasing
}

// NewGraph makes an empty graph.
func NewGraph() *Graph {
	return &Graph{
		interned: map[string][]*node{}, quotients: map[string]*atom{}, sizeExprs: map[*ir.Expr]Size{},
		guarded: map[string]int{},
	}
}

// SetOrigin says which line of the user's makes the next values.
func (g *Graph) SetOrigin(origin string) { g.origin = origin }

// ShapeError is an error that NumPy raises as ValueError.
type ShapeError struct{ error }

// IndexError is one that it raises as IndexError.
type IndexError struct{ error }

func refuseShapes(format string, args ...any) { unwind.If(ShapeError{fmt.Errorf(format, args...)}) }

// axis is one dimension of a value. Loops over its factors, outermost first, read its sources with no division.
type axis struct {
	size    Size
	factors []Size
}

func plainAxis(size Size) axis {
	if size.is(1) {
		return axis{size: size}
	}
	return axis{size, []Size{size}}
}

func sizesOf(axes []axis) []Size { return ir.Map(axes, func(a axis) Size { return a.size }) }

// node is an immutable value. It has either element or define.
type node struct {
	name     string
	types    []ir.Type // several for a tuple
	axes     []axis
	operands []*node

	element func(s site, index []coordinate, which int) *ir.Expr
	define  func(l *lowering) *function
	isFree  bool            // costs nothing to repeat, so it never gets a Func
	bounds  func() interval // nil if only its type is known

	formulas []*ir.Expr // with the key, tell it from other nodes
	patch    *patch

	// These say what it is, to a nest.
	isMap      bool
	parameters []ir.Referent // of a map's formulas
	fold       *fold
	view       *view
	strided    *strided

	id      int
	origin  string
	hasData bool      // depends on more than positions and numbers
	isEmpty bool      // has no elements
	loops   []*loop   // whose state it depends on
	stored  *function // in an earlier lowering
}

func (n *node) shape() []Size { return sizesOf(n.axes) }

// add completes a node, or finds the one that it repeats. The key holds whatever its other fields do not.
func (g *Graph) add(n *node, key ...any) *node {
	if n.isEmpty = slices.ContainsFunc(n.axes, func(a axis) bool { return !g.atMost(Constant(1), a.size) }); n.isEmpty {
		*n = node{name: "empty", types: n.types, axes: n.axes, isEmpty: true, isFree: true}
		n.element = func(_ site, _ []coordinate, which int) *ir.Expr { return ir.Number(n.types[which], 0) }
		key = nil
	}
	text := fmt.Sprint(n.name, n.types, n.shape(), ir.Map(n.operands, func(o *node) int { return o.id }),
		ir.Map(n.formulas, (*ir.Expr).Hash), key)
	for _, other := range g.interned[text] {
		if slices.EqualFunc(n.formulas, other.formulas, ir.Equal) {
			return other
		}
	}
	for _, operand := range n.operands {
		n.hasData = n.hasData || operand.hasData
		for _, outer := range operand.loops {
			if !slices.Contains(n.loops, outer) {
				n.loops = append(n.loops, outer)
			}
		}
	}
	if n.define != nil && len(n.loops) > 0 {
		unwind.If(notElementwise(n))
	}
	n.id, n.origin = len(g.nodes), g.origin
	g.nodes, g.interned[text] = append(g.nodes, n), append(g.interned[text], n)
	return n
}

// Input is an argument, which may be assigned to. Its shape must be made of symbols for the image's extents.
func (g *Graph) Input(image *def.Param, shape []Size, isContiguous bool) *Array {
	a := g.newArray(g.image(image, shape), isContiguous)
	a.storage.argument = image
	g.arguments = append(g.arguments, a.storage)
	return a
}

// Table is an image whose elements are fixed. If they are integers, limits may hold the least and the greatest.
func (g *Graph) Table(image *def.Param, shape []Size, limits ...Size) *Array {
	n := g.image(image, shape)
	if len(limits) == 2 {
		n.bounds = func() interval { return interval{&limits[0], &limits[1]} }
	}
	return g.newArray(n, true)
}

func (g *Graph) image(image *def.Param, shape []Size) *node {
	return g.source(image, image.Type, shape, func(coordinates []*ir.Expr) (*ir.Expr, error) {
		for d := range coordinates {
			if !image.Embedded {
				coordinates[d] = ir.Add(coordinates[d], must(image.Field(d, def.MinField)))
			}
		}
		return image.Call(coordinates)
	})
}

// FromFunc is the part of a Func that starts at zero. The Func must have one value.
func (g *Graph) FromFunc(f *def.Func, shape []Size) *Array {
	return g.newArray(g.source(f, f.Types[0], shape, func(coordinates []*ir.Expr) (*ir.Expr, error) {
		return must(f.Call(coordinates))[0], nil
	}), true)
}

func (g *Graph) source(from any, t ir.Type, shape []Size, read func([]*ir.Expr) (*ir.Expr, error)) *node {
	return g.add(&node{
		name: "source", types: []ir.Type{t}, axes: ir.Map(shape, plainAxis), isFree: true, hasData: true,
		element: func(_ site, index []coordinate, _ int) *ir.Expr {
			return must(read(reversed(ir.Map(index, coordinate.flat))))
		},
	}, fmt.Sprintf("%p", from))
}

// Fill has one value everywhere.
func (g *Graph) Fill(value *ir.Expr, shape []Size) *Array {
	g.checkShape(shape)
	return g.newArray(g.fill(value, ir.Map(shape, plainAxis)), true)
}

func (g *Graph) fill(value *ir.Expr, axes []axis) *node {
	return g.add(&node{
		name: "full", types: []ir.Type{value.Type}, axes: axes, isFree: true, formulas: []*ir.Expr{value},
		element: func(site, []coordinate, int) *ir.Expr { return value },
		bounds:  func() interval { return g.boundsOf(nil)(value) },
	})
}

// Iota holds the int64 numbers from 0 up to size.
func (g *Graph) Iota(size Size) *Array {
	g.checkShape([]Size{size})
	return g.newArray(g.add(&node{
		name: "arange", types: []ir.Type{ir.Int64}, axes: []axis{plainAxis(size)}, isFree: true,
		element: func(_ site, index []coordinate, _ int) *ir.Expr { return ir.Cast(ir.Int64, index[0].flat()) },
		bounds:  func() interval { return positionsIn(size) },
	}), true)
}

func (g *Graph) checkShape(shape []Size) {
	if slices.ContainsFunc(shape, func(size Size) bool { return !g.atMost(Size{}, size) }) {
		refuseShapes("negative dimensions are not allowed")
	}
}

// shapeText prints the example's sizes as NumPy's messages do.
func shapeText(shape []Size) string {
	text := strings.Join(ir.Map(shape, func(s Size) string { return fmt.Sprint(s.Hint()) }), ",")
	if len(shape) == 1 {
		text += ","
	}
	return "(" + text + ")"
}

func must[T any](value T, err error) T {
	unwind.If(err)
	return value
}

func reversed[T any](items []T) []T {
	items = slices.Clone(items)
	slices.Reverse(items)
	return items
}
