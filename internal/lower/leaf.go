package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// buildLeaf makes the stores of a nest, with the inline Funcs that have updates before them.
func (n *nest) buildLeaf(target *storage) (ir.Stmt, footprint) {
	leaf, instantiate := n.leaf, arith.Substituter(n.values)
	leaf.calls = map[*function][]*ir.Expr{}
	resolve := n.resolver(target)
	convert := func(e *ir.Expr) *ir.Expr { return resolve(instantiate(e)) }
	n.checkIndexOverflow(instantiate)
	var conds []*ir.Expr
	for _, predicate := range n.predicates {
		if predicate.Has(ir.ReadsMemory | ir.HasEffect) {
			conds = append(conds, convert(predicate))
		} else {
			n.guard(dropping(isPromise)(convert(predicate)))
		}
	}
	stores := n.stores(target, ir.Map(n.args, convert), ir.Map(n.stage.values, convert))
	cond := arith.All(conds...)
	touched := n.tightened(n.footprintOf(branch(cond, stores, nil)))
	body, touched := leaf.fill(branch(cond, n.withGuardedFuncs(stores, touched), nil), touched)
	if len(leaf.indices) > 0 {
		lets := ir.Block(ir.Map(leaf.indices, func(index *ir.Let) ir.Stmt { return index }))
		touched.widen(leaf.widener())
		touched.include(n.footprintOf(lets))
		body = ir.Sequence(lets, body)
	}
	return body, touched
}

// resolver returns a rewriter that points calls at their storage.
func (n *nest) resolver(own *storage) func(*ir.Expr) *ir.Expr {
	return arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if !e.Has(ir.ReadsMemory) {
			return e
		} else if e.Op != ir.OpLoad {
			return nil
		}
		load := e.MapArgs(recur)
		target, isCall := n.callees[e.Buffer()]
		if !isCall {
			input := n.storages[e.Buffer()]
			return n.traceLoad(input.traced, input.name, 0, load)
		}
		st := own
		if target.function != n.owner {
			st = n.leaf.storageOf(target.function)
		}
		if n.leaf.computed[target.function] != nil {
			load = load.MapArgs(n.nameIndex)
		}
		load = ir.Load(st.buffers[target.element], load.Args...)
		n.leaf.calls[target.function] = append(n.leaf.calls[target.function], load)
		return n.traceLoad(target.Trace.Loads, target.Name, target.element, load)
	})
}

// nameIndex reads a coordinate that depends on data before the leaf's Funcs are computed, so that
// they are computed at that one point and not over every value that it could have.
func (n *nest) nameIndex(index *ir.Expr) *ir.Expr {
	isComputedHere := func(load *ir.Expr) bool { return n.storages[load.Buffer()].computedAt == n.leaf }
	if !index.Has(ir.ReadsMemory) || index.Has(ir.HasEffect|ir.HasUndef) ||
		slices.ContainsFunc(ir.Loads(index), isComputedHere) {
		return index
	}
	if i := slices.IndexFunc(n.leaf.indices, func(known *ir.Let) bool { return known.Value == index }); i >= 0 {
		return n.leaf.indices[i].Var
	}
	variable := n.pool.Variable("index", ir.Int32, ir.Known{})
	n.leaf.indices, n.unchecked[variable] = append(n.leaf.indices, &ir.Let{Var: variable, Value: index}), true
	return variable
}

// stores writes every element of a tuple, at each place that a scatter names, after reading all that they need.
func (n *nest) stores(target *storage, indices, values []*ir.Expr) ir.Stmt {
	if n.Linking != ir.NoLinking {
		return linkStore(target.buffers[0], n.Linking, indices, values[0])
	}
	var reads, writes ir.Block
	atomic := n.Atomic && n.racing
	hold := func(e *ir.Expr) *ir.Expr {
		if len(values) == 1 || atomic && !n.isEntangled() || !e.Has(ir.ReadsMemory|ir.HasEffect) ||
			n.index == 0 && !e.Has(ir.HasEffect) {
			return e
		}
		variable := n.pool.Variable(n.owner.Name+".value", e.Type, ir.Known{})
		reads = append(reads, &ir.Let{Var: variable, Value: e})
		return variable
	}
	indexDefined := arith.All(ir.Map(indices, isDefined)...)
	indices = ir.Map(indices, func(e *ir.Expr) *ir.Expr {
		held := hold(withoutUndef(e)) // the first store could move the second
		if held != e && held.Symbol() != nil {
			n.unchecked[held] = true
		}
		return held
	})
	for i, value := range values {
		place, element, rank := i/len(target.buffers), i%len(target.buffers), len(n.Args)
		index := indices[place*rank : (place+1)*rank]
		defined := hold(arith.All(indexDefined, isDefined(value)))
		if defined.Is(0) {
			continue
		}
		value = n.traceStore(n.owner, element, index, hold(withoutUndef(value)))
		store := &ir.Store{Buffer: target.buffers[element], Index: index, Value: value, Atomic: atomic}
		if atomic {
			store.Combining = n.Combining
		}
		writes = append(writes, branch(defined, store, nil))
	}
	return ir.Sequence(reads, writes)
}

// linkStore updates a forest. Its walks along the links are not traced.
func linkStore(forest *ir.Buffer, linking ir.Linking, index []*ir.Expr, other *ir.Expr) ir.Stmt {
	for other.Op == ir.OpEvent {
		other = other.Args[0]
	}
	return &ir.Store{Buffer: forest, Index: index, Value: other, Atomic: true, Linking: linking}
}

// isEntangled reports whether one element of a tuple update reads another, so that the elements
// cannot be updated atomically one by one.
func (s *stage) isEntangled() bool {
	for element, value := range s.values {
		if slices.ContainsFunc(ir.Loads(value), func(load *ir.Expr) bool {
			other := slices.Index(s.owner.placeholders, load.Buffer())
			return other >= 0 && other != element
		}) {
			return true
		}
	}
	return false
}

// withoutAtomics is the kind of a racing loop whose update no atomic instruction can make.
func (n *nest) withoutAtomics(loop def.Loop) ir.LoopKind {
	if isGPU(loop.Kind) {
		fail("%v updates a Tuple whose elements depend on each other, which a GPU cannot do atomically. Use rfactor, "+
			"or leave %s serial.", n.owner, loop.Var.Name)
	}
	return ir.Serial
}
