package cpu

import (
	"fmt"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// chunk is as many consecutive iterations of a vectorized loop as run at once.
type chunk struct {
	lane           *ir.Expr     // from 0 to lanes-1
	lanes          int          // a power of two
	widest         int          // the size of the largest element that any vector has had
	active         *activeLanes // nil if all are
	hasX86Integers bool
	isHalf         bool // of another, for arithmetic on 64 bits

	lets       []vectorLet
	private    map[*ir.Buffer]bool // allocated inside the loop, with the lanes' copies interleaved
	vectors    codegen.Memo
	variations map[*ir.Expr]variation
	lowHalves  map[*ir.Expr]*ir.Expr
	patterns   map[*ir.Expr][]int
	narrowed   map[value]value // for a truncated vector, the 32-bit one that it came from

	statement  ir.Stmt           // being printed
	loads      map[neighbor]bool // that it makes, once they are needed
	body       ir.Stmt
	sureLoads  map[neighbor]bool // that the body makes outside any branch or loop, likewise
	companions map[*ir.Buffer][]address
}

// activeLanes is those that have taken a branch. There is at least one.
type activeLanes struct {
	mask        value
	first, last *ir.Expr // variables
}

type vectorLet struct {
	variable *ir.Expr
	value    value
}

// variation is how a node's value differs between lanes.
type variation uint8

const (
	uniform variation = iota
	byLane            // a function of the lane's number and of uniform values
	byState           // also of a variable or buffer that each lane has for itself
)

func newChunk(lane *ir.Expr, lanes int, body ir.Stmt) *chunk {
	c := &chunk{
		lane: lane, lanes: lanes, private: map[*ir.Buffer]bool{}, patterns: map[*ir.Expr][]int{}, narrowed: map[value]value{},
		body: body, companions: map[*ir.Buffer][]address{},
	}
	c.forget()
	return c
}

func (c *chunk) forget() {
	c.vectors, c.variations, c.lowHalves = codegen.Memo{}, map[*ir.Expr]variation{}, map[*ir.Expr]*ir.Expr{}
}

func (c *chunk) varies(e *ir.Expr) bool { return c.variation(e) != uniform }

func (c *chunk) variation(e *ir.Expr) variation {
	if e == c.lane {
		return byLane
	}
	v, ok := c.variations[e]
	if !ok {
		if _, isLet := c.let(e); isLet || c.private[e.Buffer()] {
			v = byState
		}
		for _, arg := range e.Args {
			v = max(v, c.variation(arg))
		}
		c.variations[e] = v
	}
	return v
}

func (c *chunk) let(e *ir.Expr) (value, bool) {
	for i := len(c.lets) - 1; i >= 0 && e.Op == ir.OpVar; i-- {
		if c.lets[i].variable == e {
			return c.lets[i].value, c.lets[i].value.Live()
		}
	}
	return value{}, false
}

// mostUnrolled is the most chunks that get a copy of the body each.
const mostUnrolled = 4

// vectorLoop covers a loop with the largest chunks whose every vector fits a register.
func (f *function) vectorLoop(loop *ir.For) {
	const fewestInTail = 4 // lanes
	last, constant := loop.Max.AsInt()
	if !constant || !loop.Min.Is(0) {
		panic(codegen.Refuse("a vectorized loop has no constant extent"))
	}
	extent, done := int(last)+1, 0
	body, hasEvents := straighten(loop.Body, loop.Var, map[*ir.Expr]*ir.Expr{}), codegen.EffectsOf(loop.Body).Events
	for !hasEvents && (extent-done >= fewestInTail || done == 0 && extent == 2) {
		lanes := f.fittingLanes(loop.Var, body, extent-done)
		count := (extent - done) / lanes
		if count > 1 && count <= mostUnrolled && count*lanes == extent {
			if moved := spread(loop, body, extent); moved != nil {
				f.Stmt(moved)
				return
			}
		}
		if lanes == extent {
			f.runChunk(loop.Var, lanes, body)
		} else if count == 1 || count <= mostUnrolled && gainsFromUnrolling(body, count) {
			for i := range count {
				f.runChunkAt(loop.Var, ir.Int(int64(done+i*lanes)), lanes, body)
			}
		} else {
			index := counter(loop.Var.Pool(), count)
			f.Repeat("", index, value{Text: "0"}, value{Text: fmt.Sprint(count - 1)}, body, func() {
				f.runChunkAt(loop.Var, arith.Plus(arith.Times(index, int64(lanes)), int64(done)), lanes, body)
			})
		}
		done += count * lanes
	}
	if done < extent {
		f.serialLoop(&ir.For{Var: loop.Var, Min: ir.Int(int64(done)), Max: loop.Max, Body: loop.Body})
	}
}

// gainsFromUnrolling reports whether a body is so small that a loop would slow it, or writes an array that
// constant offsets would let live in registers.
func gainsFromUnrolling(body ir.Stmt, copies int) bool {
	const small = 128 // operations in all the copies
	for buffer := range codegen.EffectsOf(body).Writes {
		if buffer.Memory == ir.Stack {
			return true
		}
	}
	return copies*dataOperations(body) <= small
}

// dataOperations counts the loads in a statement, and the operations on what they give.
func dataOperations(s ir.Stmt) (operations int) {
	ir.WalkExprs(s, func(e *ir.Expr) bool {
		if e.Has(ir.ReadsMemory) {
			operations++
		}
		return e.Has(ir.ReadsMemory)
	})
	return operations
}

// counter is a new variable that goes from 0 to count-1.
func counter(pool *ir.Pool, count int) *ir.Expr {
	return pool.Variable("counter", ir.Int32, ir.Known{Min: ir.Int(0), Max: ir.Int(int64(count - 1))})
}

// straighten shows how offsets depend on the lane. It replaces the variables that name arithmetic, and
// starts at zero each loop that slides with the lane.
func straighten(s ir.Stmt, lane *ir.Expr, values map[*ir.Expr]*ir.Expr) ir.Stmt {
	substitute := func(e *ir.Expr) *ir.Expr {
		if len(values) == 0 {
			return e
		}
		return arith.Substituter(values)(e)
	}
	switch s := s.(type) {
	case *ir.Let:
		if value := substitute(s.Value); codegen.IsPure(value) {
			values[s.Var] = value
			return nil
		}
		delete(values, s.Var)
	case *ir.For:
		delete(values, s.Var)
		first := substitute(s.Min)
		if span := arith.Sub(substitute(s.Max), first); codegen.IsPure(first) && first.Uses(lane) && !span.Uses(lane) {
			step := lane.Pool().Variable("step", ir.Int32, ir.Known{Min: ir.Int(0), Max: span})
			values[s.Var] = arith.Add(first, step)
			return &ir.For{Var: step, Min: ir.Int(0), Max: span, Kind: s.Kind, Body: straighten(s.Body, lane, values)}
		}
	}
	return ir.MapChildren(s, substitute, func(inner ir.Stmt) ir.Stmt { return straighten(inner, lane, values) })
}

// fittingLanes prints the body on scrap paper to learn which types become vectors. Offsets often do not.
func (f *function) fittingLanes(variable *ir.Expr, body ir.Stmt, most int) int {
	register := f.isa.vectorBytes()
	lanes := min(codegen.FloorPowerOfTwo(most), register)
	for lanes*ir.Int64.Bytes() > register {
		widest := f.newFunction(f.NewUnit(f.Kernel)).runChunk(variable, lanes, body).widest
		if lanes*widest <= register {
			break
		}
		lanes = register / widest
	}
	return lanes
}

// runChunkAt prints the lanes from first on. They are fitted again, since offsets that are constants in a loop's
// first chunk can need vectors in a later one.
func (f *function) runChunkAt(variable, first *ir.Expr, lanes int, body ir.Stmt) {
	lane := counter(variable.Pool(), lanes)
	body = ir.MapExprs(body, arith.Substituter(map[*ir.Expr]*ir.Expr{variable: arith.Add(first, lane)}))
	f.vectorLoop(&ir.For{Var: lane, Min: ir.Int(0), Max: ir.Int(int64(lanes - 1)), Kind: ir.Vectorized, Body: body})
}

func (f *function) runChunk(lane *ir.Expr, lanes int, body ir.Stmt) *chunk {
	c := newChunk(lane, lanes, body)
	c.hasX86Integers = f.isa.level > portable
	f.chunk, f.enclosing = c, c
	f.Stmt(body)
	f.chunk, f.enclosing = nil, nil
	return c
}

// vectorStmts prints some of the first statements for all lanes, and returns how many. It leaves to the
// scalar printer a statement whose own expressions are uniform.
func (f *function) vectorStmts(stmts []ir.Stmt) int {
	c := f.chunk
	c.statement, c.loads = stmts[0], nil
	switch s := stmts[0].(type) {
	case *ir.Let:
		_, rebound := c.let(s.Var)
		if !rebound && !c.varies(s.Value) {
			return 0
		}
		c.lets = append(c.lets, vectorLet{s.Var, f.vector(s.Value)})
		c.forget()
	case *ir.Evaluate: // has no effects, or the loop would be serial
	case *ir.Store:
		return f.vectorStores(s, stmts[1:])
	case *ir.If:
		if !c.varies(s.Cond) {
			return 0
		}
		f.varyingIf(s)
	case *ir.For:
		if !c.varies(s.Min) && !c.varies(s.Max) {
			return 0
		}
		f.serialize(s)
	case *ir.Allocate:
		f.varyingAllocate(s)
	default:
		return 0
	}
	return 1
}

// serialize runs a statement for one active lane after another.
func (f *function) serialize(s ir.Stmt) {
	c := f.chunk
	f.chunk = nil
	f.Repeat("", c.lane, value{Text: "0"}, value{Text: fmt.Sprint(c.lanes - 1)}, s, func() {
		lane := f.Lookup(c.lane.Ref)
		for _, let := range c.lets {
			if let.value.Live() {
				f.Bind(let.variable.Ref,
					f.Define(codegen.ScalarType(let.variable.Type), "%s", laneOf(let.variable.Type, let.value, lane)))
			}
		}
		if c.active == nil {
			f.Stmt(s)
		} else {
			f.Nest(codegen.BranchScope, fmt.Sprintf("if (%s[%s])", c.active.mask, lane), func() { f.Stmt(s) })
		}
	})
	f.chunk = c
}

func (f *function) varyingIf(s *ir.If) {
	if f.isa.level < avx2 || f.Sanitize {
		f.serialize(s)
		return
	}
	c, outer := f.chunk, f.chunk.active
	condition := f.vector(s.Cond)
	for i, branch := range []ir.Stmt{s.Then, s.Else} {
		if len(codegen.Flatten(branch)) == 0 {
			continue
		}
		mask := condition
		if i == 1 {
			mask = f.defineMask(mask.MaskBits, "~%s", mask)
		}
		if outer != nil {
			mask = f.defineMask(mask.MaskBits, "%s & %s", mask, f.resizeMask(outer.mask, mask.MaskBits))
		}
		// With no lane active, even a uniform access could be out of bounds.
		f.Nest(codegen.BranchScope, fmt.Sprintf("if (%s)", f.maskWord(mask)), func() {
			c.active = f.activate(mask)
			f.Stmt(branch)
			c.active = outer
		})
	}
}

func (f *function) activate(mask value) *activeLanes {
	pool, word, bitsPerLane := f.chunk.lane.Pool(), f.maskWord(mask), 1
	if f.isa.level < avx512 {
		bitsPerLane = mask.MaskBits / 8
	}
	active := &activeLanes{mask, counter(pool, f.chunk.lanes), counter(pool, f.chunk.lanes)}
	f.Bind(active.first.Ref, f.Here(fmt.Sprintf("(__builtin_ctzll(%s) / %d)", word, bitsPerLane), false))
	f.Bind(active.last.Ref, f.Here(fmt.Sprintf("((63 - __builtin_clzll(%s)) / %d)", word, bitsPerLane), false))
	return active
}

func (f *function) varyingAllocate(s *ir.Allocate) {
	c := f.chunk
	size, fits := privateSize(s, c.lanes)
	if !fits {
		f.serialize(s)
		return
	}
	c.private[s.Buffer] = true
	f.AlignedArray(s, size, f.isa.vectorBytes())
	delete(c.private, s.Buffer)
}

// applyToVectors prints an operator, with whatever it expands to, on vectors that no expression names.
func (f *function) applyToVectors(op ir.Op, t ir.Type, operands ...value) value {
	c, outer := f.chunk, len(f.chunk.lets)
	defer func() { c.lets = c.lets[:outer] }()
	return f.vector(ir.Apply(op, ir.Map(operands, func(operand value) *ir.Expr {
		variable := c.lane.Pool().Variable("operand", t, ir.Known{})
		c.lets = append(c.lets, vectorLet{variable, operand})
		return variable
	})...))
}

// vectorReduction combines the lanes of an atomic update of one element, and reports whether it could.
func (f *function) vectorReduction(s *ir.Store) bool {
	c, t := f.chunk, s.Buffer.Type
	update, ok := codegen.UpdateOf(s)
	if !ok || c.active != nil && update.Op != ir.OpAdd || c.varies(f.Offset(s.Buffer, s.Index)) {
		return false
	}
	if update.Op == ir.OpAdd {
		f.vectorSum(s, update.Operand)
		return true
	}
	partial := f.vector(update.Operand)
	for half := c.lanes / 2; half > 0; half /= 2 {
		upper := f.shuffle(t, c.lanes, partial, partial, sequence(half, func(i int) int { return half + i }))
		partial = f.applyToVectors(update.Op, t, partial, upper)
	}
	f.foldTotal(s, update.Op, partial)
	return true
}
