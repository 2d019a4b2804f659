package steps

import (
	"fmt"
	"math"
	"runtime"
	"slices"

	"halgo/internal/ir"
	"halgo/internal/native"
	"halgo/internal/unwind"
)

// externBuffer has the layout of Halide's halide_buffer_t.
type externBuffer struct {
	_          [2]uint64 // the device's handle and interface
	host       uint64
	_          uint64 // flags
	code, bits uint8
	lanes      uint16
	rank       int32
	dims       uintptr
	_          uintptr
}

// externDim has the layout of halide_dimension_t.
type externDim struct {
	min, extent, stride int32
	_                   uint32
}

// ExternCall is an ir.Extern with its expressions evaluated.
type ExternCall struct {
	Name     string
	function uintptr
	args     []externArg
}

type externArg struct {
	ir.Type
	isBuffer bool
	value    uint64 // a scalar, or the bytes from a buffer's start to its region
	dims     []externDim
}

func (v *evaluator) prepareExtern(s *ir.Extern) *ExternCall {
	function, err := v.call.FindExtern(s.Name)
	unwind.If(err)
	if len(s.Args) > native.MaxArguments {
		unwind.If(fmt.Errorf("the extern function %s takes more than %d arguments; put the scalars in a buffer", s.Name,
			native.MaxArguments))
	}
	return &ExternCall{s.Name, function, ir.Map(s.Args, func(arg ir.ExternArg) externArg {
		if e := arg.Scalar; e != nil && e.Type.IsFloat() {
			return externArg{Type: e.Type, value: v.value(e).Stored(e.Type)}
		} else if e != nil {
			return externArg{Type: e.Type, value: uint64(v.value(e))} // extended to a word, as C expects
		}
		t := arg.Buffer.Type
		skipped := uint64(v.integer(arg.Offset) * int64(t.Bytes()))
		return externArg{t, true, skipped, ir.Map(arg.Dims, func(dim [3]*ir.Expr) externDim {
			stride := v.integer(dim[2])
			if max(stride, -stride) > math.MaxInt32 {
				unwind.If(fmt.Errorf("%s has a stride of %d, which is too large to pass to the extern function %s",
					arg.Buffer.Name, stride, s.Name))
			}
			return externDim{min: int32(v.integer(dim[0])), extent: int32(max(v.integer(dim[1]), 0)), stride: int32(stride)}
		})}
	})}
}

// invoke passes the buffers that start at the given addresses, or none for a bounds query. It
// returns their dimensions as the function left them.
func (e *ExternCall) invoke(addresses []uint64) (dims []externDim, status int32) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	for _, arg := range e.args {
		dims = append(dims, arg.dims...)
	}
	dims, unused := slices.Grow(dims, 1), 0
	args := ir.Map(e.args, func(arg externArg) native.Argument {
		if !arg.isBuffer {
			return native.Argument{Bits: arg.value, IsFloat: arg.Type == ir.Float32 || arg.Type == ir.Float64}
		}
		buffer := &externBuffer{
			code: uint8(arg.Code), bits: arg.Bits, lanes: 1, rank: int32(len(arg.dims)),
			dims: native.Pin(&pinner, &dims[:unused+1][unused]),
		}
		if unused += len(arg.dims); addresses != nil {
			buffer.host, addresses = addresses[0]+arg.value, addresses[1:]
		}
		return native.Argument{Bits: uint64(native.Pin(&pinner, buffer))}
	})
	return dims, native.CallForeign(e.function, args)
}

// Run calls the function on the buffers that start at some addresses.
func (e *ExternCall) Run(addresses []uint64) error {
	if _, status := e.invoke(addresses); status != 0 {
		return fmt.Errorf("call to extern stage %s returned non-zero value: %d", e.Name, status)
	}
	return nil
}

func (v *evaluator) queryBounds(s *ir.Extern) {
	dims, status := v.prepareExtern(s).invoke(nil)
	if status != 0 {
		unwind.If(fmt.Errorf("bounds inference call to external stage %s returned non-zero value: %d", s.Name, status))
	}
	for d, dim := range dims {
		v.bind(s.Results[2*d], ir.Value(int64(dim.min)))
		v.bind(s.Results[2*d+1], ir.Value(max(dim.extent, 0)))
	}
}

func (w *walker) extern(s *ir.Extern) {
	if s.IsQuery {
		w.queryBounds(s)
		return
	}
	next := Step{Kind: CallExtern, Extern: w.prepareExtern(s)}
	for _, arg := range s.Args {
		if arg.Buffer != nil {
			next.Operands = append(next.Operands, Operand{w.program.slots[arg.Buffer], arg.Write})
			next.Words = append(next.Words, 0)
		}
	}
	unwind.If(w.emit(next))
}
