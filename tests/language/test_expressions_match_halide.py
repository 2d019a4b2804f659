"""Evaluates the same snippets with halgo and with the halide wheel, and compares what a user would see."""

import re

import pytest

import halgo

halide = pytest.importorskip("halide")

SETUP = """
x, y, z = hl.vars("x y z")
f, t, u, g = hl.funcs("f t u g")
r, s = hl.RDom([(0, 3), (1, 4)], "r"), hl.RDom([(0, 3)], "s")
p, im = hl.Param(hl.Int(32), "p"), hl.ImageParam(hl.UInt(8), 2, "im")
f[x, y] = x + y
t[x] = (x, 1.0)
g[x] = 0
g[x] += s
T, F = hl.Target, hl.TargetFeature
"""

VALUES = """
x; str(x); x + 1; hl.Expr(); f; r; s; hl.RDom(); r.x; r.z; hl.RVar("q"); p; im; hl.ImageParam(); hl.OutputImageParam()
f.output_buffer(); t.output_buffers(); hl.Tuple((x, 1)); hl.Tuple(t[x]); t.values(); f.value(); hl.Pipeline([f, t])
hl.Pipeline(); hl.LoopLevel.root(); p.parameter(); im.parameter(); hl.TailStrategy.Auto; str(hl.DeviceAPI.CUDA)
hl.TailStrategy.Auto == 8; int(hl.TailStrategy.Auto); getattr(hl.DeviceAPI, "None"); hl.AutoSchedulerResults()
hl.Int(8); str(hl.Int(8, 4)); hl.Bool(); hl.Handle(); hl.BFloat(16); hl.Type(); hl.Float(32).max(); hl.Int(16).min()
hl.UInt(64).max(); hl.Int(8).is_max(127); hl.UInt(8).is_min(0); hl.Int(8).is_min(0); hl.Bool().bytes()
hl.Int(16).can_represent(hl.UInt(8)); hl.Int(8).can_represent(hl.UInt(8)); hl.Float(32).can_represent(hl.Int(16))
hl.Int(8).with_code(hl.TypeCode.UInt).with_bits(16).with_lanes(2); hl.Int(8, 4).element_of() == hl.Int(8)
hl.Expr(True); hl.Expr(2**31); hl.Expr(0.5); x + True; x == None; x + 2**40; hl.u8(x) + 1.5; hl.u8(300); hl.u8(1.5)
hl.i8(200); hl.u64(2**64 - 1); hl.u32(2**32 - 1); hl.u32(x) + (2**32 - 1); hl.f64(0.1); hl.f32(1); hl.i32(True)
x // 2; hl.f32(x) // 2; x**2; 2**x; ~x; ~(x < 1); -x; hl.u8(x) << 1; 1 << hl.u8(x); (x < 1) & True; 3 - x; 3 < x; 7 % x
hl.cast(hl.Float(16), x) + 1.5; hl.cast(hl.Bool(), 1); hl.min(x, 1, 2); hl.min(hl.u8(x), 1); (x < 1).logical_not()
hl.select(x < 1, 1, x < 2, 2, 3); hl.select(x < 1, (1, 2), (3, 4)); hl.select((x < 1, x < 2), (1, 2), (3, 4))
hl.select(x < 1, t[x], t[x + 1]); hl.mux(x, [(1, 2), (3, 4)]); hl.mux(x, (1, 2)); hl.argmax(s); hl.sum(s, s * 2)
hl.sum(s, "total"); hl.maximum(rdom=s, expr=s, name="top"); hl.widening_shift_left(hl.u8(x), 1); hl.u8_sat(x)
len(u[x]); len(t[x]); t[x][1].index(); t[x][1] + 1; f[[x, y]] + 1; f[hl._] + 1; im[hl._]; im[x, y]; s + 1; p * 2
im.width(); im.dim(0).stride(); im.dim(0).dim(1).max(); im.host_alignment(); im.right(); hl.RDom(im); r.x.min()
hl.RVar("q").min(); r[1].name(); len(r); r.same_as(s); hl.RVar(s); hl.VarOrRVar(s).is_rvar; hl.Range(1, 2).extent
f.args(); f.types(); u.args(); u.defined(); g.update().name(); g.update().dump_argument_list(); hl.Stage(f).name()
g.update_args(); g.update_value(); g.num_update_definitions(); [v.name() for v in g.rvars()]; t.outputs()
hl.Func(hl._0 + 1).dimensions(); hl.Func(im).dimensions(); hl.Func(hl.Int(8), 3, "typed").dimensions()
hl.lambda_func(x, y, x + y).args(); f.compute_root() is f; hl._; hl._3.implicit_index(); x.implicit_index()
hl._.is_placeholder(); hl.Var.outermost(); hl.Var.implicit(2); x.same_as(hl.Var("x")); hl.Pipeline(f).get_func(0)
hl.Param(hl.Float(32), "a", 1).parameter().scalar_expr(); p.min_value(); p.set_range(0, 9) or p.max_value()
[dim.extent for dim in hl.Argument(im.set_estimates([(0, 4), (0, 5)])).argument_estimates.buffer_estimates]
hl.Argument(p).kind; hl.Argument(im).dimensions; hl.Argument(f.output_buffer()).name; im.parameter().is_buffer()
im.dim(1).set_bounds(0, 4).dim(0) and im.parameter().extent_constraint(1); hl.BoundaryConditions.repeat_edge(im)
hl.Stage(f).split(x, x, z, 4).reorder(y, z).dump_argument_list(); hl.Stage(f).fuse(x, y, z).dump_argument_list()
hl.Stage(f).tile(x, y, *hl.vars("a b"), xfactor=2, yfactor=2, tail=hl.TailStrategy.RoundUp).dump_argument_list()
hl.Stage(f).tile([x, y], hl.vars("a b"), hl.vars("c d"), [2, 2]).rename(hl.Var("c"), z).dump_argument_list()
hl.Stage(f).gpu_tile(x, y, *hl.vars("a b c d"), 8, 8, device_api=hl.DeviceAPI.CUDA).dump_argument_list()
g.update().rfactor(s, z).args(); g.update().rfactor([(s.x, z)]).dimensions()
T(); T().os; T("x86-64-linux-sse41").arch; T("arm-32-android").bits; T("x86-64-linux-tune_k8_sse3").processor_tune
T(hl.TargetOS.Linux, hl.TargetArch.X86, 32, [F.SSE41, F.CUDA]); T("x86-64-linux").with_feature(F.AVX2)
T("x86-64-linux-cuda").has_gpu_feature(); T("x86-64-linux-cuda").supports_device_api(hl.DeviceAPI.CUDA)
T("x86-64-linux-avx2").natural_vector_size(hl.UInt(8)); T.validate_target_string("x86-64-nothing"); T("host").bits
T("x86-64-linux") == T("x86-64-linux"); T("x86-64-linux-large_buffers").maximum_buffer_size()
T.validate_target_string(str(T())); T("x86-64-linux-metal").supports_type(hl.Float(64), hl.DeviceAPI.Host)
T("x86-64-linux").supports_type(hl.Float(64), hl.DeviceAPI.Metal); T("x86-64-linux-metal").supports_type(hl.Int(8))
hl.target_feature_for_device_api(hl.DeviceAPI.Metal).name; hl.get_jit_target_from_environment().has_feature(F.JIT)
"""

ERRORS = {
    "t.value()": "because it has multiple values",
    "hl.u8(x) + 256": "will be implicitly coerced to type uint8",
    "x + 'a'": "unsupported operand",
    "bool(x < 1)": "cannot be converted to a bool",
    "hl.min(x)": "must have at least 2 arguments",
    "hl.sin(None)": "incompatible function arguments",
    "hl.select(x < 1, 1)": "must have at least 3 arguments",
    "hl.select(x < 1, 1, x < 2, 2)": "must have an odd number of arguments",
    "hl.select((x < 1, x < 2), (1, 2), x < 3, (1, 2), (3, 4))": "may not mix Expr and Tuple",
    "hl.sum(x)": "must reference a reduction domain",
    "f[x]": "was called with 1 arguments, but was defined with 2",
    "f['a', x]": "incompatible function arguments",
    "f[1.5, x]": "Implicit cast from float32 to int",
    "1 + u[x]": "because it has not yet been defined",
    "u.__setitem__(y, u[x] + 1)": "to define an update at a different location",
    "t[x][2]": "Tuple index out of range",
    "f[x, y][0]": "because it does not return a Tuple",
    "t[x] + 1": "returns a Tuple",
    "im.dim(2)": "Can't access dimension 2 of a 2-dimensional Parameter",
    "im.channels()": "fewer than three dimensions",
    "r[2]": "",
    "r.z + 1": "Use of undefined RDom dimension",
    "r + 1": "Can't treat this multidimensional RDom as an Expr",
    "hl.RDom([0, 3])": "incompatible",
    "hl.Range((1, 2, 3))": "requires exactly two values",
    "u.value()": "Can't call Func::value() on an undefined Func",
    "f.update_args()": "as it has no update definition",
    "hl.Func().__setitem__(x, u[x] + 1)": "to define an update at a different location",
    "u.types()": "it is undefined or has no type requirements",
    "u.dimensions()": "it is undefined or has no dimension requirements",
    "u.output_buffer()": "Can't access output buffer(s) of undefined Func",
    "f.update()": "Call to update with index larger than last defined update stage",
    "hl.Func(x + 1)": 'Undefined variable "x"',
    "hl.Func(hl.UInt(8), 1, 'h').__setitem__(x, x)": "is constrained to only hold values of type uint8",
    "hl.Param(hl.Int(8), 'a', 300)": "cannot be losslessly converted to type int8",
    "p.parameter().scalar_expr()": "does not have a valid scalar value",
    "hl.lambda_func()": "Not enough arguments",
    "f.split(1, x, y, 2)": "incompatible function arguments",
    "f.tile(x, y)": "incompatible function arguments",
    "f.vectorize(z, 4)": "could not find split dimension: z",
    "hl.BoundaryConditions.repeat_edge(f)": "incompatible function arguments",
    "hl.Pipeline(f).get_func(3)": "there are only 1 functions in the pipeline",
    "T('foo')": "Did not understand Halide target foo",
    "hl.active_generator_context()": "There is no active GeneratorContext",
}


def evaluate(module, snippet):
    names = {"hl": module}
    exec(SETUP, names)
    return eval(snippet, names)


def plain(text):
    """Drops the suffix that makes a Func's name unique in the wheel, and the ancestry in its loops' names."""
    return re.sub(r"[\w$]+\.", "", text) if "Vars:" in text else re.sub(r"\$\d+", "", text)


@pytest.mark.parametrize("line", VALUES.strip().splitlines(), ids=lambda line: line[:30])
def test_values_print_alike(line):
    def shown(module):
        return {text: plain(repr(evaluate(module, text))) for text in line.split("; ")}

    assert shown(halgo) == shown(halide)


@pytest.mark.parametrize(("snippet", "phrase"), ERRORS.items())
def test_errors_have_the_same_type_and_key_phrase(snippet, phrase):
    kinds = []
    for module in (halide, halgo):
        with pytest.raises(Exception, match=re.escape(phrase) or None) as caught:
            evaluate(module, snippet)
        kinds.append(caught.type.__name__)
    assert kinds[1] == kinds[0]
