package directive

import (
	"fmt"
	"slices"

	"halgo/internal/def"
)

// Cursor writes directives for one stage, or for its Func.
type Cursor struct {
	w               *Writer
	function, stage int
}

// Level is a loop of a stage.
type Level struct {
	at Cursor
	v  def.Var
}

// Level is the stage's loop over v.
func (c Cursor) Level(v def.Var) Level { return Level{c, v} }

// Failed reports whether any directive has failed. Those that make a Func then return their own cursor.
func (c Cursor) Failed() bool { return c.w.err != nil }

// Func is the Func, with the directives so far.
func (c Cursor) Func() *def.Func { return c.w.funcs[c.function] }

// FuncIndex is the Func's place, as Writer.At takes it.
func (c Cursor) FuncIndex() int { return c.function }

// Stage is the stage, with the directives so far.
func (c Cursor) Stage() *def.Stage { return c.Func().Stages[c.stage] }

// PureStage is a cursor on the same Func's pure definition.
func (c Cursor) PureStage() Cursor { return Cursor{c.w, c.function, 0} }

// LastStage is a cursor on the same Func's last definition.
func (c Cursor) LastStage() Cursor { return Cursor{c.w, c.function, len(c.Func().Stages) - 1} }

// ReductionVars lists the stage's reduction loops as they now are, but for some.
func (c Cursor) ReductionVars(except ...def.Var) []def.Var {
	var vars []def.Var
	for _, loop := range c.Stage().Loops {
		if loop.Var.Reduction && !slices.Contains(except, loop.Var) {
			vars = append(vars, loop.Var)
		}
	}
	return vars
}

// Fresh is a variable named after v that no stage of the Func has used.
func (c Cursor) Fresh(v def.Var, suffix string) def.Var {
	used := func(s *def.Stage) bool {
		mentions := func(split def.Split) bool { return split.Old == v || split.Outer == v || split.Inner == v }
		return s.LoopIndex(v) >= 0 || slices.ContainsFunc(s.Splits, mentions) || slices.Contains(s.Func.Args, v)
	}
	for v.Name += "_" + suffix; slices.ContainsFunc(c.Func().Stages, used); {
		v.Name += "_"
	}
	return v
}

func (c Cursor) stageName() string {
	if c.stage == 0 {
		return c.w.funcName(c.function)
	}
	return fmt.Sprintf("%s.update(%d)", c.w.funcName(c.function), c.stage-1)
}

// stageIn is the cursor's stage in some copy of the Funcs.
func (c Cursor) stageIn(funcs []*def.Func) *def.Stage { return funcs[c.function].Stages[c.stage] }

func (c Cursor) stageCall(text string, apply func(*def.Stage) error) call {
	step := func(funcs *[]*def.Func) error { return apply(c.stageIn(*funcs)) }
	return call{receiver: c.stageName(), subject: c.stageName(), text: text, apply: step}
}

func (c Cursor) onStage(call string, apply func(*def.Stage) error) {
	c.w.make(c.stageCall(call, apply))
}

// onLoops is onStage for the directives that Shorten may write in another way.
func (c Cursor) onLoops(text string, apply func(*def.Stage) error) {
	call := c.stageCall(text, apply)
	call.shaping = &shaping{at: c, before: *c.Stage()}
	c.w.make(call)
	call.shaping.after = *c.Stage()
}

func (c Cursor) onFunc(call string, apply func(*def.Func) error) {
	c.w.record(c.w.funcName(c.function), call, func(funcs *[]*def.Func) error { return apply((*funcs)[c.function]) })
}
