package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// mostReadAhead is how many values a thread holds for the updates that it has yet to make.
const mostReadAhead = 16

// readAhead has a GPU thread load the operands of a run of guarded atomic updates, as the tail of an unrolled
// scatter is, before it makes the first. NVRTC would wait for each load in turn, and the block with it.
func (l *lowering) readAhead(s ir.Stmt) ir.Stmt {
	launch, ok := s.(*ir.Launch)
	if !ok {
		return ir.MapChildren(s, nil, l.readAhead)
	}
	written := accessesOf(launch.Kernel.Body)
	// operand is the one element of an unchanging buffer that a guarded update reads at a plain index, or nil.
	operand := func(s ir.Stmt) *ir.Expr {
		guard, ok := s.(*ir.If)
		if !ok || guard.Else != nil || guard.Cond.Has(ir.ReadsMemory) {
			return nil
		}
		update, ok := guard.Then.(*ir.Store)
		if !ok || !update.Atomic {
			return nil
		}
		loads := slices.DeleteFunc(ir.Loads(update.Value), func(load *ir.Expr) bool {
			return written[load.Buffer()] || len(ir.Loads(load)) > 1
		})
		if len(loads) != 1 {
			return nil
		}
		return loads[0]
	}
	var rewrite func(ir.Stmt) ir.Stmt
	rewrite = func(s ir.Stmt) ir.Stmt {
		block, ok := s.(ir.Block)
		if !ok {
			return ir.MapChildren(s, nil, rewrite)
		}
		var stmts []ir.Stmt
		for len(block) > 0 {
			var loads []*ir.Expr
			for len(loads) < min(len(block), mostReadAhead) && operand(block[len(loads)]) != nil {
				loads = append(loads, operand(block[len(loads)]))
			}
			if len(loads) > 1 {
				stmts, block = append(stmts, l.withOperands(block[:len(loads)], loads)), block[len(loads):]
			} else {
				stmts, block = append(stmts, rewrite(block[0])), block[1:]
			}
		}
		return ir.Sequence(stmts...)
	}
	launch.Kernel.Body = rewrite(launch.Kernel.Body)
	return launch
}

// withOperands makes each guarded statement's load first, under the same guard.
func (l *lowering) withOperands(guarded ir.Block, loads []*ir.Expr) ir.Stmt {
	var reads, updates ir.Block
	var registers []*ir.Buffer
	for i, load := range loads {
		register, first := l.temporary("operand", load.Type, 1), []*ir.Expr{ir.Int(0)}
		replace := arith.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
			if e == load {
				return ir.Load(register, first...)
			}
			return nil
		})
		guard := guarded[i].(*ir.If)
		registers = append(registers, register)
		reads = append(reads, branch(guard.Cond, &ir.Store{Buffer: register, Index: first, Value: load}, nil))
		updates = append(updates, branch(guard.Cond, ir.MapChildren(guard.Then, replace, nil), nil))
	}
	return withRegisters(registers, ir.Sequence(reads, updates))
}
