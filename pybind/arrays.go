// Lets Python call the methods of the array graph, whose terms are the compiler's own.

package pybind

import (
	"reflect"

	"halgo/internal/array"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/unwind"
	"halgo/pkg/halgo"
)

// graphKind gives the letter of a part of the array graph, or 0. These last only while a function is traced, so a fork
// does not save them.
func graphKind(object any) byte {
	switch object.(type) {
	case *array.Graph:
		return 'G'
	case *array.Array:
		return 'A'
	case array.Size:
		return 'Z'
	}
	return 0
}

func invokeOnGraph(method reflect.Value, arguments []reflect.Value) (first any, err error) {
	defer unwind.Catch(&err)
	halgo.WithDefinitions(func() {
		if results := method.Call(arguments); len(results) > 0 {
			first = results[0].Interface()
		}
	})
	return first, nil
}

// graphOperand converts an integer to a Size, or a handle to what is behind it.
func graphOperand(want reflect.Type, value any) (any, bool) {
	if n, isInt := value.(int); isInt && want == reflect.TypeFor[array.Size]() {
		return array.Constant(int64(n)), true
	}
	if letter, _ := handleKind(value); letter == 0 || want.Kind() != reflect.Pointer {
		return nil, false
	}
	object, err := halgo.Unwrap(value)
	return object, err == nil && reflect.TypeOf(object) == want
}

// graphResult is the inverse. It leaves other values as they are.
func graphResult(value any) any {
	switch value := value.(type) {
	case array.Size:
		if n, ok := value.AsConstant(); ok {
			return n
		}
	case *ir.Expr, *def.Func, *def.Param:
		return halgo.Wrap(value)
	}
	return value
}
