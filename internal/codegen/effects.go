package codegen

import "halgo/internal/ir"

// Changed records that earlier loads of buffer are stale.
func (f *Function) Changed(buffer *ir.Buffer) {
	f.clock++
	f.versions[buffer] = f.clock
}

// Effects is what a statement may do to the loads around it.
type Effects struct {
	Writes  map[*ir.Buffer]bool
	Barrier bool // other threads' stores may become visible
	Events  bool
}

// EffectsOf finds the effects of a statement and of all inside it.
func EffectsOf(s ir.Stmt) *Effects {
	found := &Effects{Writes: map[*ir.Buffer]bool{}}
	ir.WalkStmts(s, func(s ir.Stmt) bool {
		switch s := s.(type) {
		case *ir.Store:
			found.Writes[s.Buffer] = true
		case ir.Block, *ir.Produce, *ir.Let, *ir.Evaluate, *ir.If, *ir.For, *ir.Allocate, *ir.Turn, *ir.Proceed:
		default: // a barrier, or another statement of a dialect's own, which no load should cross
			found.Barrier = true
		}
		ir.Children(s, func(e *ir.Expr) { found.Events = found.Events || e.Has(ir.HasEffect) }, nil)
		return true
	})
	return found
}

// disturb reports whether a load of buffer must stay in place. An event may be what makes it safe.
func (e *Effects) disturb(buffer *ir.Buffer) bool { return e.Barrier || e.Events || e.Writes[buffer] }

// Apply records that earlier loads are stale if some effects could change them.
func (f *Function) Apply(e *Effects) {
	f.clock++
	for buffer := range e.Writes {
		f.versions[buffer] = f.clock
	}
	if e.Barrier {
		f.fence = f.clock
	}
}
