package interp

import (
	"fmt"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// program is some expressions as a list of steps, each of which fills the register of its own index.
//
// It has one set of registers. It is never entered twice at once, since Funcs form no cycle and a
// definition that reads itself finds its slice already started.
type program struct {
	steps     []step
	results   []int
	registers []ir.Value
	undefined []bool // of each register
	hasUndef  bool

	operands         []ir.Value
	resultsUndefined []bool
}

type step struct {
	node     *ir.Expr
	operands []int
	// evaluate, unless nil, stands in for ir.Fold.
	evaluate func(operands, variables []ir.Value) ir.Value
}

func (m *machine) compile(within *def.Stage, variables []def.Var, exprs ...*ir.Expr) *program {
	p, registers := &program{resultsUndefined: make([]bool, len(exprs))}, map[*ir.Expr]int{}
	var emit func(*ir.Expr) int
	emit = func(e *ir.Expr) int {
		e = ir.Bare(e)
		if register, done := registers[e]; done {
			return register
		}
		s := step{node: e, evaluate: m.evaluator(e, within, variables)}
		for _, arg := range e.Args {
			s.operands = append(s.operands, emit(arg))
		}
		registers[e], p.steps, p.hasUndef = len(p.steps), append(p.steps, s), p.hasUndef || e.Op == ir.OpUndef
		return registers[e]
	}
	for _, e := range exprs {
		p.results = append(p.results, emit(e))
	}
	p.registers, p.undefined = make([]ir.Value, len(p.steps)), make([]bool, len(p.steps))
	return p
}

func constant(value ir.Value) func(_, _ []ir.Value) ir.Value {
	return func(_, _ []ir.Value) ir.Value { return value }
}

// evaluator gives the meaning of the nodes that ir.Fold has none for.
func (m *machine) evaluator(e *ir.Expr, within *def.Stage, variables []def.Var) func(_, _ []ir.Value) ir.Value {
	switch ref := e.Ref.(type) {
	case def.Var, def.RVar:
		v, _ := def.VarOf(e)
		position := slices.Index(variables, v)
		return func(_, values []ir.Value) ir.Value { return values[position] }
	case def.Field:
		dim := m.args[ref.Buffer].Dims[ref.Dim]
		return constant(ir.IntValue(ir.Int32, [...]int64{dim.Min, dim.Extent, dim.Stride}[ref.Kind]))
	case def.Unrounded:
		return constant(ir.FromStored(ir.Float64, m.args[ref.Param].Scalar))
	case *def.Param:
		return m.reader(ref)
	case *def.Func:
		f, stage := m.funcs[ref], len(ref.Stages)-1
		if ref == within.Func {
			stage = within.Index
		}
		return func(coordinates, _ []ir.Value) ir.Value { return f.read(stage, coordinates)[e.Value] }
	}
	switch e.Op {
	case ir.OpString, ir.OpUndef:
		return constant(0)
	case ir.OpPrint, ir.OpRequire:
		return func(operands, _ []ir.Value) ir.Value {
			m.event(e, operands)
			return operands[0]
		}
	}
	return nil
}

func (m *machine) reader(p *def.Param) func(_, _ []ir.Value) ir.Value {
	arg := m.args[p]
	if !p.IsBuffer {
		return constant(ir.Convert(arg.Type, p.Type, ir.FromStored(arg.Type, arg.Scalar)))
	}
	return func(coordinates, _ []ir.Value) ir.Value {
		memory := arg.element(coordinates)
		if memory == nil {
			signed := make([]int64, len(coordinates))
			for i, c := range coordinates {
				signed[i] = c.Int()
			}
			unwind.If(fmt.Errorf("the input %q is read at %v, which is out of its bounds %v", p.Name, signed, arg.Dims))
		}
		return arg.load(memory)
	}
}

// run evaluates p and shows finish, unless it is nil, the results and which of them are undef.
func (m *machine) run(p *program, variables []ir.Value, finish func(results []ir.Value, undefined []bool)) {
	if m.runs++; m.runs%1024 == 0 {
		unwind.If(m.ctx.Err())
	}
	for i := range p.steps {
		s := &p.steps[i]
		operands := p.gather(s.operands)
		if p.hasUndef {
			if p.undefined[i] = p.isUndefined(s); p.undefined[i] {
				continue
			}
		}
		if s.evaluate != nil {
			p.registers[i] = s.evaluate(operands, variables)
		} else {
			p.registers[i], _ = ir.Fold(s.node, operands)
		}
	}
	for i, register := range p.results {
		p.resultsUndefined[i] = p.undefined[register]
	}
	if finish != nil {
		finish(p.gather(p.results), p.resultsUndefined)
	}
}

func (p *program) gather(registers []int) []ir.Value {
	p.operands = p.operands[:0]
	for _, register := range registers {
		p.operands = append(p.operands, p.registers[register])
	}
	return p.operands
}

// isUndefined spreads undef from operands to results, except from the arm that a select rejects.
func (p *program) isUndefined(s *step) bool {
	if s.node.Op == ir.OpSelect {
		condition := s.operands[0]
		return p.undefined[condition] || p.undefined[s.operands[2-p.registers[condition]&1]]
	}
	return s.node.Op == ir.OpUndef ||
		slices.ContainsFunc(s.operands, func(register int) bool { return p.undefined[register] })
}
