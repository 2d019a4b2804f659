package def

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// A while loop is an inline Func that holds the state, with an update over an RDom of as many steps as its limit. The
// condition is that RDom's predicate.
//
// Until the Func exists, the state is made of Vars that hold its bits. An inline reduction or a loop in the body
// takes those as coordinates, as it does any Var. So it does not read the loop's Func, and the graph has no cycle.

const (
	stateName     = "loop_state"
	wordName      = "bits_of"
	conditionName = "while"
	wordPrefix    = "loop_state$"
)

// holdsState reports whether v stands for some bits of a loop's state.
func (v Var) holdsState() bool { return strings.HasPrefix(v.Name, wordPrefix) }

// LoopState makes what stands for the state in a loop's condition and body. A number among the initial values takes
// the type of what the body gave for it, if it has been run and that type suits.
func LoopState(initial, next []lang.Operand) ([]*ir.Expr, error) {
	if len(initial) == 0 || len(initial) >= MaxTuple {
		return nil, lang.Errorf("The state of a while_loop must have from 1 to %d values.", MaxTuple-1)
	}
	state := make([]*ir.Expr, len(initial))
	for i, operand := range initial {
		t, err := operand.NaturalType()
		if err != nil {
			return nil, lang.Errorf("In value %d of the initial state of a while_loop:\n%w", i, err)
		}
		if i < len(next) {
			if given, err := next[i].NaturalType(); err == nil && operand.As(given) != nil {
				t = given
			}
		}
		state[i] = newState(t)
	}
	return state, nil
}

func newState(t ir.Type) *ir.Expr {
	words := []*ir.Expr{Var{Name: NameOr("", wordPrefix)}.Expr()}
	bits := ir.Reinterpret(ir.UInt32, words[0])
	if t.Bits == 64 {
		words = append(words, Var{Name: NameOr("", wordPrefix)}.Expr())
		high := ir.Cast(ir.UInt64, ir.Reinterpret(ir.UInt32, words[1]))
		bits = ir.Or(ir.Cast(ir.UInt64, bits), ir.Apply(ir.OpShl, high, ir.Number(ir.UInt64, 32)))
	}
	if t.IsFloat() {
		bits = ir.Reinterpret(t, ir.Cast(ir.UInt8.WithBits(int(t.Bits)), bits))
	}
	return ir.Named(stateName, ir.Cast(t, bits), words...)
}

// stateWords gives the Vars that e is made of, if it stands for part of a loop's state.
func stateWords(e *ir.Expr) []*ir.Expr {
	if e.Op != ir.OpNamed || e.Text != stateName {
		return nil
	}
	return e.Args[1:]
}

// wordsOf is the inverse of newState.
func wordsOf(value *ir.Expr) []*ir.Expr {
	bits := value
	if value.Type.IsFloat() {
		bits = ir.Reinterpret(ir.UInt8.WithBits(int(value.Type.Bits)), value)
	}
	words := []*ir.Expr{bits}
	if value.Type.Bits == 64 {
		words = append(words, ir.Apply(ir.OpShr, ir.Cast(ir.UInt64, bits), ir.Number(ir.UInt64, 32)))
	}
	return ir.Map(words, func(word *ir.Expr) *ir.Expr {
		return ir.Named(wordName, ir.Reinterpret(ir.Int32, ir.Cast(ir.UInt32, word)), value)
	})
}

// withState gives a state its values in expressions.
func withState(state, values []*ir.Expr) func(*ir.Expr) *ir.Expr {
	whole, parts := map[ir.Referent]*ir.Expr{}, map[ir.Referent]*ir.Expr{}
	for i, element := range state {
		whole[stateWords(element)[0].Ref] = values[i]
		for j, word := range wordsOf(values[i]) {
			parts[stateWords(element)[j].Ref] = word
		}
	}
	return ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if words := stateWords(e); words != nil && whole[words[0].Ref] != nil {
			return whole[words[0].Ref]
		} else if word := parts[e.Ref]; word != nil {
			return word
		}
		return e.MapArgs(recur)
	})
}

// WhileLoop describes a loop. Condition and Next are in terms of State, which comes from LoopState.
type WhileLoop struct {
	State            []*ir.Expr
	Initial, Next    []lang.Operand
	Condition, Limit *ir.Expr
}

// Define makes the loop's Func, and reads the final state from it.
func (w WhileLoop) Define() ([]*ir.Expr, error) {
	initial, next, err := w.settled()
	if err != nil {
		return nil, err
	}
	limit, err := w.steps()
	if err != nil {
		return nil, err
	}
	args, coordinates, outer := w.freeVariables(slices.Concat(initial, next, []*ir.Expr{w.Condition, limit}))
	if len(args) > MaxRank {
		return nil, lang.Errorf("A while_loop depends on more than %d variables, counting each 32 bits that it uses of the "+
			"state of the loops around it. Use less of that state.", MaxRank)
	}
	initial, next, limit = ir.Map(initial, outer), ir.Map(next, outer), outer(limit)
	condition := outer(w.Condition)
	isCarried := condition.Has(ir.HasEffect) || surveyOf(condition).random // so that once false, it is not asked again
	if isCarried {
		initial = append(initial, withState(w.State, initial)(condition))
		next = append(next, withState(w.State, next)(condition))
	}

	f := NewFunc("while_loop")
	f.Anonymous = true
	if err := f.define(args, initial, nil); err != nil {
		return nil, err
	}
	old := f.at(args)
	current := withState(w.State, old)
	if condition = current(condition); isCarried {
		condition = old[len(old)-1]
	}
	extent := limit
	if !IsUniform(limit) {
		extent = ir.Int(math.MaxInt32)
	}
	steps := NewRDom("", []Bounds{{ir.Int(0), extent}})
	steps.Predicates = []*ir.Expr{ir.Named(conditionName, condition, condition, old[0])}
	if extent != limit {
		steps.Predicates = append(steps.Predicates, ir.Apply(ir.OpLT, RVar{steps, 0}.Expr(), limit))
	}
	if err := f.define(args, ir.Map(next, current), steps); err != nil {
		return nil, err
	}
	f.Touch()
	return f.at(coordinates)[:len(w.State)], nil
}

// settled checks the types, and gives numbers those of the state.
func (w WhileLoop) settled() (initial, next []*ir.Expr, err error) {
	switch {
	case len(w.Initial) != len(w.State) || slices.ContainsFunc(w.State, func(e *ir.Expr) bool {
		return e == nil || stateWords(e) == nil
	}):
		return nil, nil, lang.Errorf("The state of a while_loop must be what LoopState made of its initial values.")
	case len(w.Next) != len(w.State):
		return nil, nil, lang.Errorf("The body of a while_loop returns %d values, but its state has %d. Return one for "+
			"each, also for those that do not change.", len(w.Next), len(w.State))
	case !w.Condition.Type.IsBool():
		return nil, nil, lang.Errorf("The condition of a while_loop must be a bool, but has type %v. Compare it with "+
			"something.", w.Condition.Type)
	}
	for i, element := range w.State {
		given, err := w.Next[i].NaturalType()
		if err != nil {
			return nil, nil, lang.Errorf("In value %d that the body of a while_loop returns:\n%w", i, err)
		}
		initial, next = append(initial, w.Initial[i].As(element.Type)), append(next, w.Next[i].As(element.Type))
		if initial[i] == nil || next[i] == nil {
			return nil, nil, lang.Errorf("The body of a while_loop changes value %d of its state from %v to %v. Cast what "+
				"it returns, or the initial value.", i, element.Type, given)
		}
	}
	for _, e := range slices.Concat(initial, next, []*ir.Expr{w.Condition, w.Limit}) {
		if e.Has(ir.HasUndef) {
			return nil, nil, lang.Errorf("A while_loop may not use undef, scatter or gather.")
		}
	}
	return initial, next, nil
}

// steps is the limit as an int32 that is not negative.
func (w WhileLoop) steps() (*ir.Expr, error) {
	limit := lang.Lossless(ir.Int32, w.Limit)
	switch {
	case limit == nil || !w.Limit.Type.IsInteger():
		return nil, lang.Errorf("The limit of a while_loop must be an integer that fits an int32, but is %s, of type %v. "+
			"Use at most 2**31 - 1, or cast it.", lang.Describe(w.Limit), w.Limit.Type)
	case limit.Has(ir.HasEffect) || surveyOf(limit).random:
		return nil, lang.Errorf("The limit of a while_loop may not use random numbers, print or require. Define a Func " +
			"with that value, and read it.")
	case limit.Op == ir.OpConst:
		return ir.Int(max(limit.Value.Int(), 0)), nil
	}
	return ir.Max(limit, ir.Int(0)), nil
}

// freeVariables gives the arguments of the loop's Func, the coordinates to read it at, and a rewriter that puts
// those arguments in place of the variables of RDoms.
func (w WhileLoop) freeVariables(exprs []*ir.Expr) (args, coordinates []*ir.Expr, outer func(*ir.Expr) *ir.Expr) {
	mentions, own := surveyOf(exprs...), surveyOf(w.State...).vars
	args = varExprs(slices.DeleteFunc(mentions.vars, func(v Var) bool { return slices.Contains(own, v) }))
	coordinates, values := slices.Clone(args), map[ir.Referent]*ir.Expr{}
	for _, r := range mentions.rvars {
		values[r] = Var{Name: fmt.Sprint(r.Label(), ".", len(args))}.Expr()
		args, coordinates = append(args, values[r]), append(coordinates, r.Expr())
	}
	return args, coordinates, substituter(values)
}
