"""Holds the imports of the Python package's modules to one direction."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "python" / "halgo"
MODULES = {".".join(file.relative_to(PACKAGE).with_suffix("").parts): file for file in sorted(PACKAGE.rglob("*.py"))}

# From the bottom up. A module may import only those before it.
LAYERS = {
    "the way into Go": """_errors _caller _enums _unsupported _resources _library _handle _bridge _config _pickles
        _scope""",
    "expressions": "_type _element _habits _expr _funcref _operators _target_features _target",
    "what a caller brings": "_handlers _tracing _context",
    "pipelines": """_param _var _reductions _argument _parameter _extern _schedule _autoschedule _probed _runnable
        _pipeline _func _frozen _serialize _derivative _evaluate BoundaryConditions _generator_fields _generator""",
    "the call path": "_nvrtc _tasks _callpath _hooks",
    "arrays": """_geometry _frameworks.base _frameworks.dlpack _frameworks.interface _frameworks.cupy
        _frameworks.torch_fields _frameworks.torch _frameworks.__init__ _memory _frameworks.numpy cuda _view _exchange
        _buffer""",
    "running": "_callable _realize _oracle",
    "functions": """_functions.__init__ _functions.tuning _functions.profiles _functions.constants _functions.guards
        _functions.bytecode _functions.watch _functions.elements _functions.dependencies _functions.arguments
        _functions.kinds _functions.shapes _functions.nesting _functions.traced _functions.tracer _functions.cache
        _functions.outputs _functions.routes _functions.jit""",
    "display": """_display.__init__ _display.markup _display.layout _display.graph _display.images _display.pipelines
        _display.profiles _display.tracebacks""",
    "the package": "__init__ __main__ _image_formats imageio",
    "Dask": "dask._chunks dask._job dask._apply dask.__init__",
    "PyTorch": """torch._sizes torch._axes torch._numbers torch._gradients torch._overload torch._op
        torch._elementwise torch._folds torch._eager
        torch._nodes torch._decompositions torch._groups torch._recipe torch._layout torch._pipelines torch._report
        torch._rewrite torch._warmup torch._backend torch.__init__""",
}
ORDER = " ".join(LAYERS.values()).split()

# Halide's API has methods on low objects that need high ones. These alone import upwards, and only when called.
UPWARDS = {
    "_errors": "_display.tracebacks",
    "_bridge": "_serialize",
    "_target": "cuda",
    "_handlers": "_hooks",
    "_context": "_hooks",
    "_param": "_buffer _parameter",
    "_probed": "_functions.profiles _functions.tuning",
    "_runnable": "_callable _realize",
    "_pipeline": "_display.pipelines cuda",
    "_serialize": "_buffer",
    "_generator_fields": "_buffer",
    "_frameworks.dlpack": "_buffer",
    "_frameworks.interface": "_buffer",
    "_buffer": "_display.images",
    "_functions.profiles": "_display.profiles",
}


def imports_of(module):
    """Each module of halgo that it imports, and whether that waits for a function's call. Annotations do not count."""

    def within(node, is_deferred):
        match node:
            case ast.Import(names):
                paths = [alias.name for alias in names]
            case ast.ImportFrom(source, names, level):
                assert level == 0, f"{module} has a relative import"
                paths = [f"{source}.{alias.name}" for alias in names]
            case _:
                is_for_annotations = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
                for child in node.orelse if is_for_annotations else ast.iter_child_nodes(node):
                    yield from within(child, is_deferred or isinstance(node, ast.FunctionDef))
                return
        yield from ((module_of(path), is_deferred) for path in paths if path.split(".")[0] == "halgo")

    return set(within(ast.parse(MODULES[module].read_text(encoding="utf-8")), False))


def module_of(path):
    """The module that a dotted name is, or is defined in."""
    parts = path.split(".")[1:]
    candidates = parts, [*parts, "__init__"], parts[:-1], [*parts[:-1], "__init__"]
    return next(name for name in map(".".join, candidates) if name in MODULES)


def test_every_module_has_a_place():
    assert sorted(ORDER) == sorted(MODULES)


@pytest.mark.parametrize("module", MODULES)
def test_imports_go_one_way(module):
    below = ORDER[: ORDER.index(module)]
    upwards = {(name, is_deferred) for name, is_deferred in imports_of(module) if name not in below}
    assert upwards == {(name, True) for name in UPWARDS.get(module, "").split()}


def test_every_module_says_what_it_is_for():
    sources = {module: file.read_text(encoding="utf-8") for module, file in MODULES.items()}
    assert [module for module, source in sources.items() if not ast.get_docstring(ast.parse(source))] == []
