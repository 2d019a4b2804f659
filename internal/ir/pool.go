package ir

import "slices"

// Pool interns the expressions of one compilation and numbers its symbols and buffers, so that
// emitted source never depends on what else the process has built. It serves one goroutine at a
// time; reading finished expressions is safe from any.
type Pool struct {
	// Grew, if set, is called now and then with the number of nodes. It may panic to end a
	// compilation that is cancelled or too large.
	Grew func(nodes int)

	slots  []*Expr // a hash table with linear probing: a power of two long, and at most half full
	nodes  int
	lastID int
}

// NewPool returns an empty pool.
func NewPool() *Pool { return &Pool{slots: make([]*Expr, 2048)} }

func (p *Pool) find(hash uint64, h head, args []*Expr) *Expr {
	for i := hash; ; i++ {
		known := *p.slot(i)
		if known == nil || known.hash == hash && known.head() == h && slices.EqualFunc(known.Args, args, Equal) {
			return known
		}
	}
}

func (p *Pool) add(e *Expr) {
	if p.nodes++; 2*p.nodes > len(p.slots) {
		old := p.slots
		p.slots = make([]*Expr, 2*len(old))
		for _, known := range old {
			if known != nil {
				p.place(known)
			}
		}
	}
	p.place(e)
	if p.Grew != nil && p.nodes%1024 == 0 {
		p.Grew(p.nodes)
	}
}

func (p *Pool) place(e *Expr) {
	i := e.hash
	for *p.slot(i) != nil {
		i++
	}
	*p.slot(i) = e
}

func (p *Pool) slot(i uint64) **Expr { return &p.slots[i&uint64(len(p.slots)-1)] }

// Identity is what symbols and buffers have in common.
type Identity struct {
	Name string // for people; emitted code is named by ID alone
	ID   int    // unique in the pool, and greater for those made later
	pool *Pool
}

func (id *Identity) bit() uint64 { return 1 << (id.ID % 64) }

// Label implements Referent.
func (id *Identity) Label() string { return id.Name }

func (p *Pool) identify(name string) Identity {
	p.lastID++
	return Identity{Name: name, ID: p.lastID, pool: p}
}

// Symbol is a variable of lowered code. What is known of it holds wherever it is in scope, which
// lets expressions be simplified without a context; code that knows more makes a new symbol.
type Symbol struct {
	Identity
	Known
}

// Known holds facts about an integer variable. The zero value knows nothing.
type Known struct {
	Min, Max           *Expr // inclusive, in terms of older symbols; nil if unknown
	Modulus, Remainder int64 // value % Modulus == Remainder, if Modulus > 1
	MayBeExtreme       bool  // as a user's parameter may, to stand for no limit
}

// Variable makes a symbol and returns the expression that reads it.
func (p *Pool) Variable(name string, t Type, known Known) *Expr {
	return Var(t, &Symbol{p.identify(name), known})
}

// Memory is where a buffer lives.
type Memory uint8

// The kinds of memory.
const (
	External Memory = iota // an argument of the pipeline
	Heap                   // in the host plan, on either side as its users need; in a CPU kernel, the call's allocator
	Stack                  // constant size, private to a thread
	Shared                 // shared by the threads of a CUDA block
)

// Buffer is memory that lowered code loads from and stores to.
type Buffer struct {
	Identity
	Type      Type
	Memory    Memory
	Alignment int // of the element at offset 0, in bytes
	Elements  int // that surely exist from offset 0 on; 0 if that is not known
	// SwizzledRow is 0, or the elements in each of the rows that fill a buffer in shared memory: a power of two.
	// Each row then has its wide accesses in another order, so that eight rows have any one in different banks.
	SwizzledRow int64
}

// Buffer makes a buffer aligned to its element size.
func (p *Pool) Buffer(name string, t Type, memory Memory) *Buffer {
	return &Buffer{Identity: p.identify(name), Type: t, Memory: memory, Alignment: t.Bytes()}
}
