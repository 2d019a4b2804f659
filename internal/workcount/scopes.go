package workcount

import (
	"math"
	"slices"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/plan"
)

// scope is a kernel's body, a loop's, or one side of a branch.
type scope struct {
	loop      *ir.For
	condition *ir.Expr
	otherwise *scope // the other side of the branch
	inner     []*scope

	depth                    int // of loops, its own included
	operations, slots, bytes float64
	wait                     float64 // of each turn of its loop for the last, in float additions
	endsEarly                bool
}

func (s *scope) noteAccess(buffer *ir.Buffer) {
	if buffer.Memory == ir.External || buffer.Memory == ir.Heap {
		s.bytes += float64(buffer.Type.Bytes())
	}
}

// builder places operations as a C compiler would: once in a scope, and outside the loops that they do not vary in.
type builder struct {
	gpu     *plan.GPU
	stack   []*scope
	lets    map[*ir.Expr]*ir.Expr
	written map[*ir.Buffer]bool
	traits  map[*ir.Expr]traits
	placed  map[*ir.Expr]*scope
}

type traits struct {
	depth   int  // of the innermost loop that it varies in
	isValue bool // and no coordinate
}

func newBuilder(kernel *ir.Kernel, gpu *plan.GPU) *builder {
	b := &builder{
		gpu: gpu, stack: []*scope{{}}, lets: map[*ir.Expr]*ir.Expr{}, written: map[*ir.Buffer]bool{},
		traits: map[*ir.Expr]traits{}, placed: map[*ir.Expr]*scope{},
	}
	ir.WalkStmts(kernel.Body, func(s ir.Stmt) bool {
		if store, ok := s.(*ir.Store); ok {
			b.written[store.Buffer] = true
		}
		return true
	})
	return b
}

func (b *builder) top() *scope { return b.stack[len(b.stack)-1] }

func (b *builder) within(inner *scope, body ir.Stmt) *scope {
	b.stack = append(b.stack, inner)
	b.visit(body)
	b.stack = b.stack[:len(b.stack)-1]
	return inner
}

func (b *builder) visit(s ir.Stmt) {
	ir.Children(s, func(e *ir.Expr) { b.place(e, false) }, nil)
	here := b.top()
	switch s := s.(type) {
	case *ir.For:
		b.traits[s.Var] = traits{depth: here.depth + 1}
		here.inner = append(here.inner, b.within(&scope{loop: s, depth: here.depth + 1}, s.Body))
		return
	case *ir.If:
		branch := b.within(&scope{condition: s.Cond, depth: here.depth}, s.Then)
		branch.otherwise = b.within(&scope{depth: here.depth}, s.Else)
		here.inner = append(here.inner, branch)
		return
	case *ir.Let:
		b.lets[s.Var], b.traits[s.Var] = s.Value, traits{here.depth, b.traitsOf(s.Value).isValue}
	case *ir.Turn:
		here.endsEarly = true
	case *ir.Store:
		here.noteAccess(s.Buffer)
		b.noteWait(s)
	}
	ir.Children(s, nil, b.visit)
}

func (b *builder) traitsOf(e *ir.Expr) traits {
	t, known := b.traits[e]
	if known {
		return t
	}
	t.isValue = e.Has(ir.ReadsMemory | ir.HasFloat)
	if e.Op.IsWarpWide() || e.Op == ir.OpLoad && b.written[e.Buffer()] {
		t.depth = math.MaxInt
	}
	for _, arg := range e.Args {
		of := b.traitsOf(arg)
		t = traits{max(t.depth, of.depth), t.isValue || of.isValue}
	}
	b.traits[e] = t
	return t
}

// place counts the operations of an expression that are not yet at hand. A float product is free if it is added to.
func (b *builder) place(e *ir.Expr, isAddedTo bool) {
	t := b.traitsOf(e)
	if !t.isValue || slices.Contains(b.stack, b.placed[e]) {
		return
	}
	home := b.top()
	if i := slices.IndexFunc(b.stack, func(s *scope) bool { return s.depth > t.depth }); i > 0 {
		home = b.stack[i-1]
	}
	if b.placed[e] = home; e.Op == ir.OpLoad {
		home.noteAccess(e.Buffer())
	}
	isProduct := func(arg *ir.Expr) bool { return arg.Op == ir.OpMul }
	fused := -1
	if e.Type.IsFloat() && (e.Op == ir.OpAdd || e.Op == ir.OpSub) {
		fused = slices.IndexFunc(e.Args, isProduct)
	}
	for i, arg := range e.Args {
		b.place(arg, i == fused)
	}
	if e.Op == ir.OpMatrixProduct {
		home.operations, home.slots = home.operations+2*matrixTerms(e), home.slots+tensorSlots(b.gpu.Architecture)
	} else if e.Op == ir.OpCast || e.Op >= ir.OpAdd && e.Op <= ir.OpMath {
		if home.operations++; !isAddedTo {
			home.slots += b.slotsOf(e)
		}
	}
}

// matrixTerms is how many products a tensor core adds to one element: 32 bytes of each operand.
func matrixTerms(product *ir.Expr) float64 {
	switch {
	case strings.HasPrefix(product.Text, "tf32"):
		return 8
	case product.Type.IsFloat():
		return 16
	}
	return 32
}

// slotsOf is about the least that recent processors take for an operation.
func (b *builder) slotsOf(e *ir.Expr) float64 {
	const (
		divideSlots   = 6
		functionSlots = 10
		wordBytes     = 4
	)
	slots := 1.0
	switch {
	case e.Op == ir.OpMath && !ir.MathFunctions[e.Text].Exact:
		slots = functionSlots
	case (e.Op == ir.OpDiv || e.Op == ir.OpMod) && e.Args[1].Op != ir.OpConst, e.Text == "sqrt":
		slots = divideSlots
	}
	widest := e.Type
	if operand := e.Args[len(e.Args)-1].Type; operand.Bits > widest.Bits {
		widest = operand
	}
	switch {
	case b.gpu != nil && widest == ir.Float64:
		return slots * doubleSlots(b.gpu.Architecture)
	case b.gpu != nil || widest.IsFloat():
		return slots * float64(max(widest.Bytes(), wordBytes)) / wordBytes
	}
	return slots * float64(widest.Bytes()) / wordBytes // a vector holds more of narrow integers
}

// noteWait looks for a store that needs what the last turn of its serial loop stored: an accumulator, or a scan.
func (b *builder) noteWait(store *ir.Store) {
	const integerWait = 0.25
	wait := 1.0
	if !store.Buffer.Type.IsFloat() {
		wait = integerWait
	}
	for _, s := range slices.Backward(b.stack) {
		if s.loop == nil || s.loop.Kind == ir.Vectorized {
			continue
		}
		if s.loop.Kind != ir.Serial || s.wait >= wait {
			return
		}
		moves := b.mentions(func(e *ir.Expr) bool { return e == s.loop.Var }, store.Index...)
		if b.mentions(func(e *ir.Expr) bool {
			return e.Op == ir.OpLoad && e.Buffer() == store.Buffer && (!moves || !slices.Equal(e.Args, store.Index))
		}, store.Value) {
			s.wait = wait
		}
		return
	}
}

// mentions looks through Lets for a node that passes a test.
func (b *builder) mentions(test func(*ir.Expr) bool, exprs ...*ir.Expr) (found bool) {
	var visit func(*ir.Expr)
	visit = ir.Visitor(func(e *ir.Expr) bool {
		if found = found || test(e); !found && b.lets[e] != nil {
			visit(b.lets[e])
		}
		return !found
	})
	for _, e := range exprs {
		visit(e)
	}
	return found
}
