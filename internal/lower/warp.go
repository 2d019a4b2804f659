package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/idiom"
	"halgo/internal/ir"
)

const warpSize = 32

// reduceAcrossWarps runs a thread's statement under its scope's condition. If all that it does is
// update some elements atomically, the same along a row of threads, each thread reduces its own
// operands in registers and the row combines those in a fixed order. One atomic is left for the row.
func (k *gpuKernel) reduceAcrossWarps(s ir.Stmt, scope threadScope) ir.Stmt {
	plain, stores := branch(scope.active, s, nil), k.uniformUpdates(s)
	width, ok := k.threads[0].AsInt()
	if stores == nil || !ok || width%warpSize != 0 || k.MaxThreads == 0 {
		return plain
	}
	// One register records whether the thread updated at all, since only then is the index valid.
	took := partial{k.temporary("updated", ir.Bool, 1), ir.OpOr}
	partials, of := []partial{took}, map[*ir.Buffer]partial{}
	var updates ir.Block
	for _, store := range stores {
		fold, _ := idiom.StoreFold(store)
		op := fold.Op
		p := partial{k.temporary(store.Buffer.Name, store.Buffer.Type, 1), op}
		partials, of[store.Buffer] = append(partials, p), p
		updates = append(updates, &ir.Store{
			Buffer: store.Buffer, Index: store.Index, Atomic: true,
			Value: ir.Apply(op, ir.Load(store.Buffer, store.Index...), p.get()),
		})
	}
	var redirect func(ir.Stmt) ir.Stmt
	redirect = func(s ir.Stmt) ir.Stmt {
		if update, ok := s.(*ir.Store); ok && of[update.Buffer].Buffer != nil {
			fold, _ := idiom.StoreFold(update)
			return ir.Block{of[update.Buffer].fold(fold.Operand), took.set(ir.Truth(true))}
		}
		return ir.MapChildren(s, nil, redirect)
	}
	var starts, shuffles, posts, gathers ir.Block
	for _, p := range partials {
		starts = append(starts, p.set(ir.Neutral(p.op, p.Type)))
		for mask := int64(warpSize / 2); mask > 0; mask /= 2 {
			shuffles = append(shuffles, p.fold(ir.Apply(ir.OpShuffle, p.get(), ir.Int(mask))))
		}
		if width > warpSize {
			post, gather := k.exchange(p, width/warpSize)
			posts, gathers = append(posts, post), append(gathers, gather)
		}
	}
	body, lane := ir.Sequence(starts, redirect(plain), shuffles), k.ThreadIndex[0]
	if width > warpSize {
		body = ir.Sequence(body, branch(arith.EQ(arith.Mod(lane, ir.Int(warpSize)), ir.Int(0)), posts, nil), &ir.Barrier{})
	}
	body = ir.Sequence(body,
		branch(arith.LE(lane, ir.Int(0)), ir.Sequence(gathers, branch(took.get(), updates, nil)), nil))
	return withRegisters(ir.Map(partials, func(p partial) *ir.Buffer { return p.Buffer }), body)
}

// exchange passes each warp's partial result through shared memory, to the row's first thread.
func (k *gpuKernel) exchange(p partial, warps int64) (post, gather ir.Stmt) {
	slots := k.temporary(p.Name, p.Type, warps)
	k.place(slots, threadScope{bound: [3]bool{false, true, true}}, false, false)
	slot := func(warp *ir.Expr) []*ir.Expr { return append([]*ir.Expr{warp}, k.extra[k.storages[slots]]...) }
	var folds ir.Block
	for warp := int64(1); warp < warps; warp++ {
		folds = append(folds, p.fold(ir.Load(slots, slot(ir.Int(warp))...)))
	}
	return &ir.Store{Buffer: slots, Index: slot(arith.Div(k.ThreadIndex[0], ir.Int(warpSize))), Value: p.get()}, folds
}

// temporary is a private buffer that lowering adds.
func (l *lowering) temporary(name string, t ir.Type, count int64) *ir.Buffer {
	buffer := l.pool.Buffer(name, t, ir.Stack)
	l.storages[buffer] = &storage{
		name: name, buffers: []*ir.Buffer{buffer}, size: ir.Number(ir.Int64, count),
		dims: []dimLayout{{extent: ir.Int(count), stride: ir.Number(ir.Int64, 1)}},
	}
	return buffer
}

// partial is a register that holds part of a reduction.
type partial struct {
	*ir.Buffer
	op ir.Op
}

func (p partial) get() *ir.Expr { return ir.Load(p.Buffer, ir.Int(0)) }

func (p partial) set(value *ir.Expr) ir.Stmt {
	return &ir.Store{Buffer: p.Buffer, Index: []*ir.Expr{ir.Int(0)}, Value: value}
}

func (p partial) fold(operand *ir.Expr) ir.Stmt { return p.set(ir.Apply(p.op, p.get(), operand)) }

// uniformUpdates gives a store for each buffer that s writes outside its own allocations, if each is
// written by one atomic reduction, at the same index throughout s and the row of threads.
func (k *gpuKernel) uniformUpdates(s ir.Stmt) []*ir.Store {
	var stores, firsts []*ir.Store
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
	isVarying := func(index *ir.Expr) bool {
		return index.Has(ir.ReadsMemory) || slices.ContainsFunc(varying, index.Uses)
	}
	for _, store := range stores {
		if varying[0] == nil || !store.Atomic || !slices.EqualFunc(store.Index, stores[0].Index, ir.Equal) ||
			slices.ContainsFunc(store.Index, isVarying) {
			return nil
		}
		i := slices.IndexFunc(firsts, func(first *ir.Store) bool { return first.Buffer == store.Buffer })
		if i < 0 {
			i, firsts = len(firsts), append(firsts, store)
		}
		fold, ok := idiom.StoreFold(store)
		if first, _ := idiom.StoreFold(firsts[i]); !ok || fold.Op != first.Op {
			return nil
		}
	}
	return firsts
}
