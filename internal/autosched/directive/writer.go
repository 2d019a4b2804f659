// Package directive gives scheduling directives to Funcs, and prints them as Python.
//
// Each directive takes effect at once, so the next can look at the loops that it made. After one fails, the rest
// do nothing, and Writer.Err has the cause. To add one, give Cursor a method that calls onStage or onFunc.
package directive

import (
	"slices"

	"halgo/internal/def"
)

// step is one directive, to be applied to a table of Funcs that it may add to.
type step func(funcs *[]*def.Func) error

// Script is directives that can be given again, to another copy of the Funcs.
type Script []step

// Apply gives the directives to Funcs that stand in the order of the Writer's.
func (s Script) Apply(funcs []*def.Func) error {
	table := slices.Clone(funcs)
	for _, apply := range s {
		if err := apply(&table); err != nil {
			return err
		}
	}
	return nil
}

// Writer gives directives to a graph, and records them both as a Script and as Python.
type Writer struct {
	funcs  []*def.Func // the graph's, then those that directives made
	script Script
	err    error
	python
}

// NewWriter takes a graph's Funcs, in the order of Pipeline.get_func.
func NewWriter(funcs []*def.Func) *Writer {
	return &Writer{funcs: slices.Clone(funcs), python: newPython(funcs)}
}

// At is a cursor on a stage of a Func, both given by their places. Stage 0 is the pure definition.
func (w *Writer) At(function, stage int) Cursor { return Cursor{w, function, stage} }

// IndexOf is the place of one of the graph's Funcs, or of one that a directive made.
func (w *Writer) IndexOf(f *def.Func) int { return slices.Index(w.funcs, f) }

// Err is the error of the first directive that failed.
func (w *Writer) Err() error { return w.err }

// Script is the directives so far.
func (w *Writer) Script() Script { return w.script }

// record applies a step and prints it as a method call.
func (w *Writer) record(receiver, call string, apply step) {
	if w.err == nil {
		w.err, w.script = apply(&w.funcs), append(w.script, apply)
		w.print(receiver, call)
	}
}
