package halgo

import (
	"fmt"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/pkg/runtime"
)

// maxPadding limits the search for an extent that meets a declaration such as extent / 8 * 8.
const maxPadding = 4096

// declaredLayouts is what was declared of the dimensions of each argument of a call.
type declaredLayouts struct {
	params []*def.Param
	dims   [][]def.ParamDim
}

// conform is runtime.Config.Conform.
func (l declaredLayouts) conform(args []runtime.Arg, index int, mayShrink bool) (err error) {
	dims := args[index].Dimensions()
	for d, declared := range l.dims[index] {
		dim, needed := &dims[d], dims[d]
		mayShrink := mayShrink || needed.Extent == 0
		low, hasMin := l.evaluate(declared.Min, args)
		if hasMin && (low <= dim.Min || mayShrink) {
			dim.Min, dim.Extent = low, dim.Extent+max(dim.Min-low, 0)
		}
		extent, hasExtent := l.paddedExtent(declared.Extent, args, dim)
		if hasExtent && (extent >= dim.Extent || mayShrink) {
			dim.Extent = max(extent, 0)
		}
		if hasMin && low != dim.Min {
			err = fmt.Errorf("is needed from %d in dimension %d, but its min is declared to be %d", needed.Min, d, low)
		} else if hasExtent && extent != dim.Extent {
			err = fmt.Errorf("needs an extent of %d in dimension %d, but that is declared to be %d", dim.Extent, d, extent)
		}
	}
	l.conformStrides(args, index)
	return err
}

// paddedExtent evaluates a declared extent. One that rounds the extent itself down is made to round up.
func (l declaredLayouts) paddedExtent(declared *ir.Expr, args []runtime.Arg, dim *runtime.Dim) (int64, bool) {
	needed := dim.Extent
	defer func() { dim.Extent = needed }()
	unpadded, ok := l.evaluate(declared, args)
	for ; ok && dim.Extent <= needed+maxPadding; dim.Extent++ {
		if extent, _ := l.evaluate(declared, args); extent >= needed {
			return extent, true
		}
	}
	return unpadded, ok
}

func (l declaredLayouts) conformStrides(args []runtime.Arg, index int) {
	dims := args[index].Dimensions()
	var placed []runtime.Dim
	var free []int
	for d, declared := range l.dims[index] {
		if stride, ok := l.evaluate(declared.Stride, args); ok {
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

// evaluate computes an expression of constants and the arguments.
func (l declaredLayouts) evaluate(root *ir.Expr, args []runtime.Arg) (int64, bool) {
	if root == nil {
		return 0, false
	}
	folded := ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if param, ok := e.Ref.(*def.Param); ok && e.Op == ir.OpVar && slices.Contains(l.params, param) {
			arg := args[slices.Index(l.params, param)]
			return ir.Const(e.Type, ir.FromStored(arg.Type, arg.Data))
		}
		if field, ok := e.Ref.(def.Field); ok && slices.Contains(l.params, field.Buffer) {
			dim := args[slices.Index(l.params, field.Buffer)].Dimensions()[field.Dim]
			return ir.Number(e.Type, [...]int64{
				def.MinField: dim.Min, def.ExtentField: dim.Extent, def.StrideField: dim.Stride,
			}[field.Kind])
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
