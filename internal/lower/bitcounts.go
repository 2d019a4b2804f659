package lower

import (
	"slices"

	"halgo/internal/ir"
)

// A GPU counts bits at a quarter of the rate of other operations, and takes as long for a byte as for a word. So
// unrolled sums of narrow counts, as in a Hamming distance, put their operands side by side and count those at once.

// countBitsInWords rewrites a flattened statement.
func countBitsInWords(s ir.Stmt) ir.Stmt {
	block, ok := s.(ir.Block)
	if !ok {
		return ir.MapChildren(s, nil, countBitsInWords)
	}
	var result ir.Block
	var first []*ir.Store // of each register in the present run of such sums
	counted := map[*ir.Expr][]*ir.Expr{}
	flush := func() {
		for _, store := range first {
			sum := ir.Load(store.Buffer, store.Index...)
			result = append(result, store.With(store.Index, addCounts(sum, counted[sum])))
		}
		first, counted = nil, map[*ir.Expr][]*ir.Expr{}
	}
	for _, s := range block {
		store, bits := countedBits(s)
		if bits == nil {
			flush()
			result = append(result, countBitsInWords(s))
			continue
		}
		sum := ir.Load(store.Buffer, store.Index...)
		if counted[sum] == nil {
			first = append(first, store)
		}
		counted[sum] = append(counted[sum], bits)
	}
	flush()
	return result
}

// countedBits finds a statement that adds to a register the count of some narrow bits from outside the registers.
func countedBits(s ir.Stmt) (*ir.Store, *ir.Expr) {
	store, ok := s.(*ir.Store)
	if !ok || store.Buffer.Memory != ir.Stack || store.Index[0].Op != ir.OpConst || store.Value.Op != ir.OpAdd ||
		!store.Value.Type.IsInteger() || store.Value.Args[0] != ir.Load(store.Buffer, store.Index...) {
		return nil, nil
	}
	count := store.Value.Args[1]
	if count.Op == ir.OpCast {
		count = count.Args[0]
	}
	isRegister := func(load *ir.Expr) bool { return load.Buffer().Memory == ir.Stack }
	if count.Op != ir.OpMath || count.Text != "popcount" || count.Type != ir.UInt8 && count.Type != ir.UInt16 ||
		slices.ContainsFunc(ir.Loads(count), isRegister) {
		return nil, nil
	}
	return store, count.Args[0]
}

func addCounts(sum *ir.Expr, parts []*ir.Expr) *ir.Expr {
	for len(parts) > 0 {
		count := 1
		for count < len(parts) && count*parts[0].Type.Bytes() < 4 && parts[count].Type == parts[0].Type {
			count++
		}
		sum, parts = ir.Add(sum, ir.Cast(sum.Type, ir.Math("popcount", packed(parts[:count])))), parts[count:]
	}
	return sum
}

// packed is a word of narrow values. It packs the operands of bitwise operations, which other sums share.
func packed(parts []*ir.Expr) *ir.Expr {
	op := parts[0].Op
	if (op == ir.OpAnd || op == ir.OpOr || op == ir.OpXor) &&
		!slices.ContainsFunc(parts, func(part *ir.Expr) bool { return part.Op != op }) {
		side := func(i int) *ir.Expr {
			return packed(ir.Map(parts, func(part *ir.Expr) *ir.Expr { return part.Args[i] }))
		}
		return ir.Apply(op, side(0), side(1))
	}
	word := ir.Cast(ir.UInt32, parts[0])
	for i, part := range parts[1:] {
		shift := ir.Number(ir.UInt32, int64(8*(i+1)*part.Type.Bytes()))
		word = ir.Or(word, ir.Apply(ir.OpShl, ir.Cast(ir.UInt32, part), shift))
	}
	return word
}
