"""Python calls Go by name, which neither language's checker can see. Every such name exists."""

import ast
import re
from pathlib import Path

import pytest

import halgo as hl
from halgo._go import graph as _graph  # noqa: F401 (for its classes)
from halgo._go.bridge import call
from halgo._go.library import go

NODES = [node for file in Path(hl.__file__).parent.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
GO_NAME = re.compile(r"[A-Z]\w*")


def last_name(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def name_arguments(scope, takers):
    """The expressions that a node passes as Go names. Takers gives the position of that argument for each function."""
    return [
        node.args[position]
        for node in ast.walk(scope)
        if isinstance(node, ast.Call)
        for taker, position in takers
        if taker == last_name(node.func) and position < len(node.args)
    ]


def name_takers():
    """Go's two entry points, and every function that passes a parameter on to one of those or to another such.

    Functions are told apart by name alone, so this finds a few too many.
    """
    takers, known = {("Invoke", 0), ("InvokeSlow", 0)}, set()
    functions = [node for node in NODES if isinstance(node, ast.FunctionDef)]
    while new := takers - known:
        known |= new
        for function in functions:
            parameters = [each.arg for each in function.args.args if each.arg not in ("self", "cls")]
            passed = {getattr(argument, "id", None) for argument in name_arguments(function, new)}
            takers |= {(function.name, i) for i, parameter in enumerate(parameters) if parameter in passed}
    return takers


def literals(expression):
    """The strings in an expression, and those assigned to the attribute that it is."""
    sources = [expression]
    if isinstance(expression, ast.Attribute):
        assignments = (node for node in NODES if isinstance(node, ast.Assign))
        sources += [each.value for each in assignments if last_name(each.targets[0]) == expression.attr]
    values = (node.value for source in sources for node in ast.walk(source) if isinstance(node, ast.Constant))
    return {value for value in values if isinstance(value, str) and GO_NAME.fullmatch(value)}


def receivers():
    """An object of each Go type that Python can pass."""
    x, domain, image, func = hl.Var(), hl.RDom([(0, 2)]), hl.ImageParam(hl.Int(32), 1), hl.Func()
    func[x] = x
    func[x] += domain.x
    values = x, x + 1, hl.Int(32), hl.Target("host"), hl.LoopLevel()
    graph = call("NewGraph")
    values += graph, call("Iota", graph, 2), call("Symbol", graph, "n", image.width(), 2)
    return *values, domain, domain.x, image, hl.Param(hl.Int(32)), func, func.update(), hl.Pipeline(func)


def exists(name, receiver):
    """Passes more arguments than anything takes, so that Go finds the function or method but does no work."""
    try:
        call(name, receiver, *[[None]] * 32)
    except (hl.HalideError, TypeError) as error:
        return not str(error).startswith(f"{name} cannot be used on")
    return True


@pytest.fixture(scope="module")
def called_names():
    takers = name_takers()
    calls = ast.Module([node for node in NODES if isinstance(node, ast.Module)])
    return {name for argument in name_arguments(calls, takers) for name in literals(argument)}


def test_names_are_found_however_they_are_passed(called_names):
    assert {"NewFunc", "Split", "RepeatEdge", "DimMin", "NewEmbeddedImage"} <= called_names


def test_every_function_and_method_exists(called_names):
    objects = receivers()
    missing = {name for name in {*called_names, "Misspelt"} if not any(exists(name, each) for each in objects)}
    assert missing == {"Misspelt"}


def test_every_attribute_of_the_extension_exists():
    used = {node.attr for node in NODES if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "go"}
    assert "Invoke" in used
    assert [name for name in used if not hasattr(go, name)] == []
