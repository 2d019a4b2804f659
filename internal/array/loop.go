package array

import (
	"fmt"
	"slices"
	"sync"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
	"halgo/internal/unwind"
)

// loop is a while loop in which each element runs by itself. Whatever depends on its state is part of one expression.
type loop struct{ state []*ir.Expr }

func notElementwise(n *node) error {
	return fmt.Errorf("%s mixes the elements of a while_loop's state, but each element loops by itself; use only "+
		"elementwise functions and lookups on the state, or write a Python loop", n.name)
}

// StateArrays makes arrays that stand for a loop's state, of some types and one shape.
func (g *Graph) StateArrays(types []ir.Type, shape []Size) []*Array {
	zeros := ir.Map(types, func(t ir.Type) lang.Operand { return lang.Of(ir.Number(t, 0)) })
	this := &loop{must(def.LoopState(zeros, nil))}
	return ir.Map(this.state, func(value *ir.Expr) *Array {
		return g.newArray(g.add(&node{
			name: "state", types: []ir.Type{value.Type}, axes: ir.Map(shape, plainAxis), isFree: true, hasData: true,
			formulas: []*ir.Expr{value}, loops: []*loop{this},
			element: func(s site, index []coordinate, _ int) *ir.Expr {
				if own, isInside := s.loopIndex[this]; !isInside || !isSameIndex(own, index) {
					unwind.If(notElementwise(&node{name: "the body"}))
				}
				return value
			},
		}), true).ReadOnly()
	})
}

// While gives the state that is left when next has replaced it for as long as the condition holds, but at most limit
// times. All are broadcast to the state's shape.
func (g *Graph) While(state, initial []*Array, condition *Array, next []*Array, limit *Array) []*Array {
	first, count := state[0].node(), len(state)
	arrays := slices.Concat(initial, next, []*Array{condition, limit}, state)
	axes, operands := g.broadcastTogether(ir.Map(arrays, (*Array).node))
	n := &node{name: "loop", types: ir.Map(state, (*Array).Type), axes: axes, operands: operands[:2*count+2]}
	finals := map[*use]func() []*ir.Expr{}
	n.element = func(s site, index []coordinate, which int) *ir.Expr {
		if this := first.loops[0]; finals[s.use] == nil {
			s.loopIndex[this], s.looping[s.owner] = index, true
			parts := ir.Map(n.operands, func(operand *node) *ir.Expr { return s.read(operand, index) })
			finals[s.use] = sync.OnceValue(func() []*ir.Expr {
				parts = ir.Map(parts, s.resolve)
				values := ir.Map(parts, lang.Of)
				return must(def.WhileLoop{
					State: this.state, Initial: values[:count], Next: values[count : 2*count], Condition: parts[2*count],
					Limit: parts[2*count+1],
				}.Define())
			})
		}
		return newHole(n.types[which], func() *ir.Expr { return finals[s.use]()[which] }).expr
	}
	n = g.add(n)
	n.loops = slices.DeleteFunc(n.loops, func(each *loop) bool { return slices.Contains(first.loops, each) })
	return ir.Map(g.elements(n), func(element *node) *Array { return g.newArray(element, true) })
}
