"""A trace is reused only while it is still true. Most cases look at traces alone, and so compile nothing."""

import collections
import cProfile
import dataclasses
import decimal
import fractions
import os
import sys
import weakref

import numpy as np
import pytest

import halgo as hl
from halgo._functions import cache
from halgo._functions.kinds import classify

x = hl.Var("x")
ONES = np.ones(2, np.float32)
GAIN = 2.0


def func(value):
    return hl.lambda_func(x, value)


def traced(function, *args):
    arguments = function.bind(args, {})
    return function.traced(arguments, classify(arguments)[0])


def test_a_changed_global_gives_new_results_on_every_path(monkeypatch):
    scale = hl.jit(lambda src: func(src[x] * GAIN))
    for gain in 2.0, 2.0, 3.0, 3.0, 2.0:
        monkeypatch.setitem(globals(), "GAIN", gain)
        assert scale(ONES).tolist() == scale(src=ONES).tolist() == scale(ONES, out=ONES.copy()).tolist() == [gain] * 2


PRELUDE = """
import collections, contextvars, dataclasses, functools, logging, math, operator, os, threading, types
import numpy as np, halgo as hl
x = hl.Var("x")
class Plain:
    k = 2.0
    @property
    def twice(self): return self.k * 2
    def method(self): return self.k
    @classmethod
    def of_class(cls): return cls.k
    def __call__(self): return self.k
class Slotted:
    __slots__ = ("k", "other")
@dataclasses.dataclass
class Data:
    k: float = 2.0
    other: int = 0
def helper(): return G
def pick(settings): return settings.k
def make():
    k = 2.0
    def get(): return k
    def put(value):
        nonlocal k
        k = value
    return get, put
def defaulted(k=2.0, *, j=1.0): return k * j
module = types.ModuleType("settings"); module.k = 2.0
plain, slotted, data, G = Plain(), Slotted(), Data(), 2.0
slotted.k = 2.0
get, put = make()
table, items, taps = np.float32([2, 3]), {"a": {"k": 2.0}, "step": 0}, [2.0, [3.0]]
space = types.SimpleNamespace(inner=types.SimpleNamespace(k=2.0), other=0)
buffer, image = hl.Buffer(table), hl.ImageParam(hl.Float(32), 1)
image.set(table)
large = np.ones((200, 200), np.float32)
layers = [large, large.copy()]
def shared(weights, row): return hl.Buffer(weights)[x, row] / weights.shape[0]
def handed_on(weights): return shared(weights, 0 if weights is None else 1)
def normalized(weights, row): return shared(weights, row) / float(weights.sum())
def aliased(settings):
    weights = settings.weights
    return hl.Buffer(weights)[x, 0] * float(np.exp(weights)[0, 0])
def matched(settings):
    match settings:
        case Data(k): return k
space.weights = large
variable, local = contextvars.ContextVar("variable", default=2.0), threading.local()
local.k = 2.0
"""


def is_retraced(value, change, argument="None"):
    scope = {"__name__": "program"}
    exec(f"{PRELUDE}\n@hl.jit\ndef f(src, s): return hl.lambda_func(x, src[x] * ({value}))", scope)
    constant = eval(argument, scope)
    first = traced(scope["f"], ONES, constant)
    assert traced(scope["f"], ONES, constant) is first
    exec(change, scope)
    return traced(scope["f"], ONES, constant) is not first


@pytest.mark.parametrize(
    "case",
    [
        ("G", "G = 2"),
        ("helper()", "G = 3.0"),
        ("helper()", "def helper(): return 1.0"),
        ("helper()", "helper.__code__ = (lambda: 1.0).__code__"),
        ("sum(G for _ in range(2))", "G = 3.0"),
        ("globals()['G']", "G = 3.0"),
        ("abs(-2.0)", "abs = float"),
        ("functools.partial(helper)()", "G = 3.0"),
        ("get()", "put(3.0)"),
        ("defaulted()", "defaulted.__defaults__ = (3.0,)"),
        ("defaulted()", "defaulted.__kwdefaults__['j'] = 3.0"),
        ("module.k", "module.k = 3.0"),
        ("pick(module)", "module.k = 3.0"),
        ("plain.k", "plain.k = 3.0"),
        ("plain.k", "Plain.k = 3.0"),
        ("plain.twice", "plain.k = 3.0"),
        ("plain.method()", "plain.k = 3.0"),
        ("plain.method()", "Plain.method = lambda self: 1.0"),
        ("plain()", "plain.k = 3.0"),
        ("Plain.of_class()", "Plain.k = 3.0"),
        ("Plain().k", "Plain.k = 3.0"),
        ("slotted.k", "slotted.k = 3.0"),
        ("space.inner.k", "space.inner.k = 3.0"),
        ("items['a']['k']", "items['a']['k'] = 3.0"),
        ("items.get('b', 1.0)", "items['b'] = 3.0"),
        ("sum(items['a'].values())", "items['a']['j'] = 3.0"),
        ("taps[-1][0]", "taps[1][0] = 4.0"),
        ("taps[0]", "taps.insert(0, 1.0)"),
        ("len(taps)", "taps.append(1.0)"),
        ("sum(map(len, taps[1:]))", "taps[1].append(1.0)"),
        ("float(table[0])", "table[0] = 4"),
        ("sum(float(each) for each in table)", "table *= 2"),
        ("hl.Buffer(table * 2)[x]", "table[0] = 4"),
        ("hl.Buffer(table)[x] / float(np.sum(table))", "table[0] = 4"),
        ("hl.Buffer(table)[x]", "table = table.copy()"),
        ("hl.Buffer(large)[x, 0] * float(large[0, 0])", "large[0, 0] = 4"),
        ("hl.Buffer(large)[x, 0] / float(np.max(large, axis=None))", "large[0, 0] = 4"),
        ("normalized(large, 0)", "large[0, 0] = 4"),
        ("normalized(large.T, 0)", "large[0, 0] = 4"),
        ("sum(normalized(each, 0) for each in layers)", "layers[1][0, 0] = 4"),
        ("sum(shared(layers[i], 0) / float(np.sum(layers[i])) for i in (0, 1))", "layers[1][0, 0] = 4"),
        ("aliased(space)", "large[0, 0] = 4"),
        ("matched(data)", "data.k = 3.0"),
        ("variable.get()", "variable.set(3.0)"),
        ("local.k", "local.k = 3.0"),
        ("int(os.getenv('HALGO_TEST_GAIN'))", "os.environ['HALGO_TEST_GAIN'] = '2'"),
        ("buffer[0]", "table[0] = 4"),
        ("buffer.width()", "buffer.crop(0, 0, 1)"),
        ("image.get().width()", "image.set(table[:1])"),
        ("int(os.environ.get('HALGO_TEST_GAIN', 1))", "os.environ['HALGO_TEST_GAIN'] = '2'"),
        ("s.k", "plain.k = 3.0", "plain"),
        ("s.k", "slotted.k = 3.0", "slotted"),
        ("s.k", "data.k = 3.0", "data"),
        ("s.inner.k", "space.inner.k = 3.0", "space"),
        ("s[0].k", "plain.k = 3.0", "plain, 1"),
        ("s()", "put(3.0)", "get"),
        ("s()", "plain.k = 3.0", "plain.method"),
        ("getattr(s, 'late', 1.0)", "plain.late = 3.0", "plain"),
        ("sum(vars(s).values())", "data.other = 1", "data"),
        ("sum(dataclasses.astuple(s))", "data.other = 1", "data"),
        ("operator.attrgetter('k')(s)", "data.k = 1.0", "data"),
        ("int(s == Data())", "data.other = 1", "data"),
    ],
    ids=" | ".join,
)
def test_a_change_to_what_was_read_is_noticed(case, monkeypatch):
    monkeypatch.setenv("HALGO_TEST_GAIN", "1")
    assert is_retraced(*case)


@pytest.mark.parametrize(
    "case",
    [
        ("G", "G = float('2'); x = hl.Var('x')"),
        ("G", "unrelated = 1; plain.k = 3.0"),
        ("items['a']['k']", "items['step'] += 1"),
        ("items.get('a')['k']", "items['step'] += 1"),
        ("pick(data)", "data.other += 1"),
        ("s.k", "data.other += 1", "data"),
        ("s.inner.k", "space.other += 1", "space"),
        ("taps.append(1) or 2.0", "taps.clear()"),
        ("logging.getLogger('a').debug('b') or math.exp(G)", "logging.getLogger('c')"),
        ("hl.Buffer(table)[x] / len(table) / table.shape[0]", "table[0] = 4"),
        ("hl.BoundaryConditions.repeat_edge(table)[x]", "table[0] = 4"),
        ("handed_on(large)", "large[0, 0] = 4"),
        ("shared(row=0, weights=space.weights.T)", "large[0, 0] = 4"),
        ("sum(shared(each, 0) for each in layers) + normalized(large, 0)", "layers[1][0, 0] = 4"),
        ("buffer[x]", "table[0] = 4"),
        ("image[x]", "image.set(table * 2)"),
    ],
    ids=" | ".join,
)
def test_other_changes_cost_no_trace(case):
    assert not is_retraced(*case)


def test_a_function_that_counts_its_runs_is_not_traced_again_for_that():
    runs, by_type = 0, collections.Counter()

    @hl.jit
    def counted(src):
        nonlocal runs
        runs += 1
        by_type[str(src.type())] += 1
        return func(src[x])

    for values in [ONES, ONES.astype(int)] * 3:
        traced(counted, values)
    assert (runs, by_type) == (2, {"float32": 1, "int64": 1})


def test_the_default_of_the_function_itself_may_be_replaced():
    scale = hl.jit(lambda src, gain=2.0: func(src[x] * gain))
    assert scale(ONES)[0] == 2
    scale.__wrapped__.__defaults__ = (3.0,)
    assert scale(ONES)[0] == 3


def test_tensors_and_modules_that_were_read():
    torch = pytest.importorskip("torch")

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gain, self.steps = torch.nn.Parameter(torch.tensor(2.0)), 0

        @hl.jit
        def forward(self, src):
            return func(src[x] * self.gain.item() * (1 if self.training else 2))

    layer = Layer()
    seen = [traced(layer.forward, ONES)]
    for change in lambda: layer.gain.data.fill_(3), layer.eval:
        layer.steps += 1
        assert traced(layer.forward, ONES) is seen[-1]
        change()
        assert traced(layer.forward, ONES) not in seen
        seen.append(traced(layer.forward, ONES))
    assert layer(torch.ones(2)).tolist() == [6, 6]


def test_a_large_parameter_is_watched_only_if_its_elements_were_read():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(200, 200)

    def shared(weights):
        return hl.Buffer(weights)[x, 0]

    def normalized(weights):
        return shared(weights) / float(torch.sum(weights))

    function = hl.jit(lambda src, helper: func(helper(layer.weight.detach())))
    first = [traced(function, ONES, helper) for helper in (shared, normalized)]
    layer.weight.data += 1
    assert traced(function, ONES, shared) is first[0]
    assert traced(function, ONES, normalized) is not first[1]


def test_a_table_of_pandas_is_watched():
    gains = pytest.importorskip("pandas").Series({"red": 2.0, "blue": 1.5})
    scale = hl.jit(lambda src: func(src[x] * gains["red"]))
    first = traced(scale, ONES)
    assert traced(scale, ONES) is first
    gains["red"] = 3.0
    assert traced(scale, ONES) is not first


def test_changes_are_noticed_under_a_profiler(monkeypatch):
    scale, hook = hl.jit(lambda src: func(src[x] * GAIN)), sys.gettrace()
    with cProfile.Profile():
        profiler, first = sys.getprofile(), traced(scale, ONES)
        assert (sys.getprofile(), sys.gettrace()) == (profiler, hook)
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert traced(scale, ONES) is not first


def test_tracing_again_and_again_warns_and_names_the_cause(monkeypatch):
    scale = hl.jit(lambda src: func(src[x] * GAIN))
    with pytest.warns(RuntimeWarning, match="again 32 times.*'GAIN'"):
        for gain in range(40):
            monkeypatch.setitem(globals(), "GAIN", gain)
            traced(scale, ONES)
    assert len(scale._cache.traces()) == cache.MOST_VARIANTS


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object


@dataclasses.dataclass(frozen=True, slots=True)
class FrozenSlots:
    value: object


HOLDERS = [
    lambda value: value,
    lambda value: (1, (value,)),
    lambda value: [{"k": value}],
    lambda value: frozenset([value]),
    lambda value: Frozen((value,)),
    FrozenSlots,
    collections.namedtuple("Named", "value"),
]


@pytest.mark.parametrize("hold", HOLDERS)
def test_constants_are_told_apart_by_type_and_bits(hold):
    def values():
        plain = [1, 1.0, True, 1 + 0j, 0.0, -0.0, float("nan"), fractions.Fraction(1), decimal.Decimal("1.0")]
        return [*plain, decimal.Decimal(1), np.float32(1), np.float64(1), np.int8(1), np.float32("nan"), hl.Int(8)]

    copy = hl.jit(lambda src, k: func(src[x]), static="k")
    first, second = ([traced(copy, ONES, hold(value)) for value in values()] for _ in range(2))
    assert len(set(first)) == len(first)
    assert first == second


def test_an_integer_and_a_float_in_a_constant_divide_differently():
    divide = hl.jit(lambda src, k: func(src[x] / k[0]))
    assert [divide(np.int32([1, 3]), (k,)).tolist() for k in (2, 2.0)] == [[0, 1], [0.5, 1.5]]


def test_traces_are_bounded_in_number(monkeypatch):
    monkeypatch.setattr(cache, "MOST_TRACES", 4)
    scale = hl.jit(lambda src, k: func(src[x] * k), static="k")
    made = [weakref.ref(traced(scale, ONES, k)) for k in range(7)]
    assert [each() is not None for each in made] == [False] * 3 + [True] * 4


def test_a_trace_goes_with_its_constant():
    class Settings:
        def __init__(self):
            self.gain = 2.0

    scale, settings = hl.jit(lambda src, s: func(src[x] * s.gain)), Settings()
    held = weakref.ref(settings), weakref.ref(traced(scale, ONES, settings))
    del settings
    assert [each() for each in held] == [None, None]


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs Linux")
@pytest.mark.parametrize(
    "run", [lambda: hl.jit(lambda src: func(src[x] + 1))(ONES), lambda: func(x).realize([2])], ids=["jit", "realize"]
)
def test_dropped_code_is_unloaded(run):
    def libraries_after(count):
        for _ in range(count):
            run()
        with open("/proc/self/maps") as maps:
            return len({line.split()[5] for line in maps if line.endswith(".so (deleted)\n")})

    before = libraries_after(1)
    assert before > 0
    assert libraries_after(120) - before < 50
