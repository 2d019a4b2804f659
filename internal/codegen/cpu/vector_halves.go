package cpu

import (
	"halgo/internal/arith"
	"halgo/internal/ir"
)

// Arithmetic that starts from 32 bits and returns to them through 64 runs twice, for half of the lanes each time.
// The rest of the loop then keeps its registers full.

// narrowOperands lists the 32-bit values from which a 64-bit one is computed, or gives nil if it needs other vectors.
func (c *chunk) narrowOperands(wide *ir.Expr) (operands []*ir.Expr) {
	possible := true
	ir.Visitor(func(e *ir.Expr) bool {
		switch {
		case !c.varies(e):
			return false
		case e.Type.Bytes() == 4:
			operands = append(operands, e)
			return false
		}
		possible = possible && len(e.Args) > 0 && e.Op != ir.OpLoad && (e.Type.Bytes() == 8 || e.Type.IsBool())
		return possible
	})(wide)
	if !possible {
		return nil
	}
	return operands
}

// inHalves prints a conversion from 64 bits to 32, or gives false if it need not or cannot.
func (f *function) inHalves(e *ir.Expr) (value, bool) {
	whole := f.chunk
	if e.Type.Bytes() != 4 || e.Args[0].Type.Bytes() != 8 || whole.isHalf || whole.lanes*8 <= f.isa.vectorBytes() {
		return value{}, false
	}
	operands := whole.narrowOperands(e.Args[0])
	if operands == nil {
		return value{}, false
	}
	pool, lanes, half := whole.lane.Pool(), whole.lanes, whole.lanes/2
	vectors, variables := ir.Map(operands, f.vector), map[*ir.Expr]*ir.Expr{}
	for _, operand := range operands {
		var known ir.Known
		if low, high := arith.Range(operand); operand.Type.IsInteger() {
			known = ir.Known{Min: ir.Number(operand.Type, low), Max: ir.Number(operand.Type, high)}
		}
		variables[operand] = pool.Variable("operand", operand.Type, known)
	}
	onVariables := ir.Rewriter(func(node *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if variable := variables[node]; variable != nil {
			return variable
		}
		return node.MapArgs(recur)
	})(e)
	results := sequence(2, func(which int) value {
		f.chunk = newChunk(counter(pool, half), half, nil)
		f.chunk.isHalf = true
		for i, operand := range operands {
			t, v := operand.Type, vectors[i]
			if which == 1 {
				v = f.shuffle(t, lanes, v, v, sequence(half, func(i int) int { return half + i }))
			}
			v = f.defineVector(t, "%s", f.resize(t, v, lanes, half))
			f.chunk.lets = append(f.chunk.lets, vectorLet{variables[operand], v})
		}
		return f.resize(e.Type, f.vector(onVariables), half, lanes)
	})
	f.chunk = whole
	sideBySide := sequence(lanes, func(i int) int { return i + i/half*half })
	return f.shuffle(e.Type, lanes, results[0], results[1], sideBySide), true
}
