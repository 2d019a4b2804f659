package def

import (
	"cmp"
	"fmt"

	"halgo/internal/ir"
)

// How messages and profiles name Funcs.

// Title is the name that f's user knows it by. A Func that the language made is named after the
// Func or argument that it serves.
func (f *Func) Title() string { return cmp.Or(f.Alias, f.Name) }

// String gives f's title, and the line that defines it if that is known.
func (f *Func) String() string {
	if f.Origin == "" {
		return fmt.Sprintf("Func %q", f.Title())
	}
	return fmt.Sprintf("Func %q (%s)", f.Title(), f.Origin)
}

// Title is the name of the argument.
func (p *Param) Title() string { return p.Name }

// claim names after f the inline reductions that it is first to read. They, and the boundary
// conditions that it reads, take its line.
func (f *Func) claim(callee ir.Referent) {
	helper, ok := callee.(*Func)
	if !ok || helper == f || f.Anonymous {
		return
	}
	if helper.Origin == "" && (helper.Anonymous || helper.Alias != "") {
		helper.Origin = f.Origin
	}
	if helper.Anonymous {
		helper.Anonymous, helper.Alias = false, f.Title()+"."+helper.Name
		for _, nested := range helper.Callees() {
			helper.claim(nested)
		}
	}
}
