// Calls the language's Go API by name.

package pybind

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"halgo/internal/array"
	"halgo/pkg/halgo"
)

// Apply applies one of the language's operators to encoded operands, and returns the new Expr's ID.
//
//halgo:keepgil
func Apply(operator, operands string) (id int64, err error) {
	defer recoverTo(&err)
	values, err := decode(operands)
	if err != nil {
		return 0, err
	}
	result := halgo.Apply(operator, values...)
	if result.Err() != nil {
		return 0, result.Err()
	}
	return newHandle(result), nil
}

// Invoke calls one of the listed functions, or else the first argument's method of that name. It
// returns the encoded first result, or nothing if wantResult is false.
//
//halgo:keepgil
func Invoke(name, arguments string, wantResult bool) (result string, err error) {
	defer recoverTo(&err)
	values, err := decode(arguments)
	if err != nil {
		return "", err
	}
	value, err := invoke(name, values)
	if letter := exceptionKind(err); letter != 0 {
		return fmt.Sprintf("!%c%x", letter, err.Error()), nil
	}
	if err != nil || !wantResult {
		return "", err
	}
	tokens, err := encode(nil, value)
	return string(tokens), err
}

// InvokeSlow is Invoke for work that is long enough to release the GIL for.
func InvokeSlow(name, arguments string) (string, error) { return Invoke(name, arguments, true) }

// typeMismatch is an error that Python raises as TypeError.
type typeMismatch string

func (m typeMismatch) Error() string { return string(m) }

// exceptionKind gives the letter of an error that Python raises as one of its own, or 0.
func exceptionKind(err error) byte {
	switch {
	case errors.As(err, new(typeMismatch)):
		return 'T'
	case errors.As(err, new(array.ShapeError)):
		return 'V'
	case errors.As(err, new(array.IndexError)):
		return 'I'
	}
	return 0
}

func invoke(name string, values []any) (any, error) {
	function := reflect.ValueOf(functions[name])
	var receiver any
	if !function.IsValid() && len(values) > 0 && values[0] != nil {
		receiver, values = values[0], values[1:]
		function = reflect.ValueOf(receiver).MethodByName(name)
	}
	if !function.IsValid() {
		return nil, fmt.Errorf("%s cannot be used on %s", name, describe(reflect.TypeOf(receiver)))
	}
	arguments, err := convertArguments(function.Type(), values)
	if err != nil {
		return nil, err
	}
	if graphKind(receiver) != 0 {
		return invokeOnGraph(function, arguments)
	}
	var first any
	for i, result := range function.Call(arguments) {
		if result.Type() == reflect.TypeFor[error]() {
			err, _ = result.Interface().(error)
		} else if i == 0 {
			first = result.Interface()
		}
	}
	return first, cmp.Or(takeErr(receiver), err, takeErr(first))
}

func convertArguments(function reflect.Type, values []any) ([]reflect.Value, error) {
	fixed := function.NumIn()
	if function.IsVariadic() {
		fixed--
	}
	if len(values) < fixed || len(values) > fixed && !function.IsVariadic() {
		return nil, typeMismatch(fmt.Sprintf("expected %d arguments, got %d", fixed, len(values)))
	}
	arguments := make([]reflect.Value, len(values))
	for i, value := range values {
		want := function.In(min(i, fixed))
		if i >= fixed {
			want = want.Elem()
		}
		arguments[i] = reflect.New(want).Elem()
		if err := assign(arguments[i], value); err != nil {
			return nil, err
		}
	}
	return arguments, nil
}

// assign stores a decoded value. A list fills a slice or a struct's fields. Only an operand may be nil.
func assign(target reflect.Value, value any) error {
	if value == nil && target.Type() == reflect.TypeFor[any]() {
		return nil
	}
	if source := reflect.ValueOf(value); value != nil && source.Type().AssignableTo(target.Type()) {
		target.Set(source)
		return nil
	}
	if operand, ok := graphOperand(target.Type(), value); ok {
		target.Set(reflect.ValueOf(operand))
		return nil
	}
	if n, ok := value.(int); ok && target.Type() == reflect.TypeFor[int64]() {
		target.SetInt(int64(n))
		return nil
	}
	if address, ok := asAddress(value); ok && target.Kind() == reflect.Uintptr {
		target.SetUint(address)
		return nil
	}
	list, isList := value.([]any)
	element := target.Index
	switch {
	case isList && target.Kind() == reflect.Slice:
		target.Set(reflect.MakeSlice(target.Type(), len(list), len(list)))
	case isList && target.Kind() == reflect.Struct && target.NumField() == len(list) && isPlainStruct(target.Type()):
		element = target.Field
	default:
		return typeMismatch(fmt.Sprintf("incompatible function arguments: expected %s, got %s",
			describe(target.Type()), describe(reflect.TypeOf(value))))
	}
	for i, item := range list {
		if err := assign(element(i), item); err != nil {
			return err
		}
	}
	return nil
}

func asAddress(value any) (address uint64, ok bool) {
	if n, isInt := value.(int); isInt {
		return uint64(n), n >= 0
	}
	address, ok = value.(uint64)
	return address, ok
}

func isPlainStruct(t reflect.Type) bool { return t.Field(0).IsExported() && !t.Field(0).Anonymous }

// describe names a type as a Python user knows it.
func describe(t reflect.Type) string {
	switch {
	case t == nil:
		return "None or an undefined object"
	case t == reflect.TypeFor[halgo.LoopVar]():
		return "Var or RVar"
	case t == reflect.TypeFor[halgo.Source]():
		return "Func or ImageParam"
	case t == reflect.TypeFor[halgo.TailStrategy]():
		return "TailStrategy"
	case t.Kind() == reflect.Slice:
		return "list"
	case t.Kind() == reflect.Pointer:
		return describe(t.Elem())
	}
	return t.Name()
}
