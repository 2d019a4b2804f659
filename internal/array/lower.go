package array

import (
	"fmt"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// Lowering visits the nodes from consumers to producers, so that all the uses of each are known. One that is read once
// for each of its elements becomes part of its reader's expression. Any other gets a Func, and so is the scheduler's to
// inline or store. Until its turn comes, a read of it is a hole.

type options struct {
	requires bool // each check becomes a `require`
	lasts    bool // later lowerings read the Funcs of this one
}

// Lowered is some arrays as Funcs. Neighbours of one shape are the elements of one.
type Lowered struct {
	Funcs  []*def.Func
	Shapes [][]Size // of each array's buffer
}

type lowering struct {
	options
	graph     *Graph
	uses      map[*node][]*use
	readers   map[*node]int
	functions []*function // consumers first
	loopIndex map[*loop][]coordinate
	resolve   func(*ir.Expr) *ir.Expr

	replacements map[*node]replacement // by the arguments
	looping      map[*function]bool    // those with a while loop, which is a Func of its own and so cannot read them
}

// site is the place in a definition from which a node reads its operands.
type site struct {
	*lowering
	owner   *function
	stage   int // tells apart those of the owner's definitions that could read at one index
	use     *use
	repeats bool // each element that is read from here may be read many times
	anchors []anchor
}

// use is the reads of a node at one index of one Func.
type use struct {
	owner   *function
	stage   int
	index   []coordinate
	repeats bool
	anchors []anchor
	holes   []*hole // for each element of a tuple; nil if it is not read
}

// hole is an expression that is not known yet.
type hole struct {
	expr  *ir.Expr // that stands for it
	value func() *ir.Expr
}

func (*hole) Label() string { return "hole" }

func newHole(t ir.Type, value func() *ir.Expr) *hole {
	h := &hole{value: value}
	h.expr = ir.Var(t, h)
	return h
}

func (s site) repeating(repeats bool) site {
	s.repeats = s.repeats || repeats
	return s
}

func (s site) read(n *node, index []coordinate) *ir.Expr { return s.readElement(n, index, 0) }

func (s site) readElement(n *node, index []coordinate, which int) *ir.Expr {
	at := slices.IndexFunc(s.uses[n], func(u *use) bool {
		return u.owner == s.owner && u.stage == s.stage && isSameIndex(u.index, index) &&
			slices.EqualFunc(u.anchors, s.anchors, anchor.isSame)
	})
	if at < 0 {
		at = len(s.uses[n])
		holes := make([]*hole, len(n.types))
		s.uses[n] = append(s.uses[n], &use{owner: s.owner, stage: s.stage, index: index, anchors: s.anchors, holes: holes})
	}
	u := s.uses[n][at]
	if u.repeats = u.repeats || s.repeats; u.holes[which] == nil {
		u.holes[which] = newHole(n.types[which], nil)
	}
	return u.holes[which].expr
}

// later gives what rewrite will make of an expression, once that has no holes.
func (l *lowering) later(t ir.Type, e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
	return newHole(t, func() *ir.Expr { return rewrite(l.resolve(e)) }).expr
}

func (g *Graph) newLowering(options options, roots []*node) *lowering {
	l := &lowering{
		options: options, graph: g, uses: map[*node][]*use{}, readers: map[*node]int{}, loopIndex: map[*loop][]coordinate{},
		replacements: map[*node]replacement{}, looping: map[*function]bool{},
	}
	l.resolve = ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if h, ok := e.Ref.(*hole); ok {
			return recur(h.value())
		}
		return e.MapArgs(recur)
	})
	for _, root := range roots {
		l.readers[root]++
	}
	for _, n := range slices.Backward(g.nodes) {
		for _, operand := range n.operands {
			l.readers[operand] += min(l.readers[n], 1)
		}
	}
	return l
}

// run fills every hole, and defines the Funcs.
func (l *lowering) run() {
	for _, n := range slices.Backward(l.graph.nodes) {
		if uses := l.uses[n]; len(uses) > 0 && !l.readInPlace(n, uses) {
			l.visit(n, uses)
		}
	}
	for _, f := range slices.Backward(l.functions) {
		for _, s := range f.stages {
			unwind.If(f.DefineOver(s.domain, ir.Map(s.args, l.resolve), ir.Map(s.values, l.resolve)))
		}
	}
}

func (l *lowering) visit(n *node, uses []*use) {
	f := n.stored
	if patches := l.longChain(n); f == nil && patches != nil {
		f = l.definePatches(n, patches)
	} else if f == nil && n.define != nil {
		f = n.define(l)
	} else if f == nil && !n.isFree && len(n.loops) == 0 && (len(uses) > 1 || uses[0].repeats) {
		f = l.definePure(n, uses)
	}
	if f != nil {
		f.uses += len(uses)
	}
	if l.lasts && (len(n.types) == 1 || n.define != nil) {
		n.stored = f
	}
	for _, u := range uses {
		for which, h := range u.holes {
			if h == nil {
				continue
			}
			var value *ir.Expr
			if f != nil {
				value = f.read(u.index, which)
			} else {
				value = n.element(site{l, u.owner, u.stage, u, u.repeats, u.anchors}, u.index, which)
			}
			h.value = func() *ir.Expr { return value }
		}
	}
}

// function is a Func whose definitions may have holes.
type function struct {
	*def.Func
	axes   []axis
	index  []coordinate // made of its Vars
	stages []stage
	uses   int
	read   func(index []coordinate, which int) *ir.Expr
}

type stage struct {
	domain       *def.RDom
	args, values []*ir.Expr
}

func variable(number int) *ir.Expr {
	if names := "xyzw"; number < len(names) {
		return def.Var{Name: names[number : number+1]}.Expr()
	}
	return def.Var{Name: fmt.Sprint("v", number)}.Expr()
}

// newFunction makes a Func with a Var for each factor of some axes, and the site of its definitions.
func (l *lowering) newFunction(n *node, axes []axis) (*function, site) {
	f := &function{Func: def.NewFunc(n.name), axes: axes, index: indexOver(axes, variable)}
	f.Origin = n.origin
	f.read = func(index []coordinate, _ int) *ir.Expr { return f.call(n.types[0], 0, index) }
	l.functions = append(l.functions, f)
	return f, site{lowering: l, owner: f, use: &use{}}
}

func (f *function) call(t ir.Type, element int, index []coordinate) *ir.Expr {
	return ir.Call(t, f.Func, element, arguments(f.axes, index)...)
}

func (f *function) set(domain *def.RDom, index []coordinate, values ...*ir.Expr) {
	f.stages = append(f.stages, stage{domain, arguments(f.axes, index), values})
}

// definePure gives a Func the elements of a node that are read.
func (l *lowering) definePure(n *node, uses []*use) *function {
	f, s := l.newFunction(n, n.axes)
	var kept []int
	for which := range n.types {
		if slices.ContainsFunc(uses, func(u *use) bool { return u.holes[which] != nil }) {
			kept = append(kept, which)
		}
	}
	f.set(nil, f.index, ir.Map(kept, func(which int) *ir.Expr { return n.element(s, f.index, which) })...)
	f.read = func(index []coordinate, which int) *ir.Expr {
		return f.call(n.types[which], slices.Index(kept, which), index)
	}
	return f
}

// newDomain makes an RDom over the factors of some axes, and the index that runs through it in C order.
func newDomain(axes []axis) (*def.RDom, []coordinate) {
	factors := reversed(factorsOf(axes))
	if len(factors) == 0 {
		return nil, make([]coordinate, len(axes))
	}
	domain := def.NewRDom("r", ir.Map(factors, func(s Size) def.Bounds {
		return def.Bounds{Min: ir.Int(0), Extent: s.Coordinate()}
	}))
	return domain, indexOver(axes, func(number int) *ir.Expr { return def.RVar{Domain: domain, Index: number}.Expr() })
}
