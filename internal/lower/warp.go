package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

const warpSize = 32

// reduceAcrossWarps runs a thread's statement under its scope's condition. If all that it does is
// update one element atomically, the same in the whole warp, each thread first reduces its own
// operands in a register and the warp combines those, so that one atomic is left for each warp.
func (k *gpuKernel) reduceAcrossWarps(s ir.Stmt, scope threadScope) ir.Stmt {
	plain := branch(scope.active, s, nil)
	lane, store := k.ThreadIndex[0], k.soleUniformUpdate(s)
	if width, ok := k.threads[0].AsInt(); store == nil || !ok || width%warpSize != 0 {
		return plain
	}
	op, operand := reductionOf(store)
	t := operand.Type
	// A second register records whether the thread updated at all, since only then is the index valid.
	partial, took := k.register(store.Buffer.Name, t), k.register(store.Buffer.Name, ir.Int32)
	set := func(buffer *ir.Buffer, value *ir.Expr) ir.Stmt { return &ir.Store{Buffer: buffer, Value: value} }
	var redirect func(ir.Stmt) ir.Stmt
	redirect = func(s ir.Stmt) ir.Stmt {
		if update, ok := s.(*ir.Store); ok && update.Buffer == store.Buffer {
			_, operand := reductionOf(update)
			return ir.Block{set(partial, ir.Apply(op, ir.Load(partial), operand)), set(took, ir.Int(1))}
		}
		return ir.MapChildren(s, nil, redirect)
	}
	stmts := ir.Block{set(partial, identity(op, t)), set(took, ir.Int(0)), redirect(plain)}
	for mask := int64(warpSize / 2); mask > 0; mask /= 2 {
		for buffer, combine := range [2]ir.Op{op, ir.OpOr} {
			mine := ir.Load([]*ir.Buffer{partial, took}[buffer])
			stmts = append(stmts, set(mine.Buffer(), ir.Apply(combine, mine, ir.Apply(ir.OpShuffle, mine, ir.Int(mask)))))
		}
	}
	first := arith.All(arith.EQ(arith.Mod(lane, ir.Int(warpSize)), ir.Int(0)), arith.LT(ir.Int(0), ir.Load(took)))
	update := &ir.Store{Buffer: store.Buffer, Index: store.Index, Atomic: true,
		Value: ir.Apply(op, ir.Load(store.Buffer, store.Index...), ir.Load(partial))}
	stmts = append(stmts, branch(first, update, nil))
	one := ir.Number(ir.Int64, 1)
	return &ir.Allocate{Buffer: partial, Size: one, Body: &ir.Allocate{Buffer: took, Size: one, Body: stmts}}
}

func (l *lowering) register(name string, t ir.Type) *ir.Buffer {
	buffer := l.pool.Buffer(name, t, ir.Stack)
	l.storages[buffer] = &storage{name: name, buffers: []*ir.Buffer{buffer}}
	return buffer
}

// soleUniformUpdate is a store that s makes outside its own allocations, if all those are the same
// atomic reduction, at the same index throughout s and the warp.
func (k *gpuKernel) soleUniformUpdate(s ir.Stmt) *ir.Store {
	var stores []*ir.Store
	own, varying := map[*ir.Buffer]bool{}, []*ir.Expr{k.ThreadIndex[0]}
	ir.WalkStmts(s, func(inner ir.Stmt) bool {
		switch inner := inner.(type) {
		case *ir.Allocate:
			own[inner.Buffer] = true
		case *ir.For:
			varying = append(varying, inner.Var)
		case *ir.Let:
			varying = append(varying, inner.Var)
		case *ir.Store:
			if !own[inner.Buffer] {
				stores = append(stores, inner)
			}
		}
		return true
	})
	if len(stores) == 0 || varying[0] == nil || !stores[0].Atomic {
		return nil
	}
	for _, store := range stores {
		op, operand := reductionOf(store)
		if firstOp, _ := reductionOf(stores[0]); operand == nil || op != firstOp || store.Buffer != stores[0].Buffer || !slices.EqualFunc(store.Index, stores[0].Index, ir.Equal) {
			return nil
		}
	}
	for _, index := range stores[0].Index {
		if index.Has(ir.ReadsMemory) || slices.ContainsFunc(varying, index.Uses) {
			return nil
		}
	}
	return stores[0]
}

// reductionOf splits an update into an associative operator and what it folds in; nil if it has
// another form.
func reductionOf(store *ir.Store) (ir.Op, *ir.Expr) {
	value, old := store.Value, ir.Load(store.Buffer, store.Index...)
	var operand *ir.Expr
	switch i := slices.Index(value.Args, old); {
	case i >= 0 && slices.Contains([]ir.Op{ir.OpAdd, ir.OpMul, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpOr, ir.OpXor}, value.Op):
		operand = value.Args[1-i]
	case value.Type == ir.Int32 || value.Type == ir.Int64: // a sum's terms are in canonical order
		value, operand = ir.Apply(ir.OpAdd, old, old), arith.Sub(value, old)
	}
	if operand == nil || slices.ContainsFunc(loadsIn(operand), func(load *ir.Expr) bool { return load.Buffer() == store.Buffer }) {
		return 0, nil
	}
	return value.Op, operand
}

func identity(op ir.Op, t ir.Type) *ir.Expr {
	switch op {
	case ir.OpMul:
		return ir.Number(t, 1)
	case ir.OpMin:
		return ir.Const(t, t.Highest())
	case ir.OpMax:
		return ir.Const(t, t.Lowest())
	case ir.OpAnd:
		return ir.Const(t, ir.IntValue(t, -1))
	}
	return ir.Number(t, 0)
}
