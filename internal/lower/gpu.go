package lower

import (
	"fmt"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

const mostThreads = 1024

// mapGPULoops makes a kernel of each outermost GPU loop.
func (l *lowering) mapGPULoops(body ir.Stmt) ir.Stmt {
	var rewrite func(s ir.Stmt, hostLoops []*ir.For) ir.Stmt
	rewrite = func(s ir.Stmt, hostLoops []*ir.For) ir.Stmt {
		if loop, ok := s.(*ir.For); ok && isGPU(loop.Kind) {
			k := &gpuKernel{
				lowering: l, label: producedIn(loop), hostLoops: hostLoops, dims: map[*ir.For]int{}, placed: map[*ir.Buffer]bool{},
			}
			return k.launch(loop)
		} else if ok {
			hostLoops = append(slices.Clip(hostLoops), loop)
		}
		return ir.MapChildren(s, nil, func(inner ir.Stmt) ir.Stmt { return rewrite(inner, hostLoops) })
	}
	return rewrite(body, nil)
}

// gpuKernel turns nested block and thread loops into the code of one thread.
//
// All threads of a block run whatever holds a barrier. So a condition that differs between threads
// is carried inwards, to the statements that have no thread loops inside.
type gpuKernel struct {
	*lowering
	ir.CUDAKernel
	label         string
	hostLoops     []*ir.For
	dims          map[*ir.For]int // which of x, y and z each GPU loop is
	grid, threads [3]*ir.Expr
	r             *rebinder

	placed      map[*ir.Buffer]bool
	extra       map[*storage][]*ir.Expr // coordinates that give each thread or block its own copy
	scratch     []*ir.Allocate
	sharedBytes *ir.Expr
}

// threadScope says which threads run a statement.
type threadScope struct {
	active  *ir.Expr
	bound   [3]bool // the dimensions that enclosing thread loops stand for
	repeats bool    // it is in a loop of the kernel
}

func (k *gpuKernel) launch(loop *ir.For) ir.Stmt {
	for d := range 3 {
		k.grid[d], k.threads[d] = ir.Int(1), ir.Int(1)
	}
	k.measure(loop, nil)
	k.makeIndices()
	k.dealToThreads(loop)
	k.extra, k.sharedBytes = map[*storage][]*ir.Expr{}, ir.Number(ir.Int64, 0)
	k.r = k.rebinder(nil, func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op == ir.OpLoad {
			return e.WithArgs(k.locate(e.Buffer(), ir.Map(e.Args, recur))...)
		}
		return nil
	})
	body := k.shared(loop, threadScope{active: ir.Truth(true)})
	ir.WalkExprs(body, func(e *ir.Expr) bool {
		if e.Op == ir.OpEvent {
			fail("The GPU kernel that computes %s prints, requires or traces, which only CPU stages can do. "+
				"Remove that, or schedule the Func on the CPU.", k.label)
		}
		return e.Has(ir.HasEffect)
	})
	smaller := k.Fallback
	if k.padsPlanes {
		smaller = ir.RetryUnpadded
	}
	k.check(arith.LE(k.sharedBytes, ir.Number(ir.Int64, int64(k.GPU.MaxSharedBytes))), smaller,
		"The GPU kernel that computes "+k.label+" needs ",
		k.sharedBytes, fmt.Sprintf(" bytes of shared memory a block, but the device has %d. Use smaller tiles.",
			k.GPU.MaxSharedBytes))
	kernel := &ir.Kernel{Label: k.label, Body: body, CUDA: &k.CUDAKernel}
	var launch ir.Stmt = &ir.Launch{Kernel: kernel, Grid: k.grid, Threads: k.threads, SharedBytes: k.sharedBytes}
	for _, a := range k.scratch {
		launch = &ir.Allocate{Buffer: a.Buffer, Size: a.Size, Body: launch}
	}
	return launch
}

// measure numbers the GPU loops from the inside and sizes the launch. It returns how deeply block
// and thread loops nest in s.
func (k *gpuKernel) measure(s ir.Stmt, enclosing []*ir.For) (blocks, threads int) {
	loop, isLoop := s.(*ir.For)
	inside := enclosing
	if isLoop {
		inside = append(slices.Clip(enclosing), loop)
	}
	ir.Children(s, nil, func(inner ir.Stmt) {
		b, t := k.measure(inner, inside)
		blocks, threads = max(blocks, b), max(threads, t)
	})
	if !isLoop || !isGPU(loop.Kind) {
		return blocks, threads
	}
	count := arith.Plus(loop.Max, 1)
	if bound := arith.UpperBound(count); bound <= mostThreads && isThread(loop.Kind) {
		count = ir.Int(bound)
	}
	for _, outer := range slices.Backward(enclosing) {
		if count != nil {
			count = arith.Bounds(count, outer.Var, arith.Interval{Min: outer.Min, Max: outer.Max}).Max
		}
	}
	if count == nil {
		fail("The GPU loop %s has no bound on its extent. Split it, and use the inner part.", loop.Var.Symbol().Name)
	}
	if isThread(loop.Kind) {
		k.dims[loop], k.threads[threads] = threads, arith.Max(k.threads[threads], count)
		return blocks, threads + 1
	}
	if k.dims[loop] = blocks; k.grid[blocks].Is(1) {
		k.grid[blocks] = count
	} else {
		k.grid[blocks] = arith.Max(k.grid[blocks], count)
	}
	return blocks + 1, threads
}

func (k *gpuKernel) makeIndices() {
	index := func(name string, count *ir.Expr) *ir.Expr {
		if count.Is(1) {
			return nil
		}
		return k.pool.Variable(name, ir.Int32, ir.Known{Min: ir.Int(0), Max: arith.Plus(count, -1)})
	}
	for d := 2; d >= 0; d-- {
		k.BlockIndex[d] = index("block."+"xyz"[d:d+1], k.grid[d])
	}
	total := ir.Number(ir.Int64, 1)
	for d := 2; d >= 0; d-- {
		k.ThreadIndex[d] = index("thread."+"xyz"[d:d+1], k.threads[d])
		total = arith.Mul(total, arith.Cast(ir.Int64, k.threads[d]))
	}
	if count, ok := total.AsInt(); ok {
		if k.MaxThreads = int(count); count > mostThreads {
			fail("The GPU kernel that computes %s needs %v x %v x %v threads a block, but CUDA allows %d. Use smaller "+
				"tiles for gpu_threads.", k.label, k.threads[0], k.threads[1], k.threads[2], mostThreads)
		}
	}
}

func orZero(index *ir.Expr) *ir.Expr {
	if index == nil {
		return ir.Int(0)
	}
	return arith.Simplify(index)
}

// shared rewrites a statement that all threads of a block reach.
func (k *gpuKernel) shared(s ir.Stmt, scope threadScope) ir.Stmt {
	if isBarrier(s) {
		return s
	} else if !containsLoop(s, isGPU) && !contains(s, isBarrier) {
		return k.private(s, scope)
	}
	inner := func(s ir.Stmt) ir.Stmt { return k.shared(s, scope) }
	switch s := s.(type) {
	case ir.Block:
		return k.sequence(s, scope)
	case *ir.Allocate:
		if registers := k.storages[s.Buffer].registers; registers != nil {
			s.Buffer.Memory, s.Buffer.Elements = ir.Stack, len(registers)
			return &ir.Allocate{Buffer: s.Buffer, Size: ir.Number(ir.Int64, int64(len(registers))), Body: inner(s.Body)}
		}
		k.place(s.Buffer, scope, k.storages[s.Buffer].owner.Memory == def.MemoryHeap, false)
		return inner(s.Body)
	case *ir.If:
		cond := k.r.expr(s.Cond)
		if !k.varies(cond) {
			return k.r.with(s, inner)
		}
		return ir.Sequence(k.shared(s.Then, scope.narrowed(cond)), k.shared(s.Else, scope.narrowed(arith.Not(cond))))
	case *ir.For:
		return k.sharedLoop(s, scope)
	}
	return k.r.with(s, inner)
}

func (scope threadScope) narrowed(cond *ir.Expr) threadScope {
	scope.active = arith.All(scope.active, cond)
	return scope
}

func (k *gpuKernel) varies(e *ir.Expr) bool {
	return slices.ContainsFunc(k.ThreadIndex[:], func(index *ir.Expr) bool { return index != nil && e.Uses(index) })
}

func (k *gpuKernel) sharedLoop(loop *ir.For, scope threadScope) ir.Stmt {
	first, last := k.r.expr(loop.Min), k.r.expr(loop.Max)
	switch d := k.dims[loop]; {
	case loop.Kind == ir.GPUBlock:
		index := orZero(k.BlockIndex[d])
		k.r.values[loop.Var] = index
		return branch(arith.LE(index, last), k.shared(loop.Body, scope), nil)
	case isThread(loop.Kind):
		index := orZero(k.ThreadIndex[d])
		k.r.values[loop.Var], scope.bound[d] = index, true
		return k.shared(loop.Body, scope.narrowed(arith.LE(index, last)))
	}
	over := arith.Interval{Min: first, Max: last}
	scope.repeats = true
	for d, index := range k.ThreadIndex {
		if index != nil {
			everyThread := map[*ir.Expr]arith.Interval{index: {Min: ir.Int(0), Max: arith.Plus(k.threads[d], -1)}}
			over = arith.NewBounder(everyThread).OfInterval(over)
		}
	}
	return k.r.loop(loop, over.Min, over.Max, func(body ir.Stmt) ir.Stmt {
		v := k.r.values[loop.Var]
		rewritten := k.shared(body, scope.narrowed(arith.All(arith.LE(first, v), arith.LE(v, last))))
		if rewritten == nil || !containsLoop(body, isThread) || !k.rereads(body) {
			return rewritten
		}
		return ir.Sequence(rewritten, &ir.Barrier{})
	})
}

// private rewrites a statement that each active thread runs on its own.
func (k *gpuKernel) private(s ir.Stmt, scope threadScope) ir.Stmt {
	if s == nil {
		return nil
	}
	for d, bound := range scope.bound {
		if !bound {
			scope = scope.narrowed(arith.LE(orZero(k.ThreadIndex[d]), ir.Int(0)))
		}
	}
	var rewrite func(ir.Stmt) ir.Stmt
	rewrite = func(s ir.Stmt) ir.Stmt {
		switch s := s.(type) {
		case *ir.Store:
			return s.With(k.locate(s.Buffer, ir.Map(s.Index, k.r.expr)), k.r.expr(s.Value))
		case *ir.Allocate:
			if asked := k.storages[s.Buffer].owner.Memory; asked == def.MemoryGPUShared || s.Buffer.Memory != ir.Stack {
				k.place(s.Buffer, scope, asked != def.MemoryGPUShared, true)
				return rewrite(s.Body)
			}
		case nil:
			return nil
		}
		return k.r.with(s, rewrite)
	}
	return k.combineInTeams(rewrite(s), scope)
}
