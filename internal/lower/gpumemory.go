package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// place puts a buffer in shared or in global memory, with a copy for each enclosing thread and, in
// global memory, for each block. The copies of a private buffer are interleaved, so that a warp's
// accesses fall in different banks, or in one line.
func (k *gpuKernel) place(buffer *ir.Buffer, scope threadScope, global, private bool) {
	if k.placed[buffer] {
		return
	}
	k.placed[buffer] = true
	st := k.storages[buffer]
	if _, expanded := k.extra[st]; !expanded {
		k.extra[st] = nil
		for d := 2; d >= 0; d-- {
			if scope.bound[d] {
				k.expand(st, k.ThreadIndex[d], k.threads[d], private)
			}
		}
		for d := 0; d < 3 && global; d++ {
			k.expand(st, k.BlockIndex[d], k.grid[d], false)
		}
	}
	if global {
		buffer.Memory = ir.Heap
		k.scratch = append(k.scratch, &ir.Allocate{Buffer: buffer, Size: st.size})
		return
	}
	buffer.Memory = ir.Shared
	k.Shared = append(k.Shared, ir.SharedBuffer{Buffer: buffer, Offset: arith.Cast(ir.Int32, k.sharedBytes)})
	k.sharedBytes = arith.Add(k.sharedBytes,
		roundUp(arith.Times(st.size, int64(buffer.Type.Bytes())), ir.Number(ir.Int64, 16)))
}

// expand adds a dimension to a storage, as its innermost or its outermost.
func (k *gpuKernel) expand(st *storage, index, count *ir.Expr, innermost bool) {
	if index == nil {
		return
	}
	count = arith.Max(k.hostWide(count), ir.Int(1))
	added, copies := dimLayout{extent: count, stride: st.size}, arith.Cast(ir.Int64, count)
	if innermost {
		added.stride = ir.Number(ir.Int64, 1)
		for d := range st.dims {
			st.dims[d].stride = arith.Mul(st.dims[d].stride, copies)
		}
	}
	k.extra[st], st.dims, st.size = append(k.extra[st], index), append(st.dims, added), arith.Mul(st.size, copies)
}

// hostWide bounds a count over the host's loops around the launch.
func (k *gpuKernel) hostWide(count *ir.Expr) *ir.Expr {
	for _, outer := range slices.Backward(k.hostLoops) {
		count = arith.Bounds(count, outer.Var, arith.Interval{Min: outer.Min, Max: outer.Max}).Max
	}
	return count
}
