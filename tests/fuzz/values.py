"""Random expressions, as Python source, that have exactly one right value.

Signed 32- and 64-bit integers must not overflow, and floats may be reassociated. So each expression carries a
bound on its magnitude, and floats hold only whole numbers small enough to be exact.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Type:
    name: str
    source: str
    limit: int  # the largest magnitude that is allowed
    wraps: bool = False
    is_float: bool = False
    signed: bool = True

    def cast(self, text):
        return f"hl.cast({self.source}, {text})" if self.name in ("f16", "bf16") else f"hl.{self.name}({text})"


UNSIGNED = [Type(f"u{bits}", f"hl.UInt({bits})", 2**bits - 1, wraps=True, signed=False) for bits in (8, 16, 32, 64)]
NARROW = [Type(f"i{bits}", f"hl.Int({bits})", 2 ** (bits - 1), wraps=True) for bits in (8, 16)]
I32, I64 = Type("i32", "hl.Int(32)", 2**30), Type("i64", "hl.Int(64)", 2**60)
F32, F64 = Type("f32", "hl.Float(32)", 2**23, is_float=True), Type("f64", "hl.Float(64)", 2**30, is_float=True)
F16, BF16 = Type("f16", "hl.Float(16)", 2048, is_float=True), Type("bf16", "hl.BFloat(16)", 256, is_float=True)
ARRAY_TYPES = [*UNSIGNED, *NARROW, I64, F64, F16, *[I32, F32, UNSIGNED[0]] * 3]  # weighted
TYPES = [*ARRAY_TYPES, BF16]  # NumPy has no bfloat16
INPUT_BOUND = 100  # on inputs of types that do not wrap


@dataclass(frozen=True)
class Value:
    text: str
    type: Type
    bound: int

    def __str__(self):
        return self.text


def value(text, type, bound):
    return Value(text, type, type.limit if type.wraps else bound)


def convert(source, type, bound=None):
    """Casts, first taking a remainder if the magnitude could pass the bound or what the type allows."""
    bound = type.limit if bound is None else min(bound, type.limit)
    too_large = not type.wraps and source.bound > bound
    if source.type == type and not too_large:
        return source
    text = f"hl.i32({source})" if source.type.is_float and (too_large or type.wraps) else source.text
    if too_large:
        text = f"({text} % {max(1, min(bound, 101))})"
    elif source.type.is_float and type.wraps:  # Halide 21 wrongly merges the two casts, unless something is between
        text = f"({text} % 1009 - 500)"
    return value(type.cast(text), type, min(bound, 101) if too_large else source.bound)


def constant(rng, type):
    number = rng.choice([0, 1, 2, 3, 5, 7, 16, 100]) * (rng.choice([1, 1, -1]) if type.signed else 1)
    return value(type.cast(number), type, abs(number))


def condition(rng, a, b):
    test = f"({a} {rng.choice(['<', '<=', '==', '!=', '>', '>='])} {convert(b, a.type)})"
    return rng.choice([test, test, f"(~{test})", f"({test} {rng.choice('&|')} ({b} > 2))"])


def combine(rng, a, b):
    """Applies a random operator to two values of one type."""
    type, larger = a.type, max(a.bound, b.bound)
    options = [
        *[(f"({a} + {b})", a.bound + b.bound), (f"({a} - {b})", a.bound + b.bound)] * 4,
        *[(f"({a} * {b})", a.bound * b.bound)] * 2,
        (f"({a} * 3 + {b})", 3 * a.bound + b.bound),
        (f"hl.min({a}, {b})", larger),
        (f"hl.max({a}, {b})", larger),
        (f"hl.select({condition(rng, a, b)}, {type.cast(b)}, {type.cast(a)})", larger),
        (f"(hl.clamp({a}, 2, 60) + {b})", 60 + b.bound),
        (type.cast(f"hl.absd({a}, {b})"), a.bound + b.bound),
        (f"({type.cast(f'{a} > {b}')} + {a})", a.bound + 1),
    ]
    if type.is_float:
        quarter = type.cast(f"hl.{rng.choice(['floor', 'ceil', 'round', 'trunc'])}({a} * 0.25)")
        options += [(f"({quarter} + {b})", a.bound + b.bound), (f"(hl.abs({a}) - {b})", 2 * larger)]
    else:
        options += [
            (f"({a} / {b})", a.bound + 1),
            (f"({a} % {b})", b.bound),
            (f"({a} / {rng.choice([2, 3, 7, 8])} + {b})", a.bound + b.bound),
            (f"({a} % {rng.choice([2, 5, 16])} + {b})", 16 + b.bound),
            (f"({a} {rng.choice('&|^')} {b})", 2 * larger + 1),
            (f"(({a} >> {rng.randint(1, 6)}) + {b})", a.bound + b.bound),
            (f"(({a} << 2) + {b})", 4 * a.bound + b.bound),
        ]
    if type.wraps:
        fixed_point = rng.choice(["saturating_add", "saturating_sub", "halving_add", "rounding_halving_add"])
        options += [(f"hl.{fixed_point}({a}, {b})", 0), (f"(hl.popcount({a}) + {b})", 0)]
    if type.wraps and type.limit < 2**32:
        options.append((f"hl.saturating_cast({type.source}, hl.widening_mul({a}, {b}) / 5)", 0))
    text, bound = rng.choice([option for option in options if type.wraps or option[1] <= type.limit])
    return value(text, type, bound)


def expression(rng, type, operands):
    """Uses each operand once or more, computing partly in other types."""
    values = list(operands)
    if len(values) < 2 or rng.random() < 0.2:
        values.append(constant(rng, type))
    while len(values) > 1:
        rng.shuffle(values)
        working = rng.choice([type, type, type, values[-1].type, rng.choice(TYPES)])
        values.append(combine(rng, convert(values.pop(), working), convert(values.pop(), working)))
    return convert(values[0], type)


def inexact(rng, source):
    """A float32 function with no steps and no cancellation, so that a tolerance can judge it."""
    a = convert(source, F32, INPUT_BOUND)
    forms = [
        f"hl.exp({a} * 0.125)",
        f"hl.log(hl.abs({a}) + 1.5)",
        f"hl.sqrt(hl.abs({a}))",
        f"hl.pow(hl.abs({a}) + 1, 1.25)",
        f"(hl.{rng.choice(['sin', 'cos', 'tanh', 'atan', 'erf'])}({a} * 0.125) + 2)",
        f"(1 / (hl.abs({a}) + 3))",
        f"hl.lerp({a} + 200, 7.0, 0.375)",
    ]
    return Value(rng.choice(forms), F32, F32.limit)
