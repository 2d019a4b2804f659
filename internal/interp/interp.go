// Package interp evaluates a pipeline straight from its definitions. It ignores schedules and
// shares nothing with the compiler but ir.Fold, which makes it the oracle of the tests.
//
// It works on demand: it computes an element when something reads it, so it infers no bounds.
package interp

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/internal/unwind"
)

// Arg is a scalar, or an array in host memory.
type Arg struct {
	Type   ir.Type
	Scalar uint64         // as memory holds it, in the low bytes
	Data   unsafe.Pointer // the element at the minimum coordinates
	Dims   []plan.Dim
}

// element gives the memory at some coordinates, or nil if they are out of bounds.
func (a *Arg) element(coordinates []ir.Value) []byte {
	var offset int64
	for i, dim := range a.Dims {
		position := coordinates[i].Int() - dim.Min
		if position < 0 || position >= dim.Extent {
			return nil
		}
		offset += position * dim.Stride
	}
	size := a.Type.Bytes()
	return unsafe.Slice((*byte)(unsafe.Add(a.Data, offset*int64(size))), size)
}

func (a *Arg) load(memory []byte) ir.Value {
	var word [8]byte
	copy(word[:], memory)
	return ir.FromStored(a.Type, binary.LittleEndian.Uint64(word[:]))
}

// Run fills the outputs. The arguments are one for each of graph.Inputs, then one for each tuple
// element of each output. Nothing is written unless all succeeds. The messages of print go to
// printer, which may be nil.
func Run(ctx context.Context, graph *def.Graph, args []Arg, printer func(string)) (err error) {
	m := &machine{ctx: ctx, printer: printer, args: map[*def.Param]*Arg{}, funcs: map[*def.Func]*function{}}
	if err := m.bind(graph, args); err != nil {
		return err
	}
	if graph, err = graph.WithWideSums(); err != nil {
		return err
	}
	defer unwind.Catch(&err)
	for _, requirement := range graph.Requirements {
		check := ir.Apply(ir.OpRequire, slices.Concat([]*ir.Expr{requirement.Cond, requirement.Cond}, requirement.Message)...)
		m.run(m.compile(nil, nil, check), nil, nil)
	}
	for _, f := range graph.Funcs {
		m.prepare(f)
	}
	var writes []write
	for _, f := range graph.Outputs {
		for element, output := range f.Outputs {
			writes = m.plan(writes, m.funcs[f], element, m.args[output])
		}
	}
	for _, w := range writes {
		copy(w.memory, binary.LittleEndian.AppendUint64(nil, w.word))
	}
	return nil
}

type machine struct {
	ctx     context.Context
	printer func(string)
	args    map[*def.Param]*Arg
	funcs   map[*def.Func]*function
	runs    uint
}

func (m *machine) bind(graph *def.Graph, args []Arg) error {
	params := slices.Concat(graph.Inputs, graph.OutputBuffers())
	if len(args) != len(params) {
		return fmt.Errorf("the pipeline takes %d arguments, not %d", len(params), len(args))
	}
	for i, p := range params {
		arg := &args[i]
		if t := graph.ArgumentType(p); arg.Type != t || len(arg.Dims) != len(p.Dims) {
			return fmt.Errorf("%q must be %v with %d dimensions, not %v with %d", p.Name, t, len(p.Dims), arg.Type,
				len(arg.Dims))
		}
		if p.IsBuffer && arg.Data == nil && !arg.empty() {
			return fmt.Errorf("%q has no memory", p.Name)
		}
		m.args[p] = arg
	}
	return nil
}

func (a *Arg) empty() bool {
	return slices.ContainsFunc(a.Dims, func(dim plan.Dim) bool { return dim.Extent <= 0 })
}

type write struct {
	memory []byte
	word   uint64
}

// plan computes one output array, and adds the writes that fill it.
func (m *machine) plan(writes []write, f *function, element int, output *Arg) []write {
	coordinates := make([]ir.Value, len(output.Dims))
	sweep(coordinates, output.Dims, func() {
		value := f.read(len(f.stages)-1, coordinates)[element]
		writes = append(writes, write{output.element(coordinates), value.Stored(output.Type)})
	})
	return writes
}

// sweep sets the start of point to each position in a box, first dimension innermost.
func sweep(point []ir.Value, box []plan.Dim, visit func()) {
	if len(box) == 0 {
		visit()
		return
	}
	last := len(box) - 1
	for i := range box[last].Extent {
		point[last] = ir.Value(box[last].Min + i)
		sweep(point, box[:last], visit)
	}
}

// event runs a print or a require.
func (m *machine) event(e *ir.Expr, args []ir.Value) {
	if holds := args[1] != 0; e.Op == ir.OpRequire && holds || e.Op == ir.OpPrint && (!holds || m.printer == nil) {
		return
	}
	var message strings.Builder
	for i, part := range e.Args[2:] {
		switch value := args[i+2]; {
		case part.Op == ir.OpString:
			message.WriteString(part.Text)
		case part.Type.IsFloat():
			fmt.Fprintf(&message, "%f", value.Float())
		case part.Type.IsBool():
			fmt.Fprint(&message, value != 0)
		case part.Type.IsInt():
			fmt.Fprint(&message, value.Int())
		default:
			fmt.Fprint(&message, uint64(value))
		}
	}
	if e.Op == ir.OpRequire {
		unwind.If(errors.New(message.String()))
	}
	m.printer(message.String())
}
