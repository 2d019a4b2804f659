// Package directive gives scheduling directives to Funcs, and prints them as Python.
//
// Each directive takes effect at once, so the next can look at the loops that it made. After one fails, the rest
// do nothing, and Writer.Err has the cause. To add one, give Cursor a method that calls onStage or onFunc.
package directive

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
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
	funcs []*def.Func // the graph's, then those that directives made
	calls []call
	err   error
	python

	// Of the graph before any directive.
	originals int // how many Funcs it has
	structure string
	listings  []listing
}

// call is one directive, which is printed as receiver.text.
type call struct {
	receiver, text string
	subject        string // the receiver, without the names that its result is assigned to
	apply          step
	shaping        *shaping // if it does no more than split, fuse, rename, order or mark a stage's loops
}

// NewWriter takes a graph's Funcs, in the order of Pipeline.get_func.
func NewWriter(funcs []*def.Func) *Writer {
	return &Writer{
		funcs: slices.Clone(funcs), originals: len(funcs), structure: def.Structure(funcs), listings: listingsOf(funcs),
		python: python{funcNames: map[int]string{}, varNames: map[def.Var]string{}, taken: map[string]bool{}},
	}
}

// At is a cursor on a stage of a Func, both given by their places. Stage 0 is the pure definition.
func (w *Writer) At(function, stage int) Cursor { return Cursor{w, function, stage} }

// IndexOf is the place of one of the graph's Funcs, or of one that a directive made.
func (w *Writer) IndexOf(f *def.Func) int { return slices.Index(w.funcs, f) }

// Err is the error of the first directive that failed.
func (w *Writer) Err() error { return w.err }

// Script is the directives so far.
func (w *Writer) Script() Script { return ir.Map(w.calls, func(c call) step { return c.apply }) }

// record applies a step and prints it as a method call.
func (w *Writer) record(receiver, text string, apply step) {
	w.make(call{receiver: receiver, subject: receiver, text: text, apply: apply})
}

func (w *Writer) make(c call) {
	if w.err == nil {
		w.err, w.calls = c.apply(&w.funcs), append(w.calls, c)
	}
}
