package cuda

import (
	"fmt"
	"maps"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// Copies from main to shared memory that go on in the background, and hold no registers.

// copies is some stores to one row, of the elements of another.
type copies struct {
	to, from row
	shift    int64    // from a position in the first to the one in the second
	when     *ir.Expr // they copy at all, and do not store zeros
	stores   map[int64]*ir.Store
}

// startCopies prints those of some stores that can be asynchronous, and gives the other statements.
func (f *function) startCopies(stmts []ir.Stmt) (rest []ir.Stmt) {
	mayLag := func(s ir.Stmt) bool { store, ok := s.(*ir.Store); return ok && store.MayLag }
	if f.architecture < firstWithAsyncCopies || slices.ContainsFunc(stmts, func(s ir.Stmt) bool { return !mayLag(s) }) {
		return stmts
	}
	var all []*copies
	for _, s := range stmts {
		c, position := f.copyOf(s.(*ir.Store))
		if c == nil {
			rest = append(rest, s)
			continue
		}
		i := slices.IndexFunc(all, func(known *copies) bool {
			return known.to == c.to && known.from == c.from && known.shift == c.shift && ir.Equal(known.when, c.when)
		})
		if i < 0 {
			i, all = len(all), append(all, c)
		}
		all[i].stores[position] = s.(*ir.Store)
	}
	for _, c := range all {
		rest = append(rest, f.printCopies(c)...)
	}
	return rest
}

// orZero takes apart a value that is zero unless some condition holds, as outside a constant_exterior.
func orZero(e *ir.Expr) (value, when *ir.Expr) {
	when = ir.Truth(true)
	for e.Op == ir.OpSelect && codegen.IsPure(e.Args[0]) {
		switch isZero := func(arm *ir.Expr) bool { return arm.Op == ir.OpConst && arm.Value == 0 }; {
		case isZero(e.Args[1]):
			e, when = e.Args[2], arith.All(when, arith.Not(e.Args[0]))
		case isZero(e.Args[2]):
			e, when = e.Args[1], arith.All(when, e.Args[0])
		default:
			return e, when
		}
	}
	return e, when
}

// unclamped drops from an offset the clamps that do nothing when a condition holds. Otherwise it is not read.
func unclamped(offset, when *ir.Expr) *ir.Expr {
	excesses, _ := arith.Excesses(when) // none of which is above zero
	isAtMost := func(a, b *ir.Expr) bool {
		return slices.ContainsFunc(excesses, func(excess *ir.Expr) bool {
			return excess.Type == a.Type && arith.UpperBound(arith.Sub(arith.Sub(a, b), excess)) <= 0
		})
	}
	return arith.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op != ir.OpMin && e.Op != ir.OpMax {
			return nil
		}
		args := ir.Map(e.Args, recur)
		for i, lesser := range args {
			if greater := args[1-i]; isAtMost(lesser, greater) {
				return map[ir.Op]*ir.Expr{ir.OpMin: lesser, ir.OpMax: greater}[e.Op]
			}
		}
		return nil
	})(offset)
}

// copyOf describes a store of an element of main memory that the kernel does not change, or gives nil.
func (f *function) copyOf(s *ir.Store) (c *copies, position int64) {
	load, when := orZero(s.Value)
	if load.Op != ir.OpLoad || s.Buffer.Memory != ir.Shared || s.Value.Type.IsBool() {
		return nil, 0
	}
	access, isParameter := f.accessTo(load.Buffer())
	to, position, isPlain := rowOf(s.Buffer, s.Index[0])
	from, source, isPlainToo := rowOf(load.Buffer(), load.Args[0])
	if !isParameter || access.Write || !isPlain || !isPlainToo {
		return nil, 0
	}
	return &copies{to, from, source - position, when, map[int64]*ir.Store{}}, position
}

// printCopies gives back the stores that make up less than an aligned word.
func (f *function) printCopies(c *copies) (rest []ir.Stmt) {
	positions, size := slices.Sorted(maps.Keys(c.stores)), int64(c.to.buffer.Type.Bytes())
	for i := 0; i < len(positions); {
		first := c.stores[positions[i]]
		_, count := c.to.widest(positions[i], func(start, count int64) bool {
			return start == positions[i] && countIn(positions, start, count) == count &&
				c.from.alignment(start+c.shift) >= count*size
		})
		if count*size < wordBytes {
			rest, i = append(rest, first), i+1
			continue
		}
		load, _ := orZero(first.Value)
		source := unclamped(load.Args[0], c.when)
		f.Line("%s(&%s, &%s, %s);", f.asyncCopy(count*size), f.Element(first.Buffer, first.Index),
			f.Element(c.from.buffer, []*ir.Expr{source}), f.Scalar(c.when))
		i += int(count)
	}
	f.Changed(c.to.buffer)
	return rest
}

// asyncCopy names a function that starts a copy of some bytes, or else of zeros. Only the widest can go past L1.
func (f *function) asyncCopy(bytes int64) string {
	name, caches := fmt.Sprint("start_copy_", bytes), "ca"
	if bytes == widestAccess {
		caches = "cg"
	}
	f.NeedFunction(`void %s(void *to, const void *from, bool copies) {
#ifdef HALGO_HOST_EMULATION
  standin::start_copy(to, copies ? from : standin::zeros, %[2]d);
#else
  asm volatile("cp.async.%[3]s.shared.global [%%0], [%%1], %[2]d, %%2;"
    :: "r"((u32)__cvta_generic_to_shared(to)), "l"(__cvta_generic_to_global(from)), "r"(copies ? %[2]d : 0));
#endif
}`, name, bytes, caches)
	return name
}

// awaitCopies closes the group of copies that a thread has started since it last did, and waits for all but the
// newest groups.
func (f *function) awaitCopies(spared int) {
	if f.architecture < firstWithAsyncCopies {
		return
	}
	f.NeedFunction(`void await_copies_%d() {
#ifdef HALGO_HOST_EMULATION
  standin::await_copies(%[1]d);
#else
  asm volatile("cp.async.commit_group;\ncp.async.wait_group %[1]d;" ::: "memory");
#endif
}`, spared)
	f.Line("await_copies_%d();", spared)
}
