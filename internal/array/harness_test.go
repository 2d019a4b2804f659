package array

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"halgo/internal/def"
	"halgo/internal/interp"
	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/internal/unwind"
)

// dense is an int32 array in C order.
type dense struct {
	shape    []int64
	elements []int32
}

func counting(shape ...int64) dense {
	a := dense{shape, make([]int32, volume(sizes(shape...)).Hint())}
	for i := range a.elements {
		a.elements[i] = int32(i)
	}
	return a
}

func vector(elements ...int32) dense { return dense{[]int64{int64(len(elements))}, elements} }

func (a dense) arg() interp.Arg {
	arg, stride := interp.Arg{Type: ir.Int32, Data: unsafe.Pointer(unsafe.SliceData(a.elements))}, int64(1)
	for _, extent := range reversed(a.shape) {
		arg.Dims, stride = append(arg.Dims, plan.Dim{Extent: extent, Stride: stride}), stride*extent
	}
	return arg
}

func sizes(values ...int64) []Size { return ir.Map(values, Constant) }

// traced is a graph with int32 arguments, which can be run at other sizes than the example's.
type traced struct {
	*Graph
	t      *testing.T
	images []*def.Param
}

func newTraced(t *testing.T) *traced { return &traced{Graph: NewGraph(), t: t} }

// input names its sizes by the letters of names.
func (g *traced) input(names string, example ...int64) *Array {
	image := def.NewImage(ir.Int32, len(example), "")
	var shape []Size
	for i, hint := range example {
		shape = append(shape, g.Symbol(names[i:i+1], must(image.Field(len(example)-1-i, def.ExtentField)), hint))
	}
	g.images = append(g.images, image)
	return g.Input(image, shape, true)
}

func (g *traced) symbol(name string, hint int64) Size {
	return g.Symbol(name, ir.Var(ir.Int32, def.NewScalar(ir.Int32, name)), hint)
}

func (g *traced) guardTexts() []string {
	return ir.Map(g.Guards(), func(each Guard) string { return each.Text })
}

func (g *traced) each(formula func(x ...*ir.Expr) *ir.Expr, operands ...*Array) *Array {
	return g.result(g.apply("test", formula, ir.Map(operands, (*Array).node)...), operands...)
}

func snapshot(f *def.Func) *def.Graph {
	return must((&def.Pipeline{Outputs: []*def.Func{f}}).Snapshot())
}

func (g *traced) interpret(f *def.Func, shape []int64, inputs []dense) ([]int32, error) {
	graph := snapshot(f)
	args := ir.Map(graph.Inputs, func(image *def.Param) interp.Arg {
		return inputs[slices.IndexFunc(g.images, func(each *def.Param) bool { return each.Name == image.Name })].arg()
	})
	result := counting(shape...)
	return result.elements, interp.Run(g.t.Context(), graph, append(args, result.arg()), nil)
}

// scalar evaluates an expression of the arguments' sizes.
func (g *traced) scalar(e *ir.Expr, inputs []dense) int64 {
	f := def.NewFunc("size")
	assert.NoError(g.t, f.DefineOver(nil, nil, []*ir.Expr{ir.Cast(ir.Int32, e)}))
	result, err := g.interpret(f, nil, inputs)
	assert.NoError(g.t, err)
	return int64(result[0])
}

func (g *traced) serves(inputs ...dense) bool {
	return !slices.ContainsFunc(g.Guards(), func(each Guard) bool { return g.scalar(each.Condition, inputs) == 0 })
}

// try lowers an array with its checks required, and runs it on arguments that the guards admit.
func (g *traced) try(a *Array, inputs ...dense) (dense, error) {
	lowered := g.lower("result", []*Array{a}, 1, nil, options{requires: true})
	assert.True(g.t, g.serves(inputs...), g.guardTexts())
	value := func(s Size) int64 { return g.scalar(s.Value(), inputs) }
	elements, err := g.interpret(lowered.Funcs[0], ir.Map(lowered.Shapes[0], value), inputs)
	return dense{ir.Map(a.shape, value), elements}, err
}

func (g *traced) run(a *Array, inputs ...dense) dense {
	result, err := g.try(a, inputs...)
	assert.NoError(g.t, err)
	return result
}

// slice takes its ends as Python does, with open for one that is left out.
func slice(a *Array, axis int, start, stop, step int64) *Array {
	end := func(n int64) []Size {
		return sizes(slices.DeleteFunc([]int64{n}, func(int64) bool { return n == open })...)
	}
	return a.Slice(axis, end(start), end(stop), step)
}

const open = 1 << 40

func errorOf(work func()) error { return unwind.Try(work) }
