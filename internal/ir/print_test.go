package ir_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"halgo/internal/ir"
)

func TestPrintsAsHalideDoes(t *testing.T) {
	pool := ir.NewPool()
	x, b := pool.Variable("x", ir.Int32, ir.Known{}), pool.Variable("b", ir.Bool, ir.Known{})
	sum := ir.Apply(ir.OpAdd, x, ir.Int(1))
	for want, e := range map[string]*ir.Expr{
		"((x + 1)*x)":                  ir.Apply(ir.OpMul, sum, x),
		"min(x + 1, x)":                ir.Apply(ir.OpMin, sum, x),
		"uint8(x + 1)":                 ir.Cast(ir.UInt8, sum),
		"reinterpret<float32>(x)":      ir.Reinterpret(ir.Float32, x),
		"((uint1)b && !(uint1)b)":      ir.Apply(ir.OpAnd, b, ir.Apply(ir.OpNot, b)),
		"bitwise_and(x, x + 1)":        ir.Apply(ir.OpAnd, x, sum),
		"shift_left(x, (uint32)2)":     ir.Apply(ir.OpShl, x, ir.Int(2)),
		"(float64)sqrt_f64(2.000000)":  ir.Math("sqrt", ir.Float(ir.Float64, 2)),
		"1.000000e-09f":                ir.Float(ir.Float32, 1e-9),
		"-inff":                        ir.Float(ir.Float32, math.Inf(-1)),
		"1.500000h":                    ir.Float(ir.Float16, 1.5),
		"(uint64)18446744073709551615": ir.Number(ir.UInt64, -1),
		"successor(x)":                 ir.Named("successor", sum, x),
		"scratch[x + 1]":               ir.Load(pool.Buffer("scratch", ir.Int32, ir.Heap), sum),
		"(undefined)":                  nil,
	} {
		assert.Equal(t, want, e.String())
	}
}

func TestPrintingASharedGraphStaysSmall(t *testing.T) {
	e := ir.NewPool().Variable("x", ir.Int32, ir.Known{})
	for range 200 {
		e = ir.Apply(ir.OpAdd, e, e)
	}
	text := e.String()
	assert.True(t, strings.HasPrefix(text, "(let t0 = (x + x) in (let t1 = (t0 + t0) in "), text)
	assert.Less(t, len(text), 10_000)
}
