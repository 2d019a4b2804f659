"""Joins the manual to the docstrings.

`autotopic` documents the names that one section of reference/api.md lists, and a name in code font links to its entry.
"""

import enum
import inspect
import re
import typing
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective
from sphinx.util.inspect import stringify_signature
from sphinx.util.nodes import make_refnode

import halgo

INDEX = Path(__file__).parent.parent / "reference/api.md"

Parts = tuple[str | None, ...]  # a signature's parameters, and its result


def _entry(name: str) -> str:
    value = getattr(halgo, name)
    if inspect.isclass(value):
        if issubclass(value, enum.Enum):
            return f".. autoclass:: halgo.{name}\n   :undoc-members:"
        # A public base's members have entries of their own.
        if bases := [base.__name__ for base in value.__mro__[1:] if getattr(halgo, base.__name__, None) is base]:
            remark = f"It also has the methods of `halgo.{bases[0]}`."
            return f".. autoclass:: halgo.{name}\n   :inherited-members: {', '.join(bases)}\n\n   {remark}"
        return f".. autoclass:: halgo.{name}"
    if inspect.ismodule(value):
        return f".. automodule:: halgo.{name}"
    if inspect.isroutine(value):
        return f".. autofunction:: halgo.{name}"
    return f".. py:data:: halgo.{name}\n\n   {inspect.getdoc(value).splitlines()[0]}"


class AutoTopic(SphinxDirective):
    """Gives a heading for each row of the section's table, and an entry for each name in it."""

    required_arguments, final_argument_whitespace = 1, True

    def run(self) -> list[nodes.Node]:
        self.env.note_dependency(str(INDEX))
        section = INDEX.read_text().split(f"\n## [{self.arguments[0]}]")[1].partition("\n## ")[0]
        parts = []
        for topic, names in re.findall(r"^\| \[?([^]|]+).*? \| (.*`.*) \|$", section, re.MULTILINE):
            parts += [f"{topic}\n{'-' * len(topic)}", *map(_entry, re.findall(r"`([A-Za-z]\w*)`", names))]
        return self.parse_text_to_nodes("\n\n".join(parts), allow_section_headings=True)


def list_overloads(app: Sphinx, kind: str, name: str, value: object, options: object, lines: list[str]) -> None:
    """autodoc would look for them in the source of `halgo`, which only imports these names."""
    function = value.__init__ if inspect.isclass(value) else value
    if inspect.isfunction(function) and (overloads := typing.get_overloads(function)):
        lines += ["", ".. code-block:: python", ""]
        for overload in overloads:
            signature = re.sub(r"^\(self(, )?", "(", stringify_signature(inspect.signature(overload)))
            lines.append(f"   {name.rpartition('.')[2]}{signature.removesuffix(' -> None')}")
        lines.append("")


def without_aliases(app: Sphinx, kind: str, name: str, value: object, options: object, *parts: str | None) -> Parts:
    """A public module imports `Sequence` as `_Sequence`, so as not to export it."""
    return tuple(part and re.sub(r"\b_typing\.|\b_(?=[A-Z])", "", part) for part in parts)


def link_names(app: Sphinx, document: nodes.document, page: str) -> None:
    """A bare name is linked only in the index, since elsewhere `min` or `sum` may be Python's."""
    entries = app.env.domains.python_domain.objects
    for code in list(document.findall(nodes.literal)):
        name = re.sub(r"^hl\.", "halgo.", code.astext())
        entry = entries.get(name) or (page == "reference/api" and entries.get(f"halgo.{name}"))
        if entry and not isinstance(code.parent, nodes.reference):
            code.replace_self(make_refnode(app.builder, page, entry.docname, entry.node_id, code.deepcopy()))


def setup(app: Sphinx) -> None:
    app.add_directive("autotopic", AutoTopic)
    app.connect("autodoc-process-docstring", list_overloads)
    app.connect("autodoc-process-signature", without_aliases)
    app.connect("doctree-resolved", link_names)
