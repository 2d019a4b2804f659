package codegen

import (
	"fmt"
	"slices"
	"strings"

	"halgo/internal/ir"
)

// Value is a variable or literal of the emitted code.
type Value struct {
	Text     string
	Data     bool   // derived from memory, so that signed arithmetic on it may overflow
	MaskBits int    // for a vector of bools, the width of its lanes, which are all ones or all zeros
	scope    *scope // where it is defined; nil if it is usable everywhere
}

func (v Value) String() string { return v.Text }

// Live reports whether the value is still in scope.
func (v Value) Live() bool { return v.scope == nil || !v.scope.closed }

// ScopeKind says what may be moved out of a scope.
type ScopeKind uint8

// The kinds of scope.
const (
	PlainScope  ScopeKind = iota // runs once: anything
	BranchScope                  // may be cold: nothing
	GuardScope                   // skips an empty loop: arithmetic
	LoopScope                    // runs at least once: arithmetic, and loads of what it leaves alone
)

// scope is a pair of braces. Its text joins its parent's when it closes, so until then code can be
// placed ahead of it by writing to the parent.
type scope struct {
	kind    ScopeKind
	parent  *scope
	depth   int
	closed  bool
	effects *Effects // of a loop's body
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

// Function prints the body of one C function.
type Function struct {
	*Unit
	Caller   *Function     // that this one is a task of, if any
	Captured []ir.Referent // what it uses and does not bind

	dialect     Dialect
	scope       *scope
	bindings    map[ir.Referent]Value
	definitions map[definition]Value
	scalars     Memo
	versions    map[*ir.Buffer]int // when each buffer last changed
	fence       int                // when all of them last did
	clock       int
}

// Memo holds the values of nodes. Those that read memory or have effects last for one statement.
type Memo struct{ pure, impure map[*ir.Expr]Value }

// ForgetImpure ends a statement.
func (m *Memo) ForgetImpure() { m.impure = nil }

// Get gives a node's value, which it computes unless one is in scope.
func (m *Memo) Get(e *ir.Expr, compute func(*ir.Expr) Value) Value {
	table := &m.pure
	if !IsPure(e) {
		table = &m.impure
	}
	if v, ok := (*table)[e]; ok && v.Live() {
		return v
	}
	v := compute(e)
	if *table == nil {
		*table = map[*ir.Expr]Value{}
	}
	(*table)[e] = v
	return v
}

// IsPure reports whether e neither reads memory nor has an effect.
func IsPure(e *ir.Expr) bool { return !e.Has(ir.ReadsMemory | ir.HasEffect) }

// NewFunction starts a function in a dialect.
func (u *Unit) NewFunction(dialect Dialect) *Function {
	return &Function{
		Unit:        u,
		dialect:     dialect,
		scope:       &scope{depth: 1},
		bindings:    map[ir.Referent]Value{},
		definitions: map[definition]Value{},
		versions:    map[*ir.Buffer]int{},
	}
}

// Body is all that has been printed.
func (f *Function) Body() string { return f.scope.text.String() }

// Line prints a line in the current scope.
func (f *Function) Line(format string, args ...any) { f.scope.line(fmt.Sprintf(format, args...)) }

// Ahead gives a Line for the current scope. While a scope within that is open, its lines come before that one.
func (f *Function) Ahead() func(format string, args ...any) {
	here := f.scope
	return func(format string, args ...any) { here.line(fmt.Sprintf(format, args...)) }
}

// Nest prints head, then in braces whatever body prints.
func (f *Function) Nest(kind ScopeKind, head string, body func()) {
	inner := &scope{kind: kind, parent: f.scope, depth: f.scope.depth + 1}
	f.scope = inner
	body()
	f.scope, inner.closed = inner.parent, true
	f.scope.line(strings.TrimSpace(head + " {"))
	f.scope.text.WriteString(inner.text.String())
	f.scope.line("}")
}

// Bind gives a symbol or buffer its value. Copies of a statement bind the same symbol again.
func (f *Function) Bind(ref ir.Referent, v Value) {
	if _, again := f.bindings[ref]; again {
		f.forget()
	}
	f.bindings[ref] = v
}

// forget drops what is known of every node. Equal computations still get one name.
func (f *Function) forget() {
	f.scalars = Memo{}
	f.dialect.Forget()
}

// Lookup gives the value of a symbol or buffer. One that is not bound here becomes a parameter.
func (f *Function) Lookup(ref ir.Referent) Value {
	v, ok := f.bindings[ref]
	if !ok {
		v = Value{Text: f.NewName("p"), Data: f.Caller != nil && f.Caller.Lookup(ref).Data}
		f.bindings[ref] = v
		f.Captured = append(f.Captured, ref)
	}
	return v
}

// IsBound reports whether a symbol or buffer has a value that is in scope.
func (f *Function) IsBound(ref ir.Referent) bool {
	v, ok := f.bindings[ref]
	return ok && v.Live()
}

// KernelParameters lists a kernel's buffers and then its scalars.
func KernelParameters(k *ir.Kernel) []ir.Referent {
	buffers := ir.Map(k.Buffers, func(a ir.Access) ir.Referent { return a.Buffer })
	return append(buffers, ir.Map(k.Scalars, func(e *ir.Expr) ir.Referent { return e.Ref })...)
}

// CheckCaptures refuses a function that uses anything but its parameters and what it binds.
func (f *Function) CheckCaptures(parameters []ir.Referent) {
	for _, ref := range f.Captured {
		if !slices.Contains(parameters, ref) {
			panic(Refuse("%s is used but never bound", ref.Label()))
		}
	}
}

// Here is a value that exists from this point of the current scope on.
func (f *Function) Here(text string, data bool) Value {
	return Value{Text: text, scope: f.scope, Data: data}
}

// Define names a computation that has no effects and cannot fault. The values among args are its operands.
func (f *Function) Define(ctype, format string, args ...any) Value {
	return f.place(nil, ctype, format, args)
}

// DefineLoad names a read of buffer.
func (f *Function) DefineLoad(buffer *ir.Buffer, ctype, format string, args ...any) Value {
	return f.place(buffer, ctype, format, args)
}

// Declare is Define for a value that takes whole statements. The format's first argument is its name.
func (f *Function) Declare(format string, args ...any) Value {
	statements := func(name string) string { return fmt.Sprintf(format, append([]any{name}, args...)...) }
	key := definition{text: statements("")}
	if v, ok := f.definitions[key]; ok && v.Live() {
		return v
	}
	needs := Combine("", args...)
	v := Value{Text: f.NewName("t"), scope: f.outermost(needs.scope, nil), Data: needs.Data}
	v.scope.line(statements(v.Text))
	f.definitions[key] = v
	return v
}

// Pin names a computation that must happen exactly here.
func (f *Function) Pin(ctype, format string, args ...any) Value {
	v := f.Here(f.NewName("t"), true)
	f.Line("const %s %s = %s;", ctype, v, fmt.Sprintf(format, args...))
	return v
}

func (f *Function) place(reads *ir.Buffer, ctype, format string, args []any) Value {
	key := definition{ctype: ctype, text: fmt.Sprintf(format, args...)}
	if reads != nil {
		key.version = max(f.versions[reads], f.fence)
	}
	if v, ok := f.definitions[key]; ok && v.Live() {
		return v
	}
	needs := Combine("", args...)
	v := Value{Text: f.NewName("t"), scope: f.outermost(needs.scope, reads), Data: needs.Data || reads != nil}
	v.scope.line("const " + ctype + " " + v.Text + " = " + key.text + ";")
	f.definitions[key] = v
	return v
}

// Combine is a value with the given text that depends on the values among operands.
func Combine(text string, operands ...any) Value {
	result := Value{Text: text}
	for _, operand := range operands {
		if v, ok := operand.(Value); ok {
			result.Data = result.Data || v.Data
			if v.scope != nil && (result.scope == nil || v.scope.depth > result.scope.depth) {
				result.scope = v.scope
			}
		}
	}
	return result
}

// Inline is a computation that is printed where it is used.
func Inline(format string, args ...any) Value { return Combine(fmt.Sprintf(format, args...), args...) }

// outermost is the scope just outside the last loop that a computation can leave.
func (f *Function) outermost(operands *scope, reads *ir.Buffer) *scope {
	best := f.scope
	for s := f.scope; s != operands && s.parent != nil && s.kind != BranchScope; s = s.parent {
		if reads != nil && (s.kind == GuardScope || s.kind == LoopScope && s.effects.disturb(reads)) {
			break
		}
		if s.kind == LoopScope {
			best = s.parent
		}
	}
	return best
}
