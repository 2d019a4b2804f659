package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// place puts a buffer in shared or in global memory, with a copy for each enclosing thread and, in
// global memory, for each block.
func (k *gpuKernel) place(buffer *ir.Buffer, scope threadScope, global bool) {
	if k.placed[buffer] {
		return
	}
	k.placed[buffer] = true
	st := k.storages[buffer]
	if _, expanded := k.extra[st]; !expanded {
		k.extra[st] = nil
		expand := func(index, count *ir.Expr) {
			if index != nil {
				k.extra[st] = append(k.extra[st], index)
				st.dims = append(st.dims, dimLayout{extent: count, stride: st.size})
				st.size = arith.Mul(st.size, arith.Cast(ir.Int64, arith.Max(count, ir.Int(1))))
			}
		}
		for d, bound := range scope.bound {
			if bound {
				expand(k.ThreadIndex[d], k.hostWide(k.threads[d]))
			}
		}
		for d := 0; d < 3 && global; d++ {
			expand(k.BlockIndex[d], k.hostWide(k.grid[d]))
		}
	}
	if global {
		buffer.Memory = ir.Heap
		k.scratch = append(k.scratch, &ir.Allocate{Buffer: buffer, Size: st.size})
		return
	}
	buffer.Memory = ir.Shared
	k.Shared = append(k.Shared, ir.SharedBuffer{Buffer: buffer, Offset: arith.Cast(ir.Int32, k.sharedBytes)})
	k.sharedBytes = arith.Add(k.sharedBytes, roundUp(arith.Times(st.size, int64(buffer.Type.Bytes())), ir.Number(ir.Int64, 16)))
}

// hostWide bounds a count over the host's loops around the launch.
func (k *gpuKernel) hostWide(count *ir.Expr) *ir.Expr {
	for _, outer := range slices.Backward(k.hostLoops) {
		count = arith.Bounds(count, outer.Var, arith.Interval{Min: outer.Min, Max: outer.Max}).Max
	}
	return count
}
