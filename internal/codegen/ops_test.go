package codegen

import (
	"maps"
	"math"
	"slices"
	"testing"

	"halgo/internal/arith"
	"halgo/internal/ir"
)

// elementwise adds a case that applies an operation to random elements, in vectors and again in a plain loop.
func (s *suite) elementwise(label any, types []ir.Type, operation func(c *testCase, args ...*ir.Expr) *ir.Expr) *testCase {
	const size = 512
	lanes := s.lanes()
	c := s.newCase(label, types, "in", lanes, "lanes")
	inputs := ir.Map(types, func(t ir.Type) *ir.Buffer { return c.buffer(t, size) })
	body := func(x *ir.Expr) ir.Stmt {
		result := operation(c, ir.Map(inputs, func(input *ir.Buffer) *ir.Expr { return c.load(input, x) })...)
		return c.store(c.buffer(result.Type, size), x, result)
	}
	if c.kernel.Body = c.loop(ir.Serial, size, body); !s.cuda {
		c.kernel.Body = ir.Block{c.kernel.Body, c.tiled(size, lanes, body)}
	}
	return c
}

func withoutNaN(x *ir.Expr) *ir.Expr { return choose(ir.Apply(ir.OpEQ, x, x), x, ir.Number(x.Type, 9)) }

func TestOperatorsAgreeWithFold(t *testing.T) {
	onEveryMachine(t, 5, func(s *suite) {
		for _, t := range allTypes {
			for op := ir.OpAdd; op <= ir.OpShr; op++ {
				if t.IsFloat() && op >= ir.OpAnd || op == ir.OpGT || op == ir.OpGE {
					continue
				}
				s.elementwise(op, []ir.Type{t, t}, func(_ *testCase, args ...*ir.Expr) *ir.Expr {
					if op == ir.OpNot {
						args = args[:1]
					}
					return ir.Apply(op, args...)
				})
			}
			other := oneOf(s, allTypes...)
			s.elementwise("select", []ir.Type{t, t, other, ir.Bool}, func(c *testCase, args ...*ir.Expr) *ir.Expr {
				uniform := c.scalar(ir.Bool, c.value(ir.Bool))
				condition := ir.Apply(ir.OpXor, uniform, ir.Apply(ir.OpAnd, with(ir.OpLT, args[2], 1), args[3]))
				return choose(condition, args[0], choose(uniform, args[1], c.scalar(t, c.value(t))))
			})
		}
	})
}

func TestExtremaOfFloatsAgreeWithFoldWhateverIsKnownOfThem(t *testing.T) {
	onEveryMachine(t, 1, func(s *suite) {
		if s.cuda {
			s.options.Architecture = 75 // which has no instruction for them
		}
		special := []float64{0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1), 1, -1}
		for _, t := range []ir.Type{ir.Float32, ir.Float64} {
			for _, op := range []ir.Op{ir.OpMin, ir.OpMax} {
				for form := range 7 {
					c := s.elementwise([]any{op, form}, []ir.Type{t, t}, func(_ *testCase, args ...*ir.Expr) *ir.Expr {
						a, b := args[0], args[1]
						others := []*ir.Expr{b, ir.Math("abs", b), ir.Cast(t, ir.Cast(ir.Int8, b)), ir.Negate(ir.Cast(t, ir.Cast(ir.Int8, b)))}
						for _, x := range special[:3] {
							others = append(others, ir.Float(t, x))
						}
						return oneOf(s, ir.Apply(op, a, others[form]), ir.Apply(op, others[form], a))
					})
					for _, access := range c.kernel.Buffers[:2] {
						for i := range c.contents[access.Buffer] {
							c.contents[access.Buffer][i] = ir.FloatValue(t, oneOf(s, special...))
						}
					}
				}
			}
		}
	})
}

func TestUniformAndNarrowOperandsAgreeWithFold(t *testing.T) {
	onEveryMachine(t, 5, func(s *suite) {
		for _, t := range allTypes[1:9] {
			for _, op := range []ir.Op{ir.OpDiv, ir.OpMod, ir.OpShl, ir.OpShr, ir.OpMul, ir.OpSub} {
				for _, operand := range []ir.Value{s.value(t), ir.Value(1 + s.random.IntN(9))} {
					s.elementwise([]any{op, operand}, []ir.Type{t}, func(c *testCase, args ...*ir.Expr) *ir.Expr {
						left := oneOf(s, args[0], with(ir.OpAnd, args[0], 15), with(ir.OpMax, args[0], 0))
						return ir.Apply(op, left, oneOf(s, ir.Const(t, operand), ir.Const(t, operand), c.scalar(t, operand)))
					})
				}
			}
		}
	})
}

func TestSmallQuotientsAreExact(t *testing.T) {
	s := newSuite(machines()[0], 0)
	for _, divisor := range []int64{3, 7, 9, 25, 255, 641, 65535} {
		for _, most := range []int{255, 2295, math.MaxUint16} {
			c := s.newCase(most, "by", divisor)
			c.kernel.Body = c.loop(ir.Serial, 700, func(x *ir.Expr) ir.Stmt { // errors grow with the numerator
				numerator := arith.Max(arith.Sub(ir.Int(int64(most)), x), ir.Int(0))
				return c.store(c.buffer(ir.Int32, 700), x, with(ir.OpDiv, numerator, divisor))
			})
		}
	}
	s.check(t)
}

func TestWideArithmeticOnBytesAgreesWithFold(t *testing.T) {
	ops := []ir.Op{ir.OpAdd, ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpDiv, ir.OpMod, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpXor, ir.OpShl, ir.OpShr, ir.OpSelect}
	onEveryMachine(t, 1, func(s *suite) {
		for i := range 25 {
			wide, result := oneOf(s, ir.Int32, ir.Int32, ir.UInt32, ir.Int64), oneOf(s, ir.UInt8, ir.Int8, ir.Int16)
			s.elementwise([]any{"tree", i}, []ir.Type{ir.UInt8, ir.Int8, ir.UInt16}, func(_ *testCase, args ...*ir.Expr) *ir.Expr {
				var tree func(depth int) *ir.Expr
				tree = func(depth int) *ir.Expr {
					if depth == 0 {
						return ir.Cast(wide, oneOf(s, args[0], args[0], args[1], args[1], args[2]))
					}
					op, a, b := oneOf(s, ops...), tree(depth-1), oneOf(s, tree(depth-1), ir.Number(wide, oneOf[int64](s, -3, 3, 7, 16, 255)))
					if op == ir.OpSelect {
						return choose(ir.Apply(ir.OpLT, a, b), tree(depth-1), b)
					}
					return ir.Apply(op, a, b)
				}
				return ir.Cast(result, tree(1+s.random.IntN(3)))
			})
		}
	})
}

func TestConversionsAgreeWithFold(t *testing.T) {
	onEveryMachine(t, 5, func(s *suite) {
		for _, from := range allTypes {
			for _, to := range allTypes {
				s.elementwise([]any{"cast to", to}, []ir.Type{from}, func(_ *testCase, args ...*ir.Expr) *ir.Expr {
					return ir.Cast(to, args[0])
				})
				if from.Bits == to.Bits && from != to && !(isHalf(from) && isHalf(to)) {
					s.elementwise([]any{"reinterpret as", to}, []ir.Type{from}, func(_ *testCase, args ...*ir.Expr) *ir.Expr {
						if from.IsFloat() { // NaN has many forms
							args[0] = withoutNaN(args[0])
						}
						return ir.Reinterpret(to, args[0])
					})
				}
				if from == ir.Float32 && to.IsInteger() {
					s.elementwise([]any{"clamp and cast to", to}, []ir.Type{from}, func(_ *testCase, args ...*ir.Expr) *ir.Expr {
						return ir.Cast(to, arith.Clamp(args[0], f32(oneOf(s, 0, -50, -1e30)), f32(oneOf(s, 100, 127.5, 128, 255, 256, 0x1p31, 1e30))))
					})
				}
			}
		}
	})
}

func TestMathAgreesWithFold(t *testing.T) {
	onEveryMachine(t, 5, func(s *suite) {
		for _, name := range slices.Sorted(maps.Keys(ir.MathFunctions)) {
			function := ir.MathFunctions[name]
			for _, t := range allTypes[1:] {
				if function.Integer == t.IsFloat() || isHalf(t) && name == "fma" {
					continue
				}
				c := s.elementwise(name, slices.Repeat([]ir.Type{t}, function.Arity), func(_ *testCase, args ...*ir.Expr) *ir.Expr {
					if t == ir.Float64 && !function.Exact { // where Go's own functions are accurate
						args = ir.Map(args, func(x *ir.Expr) *ir.Expr { return arith.Clamp(x, ir.Float(t, 0.25), ir.Float(t, 0.75)) })
					}
					return ir.Math(name, args...)
				})
				if !function.Exact || name == "fma" && t == ir.Float32 { // which Fold rounds twice
					c.ulps = map[bool]float64{false: 2, true: 8}[t == ir.Float64]
				}
			}
		}
	})
}

func TestApproximationsAreAccurateAndTheSameInVectors(t *testing.T) {
	const size = 1 << 12
	onEveryMachine(t, 2, func(s *suite) {
		for _, name := range []string{"exp", "log", "tanh", "erf", "pow"} {
			c := s.newCase(name)
			input, output, same := c.buffer(ir.Float32, size), c.buffer(ir.Float32, size), c.buffer(ir.Bool, size)
			for i := range size / 2 {
				c.contents[input][i] = ir.FloatValue(ir.Float32, oneOf(s, -106+200*s.random.Float64(), math.Exp2(s.random.NormFloat64())))
			}
			others := c.buffer(ir.Float32, size)
			apply := func(x *ir.Expr) *ir.Expr {
				return ir.Math(name, []*ir.Expr{c.load(input, x), c.load(others, x)}[:ir.MathFunctions[name].Arity]...)
			}
			bits := func(x *ir.Expr) *ir.Expr { return ir.Reinterpret(ir.Int32, withoutNaN(x)) }
			c.ulps, c.kernel.Body = map[bool]float64{false: 1, true: 2}[s.cuda], ir.Block{
				c.tiled(size, 16, func(x *ir.Expr) ir.Stmt { return c.store(output, x, apply(x)) }),
				c.loop(ir.Serial, size, func(x *ir.Expr) ir.Stmt {
					return c.store(same, x, ir.Apply(ir.OpEQ, bits(c.load(output, x)), bits(apply(x))))
				}),
			}
		}
	})
}

func TestStrictProductsAreRounded(t *testing.T) {
	onEveryMachine(t, 1, func(s *suite) {
		s.options.StrictFloat = s.random.IntN(2) == 0
		for _, t := range allTypes[9:] {
			s.elementwise("multiply and add", []ir.Type{t, t, t}, func(_ *testCase, args ...*ir.Expr) *ir.Expr {
				product := ir.Apply(ir.OpMul, args[0], args[1])
				if !s.options.StrictFloat {
					product = ir.Apply(ir.OpStrict, product)
				}
				return ir.Apply(ir.OpAdd, product, args[2])
			})
		}
	})
}
