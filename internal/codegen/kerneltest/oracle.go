package kerneltest

import (
	"slices"

	"halgo/internal/ir"
)

// Outcome is all that can be seen of a kernel's run.
type Outcome struct {
	Status  uint64
	Events  []uint64 // a site and its first operand for each
	buffers map[*ir.Buffer][]ir.Value
}

// LastPassingSite is the greatest event site that does not fail, as in testdata/runner.c.
const LastPassingSite = 99

// oracle runs statements one iteration after another, with ir.Fold's arithmetic.
type oracle struct {
	Outcome
	variables, known map[*ir.Expr]ir.Value
}

func newOracle(c *Case) *oracle {
	o := &oracle{Outcome{buffers: map[*ir.Buffer][]ir.Value{}}, map[*ir.Expr]ir.Value{}, map[*ir.Expr]ir.Value{}}
	for buffer, values := range c.Contents {
		o.buffers[buffer] = slices.Clone(values)
	}
	for i, scalar := range c.Kernel.Scalars {
		o.variables[scalar] = c.scalars[i]
	}
	return o
}

// Evaluate gives the value of an expression as a case's kernel starts.
func (c *Case) Evaluate(e *ir.Expr) ir.Value { return newOracle(c).eval(e) }

func (o *oracle) eval(e *ir.Expr) ir.Value {
	if v, ok := o.known[e]; ok {
		return v
	}
	args := ir.Map(e.Args, o.eval)
	v, _ := ir.Fold(e, args)
	switch e.Op {
	case ir.OpVar:
		v = o.variables[e]
	case ir.OpLoad:
		v = o.buffers[e.Buffer()][args[0].Int()]
	case ir.OpEvent:
		if v = args[0]; args[1] != 0 && o.Status == 0 {
			o.Events = append(o.Events, uint64(e.Value), args[2].Stored(e.Args[2].Type))
			if e.Value > LastPassingSite {
				o.Status = uint64(e.Value)
			}
		}
	}
	o.known[e] = v
	return v
}

func (o *oracle) run(s ir.Stmt) {
	if o.known = map[*ir.Expr]ir.Value{}; o.Status != 0 {
		return
	}
	switch s := s.(type) {
	case *ir.Let:
		o.variables[s.Var] = o.eval(s.Value)
	case *ir.Evaluate:
		o.eval(s.Value)
	case *ir.Store:
		if v := o.eval(s.Value); o.Status == 0 {
			o.buffers[s.Buffer][o.eval(s.Index[0]).Int()] = v
		}
	case *ir.If:
		if o.eval(s.Cond) != 0 {
			o.run(s.Then)
		} else {
			o.run(s.Else)
		}
	case *ir.For:
		for i, last := o.eval(s.Min).Int(), o.eval(s.Max).Int(); i <= last; i++ {
			o.variables[s.Var] = ir.Value(i)
			o.run(s.Body)
		}
	case *ir.Allocate:
		o.buffers[s.Buffer] = make([]ir.Value, o.eval(s.Size))
		o.run(s.Body)
	default:
		ir.Children(s, nil, o.run)
	}
}
