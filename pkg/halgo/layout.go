package halgo

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/pkg/runtime"
)

// declaredLayout is what was declared of a buffer argument's dimensions.
type declaredLayout struct {
	param *def.Param
	dims  []def.ParamDim
}

// conform gives dense dimensions the declared bounds, where those cover them, and the declared
// strides. A declaration that depends on another argument is left for the call to check.
func (l declaredLayout) conform(dims []runtime.Dim) {
	for d, declared := range l.dims {
		dim := &dims[d]
		if low, ok := l.evaluate(declared.Min, dims); ok && low <= dim.Min {
			dim.Min, dim.Extent = low, dim.Extent+dim.Min-low
		}
		if extent, ok := l.evaluate(declared.Extent, dims); ok {
			dim.Extent = max(dim.Extent, extent)
		}
	}
	var placed []runtime.Dim
	var free []int
	for d, declared := range l.dims {
		if stride, ok := l.evaluate(declared.Stride, dims); ok {
			dims[d].Stride = stride
			placed = append(placed, dims[d])
		} else {
			free = append(free, d)
		}
	}
	// Each of the others takes the smallest stride that leaves it clear of those placed.
	for _, d := range free {
		dim := &dims[d]
		dim.Stride = 1
		for range placed {
			for _, other := range placed {
				step := max(other.Stride, -other.Stride)
				if end := step * other.Extent; dim.Stride < end && step < dim.Stride*dim.Extent {
					dim.Stride = end
				}
			}
		}
		placed = append(placed, *dim)
	}
}

// evaluate computes an expression of constants and the buffer's own dimensions.
func (l declaredLayout) evaluate(root *ir.Expr, dims []runtime.Dim) (int64, bool) {
	if root == nil {
		return 0, false
	}
	folded := ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if field, ok := e.Ref.(def.Field); ok && field.Buffer == l.param {
			dim := dims[field.Dim]
			return ir.Number(e.Type, [...]int64{def.MinField: dim.Min, def.ExtentField: dim.Extent, def.StrideField: dim.Stride}[field.Kind])
		}
		e = e.MapArgs(recur)
		if slices.ContainsFunc(e.Args, func(arg *ir.Expr) bool { return arg.Op != ir.OpConst }) {
			return e
		}
		if value, ok := ir.Fold(e, ir.Map(e.Args, func(arg *ir.Expr) ir.Value { return arg.Value })); ok {
			return ir.Const(e.Type, value)
		}
		return e
	})(root)
	return folded.AsInt()
}
