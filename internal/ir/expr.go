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

	hash   uint64
	uses   uint64 // a Bloom filter of the Symbols and Buffers below
	depth  int32
	traits Trait
	pool   *Pool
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
	OpCall: ReadsMemory, OpLoad: ReadsMemory, OpShuffle: ReadsMemory,
	OpPrint: HasEffect, OpRequire: HasEffect, OpEvent: HasEffect,
	OpLikely: HasLikely, OpLikelyIfInnermost: HasLikely, OpUndef: HasUndef,
}

// New completes a node from its exported fields. It checks no types.
func New(node Expr) *Expr {
	node.Memo, node.pool, node.uses, node.depth = nil, nil, 0, 1
	node.traits = traitsOf[node.Op]
	if node.Type.IsFloat() {
		node.traits |= HasFloat
	}
	hash := mix(uint64(node.Op)<<16|uint64(node.Type.Code)<<8|uint64(node.Type.Bits), uint64(node.Value))
	hash = mixText(hash, node.Text)
	if member, ok := node.Ref.(pooled); ok {
		id := member.identity()
		node.pool, node.uses, hash = id.pool, id.bit(), mix(hash, uint64(id.ID))
	} else if node.Ref != nil {
		hash = mixText(hash, node.Ref.Label())
	}
	for _, arg := range node.Args {
		hash = mix(hash, arg.hash)
		node.uses |= arg.uses
		node.traits |= arg.traits
		node.depth = max(node.depth, arg.depth+1)
		if arg.pool != nil {
			node.pool = arg.pool
		}
	}
	node.hash = hash
	if node.pool != nil {
		return node.pool.intern(&node)
	}
	fresh := node
	return &fresh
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
	node := *e
	node.Args = args
	return New(node)
}

// Hash is a structural hash, the same in every process.
func (e *Expr) Hash() uint64 { return e.hash }

// Depth is the number of nodes on the longest path down from e.
func (e *Expr) Depth() int { return int(e.depth) }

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
	return a.hash == b.hash && a.Op == b.Op && a.Type == b.Type && a.Value == b.Value &&
		a.Text == b.Text && a.Ref == b.Ref && len(a.Args) == len(b.Args)
}
