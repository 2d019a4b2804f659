package codegen

import (
	"slices"

	"halgo/internal/ir"
)

// outcome is all that can be seen of a kernel's run.
type outcome struct {
	status  uint64
	events  []uint64 // a site and its first operand for each
	buffers map[*ir.Buffer][]ir.Value
}

// lastPassingSite is the greatest event site that does not fail, as in testdata/runner.c.
const lastPassingSite = 99

// oracle runs statements one iteration after another, with ir.Fold's arithmetic.
type oracle struct {
	outcome
	variables, known map[*ir.Expr]ir.Value
}

func newOracle(c *testCase) *oracle {
	o := &oracle{outcome{buffers: map[*ir.Buffer][]ir.Value{}}, map[*ir.Expr]ir.Value{}, map[*ir.Expr]ir.Value{}}
	for buffer, values := range c.contents {
		o.buffers[buffer] = slices.Clone(values)
	}
	for i, scalar := range c.kernel.Scalars {
		o.variables[scalar] = c.scalars[i]
	}
	return o
}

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
		if v = args[0]; args[1] != 0 && o.status == 0 {
			o.events = append(o.events, uint64(e.Value), args[2].Stored(e.Args[2].Type))
			if e.Value > lastPassingSite {
				o.status = uint64(e.Value)
			}
		}
	}
	o.known[e] = v
	return v
}

func (o *oracle) run(s ir.Stmt) {
	if o.known = map[*ir.Expr]ir.Value{}; o.status != 0 {
		return
	}
	switch s := s.(type) {
	case *ir.Let:
		o.variables[s.Var] = o.eval(s.Value)
	case *ir.Evaluate:
		o.eval(s.Value)
	case *ir.Store:
		if v := o.eval(s.Value); o.status == 0 {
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
