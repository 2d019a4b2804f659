package cpu

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// vectorStores prints a store, with those of the next statements that interleave with it, and returns their number.
func (f *function) vectorStores(s *ir.Store, next []ir.Stmt) int {
	c, t, a := f.chunk, s.Buffer.Type, f.addressOf(s.Buffer, s.Index)
	stride := strideOf(c.pattern(a))
	if s.Atomic && (stride == 0 || s.Linking != ir.NoLinking || f.contended(s.Buffer)) {
		if !f.vectorReduction(s) {
			f.serialize(s)
		}
		return 1
	}
	defer f.Changed(s.Buffer)
	if stride != 0 && f.copyGathered(s, a, stride) {
		return 1
	}
	if channels := f.channels(s, next, stride); channels != nil {
		f.interleave(channels)
		return len(channels)
	}

	stored := f.storedVector(s)
	switch {
	case stride == 1 && c.active == nil:
		f.denseStore(t, f.pointer(a, c.firstLane(a)), stored)
	case stride == 1 && f.ownsAllLanes(a):
		f.blendedStore(a, stored)
	case stride == 1 && f.canMask(t, c.lanes):
		// gcc would fuse the store with a vextract, which faults on the lanes that are masked off.
		words := f.vectorType(codegen.BitsOf(t))
		operands := []value{codegen.Inline("%s((%s)%s)", f.opaque(words), words, stored), f.maskOperand(t)}
		if f.isa.level < avx512 {
			slices.Reverse(operands)
		}
		f.Line("%s((void *)%s, %s);", f.maskedBuiltin("store", t, c.lanes), f.pointer(a, c.firstLane(a)),
			codegen.List(operands))
	case stride == -1 && c.active == nil:
		reversed := f.shuffle(t, c.lanes, stored, stored, sequence(c.lanes, func(i int) int { return c.lanes - 1 - i }))
		f.denseStore(t, f.pointer(a, c.firstLane(a).Plus(arith.Linear{Constant: int64(1 - c.lanes)}, 1)), reversed)
	default:
		f.scatter(a, stride, stored)
	}
	return 1
}

// copyGathered moves the narrow entries of a large table straight to their places, since to make a vector of them
// would take longer. It gives false for any other store.
func (f *function) copyGathered(s *ir.Store, a address, stride int) bool {
	c, load := f.chunk, s.Value
	if load.Op != ir.OpLoad || load.Type.Bytes() > 2 || load.Type.IsBool() || load.Buffer() == s.Buffer ||
		c.active != nil || f.WideOffsets || c.private[s.Buffer] {
		return false
	}
	t, from := load.Type, f.addressOf(load.Buffer(), load.Args)
	if !from.varying.Expr(from.t).Has(ir.ReadsMemory) || f.isSmallTable(t, from) || f.byteIndexOf(t, from) != nil {
		return false
	}
	if run, _ := f.gatheredRun(t, from); len(run) > 1 {
		return false
	}
	pointer, positions := f.fromAnyOrigin(from)
	to := f.opaquePointer(f.pointer(a, c.firstLane(a)))
	for lane, element := range f.places(t, pointer, ir.Int32, positions) {
		// Unless they were volatile, gcc would make the vector after all.
		f.Line("((volatile %s *)%s)[%d] = %s;", codegen.StoredType(t), to, lane*stride, element)
	}
	return true
}

// ownsAllLanes reports whether a dense access is to an array of this thread's own, and inside it in the idle lanes too.
// It then needs no mask, which would keep the array out of registers.
func (f *function) ownsAllLanes(a address) bool {
	c := f.chunk
	if a.buffer.Memory != ir.Stack || f.contended(a.buffer) || f.padded[a.buffer] {
		return f.padded[a.buffer]
	}
	lowest, highest := arith.Range(a.uniform.Plus(c.firstLane(a), 1).Expr(a.t))
	return c.private[a.buffer] || lowest >= 0 && highest <= int64(a.buffer.Elements-c.lanes)
}

// blendedStore writes the idle lanes back as they were.
func (f *function) blendedStore(a address, stored value) {
	c, t, pointer := f.chunk, a.buffer.Type, f.pointer(a, f.chunk.firstLane(a))
	if t.IsBool() {
		t = ir.UInt8
	}
	mask := f.resizeMask(c.active.mask, 8*t.Bytes())
	f.denseStore(t, pointer, f.blend(t, mask, stored, f.denseLoad(a.buffer, t, c.lanes, pointer)))
}

func (f *function) storedVector(s *ir.Store) value {
	if s.Value.Type.IsBool() {
		return f.vector(ir.Cast(ir.UInt8, s.Value))
	}
	return f.vector(s.Value)
}

func (f *function) denseStore(t ir.Type, pointer, stored value) {
	if bytes := f.chunk.lanes * t.Bytes(); bytes < smallestVector {
		stored = codegen.Inline("((%s)%s)[0]", f.sizedVector(ir.UInt8.WithBits(8*bytes), 1), stored)
	}
	f.Line("%s = %s;", f.memoryAs(t, f.chunk.lanes, pointer), stored)
}

// scatter writes the active lanes in order.
func (f *function) scatter(a address, stride int, stored value) {
	c := f.chunk
	if pointers := f.lanePointers(a); pointers != nil && stride == 0 {
		for lane, pointer := range pointers {
			f.Line("*%s = %s[%d];", pointer, stored, lane)
		}
		return
	}
	var element value
	if stride != 0 {
		element = codegen.Inline("%s[%d * i]", f.pointer(a, c.firstLane(a)), stride)
	} else {
		offsets, t := f.offsets(a)
		element = codegen.Inline("%s[%s]", f.Lookup(a.buffer), laneOf(t, offsets, "i"))
	}
	if c.active != nil {
		element = codegen.Inline("if (%s[i]) %s", c.active.mask, element)
	}
	f.Line("for (int i = 0; i < %d; i++) %s = %s[i];", c.lanes, element, stored)
}

// channels gives, in the order of their offsets, the consecutive stores that fill the gaps of a strided one.
// It returns nil if there are gaps left, or if one of the stores might read what another writes.
func (f *function) channels(first *ir.Store, next []ir.Stmt, stride int) []*ir.Store {
	if stride < 2 || stride > mostPieces || stride-1 > len(next) || f.chunk.active != nil {
		return nil
	}
	distances, stores := map[*ir.Store]int64{}, []*ir.Store{first}
	for _, s := range next[:stride-1] {
		store, ok := s.(*ir.Store)
		if !ok || store.Buffer != first.Buffer || store.Atomic || readsBuffer(store, first.Buffer) {
			return nil
		}
		offset := arith.Modular(f.Offset(store.Buffer, store.Index))
		distance := offset.Plus(arith.Modular(f.Offset(first.Buffer, first.Index)), -1)
		if len(distance.Terms) > 0 {
			return nil
		}
		distances[store], stores = distance.Constant, append(stores, store)
	}
	slices.SortStableFunc(stores, func(a, b *ir.Store) int { return int(distances[a] - distances[b]) })
	for i, store := range stores {
		if distances[store] != distances[stores[0]]+int64(i) {
			return nil
		}
	}
	return stores
}

func readsBuffer(s ir.Stmt, buffer *ir.Buffer) bool {
	found := false
	ir.WalkExprs(s, func(e *ir.Expr) bool {
		found = found || e.Buffer() == buffer
		return !found && e.Has(ir.ReadsMemory)
	})
	return found
}

func (f *function) interleave(channels []*ir.Store) {
	c, first := f.chunk, channels[0]
	t, a := first.Buffer.Type, f.addressOf(first.Buffer, first.Index)
	if f.interleaveInSegments(a, ir.Map(channels, func(s *ir.Store) *ir.Expr { return s.Value })) {
		return
	}
	sources := ir.Map(channels, f.storedVector)
	for piece := range channels {
		start := piece * c.lanes
		origins := sequence(c.lanes, func(i int) origin {
			return origin{(start + i) % len(channels), (start + i) / len(channels)}
		})
		f.denseStore(t, f.pointer(a, c.firstLane(a).Plus(arith.Linear{Constant: int64(start)}, 1)),
			f.rearrange(t, sources, origins))
	}
}
