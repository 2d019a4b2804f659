package codegen

import (
	"fmt"
	"strings"

	"halgo/internal/ir"
)

// value is a variable or literal of the emitted code.
type value struct {
	text     string
	scope    *scope // where it is defined; nil if it is usable everywhere
	data     bool   // derived from memory, so that signed arithmetic on it may overflow
	maskBits int    // for a vector of bools, the width of its lanes, which are all ones or all zeros
}

func (v value) String() string { return v.text }

func (v value) live() bool { return v.scope == nil || !v.scope.closed }

// scopeKind says what may be moved out of a scope.
type scopeKind uint8

const (
	plainScope  scopeKind = iota // runs once: anything
	branchScope                  // may be cold: nothing
	guardScope                   // skips an empty loop: arithmetic
	loopScope                    // runs at least once: arithmetic, and loads of what it leaves alone
)

// scope is a pair of braces. Its text joins its parent's when it closes, so until then code can be
// placed ahead of it by writing to the parent.
type scope struct {
	kind    scopeKind
	parent  *scope
	depth   int
	closed  bool
	effects *effects // of a loop's body
	text    strings.Builder
}

func (s *scope) line(text string) {
	const deepestIndent = 20
	s.text.WriteString(strings.Repeat("  ", min(s.depth, deepestIndent)))
	s.text.WriteString(text)
	s.text.WriteByte('\n')
}

// definition identifies a computation by its text and, for a load, by the state of its buffer.
type definition struct {
	ctype, text string
	version     int
}

// function prints the body of one C function.
type function struct {
	*unit
	scope       *scope
	bindings    map[ir.Referent]value
	definitions map[definition]value
	scalars     memo
	versions    map[*ir.Buffer]int // when each buffer last changed
	fence       int                // when all of them last did
	clock       int

	caller   *function     // of a task
	captured []ir.Referent // what it uses and does not bind
	onError  string        // the label that frees the live allocations and returns

	chunk     *chunk // the lanes being printed as vectors, if any
	enclosing *chunk // the same, also while its lanes run one by one
	run       *run   // CUDA's straight-line code, if any
}

// memo holds the values of nodes. Those that read memory or have effects last for one statement.
type memo struct{ pure, impure map[*ir.Expr]value }

func (m *memo) get(e *ir.Expr, compute func(*ir.Expr) value) value {
	table := &m.pure
	if !isPure(e) {
		table = &m.impure
	}
	if v, ok := (*table)[e]; ok && v.live() {
		return v
	}
	v := compute(e)
	if *table == nil {
		*table = map[*ir.Expr]value{}
	}
	(*table)[e] = v
	return v
}

func isPure(e *ir.Expr) bool { return !e.Has(ir.ReadsMemory | ir.HasEffect) }

func (u *unit) newFunction() *function {
	return &function{
		unit:        u,
		scope:       &scope{depth: 1},
		bindings:    map[ir.Referent]value{},
		definitions: map[definition]value{},
		versions:    map[*ir.Buffer]int{},
		onError:     "done",
	}
}

func (f *function) line(format string, args ...any) { f.scope.line(fmt.Sprintf(format, args...)) }

// nest prints head, then in braces whatever body prints.
func (f *function) nest(kind scopeKind, head string, body func()) {
	inner := &scope{kind: kind, parent: f.scope, depth: f.scope.depth + 1}
	f.scope = inner
	body()
	f.scope, inner.closed = inner.parent, true
	f.scope.line(strings.TrimSpace(head + " {"))
	f.scope.text.WriteString(inner.text.String())
	f.scope.line("}")
}

// bind gives a symbol or buffer its value. Copies of a statement bind the same symbol again.
func (f *function) bind(ref ir.Referent, v value) {
	if _, again := f.bindings[ref]; again {
		f.forget()
	}
	f.bindings[ref] = v
}

// forget drops what is known of every node. Equal computations still get one name.
func (f *function) forget() {
	f.scalars = memo{}
	if f.chunk != nil {
		f.chunk.forget()
	}
}

// lookup gives the value of a symbol or buffer. One that is not bound here becomes a parameter.
func (f *function) lookup(ref ir.Referent) value {
	v, ok := f.bindings[ref]
	if !ok {
		v = value{text: f.newName("p"), data: f.caller != nil && f.caller.lookup(ref).data}
		f.bindings[ref] = v
		f.captured = append(f.captured, ref)
	}
	return v
}

// here is a value that exists from this point of the current scope on.
func (f *function) here(text string, data bool) value {
	return value{text: text, scope: f.scope, data: data}
}

// define names a computation that has no effects and cannot fault. The values among args are its operands.
func (f *function) define(ctype, format string, args ...any) value {
	return f.place(nil, ctype, format, args)
}

// defineLoad names a read of buffer.
func (f *function) defineLoad(buffer *ir.Buffer, ctype, format string, args ...any) value {
	return f.place(buffer, ctype, format, args)
}

// pin names a computation that must happen exactly here.
func (f *function) pin(ctype, format string, args ...any) value {
	v := f.here(f.newName("t"), true)
	f.line("const %s %s = %s;", ctype, v, fmt.Sprintf(format, args...))
	return v
}

func (f *function) place(reads *ir.Buffer, ctype, format string, args []any) value {
	key := definition{ctype: ctype, text: fmt.Sprintf(format, args...)}
	if reads != nil {
		key.version = max(f.versions[reads], f.fence)
	}
	if v, ok := f.definitions[key]; ok && v.live() {
		return v
	}
	needs := combine("", args...)
	v := value{text: f.newName("t"), scope: f.outermost(needs.scope, reads), data: needs.data || reads != nil}
	v.scope.line("const " + ctype + " " + v.text + " = " + key.text + ";")
	f.definitions[key] = v
	return v
}

// combine is a value with the given text that depends on the values among operands.
func combine(text string, operands ...any) value {
	result := value{text: text}
	for _, operand := range operands {
		if v, ok := operand.(value); ok {
			result.data = result.data || v.data
			if v.scope != nil && (result.scope == nil || v.scope.depth > result.scope.depth) {
				result.scope = v.scope
			}
		}
	}
	return result
}

// inline is a computation that is printed where it is used.
func inline(format string, args ...any) value { return combine(fmt.Sprintf(format, args...), args...) }

// outermost is the scope just outside the last loop that a computation can leave.
func (f *function) outermost(operands *scope, reads *ir.Buffer) *scope {
	best := f.scope
	for s := f.scope; s != operands && s.parent != nil && s.kind != branchScope; s = s.parent {
		if reads != nil && (s.kind == guardScope || s.kind == loopScope && s.effects.disturb(reads)) {
			break
		}
		if s.kind == loopScope {
			best = s.parent
		}
	}
	return best
}

// changed records that earlier loads of buffer are stale.
func (f *function) changed(buffer *ir.Buffer) {
	f.clock++
	f.versions[buffer] = f.clock
}

// effects is what a statement may do to the loads around it.
type effects struct {
	writes          map[*ir.Buffer]bool
	barrier, events bool
}

func effectsOf(s ir.Stmt) *effects {
	found := &effects{writes: map[*ir.Buffer]bool{}}
	ir.WalkStmts(s, func(s ir.Stmt) bool {
		switch s := s.(type) {
		case *ir.Store:
			found.writes[s.Buffer] = true
		case *ir.Barrier:
			found.barrier = true
		}
		ir.Children(s, func(e *ir.Expr) { found.events = found.events || e.Has(ir.HasEffect) }, nil)
		return true
	})
	return found
}

// disturb reports whether a load of buffer must stay in place. An event may be what makes it safe.
func (e *effects) disturb(buffer *ir.Buffer) bool { return e.barrier || e.events || e.writes[buffer] }

func (f *function) apply(e *effects) {
	f.clock++
	for buffer := range e.writes {
		f.versions[buffer] = f.clock
	}
	if e.barrier {
		f.fence = f.clock
	}
}
