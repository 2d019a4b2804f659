package codegen_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/codegen/kerneltest"
	"halgo/internal/ir"
)

func withoutNaN(x *ir.Expr) *ir.Expr {
	return ir.Select(ir.Apply(ir.OpEQ, x, x), x, ir.Number(x.Type, 9))
}

func TestOperatorsAgreeWithFold(t *testing.T) {
	kerneltest.OnEveryMachine(t, 5, func(s *kerneltest.Suite) {
		for _, t := range kerneltest.AllTypes {
			for op := ir.OpAdd; op <= ir.OpShr; op++ {
				if t.IsFloat() && op >= ir.OpAnd || op == ir.OpGT || op == ir.OpGE {
					continue
				}
				s.Elementwise(op, []ir.Type{t, t}, func(_ *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
					if op == ir.OpNot {
						args = args[:1]
					}
					return ir.Apply(op, args...)
				})
			}
			other := kerneltest.OneOf(s, kerneltest.AllTypes...)
			s.Elementwise("select", []ir.Type{t, t, other, ir.Bool}, func(c *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
				uniform := c.Scalar(ir.Bool, c.Value(ir.Bool))
				condition := ir.Apply(ir.OpXor, uniform, ir.Apply(ir.OpAnd, codegen.With(ir.OpLT, args[2], 1), args[3]))
				return ir.Select(condition, args[0], ir.Select(uniform, args[1], c.Scalar(t, c.Value(t))))
			})
		}
	})
}

func TestExtremaOfFloatsAgreeWithFoldWhateverIsKnownOfThem(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		if s.CUDA {
			s.Architecture = 75 // which has no instruction for them
		}
		special := []float64{0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1), 1, -1}
		for _, t := range []ir.Type{ir.Float32, ir.Float64} {
			for _, op := range []ir.Op{ir.OpMin, ir.OpMax} {
				for form := range 7 {
					c := s.Elementwise([]any{op, form}, []ir.Type{t, t}, func(_ *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
						a, b := args[0], args[1]
						others := []*ir.Expr{
							b, ir.Math("abs", b), ir.Cast(t, ir.Cast(ir.Int8, b)), ir.Negate(ir.Cast(t, ir.Cast(ir.Int8, b))),
						}
						for _, x := range special[:3] {
							others = append(others, ir.Float(t, x))
						}
						return kerneltest.OneOf(s, ir.Apply(op, a, others[form]), ir.Apply(op, others[form], a))
					})
					for _, access := range c.Kernel.Buffers[:2] {
						for i := range c.Contents[access.Buffer] {
							c.Contents[access.Buffer][i] = ir.FloatValue(t, kerneltest.OneOf(s, special...))
						}
					}
				}
			}
		}
	})
}

func TestUniformAndNarrowOperandsAgreeWithFold(t *testing.T) {
	kerneltest.OnEveryMachine(t, 5, func(s *kerneltest.Suite) {
		for _, t := range kerneltest.AllTypes[1:9] {
			for _, op := range []ir.Op{ir.OpDiv, ir.OpMod, ir.OpShl, ir.OpShr, ir.OpMul, ir.OpSub} {
				for _, operand := range []ir.Value{s.Value(t), ir.Value(1 + s.Random.IntN(9))} {
					s.Elementwise([]any{op, operand}, []ir.Type{t}, func(c *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
						left := kerneltest.OneOf(s, args[0], codegen.With(ir.OpAnd, args[0], 15), codegen.With(ir.OpMax, args[0], 0))
						return ir.Apply(op, left, kerneltest.OneOf(s, ir.Const(t, operand), ir.Const(t, operand), c.Scalar(t, operand)))
					})
				}
			}
		}
	})
}

func TestWideArithmeticOnBytesAgreesWithFold(t *testing.T) {
	ops := []ir.Op{
		ir.OpAdd, ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpDiv, ir.OpMod, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpXor, ir.OpShl,
		ir.OpShr, ir.OpSelect,
	}
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		for i := range 25 {
			wide, result := kerneltest.OneOf(s, ir.Int32, ir.Int32, ir.UInt32, ir.Int64),
				kerneltest.OneOf(s, ir.UInt8, ir.Int8, ir.Int16)
			s.Elementwise([]any{"tree", i}, []ir.Type{ir.UInt8, ir.Int8, ir.UInt16},
				func(_ *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
					var tree func(depth int) *ir.Expr
					tree = func(depth int) *ir.Expr {
						if depth == 0 {
							return ir.Cast(wide, kerneltest.OneOf(s, args[0], args[0], args[1], args[1], args[2]))
						}
						op, a, b := kerneltest.OneOf(s, ops...), tree(depth-1),
							kerneltest.OneOf(s, tree(depth-1), ir.Number(wide, kerneltest.OneOf[int64](s, -3, 3, 7, 16, 255)))
						if op == ir.OpSelect {
							return ir.Select(ir.Apply(ir.OpLT, a, b), tree(depth-1), b)
						}
						return ir.Apply(op, a, b)
					}
					return ir.Cast(result, tree(1+s.Random.IntN(3)))
				})
		}
	})
}

func TestConversionsAgreeWithFold(t *testing.T) {
	kerneltest.OnEveryMachine(t, 5, func(s *kerneltest.Suite) {
		for _, from := range kerneltest.AllTypes {
			for _, to := range kerneltest.AllTypes {
				s.Elementwise([]any{"cast to", to}, []ir.Type{from}, func(_ *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
					return ir.Cast(to, args[0])
				})
				if from.Bits == to.Bits && from != to && !(codegen.IsHalf(from) && codegen.IsHalf(to)) {
					s.Elementwise([]any{"reinterpret as", to}, []ir.Type{from}, func(_ *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
						if from.IsFloat() { // NaN has many forms
							args[0] = withoutNaN(args[0])
						}
						return ir.Reinterpret(to, args[0])
					})
				}
				if from == ir.Float32 && to.IsInteger() {
					s.Elementwise([]any{"clamp and cast to", to}, []ir.Type{from},
						func(_ *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
							return ir.Cast(to, arith.Clamp(args[0], ir.Float(ir.Float32, kerneltest.OneOf(s, 0, -50, -1e30)),
								ir.Float(ir.Float32, kerneltest.OneOf(s, 100, 127.5, 128, 255, 256, 0x1p31, 1e30))))
						})
				}
			}
		}
	})
}

func TestMathAgreesWithFold(t *testing.T) {
	kerneltest.OnEveryMachine(t, 5, func(s *kerneltest.Suite) {
		for _, name := range slices.Sorted(maps.Keys(ir.MathFunctions)) {
			function := ir.MathFunctions[name]
			for _, t := range kerneltest.AllTypes[1:] {
				if function.Integer == t.IsFloat() || codegen.IsHalf(t) && name == "fma" {
					continue
				}
				c := s.Elementwise(name, slices.Repeat([]ir.Type{t}, function.Arity),
					func(_ *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
						if t == ir.Float64 && !function.Exact { // where Go's own functions are accurate
							args = ir.Map(args, func(x *ir.Expr) *ir.Expr { return arith.Clamp(x, ir.Float(t, 0.25), ir.Float(t, 0.75)) })
						}
						return ir.Math(name, args...)
					})
				if !function.Exact || name == "fma" && t == ir.Float32 { // which Fold rounds twice
					c.ULPs = map[bool]float64{false: 2, true: 8}[t == ir.Float64]
				}
			}
		}
	})
}

// addApproximation adds a case that applies a function of float32s in vectors, and wants a plain loop's bits.
func addApproximation(s *kerneltest.Suite, label any, function func(x, y *ir.Expr) *ir.Expr) {
	const size = 1 << 12
	c := s.NewCase(label)
	input, output, same := c.Buffer(ir.Float32, size), c.Buffer(ir.Float32, size), c.Buffer(ir.Bool, size)
	for i := range size / 2 {
		nearRoot := math.Pi / 2 * float64(s.Random.IntN(1<<s.Random.IntN(24)))
		c.Contents[input][i] = ir.FloatValue(ir.Float32,
			kerneltest.OneOf(s, -106+200*s.Random.Float64(), math.Exp2(s.Random.NormFloat64()), nearRoot))
	}
	others := c.Buffer(ir.Float32, size)
	apply := func(x *ir.Expr) *ir.Expr { return function(c.Load(input, x), c.Load(others, x)) }
	bits := func(x *ir.Expr) *ir.Expr { return ir.Reinterpret(ir.Int32, withoutNaN(x)) }
	c.ULPs, c.Kernel.Body = map[bool]float64{false: 1, true: 2}[s.CUDA], ir.Block{
		c.Tiled(size, 16, func(x *ir.Expr) ir.Stmt { return c.Store(output, x, apply(x)) }),
		c.Loop(ir.Serial, size, func(x *ir.Expr) ir.Stmt {
			return c.Store(same, x, ir.Apply(ir.OpEQ, bits(c.Load(output, x)), bits(apply(x))))
		}),
	}
}

func TestApproximationsAreAccurateAndTheSameInVectors(t *testing.T) {
	kerneltest.OnEveryMachine(t, 3, func(s *kerneltest.Suite) {
		for _, name := range slices.Sorted(maps.Keys(ir.MathFunctions)) {
			if function := ir.MathFunctions[name]; !function.Exact && name != "hypot" {
				addApproximation(s, name, func(x, y *ir.Expr) *ir.Expr {
					return ir.Math(name, []*ir.Expr{x, y}[:function.Arity]...)
				})
			}
		}
		for _, y := range []float64{0, 1, -1, 2, 0.5, 1.0 / 3, -0.75, 1.125, 1.25, 2.4, -2, 3, -2.5, -7, 40.5} {
			addApproximation(s, y, func(x, _ *ir.Expr) *ir.Expr { return ir.Math("pow", x, ir.Float(ir.Float32, y)) })
		}
	})
}

func TestExponentialsAndLogarithmsOfFloat64sAreAccurate(t *testing.T) {
	kerneltest.OnEveryMachine(t, 2, func(s *kerneltest.Suite) {
		for _, name := range []string{"exp", "log"} {
			c := s.Elementwise(name, []ir.Type{ir.Float64}, func(_ *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
				return ir.Math(name, args...)
			})
			input := c.Contents[c.Kernel.Buffers[0].Buffer]
			for i := range len(input) / 2 {
				input[i] = ir.FloatValue(ir.Float64, kerneltest.OneOf(s, -750+1450*s.Random.Float64(), 2*s.Random.Float64()))
			}
			c.ULPs = 2 // one of which is Go's
		}
	})
}

func TestFixedPointIdiomsAgreeWithFold(t *testing.T) {
	narrow := []ir.Type{ir.UInt8, ir.Int8, ir.UInt16, ir.Int16}
	kerneltest.OnEveryMachine(t, 3, func(s *kerneltest.Suite) {
		for _, t := range narrow {
			for form := range 16 {
				types := []ir.Type{kerneltest.OneOf(s, t, t, t, kerneltest.OneOf(s, narrow...)), t}
				wide := kerneltest.OneOf(s, ir.Int32, ir.UInt32, t.WithBits(2*int(t.Bits)))
				s.Elementwise([]any{"form", form, "in", wide}, types, func(_ *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
					a, b := ir.Cast(wide, args[0]), ir.Cast(wide, args[1])
					halve := kerneltest.OneOf(s, func(e *ir.Expr) *ir.Expr { return codegen.With(ir.OpDiv, e, 2) },
						func(e *ir.Expr) *ir.Expr { return codegen.With(ir.OpShr, e, 1) })
					result := []*ir.Expr{
						ir.Add(a, b), ir.Sub(a, b), ir.Mul(a, b), codegen.With(ir.OpMul, a, -77), halve(ir.Add(a, b)),
						halve(codegen.With(ir.OpAdd, ir.Add(a, b), 1)), codegen.With(ir.OpShr, ir.Mul(a, b), 16),
						codegen.With(ir.OpDiv, codegen.With(ir.OpMul, a, 7282), 1<<min(18, wide.Bits-2)),
					}[form/2]
					if form%2 == 1 {
						result = kerneltest.Saturated(result, t)
					}
					return ir.Cast(t, result)
				})
			}
		}
	})
}

func TestProductsOfWordsAgreeWithFold(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		for _, word := range []ir.Type{ir.Int32, ir.UInt32} {
			s.Elementwise("high product", []ir.Type{word, ir.Int32}, func(_ *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
				product := ir.Mul(ir.Cast(ir.Int64, args[0]), ir.Cast(ir.Int64, args[1]))
				return ir.Cast(ir.Int32, kerneltest.Saturated(codegen.With(ir.OpShr, product, 29), ir.Int32))
			})
		}
	})
}

func TestStrictProductsAreRounded(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		s.StrictFloat = s.Random.IntN(2) == 0
		for _, t := range kerneltest.AllTypes[9:] {
			s.Elementwise("multiply and add", []ir.Type{t, t, t}, func(_ *kerneltest.Case, args ...*ir.Expr) *ir.Expr {
				product := ir.Apply(ir.OpMul, args[0], args[1])
				if !s.StrictFloat {
					product = ir.Apply(ir.OpStrict, product)
				}
				return ir.Apply(ir.OpAdd, product, args[2])
			})
		}
	})
}
