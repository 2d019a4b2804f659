package model

import (
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/def"
)

// Rewrite changes the definitions of one Func by directives, if that pays, and reports whether it did. It sees the
// Func as it would otherwise be scheduled: with no Group, if it is Folded and inlined. The whole graph is then
// analysed afresh.
//
// Its directives must add no wrappers. Funcs that it makes are scheduled like any others, unless it prescribes them.
type Rewrite func(r *Rewriting, n *Node) bool

// Rewriting is what the rewrites of one schedule share.
type Rewriting struct {
	Writer        *directive.Writer
	Graph         *Graph           // as it was last planned
	IsOpen        func(*Node) bool // to rewrites
	StoresLittle  bool             // pure Funcs must stay inline
	Prescriptions []Prescription
	Settled       []*def.Func // not to be rewritten again
	Stored        []*def.Func // not to be inlined, though the planner still chooses where they are computed
	Unfolded      []*def.Func // whose short updates get loops all the same
	Unstored      []*def.Func // too large to be stored whole

	// Pays has the last word on a change that is legal and only for speed, given whether the rewrite's own estimate is
	// for it. Tuning may overrule that. A rewrite that a right result needs does not ask.
	Pays func(byEstimate bool) bool
}

// Prescription fixes one group: a head that is stored whole, and the Funcs that are computed within its loops.
// Their other producers are inlined or stored, as costs least.
type Prescription struct {
	Head    *def.Func
	Members []*def.Func
	Inlined []*def.Func
	// Write gives the directives for the head, its storage included, and the members.
	Write func(w *directive.Writer, g *Graph)
	// RunnersUp are other ways to do that, which tuning may try.
	RunnersUp []func(w *directive.Writer, g *Graph)
}

// Prescribe takes some Funcs out of the hands of the planner and of later rewrites.
func (r *Rewriting) Prescribe(p Prescription) { r.Prescriptions = append(r.Prescriptions, p) }

// PrescriptionFor is the one that names a Func, or nil.
func (r *Rewriting) PrescriptionFor(f *def.Func) *Prescription {
	for i := range r.Prescriptions {
		if p := &r.Prescriptions[i]; p.Head == f || slices.Contains(p.Members, f) || slices.Contains(p.Inlined, f) {
			return p
		}
	}
	return nil
}
