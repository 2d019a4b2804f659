// Package rewrite has the automatic scheduler's changes to a graph: those that add a Func or merge the loops of
// two. Each is made of directives, so a printed schedule repeats it. The targets choose when to use them.
package rewrite

import (
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
)

// Wrap makes a node stand for a wrapper of its Func, which itself stays inline.
func Wrap(w *directive.Writer, n *model.Node) {
	var callers []int
	if n.WrappedFor != nil {
		callers = []int{n.WrappedFor.Source}
	}
	if wrapper := w.At(n.Index, 0).Wrapper(callers...); !wrapper.Failed() {
		n.Index, n.Func = wrapper.FuncIndex(), wrapper.Func()
		n.Stages[0].Stage = wrapper.Stage()
	}
}
