package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

const warpSize = 32

// reduceAcrossWarps runs a thread's statement under its scope's condition. If all that it does is
// update one element atomically, the same along a row of threads, each thread reduces its own
// operands in a register and the row combines those in a fixed order. One atomic is left for the row.
func (k *gpuKernel) reduceAcrossWarps(s ir.Stmt, scope threadScope) ir.Stmt {
	plain, store := branch(scope.active, s, nil), k.soleUniformUpdate(s)
	width, ok := k.threads[0].AsInt()
	if store == nil || !ok || width%warpSize != 0 || k.MaxThreads == 0 {
		return plain
	}
	op, _ := reductionOf(store)
	name, t := store.Buffer.Name, store.Buffer.Type
	// A second register records whether the thread updated at all, since only then is the index valid.
	partial, took := k.temporary(name, t, 1), k.temporary(name, ir.Bool, 1)
	var redirect func(ir.Stmt) ir.Stmt
	redirect = func(s ir.Stmt) ir.Stmt {
		if update, ok := s.(*ir.Store); ok && update.Buffer == store.Buffer {
			_, operand := reductionOf(update)
			return ir.Block{partial.fold(op, operand), took.set(ir.Truth(true))}
		}
		return ir.MapChildren(s, nil, redirect)
	}
	stmts := ir.Block{partial.set(identity(op, t)), took.set(ir.Truth(false)), redirect(plain)}
	for mask := int64(warpSize / 2); mask > 0; mask /= 2 {
		shuffled := func(r register) *ir.Expr { return ir.Apply(ir.OpShuffle, r.get(), ir.Int(mask)) }
		stmts = append(stmts, partial.fold(op, shuffled(partial)), took.fold(ir.OpOr, shuffled(took)))
	}
	update := branch(took.get(), &ir.Store{
		Buffer: store.Buffer, Index: store.Index, Atomic: true, Value: ir.Apply(op, ir.Load(store.Buffer, store.Index...), partial.get()),
	}, nil)
	lane, warps := k.ThreadIndex[0], width/warpSize
	if warps > 1 {
		postPartial, gatherPartial := k.exchange(partial, op, warps)
		postTook, gatherTook := k.exchange(took, ir.OpOr, warps)
		leads := arith.EQ(arith.Mod(lane, ir.Int(warpSize)), ir.Int(0))
		stmts = append(stmts, branch(leads, ir.Block{postPartial, postTook}, nil), &ir.Barrier{})
		update = ir.Sequence(gatherPartial, gatherTook, update)
	}
	return partial.around(took.around(append(stmts, branch(arith.LE(lane, ir.Int(0)), update, nil))))
}

// exchange passes each warp's value of a register through shared memory, to the row's first thread.
func (k *gpuKernel) exchange(r register, op ir.Op, warps int64) (post, gather ir.Stmt) {
	slots := k.temporary(r.Name, r.Type, warps).Buffer
	k.place(slots, threadScope{bound: [3]bool{false, true, true}}, false, false)
	slot := func(warp *ir.Expr) []*ir.Expr { return append([]*ir.Expr{warp}, k.extra[k.storages[slots]]...) }
	var folds ir.Block
	for warp := int64(1); warp < warps; warp++ {
		folds = append(folds, r.fold(op, ir.Load(slots, slot(ir.Int(warp))...)))
	}
	return &ir.Store{Buffer: slots, Index: slot(arith.Div(k.ThreadIndex[0], ir.Int(warpSize))), Value: r.get()}, folds
}

// register is a private buffer that lowering adds.
type register struct{ *ir.Buffer }

func (l *lowering) temporary(name string, t ir.Type, count int64) register {
	buffer := l.pool.Buffer(name, t, ir.Stack)
	l.storages[buffer] = &storage{
		name: name, buffers: []*ir.Buffer{buffer}, size: ir.Number(ir.Int64, count),
		dims: []dimLayout{{extent: ir.Int(count), stride: ir.Number(ir.Int64, 1)}},
	}
	return register{buffer}
}

func (r register) get() *ir.Expr { return ir.Load(r.Buffer, ir.Int(0)) }

func (r register) set(value *ir.Expr) ir.Stmt {
	return &ir.Store{Buffer: r.Buffer, Index: []*ir.Expr{ir.Int(0)}, Value: value}
}

func (r register) fold(op ir.Op, operand *ir.Expr) ir.Stmt {
	return r.set(ir.Apply(op, r.get(), operand))
}

func (r register) around(body ir.Stmt) ir.Stmt {
	return &ir.Allocate{Buffer: r.Buffer, Size: ir.Number(ir.Int64, 1), Body: body}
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
