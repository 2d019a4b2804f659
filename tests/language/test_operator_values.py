"""Composite operators give Halide's values: in the interpreter, and compiled as scalars and as vectors."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo
from halgo._language.oracle import interpret

halide = pytest.importorskip("halide")

COUNT = 512
INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32"]


def operators(hl, a, b, raw):
    bits = a.type().bits()
    weight = hl.f32(raw % 257) / 256
    count = hl.cast(hl.Int(bits), raw % (2 * bits - 1)) - (bits - 1)
    binary = (
        "absd saturating_add saturating_sub halving_add halving_sub rounding_halving_add "
        "widening_add widening_sub widening_mul"
    )
    return {
        **{name: getattr(hl, name)(a, b) for name in binary.split()},
        **{name: getattr(hl, name)(a) for name in ("u8_sat", "i8_sat", "u16_sat", "i16_sat", "u32_sat", "i64_sat")},
        **{f"lerp by {cast.__name__}": hl.lerp(a, b, cast(raw)) for cast in (hl.u8, hl.u16, hl.u32)},
        "lerp by float": hl.lerp(a, b, weight),
        "abs": hl.abs(hl.cast(hl.Int(bits), a)),
        "shift": a >> hl.max(count, 0),
        "signed shift": hl.cast(hl.UInt(bits), a) << count,
        "rounding shift": hl.rounding_shift_right(a, hl.cast(hl.UInt(bits), raw % bits)),
        "mul_shift_right": hl.mul_shift_right(a, b, bits - 1),
        "rounding_mul_shift_right": hl.rounding_mul_shift_right(a, b, bits - 1),
        "div_round_to_zero": hl.div_round_to_zero(a / 2, b | 1),
        "mod_round_to_zero": hl.mod_round_to_zero(a / 2, b | 1),
        "extract_bits": hl.extract_bits(hl.UInt(8), a, hl.Expr(bits // 2)),
        "concat_bits": hl.concat_bits([a, b]),
        "to bool": hl.u8(hl.cast(hl.Bool(), a)),
        "popcount": hl.popcount(a),
        "count_leading_zeros": hl.count_leading_zeros(a),
        "mux": hl.mux(hl.i32(raw % 5) - 1, [a, b, a / 3]),
    }


def build(hl, arrays):
    x, f = hl.Var("x"), hl.Func("f")
    values = operators(hl, *(hl.Buffer(array)[x] for array in arrays))
    f[x] = tuple(values.values())
    return f, x, list(values)


def samples(dtype, seed):
    limits = np.iinfo(dtype)
    rng = np.random.default_rng(seed)
    edges = np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype)
    anywhere = rng.integers(limits.min, limits.max, COUNT, dtype, endpoint=True)
    return np.where(rng.random(COUNT) < 0.4, rng.choice(edges, COUNT), anywhere)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators_agree_with_halide(dtype):
    arrays = [samples(dtype, 1), samples(dtype, 2), samples("uint32", 3)]
    reference, _, names = build(halide, arrays)
    wanted = [np.array(buffer) for buffer in reference.realize([COUNT])]

    f, x, _ = build(halgo, arrays)
    results = {"interpreted": [np.empty_like(want) for want in wanted]}
    interpret(halgo.Pipeline(f), results["interpreted"])
    results["scalar"] = f.serial(x).realize([COUNT])
    results["vector"] = f.vectorize(x, 8).realize([COUNT])
    for how, outputs in results.items():
        for name, got, want in zip(names, outputs, wanted, strict=True):
            assert_array_equal(np.asarray(got), want, f"{name}, {how}", strict=True)
