package ir

import "slices"

// Referent is what a variable, call or load names. Implementations are comparable.
type Referent interface {
	// Label is the name shown to users. It is arbitrary text and need not be unique.
	Label() string
}

// Expr is an immutable node of an expression graph. Build it with New or a constructor.
//
// An expression that mentions a Symbol or Buffer is interned in that one's Pool, so that equal
// expressions are one pointer. Constants and definitions are not: compare those with Equal.
type Expr struct {
	Op    Op
	Type  Type
	Args  []*Expr
	Value Value
	Text  string
	Ref   Referent

	// Memo belongs to package arith, which caches what it has derived about an interned node.
	Memo any

	summary
}

// summary is what a node knows of all those below it.
type summary struct {
	pool   *Pool
	hash   uint64
	uses   uint64 // a Bloom filter of the Symbols and Buffers
	newest int32  // the greatest ID of a Symbol
	depth  int32
	traits Trait
}

// Trait is a set of properties that a node has if any node below it does.
type Trait uint8

// The traits.
const (
	ReadsMemory Trait = 1 << iota // a call, load or shuffle: the value depends on when it is taken
	HasEffect                     // a print, require or event
	HasLikely
	HasFloat
	HasUndef
)

var traitsOf = [256]Trait{
	OpCall: ReadsMemory, OpLoad: ReadsMemory, OpShuffle: ReadsMemory, OpMatrixProduct: ReadsMemory,
	OpPrint: HasEffect, OpRequire: HasEffect, OpEvent: HasEffect,
	OpLikely: HasLikely, OpLikelyIfInnermost: HasLikely, OpUndef: HasUndef,
}

// New completes a node from its exported fields. It checks no types.
func New(node Expr) *Expr { return node.head().over(node.Args) }

// head is a node without its arguments. Keeping those apart lets them stay on the caller's stack
// when the pool has the node already.
type head struct {
	op    Op
	t     Type
	value Value
	text  string
	ref   Referent
}

func (e *Expr) head() head { return head{e.Op, e.Type, e.Value, e.Text, e.Ref} }

// over finds or makes the node with these arguments.
func (h head) over(args []*Expr) *Expr {
	s := h.summarize(args)
	if s.pool != nil {
		if known := s.pool.find(s.hash, h, args); known != nil {
			return known
		}
	}
	e := allocate(args)
	e.Op, e.Type, e.Value, e.Text, e.Ref, e.summary = h.op, h.t, h.value, h.text, h.ref, s
	if s.pool != nil {
		s.pool.add(e)
	}
	return e
}

func (h head) summarize(args []*Expr) summary {
	s := summary{depth: 1, traits: traitsOf[h.op]}
	if h.t.IsFloat() {
		s.traits |= HasFloat
	}
	s.hash = mixText(mix(uint64(h.op)<<16|uint64(h.t.Code)<<8|uint64(h.t.Bits), uint64(h.value)), h.text)
	switch ref := h.ref.(type) {
	case nil:
	case *Symbol:
		s.pool, s.uses, s.hash, s.newest = ref.pool, ref.bit(), mix(s.hash, uint64(ref.ID)), int32(ref.ID)
	case *Buffer:
		s.pool, s.uses, s.hash = ref.pool, ref.bit(), mix(s.hash, uint64(ref.ID))
	default:
		s.hash = mixText(s.hash, ref.Label())
	}
	for _, arg := range args {
		s.hash, s.uses, s.traits = mix(s.hash, arg.hash), s.uses|arg.uses, s.traits|arg.traits
		s.depth, s.newest = max(s.depth, arg.depth+1), max(s.newest, arg.newest)
		if arg.pool != nil {
			s.pool = arg.pool
		}
	}
	return s
}

// allocate makes a blank node with a copy of args, in one piece of memory if they are few.
func allocate(args []*Expr) *Expr {
	type small struct {
		Expr
		room [2]*Expr
	}
	switch n := len(args); {
	case n == 0:
		return new(Expr)
	case n > len(small{}.room):
		return &Expr{Args: append(make([]*Expr, 0, n), args...)}
	}
	e := new(small)
	n := copy(e.room[:], args)
	e.Args = e.room[:n:n]
	return &e.Expr
}

func mix(hash, word uint64) uint64 {
	hash = (hash*0x9e3779b97f4a7c15 ^ word) * 0xbf58476d1ce4e5b9
	return hash ^ hash>>29
}

func mixText(hash uint64, text string) uint64 {
	for i := range len(text) {
		hash = mix(hash, uint64(text[i]))
	}
	return hash
}

// WithArgs is e with other arguments, or e itself if they are the same.
func (e *Expr) WithArgs(args ...*Expr) *Expr {
	if slices.Equal(args, e.Args) {
		return e
	}
	return e.head().over(args)
}

// Hash is a structural hash, the same in every process.
func (e *Expr) Hash() uint64 { return e.hash }

// Depth is the number of nodes on the longest path down from e.
func (e *Expr) Depth() int { return int(e.depth) }

// Newest is the ID of the newest symbol in e, or 0. Inner loops have newer symbols than outer ones.
func (e *Expr) Newest() int { return int(e.newest) }

// Has reports whether e has any of the traits.
func (e *Expr) Has(traits Trait) bool { return e.traits&traits != 0 }

// Pool is where e is interned, or nil.
func (e *Expr) Pool() *Pool { return e.pool }

// Symbol is the variable that e is, or nil.
func (e *Expr) Symbol() *Symbol {
	symbol, _ := e.Ref.(*Symbol)
	return symbol
}

// Buffer is the memory that e loads from, or nil.
func (e *Expr) Buffer() *Buffer {
	buffer, _ := e.Ref.(*Buffer)
	return buffer
}

// AsInt gives the value of an integer constant that fits an int64.
func (e *Expr) AsInt() (int64, bool) {
	n := e.Value.Int()
	return n, e.Op == OpConst && (e.Type.IsInt() || e.Type.IsUInt() && n >= 0)
}

// Is reports whether e is the integer constant n. True is 1 and false 0.
func (e *Expr) Is(n int64) bool {
	value, ok := e.AsInt()
	return ok && value == n
}

// Equal reports whether two expressions have the same structure.
func Equal(a, b *Expr) bool {
	if a == b || a.hash != b.hash {
		return a == b
	}
	if len(a.Args) == 0 {
		return sameNode(a, b)
	}
	return equalGraphs(a, b, map[[2]*Expr]bool{})
}

func equalGraphs(a, b *Expr, proven map[[2]*Expr]bool) bool {
	if a == b || proven[[2]*Expr{a, b}] {
		return true
	}
	same := sameNode(a, b) &&
		slices.EqualFunc(a.Args, b.Args, func(x, y *Expr) bool { return equalGraphs(x, y, proven) })
	proven[[2]*Expr{a, b}] = same
	return same
}

func sameNode(a, b *Expr) bool {
	return a.hash == b.hash && a.head() == b.head() && len(a.Args) == len(b.Args)
}
