"""Smaller versions of a pipeline with a schedule."""

import ast
import re
from dataclasses import replace


def _without_each(lines):
    return [lines[:i] + lines[i + 1 :] for i in reversed(range(len(lines)))]


def _operands(node):
    """The parts of an expression that could stand in for it."""
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    is_call = isinstance(node, ast.Call) and not re.search(r"hl\.([iuf]\d+|[A-Z])|where", ast.unparse(node.func))
    return node.args if is_call else []


def _simpler_lines(line):
    for node in ast.walk(ast.parse(line)):
        for operand in _operands(node):
            yield f"{line[: node.col_offset]}({ast.get_source_segment(line, operand)}){line[node.end_col_offset :]}"


def simpler_cases(case):
    """The boldest changes come first."""
    if case.awkward_layouts:
        yield replace(case, awkward_layouts=False)
    for name in dict.fromkeys(re.match(r"\w+", line)[0] for line in case.schedule):
        yield replace(case, schedule=tuple(line for line in case.schedule if not re.search(rf"\b{name}\b", line)))
    yield from (replace(case, outputs=outputs) for outputs in _without_each(case.outputs) if outputs)
    yield from (replace(case, schedule=lines) for lines in _without_each(case.schedule))
    yield from (replace(case, algorithm=lines) for lines in _without_each(case.algorithm))
    for i, (low, extent) in enumerate(case.region):
        for smaller in sorted({(0, extent), (low, (extent + 1) // 2)} - {(low, extent)}):
            yield replace(case, region=(*case.region[:i], smaller, *case.region[i + 1 :]))
    for i, line in reversed(list(enumerate(case.algorithm))):
        for simpler in _simpler_lines(line):
            yield replace(
                case, algorithm=(*case.algorithm[:i], ast.unparse(ast.parse(simpler)), *case.algorithm[i + 1 :])
            )
