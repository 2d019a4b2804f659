"""Halide's language, compiled just in time for the CPU and CUDA, running on your own arrays and streams.

import halgo as hl

x, y = hl.Var("x"), hl.Var("y")
gradient = hl.Func("gradient")
gradient[x, y] = x + y
pixels = gradient.realize([640, 480])
"""

import importlib as _importlib
import typing as _typing

from halgo import BoundaryConditions as BoundaryConditions
from halgo._config import config as config
from halgo._context import CudaContext as CudaContext, JITUserContext as JITUserContext
from halgo._enums import *
from halgo._errors import HalideError as HalideError
from halgo._evaluate import evaluate as evaluate, evaluate_may_gpu as evaluate_may_gpu
from halgo._expr import Expr as Expr, Range as Range, Tuple as Tuple
from halgo._extern import ExternFuncArgument as ExternFuncArgument
from halgo._func import EvictionKey as EvictionKey, Func as Func, funcs as funcs, lambda_func as lambda_func
from halgo._funcref import FuncRef as FuncRef, FuncTupleElementRef as FuncTupleElementRef
from halgo._handlers import JITHandlers as JITHandlers, default_jit_handlers as default_jit_handlers
from halgo._operators import *
from halgo._param import (
    Dimension as Dimension,
    ImageParam as ImageParam,
    OutputImageParam as OutputImageParam,
    Param as Param,
)
from halgo._pickles import _unpickle as _unpickle, publish as _publish
from halgo._pipeline import Pipeline as Pipeline
from halgo._reductions import *
from halgo._schedule import LoopLevel as LoopLevel, Stage as Stage
from halgo._target import *
from halgo._type import *
from halgo._unsupported import *
from halgo._var import RDom as RDom, RVar as RVar, Var as Var, VarOrRVar as VarOrRVar, vars as vars

_publish(globals())

__version__ = "0.1.0"

_ = Var("_")
_0, _1, _2, _3, _4, _5, _6, _7, _8, _9 = (Var.implicit(index) for index in range(10))

# Modules that load Go or another library, or that few programs need, are imported when one of their names is used.
_LAZY_MODULES = {
    "_argument": "Argument ArgumentEstimates",
    "_autoschedule": "AutoschedulerParams AutoSchedulerResults load_plugin",
    "_buffer": "Buffer",
    "_callable": "Callable",
    "_derivative": "Derivative propagate_adjoints",
    "_generator": "Generator GeneratorContext active_generator_context alias create_callable_from_generator generator",
    "_generator_fields": "ArgInfo GeneratorParam InputBuffer InputScalar OutputBuffer OutputScalar",
    "_functions.jit": "jit",
    "_parameter": "Parameter",
    "_functions.profiles": "Profile StageProfile",
    "_serialize": "deserialize_parameters deserialize_pipeline serialize_pipeline",
    "_target_features": "TargetFeature",
    "_tracing": "TraceEvent TraceEventCode",
    "_functions.tuning": "Tuning autotune",
    "_view": "BufferDimension",
}
_LAZY = {name: f"halgo.{module}" for module, names in _LAZY_MODULES.items() for name in names.split()}

if _typing.TYPE_CHECKING:
    from halgo import cuda as cuda
    from halgo._argument import Argument as Argument, ArgumentEstimates as ArgumentEstimates
    from halgo._autoschedule import (
        AutoschedulerParams as AutoschedulerParams,
        AutoSchedulerResults as AutoSchedulerResults,
        load_plugin as load_plugin,
    )
    from halgo._buffer import Buffer as Buffer
    from halgo._callable import Callable as Callable
    from halgo._derivative import Derivative as Derivative, propagate_adjoints as propagate_adjoints
    from halgo._functions.jit import jit as jit
    from halgo._functions.profiles import Profile as Profile, StageProfile as StageProfile
    from halgo._functions.tuning import Tuning as Tuning, autotune as autotune
    from halgo._generator import (
        Generator as Generator,
        GeneratorContext as GeneratorContext,
        active_generator_context as active_generator_context,
        alias as alias,
        create_callable_from_generator as create_callable_from_generator,
        generator as generator,
    )
    from halgo._generator_fields import (
        ArgInfo as ArgInfo,
        GeneratorParam as GeneratorParam,
        InputBuffer as InputBuffer,
        InputScalar as InputScalar,
        OutputBuffer as OutputBuffer,
        OutputScalar as OutputScalar,
    )
    from halgo._parameter import Parameter as Parameter
    from halgo._serialize import (
        deserialize_parameters as deserialize_parameters,
        deserialize_pipeline as deserialize_pipeline,
        serialize_pipeline as serialize_pipeline,
    )
    from halgo._target_features import TargetFeature as TargetFeature
    from halgo._tracing import TraceEvent as TraceEvent, TraceEventCode as TraceEventCode
    from halgo._view import BufferDimension as BufferDimension
else:

    def __getattr__(name):
        if name == "__all__":
            return [
                each for each in __dir__() if each not in ("dask", "imageio") and (each[0] != "_" or len(each) <= 2)
            ]
        if name in ("cuda", "dask", "imageio"):
            return _importlib.import_module(f"halgo.{name}")
        if name not in _LAZY:
            raise AttributeError(f"module 'halgo' has no attribute '{name}'")
        globals()[name] = getattr(_importlib.import_module(_LAZY[name]), name)
        _publish({name: globals()[name]})
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *_LAZY})
