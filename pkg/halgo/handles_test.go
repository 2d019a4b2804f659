package halgo_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	hl "halgo/pkg/halgo"
)

// callWithZeros gives each parameter its zero value, and a variadic one a single zero.
func callWithZeros(function reflect.Value) {
	signature := function.Type()
	args := make([]reflect.Value, signature.NumIn())
	for i := range args {
		t := signature.In(i)
		if signature.IsVariadic() && i == len(args)-1 {
			t = t.Elem()
		}
		args[i] = reflect.Zero(t)
	}
	function.Call(args)
}

func TestNoMethodOfAHandlePanicsOnZeroValues(t *testing.T) {
	image := func() hl.ImageParam { return hl.NewImageParam(hl.Int32, 1, "") }
	for _, handle := range []func() any{
		func() any { return vx.Expr() },
		func() any { return vx },
		func() any { return box(4).X() },
		func() any { return box(4) },
		func() any { return hl.NewParam(hl.Int32, "") },
		func() any { return image() },
		func() any { return image().Dim(0) },
		func() any { return hl.NewFunc("") },
		func() any { return defined("f", 0) },
		func() any { return defined("f", 0).Ref(vx) },
		func() any { return defined("f", 0).Ref(box(4)).Set(1) },
		func() any { return hl.NewLoopLevel() },
	} {
		kind := reflect.TypeOf(handle())
		for method := range kind.Methods() {
			for _, receiver := range []reflect.Value{reflect.ValueOf(handle()), reflect.Zero(kind)} {
				assert.NotPanics(t, func() { callWithZeros(receiver.Method(method.Index)) }, "%v.%s", kind, method.Name)
			}
		}
	}
}

func TestNoFunctionOfTheLanguagePanicsOnZeroValues(t *testing.T) {
	for i, function := range []any{
		hl.Apply, hl.Cast, hl.Constant, hl.ConstantExterior, hl.ExprOf, hl.InputsOf, hl.Lambda, hl.Marshal, hl.NewImageParam,
		hl.NewParam, hl.NewPipeline, hl.NewRDom, hl.NewTypedFunc, hl.PropagateAdjoints, hl.Reduce, hl.RepeatEdge, hl.Sum,
		hl.Unmarshal,
	} {
		assert.NotPanics(t, func() { callWithZeros(reflect.ValueOf(function)) }, "function %d", i)
	}
}
