package lower

import (
	"halgo/internal/arith"
	"halgo/internal/ir"
)

// flatten turns each access's coordinates into one offset, and closes the kernels.
func (l *lowering) flatten(body ir.Stmt) ir.Stmt {
	checked, joiner := map[*storage]bool{}, l.newRowJoiner(body)
	ir.WalkStmts(body, func(s ir.Stmt) bool {
		launch, ok := s.(*ir.Launch)
		if !ok {
			return true
		}
		f := flattener{lowering: l, offsetType: ir.Int64, checked: checked, joiner: joiner}
		if launch.Kernel.CUDA != nil && l.Retry&ir.RetryWide == 0 {
			f.offsetType = ir.Int32
		}
		f.expr = arith.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
			switch {
			case !e.Has(ir.ReadsMemory):
				return e
			case e.Op == ir.OpLoad:
				return e.WithArgs(f.offset(e.Buffer(), e.Args))
			}
			return nil
		})
		launch.Kernel.Body = f.stmt(launch.Kernel.Body)
		l.combineUpdates(launch) // which compares offsets
		l.useTensorCores(launch.Kernel)
		if launch.Kernel.CUDA != nil {
			launch.Kernel.Body = countBitsInWords(launch.Kernel.Body)
		}
		l.close(launch.Kernel)
		return false
	})
	return body
}

type flattener struct {
	*lowering
	offsetType ir.Type
	expr       func(*ir.Expr) *ir.Expr
	checked    map[*storage]bool
	joiner     *rowJoiner
}

func (f *flattener) stmt(s ir.Stmt) ir.Stmt {
	if store, ok := s.(*ir.Store); ok {
		return store.With([]*ir.Expr{f.offset(store.Buffer, store.Index)}, f.expr(store.Value))
	}
	return ir.MapChildren(s, f.expr, f.stmt)
}

// offset multiplies out the coordinates term by term, so that accesses a constant apart share all
// but a constant, and the terms of outer loops can be hoisted.
func (f *flattener) offset(buffer *ir.Buffer, coordinates []*ir.Expr) *ir.Expr {
	st := f.storages[buffer]
	f.checkNarrow(st)
	parts := make([]arith.Term, 0, 16)
	for d, coordinate := range f.joiner.joined(st, coordinates) {
		stride, terms := arith.Cast(f.offsetType, st.dims[d].stride), arith.Linearize(f.expr(coordinate))
		parts = append(parts, arith.Term{Atom: stride, Coefficient: terms.Constant})
		if f.offsetType == ir.Int32 {
			// One multiply-add a dimension is cheaper on a GPU, where little is hoisted.
			terms.Constant = 0
			parts = append(parts, arith.Term{Atom: arith.Mul(terms.Expr(ir.Int32), stride), Coefficient: 1})
			continue
		}
		for _, term := range terms.Terms {
			parts = append(parts, arith.Term{
				Atom: arith.Mul(arith.Cast(ir.Int64, term.Atom), stride), Coefficient: term.Coefficient,
			})
		}
	}
	offset := arith.Sum(f.offsetType, 0, parts...)
	if st.registers != nil {
		return ir.Number(f.offsetType, st.registers[offset.Value.Int()])
	}
	return offset
}

// checkNarrow sends a call to the wide variant unless every offset into a storage fits an int32,
// as must the products of its strides and coordinates.
func (f *flattener) checkNarrow(st *storage) {
	if f.checked[st] || f.Retry&ir.RetryWide != 0 {
		return
	}
	f.checked[st] = true
	magnitude := func(e *ir.Expr) *ir.Expr {
		e = arith.Cast(ir.Int64, e)
		return arith.Max(e, arith.Times(e, -1))
	}
	reach := ir.Number(ir.Int64, 0)
	for _, dim := range st.dims {
		furthest := arith.Cast(ir.Int64, arith.Plus(dim.extent, -1))
		if dim.min != nil && (st.storedAt == nil || st.storedAt == f.root) {
			furthest = arith.Add(furthest, magnitude(dim.min))
		}
		reach = arith.Add(reach, arith.Mul(furthest, magnitude(dim.stride)))
	}
	f.check(arith.LT(reach, ir.Number(ir.Int64, 1<<31-1)), ir.RetryWide, "Offsets into "+st.name+" need 64 bits.")
}
