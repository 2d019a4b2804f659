package lang_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

type name string

func (n name) Label() string { return string(n) }

var (
	x, b, f, d = ir.Var(ir.Int32, name("x")), ir.Var(ir.Bool, name("b")), ir.Var(ir.Float32, name("f")),
		ir.Var(ir.Float64, name("d"))
	u8, i8   = ir.Var(ir.UInt8, name("u8")), ir.Var(ir.Int8, name("i8"))
	u32, i64 = ir.Var(ir.UInt32, name("u32")), ir.Var(ir.Int64, name("i64"))
)

func apply(operator string, args ...any) (*ir.Expr, error) {
	operands := make([]lang.Operand, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case *ir.Expr:
			operands[i] = lang.Of(arg)
		case ir.Type:
			operands[i] = lang.TypeOperand(arg)
		default:
			operands[i], _ = lang.FromGo(arg)
		}
	}
	return lang.Apply(operator, operands...)
}

// The expected texts are what the halide package prints.
func TestTypesAndPrintedForms(t *testing.T) {
	for want, use := range map[string][]any{
		"((uint8)u8 + (uint8)1)":                   {"+", u8, 1},
		"(int8((uint8)u8) + (int8)i8)":             {"+", u8, i8},
		"(int32((uint32)u32) + x)":                 {"+", u32, x},
		"(int64(x) + (int64)1099511627776)":        {"+", x, 1 << 40},
		"(float32((uint8)u8) + 0.500000f)":         {"+", u8, 0.5},
		"(0 - x)":                                  {"neg", x},
		"(float32)floor_f32((float32)f/2.000000f)": {"//", f, 2},
		"max(int32((uint8)u8), 0)":                 {"max", u8, 0},
		"min(x, min(x, 3))":                        {"min", x, x, 3},
		"(uint32)shift_left(uint32((uint8)u8), x)": {"<<", u8, x},
		"(uint8)shift_right((uint8)u8, (uint8)2)":  {"<<", u8, -2},
		"(1/(x*x))": {"**", x, -2},
		"(float32)pow_f32((float32)f, float32((float64)d))": {"pow", f, d},
		"max(min((uint8)u8, (uint8)10), (uint8)0)":          {"clamp", u8, 0, 10},
		"max(min(x, 2), 0)":                                 {"clamp", x, 0.0, 2.0},
		"select((uint1)b, 1.000000f, 2.500000f)":            {"select", b, 1, 2.5},
		"mux(x, 1, 2, 3)":                                   {"mux", x, 1, 2, 3},
		"(uint8)lerp((uint8)u8, (uint8)3, (uint8)u8)":       {"lerp", u8, 3, u8},
		"(uint32)abs(x)":                                    {"abs", x},
		"(uint8)saturating_cast((float32)f)":                {"u8_sat", f},
		"uint1(x)":                                          {"cast", ir.Bool, x},
		"(uint1)0":                                          {"cast", ir.Bool, 2},
		"(uint8)44":                                         {"cast", ir.UInt8, 300},
		"(int16)widening_mul((uint8)u8, (int8)i8)":          {"widening_mul", u8, i8},
		"(uint8)extract_bits((uint32)u32, 8)":               {"extract_bits", ir.UInt8, u32, 8},
	} {
		e, err := apply(use[0].(string), use[1:]...)
		require.NoError(t, err, want)
		assert.Equal(t, want, e.String())
	}
}

func TestRefusals(t *testing.T) {
	for want, use := range map[string][]any{
		"256 will be implicitly coerced to type uint8":   {"+", u8, 256},
		"changes its value to (uint8)255":                {"*", u8, -1},
		"changes its value to 16777216.000000f":          {"+", f, 16777217},
		"both be signed or both be unsigned":             {"&", u8, x},
		"but third argument (300) has type int32":        {"clamp", u8, 0, 300},
		"do not have a matching type":                    {"select", b, u8, x},
		"must be a boolean":                              {"select", x, 1, 2},
		"all the values to have the same type":           {"mux", x, u8, 2},
		"not in the range [0.0, 1.0]":                    {"lerp", u8, u8, 1.5},
		"which has 32 bits, to type uint8":               {"reinterpret", ir.UInt8, f},
		"no type twice as wide as int64":                 {"widening_mul", i64, i64},
		"halgo has no type int7":                         {"cast", ir.Int8.WithBits(7), x},
		"operator+ of undefined Expr":                    {"+", x, nil},
		"does not support the operator \"gather\"":       {"gather", x},
		"Can't do arithmetic on a handle or a string":    {"+", x, "text"},
		"seed passed to random_float must have type Int": {"random_float", f},
	} {
		_, err := apply(use[0].(string), use[1:]...)
		assert.ErrorContains(t, err, want)
	}
}

func TestFloatLiteralKeepsItsPrecisionBesideFloat64(t *testing.T) {
	for _, use := range [][]any{
		{"+", d, 0.1}, {"select", b, d, 0.1}, {"max", d, 0.1}, {"f64", 0.1}, {"cast", ir.Float64, 0.1},
	} {
		e, err := apply(use[0].(string), use[1:]...)
		require.NoError(t, err)
		if len(e.Args) > 0 {
			e = e.Args[len(e.Args)-1]
		}
		assert.Equal(t, 0.1, e.Value.Float(), use[0])
	}
}

func TestPartsOfAMessageDoNotAffectEachOther(t *testing.T) {
	e, err := apply("print", 1.5, d)
	require.NoError(t, err)
	assert.Equal(t, ir.Float32, e.Type)
}

func TestDepthIsLimited(t *testing.T) {
	e, err := x, error(nil)
	for i := 0; err == nil && i <= lang.MaxDepth; i++ {
		e, err = apply("+", e, 1)
	}
	assert.ErrorContains(t, err, "limit of 10000 nested operations")
}

// Whatever the operands, an operator refuses them or gives well-typed nodes.
func TestEveryOperatorIsTotal(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pool := []any{0, 3, -2, 1 << 40, math.MinInt32, 0.5, "text", nil, ir.Var(ir.Handle, name("h"))}
	for _, numeric := range lang.NumericTypes() {
		pool = append(pool, numeric, ir.Var(numeric, name("v")), ir.Var(numeric, name("w")), ir.Number(numeric, 1))
	}
	for _, operator := range lang.Names() {
		accepted := 0
		for range 4000 {
			args := make([]any, random.IntN(4))
			for i := range args {
				args[i] = pool[random.IntN(len(pool))]
			}
			if e, err := apply(operator, args...); err == nil {
				accepted++
				ir.Visitor(func(node *ir.Expr) bool { return assert.NoError(t, lang.CheckNode(node), "%s%v", operator, args) })(e)
			}
		}
		assert.Positive(t, accepted, operator)
	}
}

func evaluate(e *ir.Expr, variables map[*ir.Expr]ir.Value) ir.Value {
	if value, ok := variables[e]; ok {
		return value
	}
	args := make([]ir.Value, len(e.Args))
	for i, arg := range e.Args {
		args[i] = evaluate(arg, variables)
	}
	value, _ := ir.Fold(e, args)
	return value
}

func TestExpansionsAgreeWithWideArithmetic(t *testing.T) {
	shifted := func(a, count int64) int64 {
		if count < 0 {
			return a >> -count
		}
		return a << count
	}
	rounded := func(a, count int64) int64 {
		if count <= 0 {
			return a << -count
		}
		return (a + 1<<(count-1)) >> count
	}
	for _, narrow := range []ir.Type{ir.UInt8, ir.Int8} {
		low, high := narrow.Lowest().Int(), narrow.Highest().Int()
		saturated := func(n int64) int64 { return max(low, min(high, n)) }
		a, b := ir.Var(narrow, name("a")), ir.Var(narrow, name("b"))
		for _, c := range []struct {
			use  []any
			want func(a, b int64) int64
		}{
			{[]any{"abs", a}, func(a, _ int64) int64 { return max(a, -a) }},
			{[]any{"absd", a, b}, func(a, b int64) int64 { return max(a-b, b-a) }},
			{[]any{"saturating_add", a, b}, func(a, b int64) int64 { return saturated(a + b) }},
			{[]any{"saturating_sub", a, b}, func(a, b int64) int64 { return saturated(a - b) }},
			{[]any{"halving_add", a, b}, func(a, b int64) int64 { return (a + b) >> 1 }},
			{[]any{"halving_sub", a, b}, func(a, b int64) int64 { return (a - b) >> 1 }},
			{[]any{"rounding_halving_add", a, b}, func(a, b int64) int64 { return (a + b + 1) >> 1 }},
			{[]any{"widening_sub", a, b}, func(a, b int64) int64 { return a - b }},
			{[]any{"widening_mul", a, b}, func(a, b int64) int64 { return a * b }},
			{[]any{"mul_shift_right", a, b, 5}, func(a, b int64) int64 { return saturated(a * b >> 5) }},
			{[]any{"rounding_mul_shift_right", a, b, 5}, func(a, b int64) int64 { return saturated(rounded(a*b, 5)) }},
			{[]any{"<<", a, b}, shifted},
			{[]any{">>", a, b}, func(a, b int64) int64 { return shifted(a, -b) }},
			{[]any{"widening_shift_left", a, b}, shifted},
			{[]any{"rounding_shift_right", a, b}, func(a, b int64) int64 { return rounded(a, min(b, 32)) }},
			{[]any{"rounding_shift_left", a, b}, func(a, b int64) int64 { return rounded(a, min(-b, 32)) }},
			{[]any{"u8_sat", a}, func(a, _ int64) int64 { return max(a, 0) }},
			{[]any{"i8_sat", a}, func(a, _ int64) int64 { return min(a, 127) }},
			{[]any{"concat_bits", a, b}, func(a, b int64) int64 { return a&255 | b<<8 }},
			{[]any{"lerp", a, b, uint8(51)}, func(a, b int64) int64 {
				return int64(math.Round(0.8*float64(a) + 0.2*float64(b)))
			}},
			{[]any{"div_round_to_zero", a, b}, func(a, b int64) int64 { return a * min(b*b, 1) / (b + 1 - min(b*b, 1)) }},
			{[]any{"mod_round_to_zero", a, b}, func(a, b int64) int64 { return a % (b + 1 - min(b*b, 1)) }},
		} {
			e, err := apply(c.use[0].(string), c.use[1:]...)
			require.NoError(t, err)
			for i := low; i <= high; i += 3 {
				for j := low; j <= high; j++ {
					got, want := evaluate(e, map[*ir.Expr]ir.Value{a: ir.Value(i), b: ir.Value(j)}), ir.IntValue(e.Type, c.want(i, j))
					if got != want {
						require.Equal(t, want.Int(), got.Int(), "%v at %d, %d", e, i, j)
					}
				}
			}
		}
	}
}

func TestSaturatingCastOfFloats(t *testing.T) {
	for _, c := range []struct {
		to       ir.Type
		from     float64
		wantText string
	}{
		{ir.UInt8, 300.7, "(uint8)255"}, {ir.UInt8, -4, "(uint8)0"}, {ir.Int32, 1e30, "2147483647"},
		{ir.Float16, math.Inf(-1), "-65504.000000h"}, {ir.Float16, math.NaN(), "nanh"},
	} {
		e, err := apply("saturating_cast", c.to, c.from)
		require.NoError(t, err)
		assert.Equal(t, c.wantText, ir.Const(c.to, evaluate(e, nil)).String())
	}
}
