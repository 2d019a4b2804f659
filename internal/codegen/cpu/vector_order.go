package cpu

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// An unrolled filter over several rows loads each vector for a different tap of each row. Taken tap by tap, a window of
// all those would have to stay in registers beside the results. Taken vector by vector, just one does.

// accumulation is a vector's update of some elements of a private array, from nothing else in that.
type accumulation struct {
	loop    *ir.For
	first   int64      // of its elements
	turn    int        // how many earlier updates those have had
	vectors []*ir.Expr // that it loads
	loads   []*ir.Expr // the same, as in the first lane
}

// shareLoads prints the first statements if they are accumulations, in the order of their loads, and returns how many.
// Each element gets its updates in their own order.
func (f *function) shareLoads(stmts []ir.Stmt) int {
	run := accumulations(stmts)
	if f.enclosing != nil || len(run) < 2 {
		return 0
	}
	f.sharedLoads = sharedLoads(run)
	defer func() { f.sharedLoads = nil }()
	order, shared := byLoads(run)
	// The taps of a convolution run backwards, so its last row is the first to need each vector.
	slices.Reverse(run)
	slices.SortStableFunc(run, func(a, b accumulation) int { return a.turn - b.turn })
	if backwards, more := byLoads(run); more > shared {
		order = backwards
	}
	for _, loop := range order {
		f.BeginStatement()
		f.vectorLoop(loop)
	}
	return len(run)
}

// sharedLoads finds the vectors that several accumulations load, as each of those has them.
func sharedLoads(run []accumulation) map[*ir.Expr]bool {
	users, shared := map[*ir.Expr]int{}, map[*ir.Expr]bool{}
	for _, a := range run {
		for _, load := range a.loads {
			users[load]++
		}
	}
	for _, a := range run {
		for i, load := range a.loads {
			shared[a.vectors[i]] = users[load] > 1
		}
	}
	return shared
}

// loadsOnce reports whether a dense load must go to a register just where it stands. gcc would make it anew for each
// use, or carry it over from the last turn of a loop, on the stack.
func (f *function) loadsOnce(e *ir.Expr) bool {
	const mostInRegisters = 1024 // bytes of an array that may have no memory
	isSmall := e.Buffer().Memory == ir.Stack && e.Buffer().Elements*e.Type.Bytes() <= mostInRegisters
	return f.sharedLoads[e] && f.isa.level >= avx2 && !f.Sanitize && !isSmall && codegen.IsNativeFloat(e.Type) &&
		f.chunk.lanes*e.Type.Bytes() >= smallestVector
}

func (f *function) loadOnce(t ir.Type, a address) value {
	f.Need(`#define LOAD(T, memory) ({ T r; __asm__("vmovups %%1, %%0" : "=v"(r) : "m"(memory)); r; })`)
	memory := f.memoryAs(t, f.chunk.lanes, f.pointer(a, f.chunk.firstLane(a)))
	return f.DefineLoad(a.buffer, f.vectorType(t), "LOAD(%s, %s)", f.vectorType(t), memory)
}

// accumulateInPlace adds a product to an accumulation's vector, if e does that. Left to choose which operand an
// instruction overwrites, gcc moves the sums from register to register, and at times to the stack.
func (f *function) accumulateInPlace(e *ir.Expr) (value, bool) {
	store, isStore := f.chunk.statement.(*ir.Store)
	if f.sharedLoads == nil || !isStore || e != store.Value || e.Op != ir.OpAdd || !codegen.IsNativeFloat(e.Type) ||
		!f.isa.fma || f.StrictFloat {
		return value{}, false
	}
	for i, old := range e.Args {
		if term := e.Args[1-i]; old.Buffer() == store.Buffer && term.Op == ir.OpMul && f.chunk.varies(term) {
			t, operands := e.Type, ir.Map([]*ir.Expr{term.Args[0], term.Args[1], old}, f.vector)
			return f.defineVector(t, "%s", f.ternary(f.vectorType(t), "vfmadd231"+floatSuffix(t), operands...)), true
		}
	}
	return value{}, false
}

// byLoads follows each accumulation with the later turns that load the same vector, if they need not wait for others.
// It counts those.
func byLoads(run []accumulation) (order []*ir.For, shared int) {
	users, turns := map[*ir.Expr][]accumulation{}, map[int64]int{}
	for _, a := range run {
		for _, load := range a.loads {
			users[load] = append(users[load], a)
		}
	}
	var take func(a accumulation)
	take = func(a accumulation) {
		order, turns[a.first] = append(order, a.loop), a.turn+1
		for _, load := range a.loads {
			for _, user := range users[load] {
				if user.turn > a.turn && user.turn == turns[user.first] {
					shared++
					take(user)
				}
			}
		}
	}
	for _, a := range run {
		if a.turn == turns[a.first] {
			take(a)
		}
	}
	return order, shared
}

// accumulations lists the first statements, as long as they update whole and equally long vectors of one array.
func accumulations(stmts []ir.Stmt) (run []accumulation) {
	turns := map[int64]int{}
	for _, s := range stmts {
		loop, isLoop := s.(*ir.For)
		if !isLoop || loop.Kind != ir.Vectorized || !loop.Min.Is(0) || loop.Max.Op != ir.OpConst {
			break
		}
		store, isStore := loop.Body.(*ir.Store)
		if !isStore || store.Atomic || store.Buffer.Memory != ir.Stack || store.Value.Has(ir.HasEffect) {
			break
		}
		inFirstLane := arith.Substituter(map[*ir.Expr]*ir.Expr{loop.Var: ir.Int(0)})
		first, isConstant := inFirstLane(store.Index[0]).AsInt()
		offset := arith.Modular(store.Index[0]).Plus(arith.Modular(arith.Cast(store.Index[0].Type, loop.Var)), -1)
		if !isConstant || len(offset.Terms) > 0 || first%(loop.Max.Value.Int()+1) != 0 || len(run) > 0 &&
			(!ir.Equal(run[0].loop.Max, loop.Max) || !codegen.EffectsOf(run[0].loop).Writes[store.Buffer]) {
			break
		}
		a := accumulation{loop: loop, first: first, turn: turns[first]}
		for _, load := range ir.Loads(store.Value) {
			if load.Buffer() == store.Buffer && load.Args[0] != store.Index[0] {
				return run
			} else if load.Buffer() != store.Buffer && load.Uses(loop.Var) {
				a.vectors, a.loads = append(a.vectors, load), append(a.loads, inFirstLane(load))
			}
		}
		run, turns[first] = append(run, a), a.turn+1
	}
	return run
}
