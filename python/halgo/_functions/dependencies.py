"""Works out the guards of a trace, from the code that ran and the objects that it could reach.

The paths in that code are followed from its globals and closure cells, with a guard at each step. The value at a
path's end may have gone anywhere, as may a constant argument. So all items of such a container are guarded, and of any
other object each attribute that some code which ran names.
"""

from __future__ import annotations

import array
import collections
import contextlib
import contextvars
import functools
import os
import sys
import types
import weakref
from _thread import _local
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from halgo._buffers.buffer import Buffer
from halgo._functions.bytecode import VIEWS, Path, Step, Use, reads_of
from halgo._functions.constants import ATOMS, is_array, is_same, state_of
from halgo._functions.elements import elements_of, is_small_table, is_viewed, memory_key
from halgo._functions.guards import ABSENT, ELEMENTS, Attribute, Entry, Guards, Reading, attribute_of
from halgo._functions.watch import REFLECTION, Watch, is_library
from halgo._go.config import config

_MUTABLE = list, set, collections.deque
_WRITES = {"add", "append", "appendleft", "extend", "update"}  # methods that tell nothing of a container
_LAYOUT = {"device", "dtype", "itemsize", "nbytes", "ndim", "shape", "strides"}
_STORAGE = types.MemberDescriptorType, types.GetSetDescriptorType, type(collections.namedtuple("Pair", "a b").a)  # type: ignore[attr-defined]
_PLAIN_OBJECTS = "SimpleNamespace", "Namespace"

# The attributes through which Python's own wrappers lead to a user's functions and objects.
_WRAPPED: dict[Any, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    (staticmethod, classmethod): ("__func__",),
    (functools.partial, functools.partialmethod): ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget",),
}

Tail = tuple[tuple[Step, ...], Use]
"""The rest of a path."""
_ANYWHERE: Tail = (), Use.ANY


def guards_for(watch: Watch, roots: Iterable[Any], identified: Sequence[Any], buffers: Sequence[Buffer]) -> Guards:
    """roots are the function and its constants, of which the guards keep none of identified alive.

    buffers are those that the pipeline reads when it runs.
    """
    search = _Search(watch, identified, buffers)
    search.guard_attribute(config, "_auto_schedule")
    for root in roots:
        search.add(root)
    for code, variables in watch.ran.values():
        search.add_globals(code, variables)
    for buffer in watch.buffers.values():
        search.guard_elements(buffer)
    for image in watch.images.values():
        search.add(search.guard_attribute(image, "_bound"))
    return search.finish()


class _Search:
    def __init__(self, watch: Watch, identified: Sequence[Any], buffers: Sequence[Buffer]) -> None:
        self._watch, self._buffers = watch, buffers
        self._entries: dict[tuple[int, Any], Entry] = {}
        self._attributes: dict[tuple[int, str], Attribute] = {}
        self._readings: dict[tuple[int, str], Reading] = {}
        self._seen: dict[tuple[int, Tail], Any] = {}
        self._pending: list[tuple[Any, Tail]] = []
        self._proxies = {}
        for each in identified:
            with contextlib.suppress(TypeError):
                self._proxies[id(each)] = weakref.proxy(each)

        self._ran = {id(code) for code, _ in watch.ran.values()}
        self._is_reflective = any(
            not REFLECTION.isdisjoint(code.co_names) or reads_of(code).has_class_patterns
            for code, _ in watch.ran.values()
        )
        self._strings = {each for code, _ in watch.ran.values() for each in reads_of(code).strings}
        self._tails: dict[str, set[Tail]] = collections.defaultdict(set)  # by the attribute that they follow
        for code, variables in watch.ran.values():
            for path in self._paths_of(code):
                if path.scope != "global" or variables.get(path.name) is not sys.modules["halgo"]:
                    for at, step in enumerate(path.steps):
                        if step.is_attribute:
                            self._tails[step.key].add((path.steps[at + 1 :], path.use))
            if not {"attrgetter", "format", "hasattr", "methodcaller", *REFLECTION}.isdisjoint(code.co_names):
                for name in reads_of(code).strings:
                    self._tails[name].add(_ANYWHERE)

    def add(self, value: Any, tail: Tail = _ANYWHERE) -> None:
        is_atom = value is ABSENT or (isinstance(value, ATOMS) and is_library(type(value).__module__))
        if not is_atom and (id(value), tail) not in self._seen:
            self._seen[id(value), tail] = value
            self._pending.append((value, tail))

    def add_globals(self, code: types.CodeType, variables: dict[str, Any]) -> None:
        reads = reads_of(code)
        paths = [path for path in self._paths_of(code) if path.scope == "global"]
        if not {"eval", "globals"}.isdisjoint(code.co_names):
            paths += [Path("global", name, *_ANYWHERE) for name in self._strings]
        for path in paths:
            self.add(self.guard_entry(variables, path.name), (path.steps, path.use))
        package = variables.get("__package__") or ""
        for name in reads.imports:
            for candidate in name, name.partition(".")[0], f"{package}.{name}".strip("."):
                self.add(sys.modules.get(candidate))

    def finish(self) -> Guards:
        while self._pending:
            value, (steps, use) = self._pending.pop()
            if is_array(value) and not isinstance(value, Buffer):
                self._follow_array(value, steps, use)
            elif _is_labelled_array(value):
                self.guard_reading(value, "the elements of a table", _labels_and_elements)
            elif not steps and use is Use.LENGTH and isinstance(value, (*_MUTABLE, tuple, dict)):
                self.guard_reading(value, "the length", lambda sized: (len(sized),))
            elif not steps:
                self._follow_all(value)
            elif steps[0].is_attribute:
                self._follow_method_or_attribute(value, steps[0], (steps[1:], use))
            else:
                self._follow_key(value, steps[0].key, (steps[1:], use))
        return Guards(self._entries.values(), self._attributes.values(), self._readings.values())

    def guard_entry(self, dictionary: dict[Any, Any], key: Any) -> Any:
        return self._entries.setdefault((id(dictionary), key), (dictionary, key, dictionary.get(key, ABSENT)))[2]

    def guard_attribute(self, owner: Any, name: str) -> Any:
        value = attribute_of(owner, name)
        if value is attribute_of(owner, name):
            self._attributes[id(owner), name] = self._proxies.get(id(owner), owner), name, value
        else:
            self.guard_reading(owner, repr(name), lambda subject: (attribute_of(subject, name),))
        return value

    def guard_reading(self, subject: Any, name: str, read: Callable[[Any], Sequence[Any]]) -> Sequence[Any]:
        found = read(subject)
        if (id(subject), name) not in self._readings and is_same(found, read(subject)):  # else it is made afresh
            held = subject if is_array(subject) else self._proxies.get(id(subject), subject)
            self._readings[id(subject), name] = functools.partial(read, held), name, found
        return found

    def guard_elements(self, array: Any) -> None:
        self.guard_reading(array, ELEMENTS, elements_of)

    def _paths_of(self, code: types.CodeType) -> list[Path]:
        followed = self._watch.followed_calls[id(code)]
        return [
            path._replace(use=Use.READ) if path.call is not None and followed.isdisjoint(path.call) else path
            for path in reads_of(code).paths
        ]

    def _follow_array(self, array: Any, steps: tuple[Step, ...], use: Use) -> None:
        while steps and steps[0].is_attribute and steps[0].key in VIEWS:
            steps = steps[1:]
        if (not steps and use is Use.LENGTH) or (steps and steps[0].key in _LAYOUT):
            self.guard_attribute(array, steps[0].key if steps else "shape")
            return
        is_read = any(step.is_attribute for step in steps) if use is Use.SHARED else bool(steps) or use is Use.READ
        may_be_read = use is not Use.SHARED and is_small_table(array)
        if is_read or may_be_read or not is_viewed(array, self._buffers):
            self.guard_elements(array)
        elif use is not Use.SHARED:
            self._follow_into_variables(array)

    def _follow_into_variables(self, array: Any) -> None:
        """Follows an array that the pipeline reads through the parameters and local variables that held it."""
        for (_, name), code in self._watch.holders[memory_key(array)].items():
            for path in self._paths_of(code):
                if path.name == name and path.scope in ("local", "cell"):
                    self.add(array, (path.steps, path.use))

    def _follow_key(self, container: Any, key: Any, tail: Tail) -> None:
        kind: Any = type(container)
        if key is None:
            self.add(container)
            for item in self._items_of(container):
                self.add(item, tail)
        elif isinstance(container, dict) and kind.__getitem__ is dict.__getitem__ and kind.get is dict.get:
            self.add(self.guard_entry(container, key), tail)
        elif kind in (list, tuple) and isinstance(key, int):
            item = slice(key, key + 1 or None)
            found = (
                container[item] if kind is tuple else self.guard_reading(container, f"item {key}", lambda c: c[item])
            )
            self.add(found[0] if found else ABSENT, tail)
        elif isinstance(container, Mapping) and is_library(kind.__module__):
            self.add(self.guard_reading(container, repr(key), lambda mapping: (mapping.get(key, ABSENT),))[0], tail)
        else:
            self.add(container)

    def _follow_method_or_attribute(self, owner: Any, step: Step, tail: Tail) -> None:
        if isinstance(owner, (*_MUTABLE, dict)) and step.key in _WRITES and is_library(type(owner).__module__):
            return
        if isinstance(owner, Mapping) and step.key == "get" and step.arguments:
            self._follow_key(owner, step.arguments[0], _ANYWHERE)
        elif owner is os and step.key == "getenv":
            self.add(os.environ, ((step._replace(key="get"),), Use.ANY))
        else:
            self._follow_attribute(owner, step.key, tail)

    def _follow_attribute(self, owner: Any, name: str, tail: Tail) -> None:
        if _is_halgo(owner):
            self.add(owner)
        elif isinstance(owner, types.ModuleType):
            self.add(self.guard_entry(vars(owner), name), tail)
        elif isinstance(owner, type):
            self._follow_class_attribute(owner, owner, name, tail)
        else:
            self._follow_instance_attribute(owner, name, tail)

    def _follow_instance_attribute(self, owner: Any, name: str, tail: Tail) -> None:
        of_class, own = _class_attribute(type(owner), name), _own_dictionary(owner)
        if name == "__dict__" and own is not None:
            self.add(own, tail)
        elif isinstance(of_class, _STORAGE) or isinstance(owner, _local) or (id(owner), name) in self._watch.computed:
            self.add(self.guard_attribute(owner, name), tail)
        elif own is not None and not hasattr(type(of_class), "__set__") and self.guard_entry(own, name) is not ABSENT:
            self.add(own[name], tail)
        else:
            self._follow_class_attribute(owner, type(owner), name, tail)
            if of_class is ABSENT:  # `__getattr__` may have given it
                self.add(owner)

    def _follow_class_attribute(self, owner: Any, kind: type, name: str, tail: Tail) -> None:
        value = _class_attribute(kind, name)
        if not is_library(kind.__module__):
            if attribute_of(kind, name) is value:
                self.guard_attribute(kind, name)
            else:
                self.guard_reading(kind, repr(name), lambda subject: (_class_attribute(subject, name),))
        if hasattr(type(value), "__get__"):  # a method or a property, which is given the owner
            self.add(value)
            self.add(owner)
        else:
            self.add(value, tail)

    def _follow_all(self, value: Any) -> None:
        """Guards whatever the code that ran could have read of a value."""
        if _is_halgo(value):
            self._follow_halgo(value)
            return
        if isinstance(value, types.FunctionType):
            self._follow_function(value)
        for kind, names in _WRAPPED.items():
            if isinstance(value, kind):
                for name in names:
                    self.add(getattr(value, name))
        for item in self._items_of(value):
            self.add(item)
        if isinstance(value, types.ModuleType | type) and is_library(_module_of(value)):
            return
        self.add((_own_dictionary(value) or {}).get("__wrapped__"))
        self._follow_attributes(value)

    def _items_of(self, value: Any) -> Iterable[Any]:
        label = f"the items of a {type(value).__name__}"
        if isinstance(value, tuple | frozenset):
            return value
        if isinstance(value, (*_MUTABLE, collections.UserList, collections.abc.MappingView)):
            return self.guard_reading(value, label, tuple)
        if isinstance(value, dict) or (isinstance(value, Mapping) and is_library(type(value).__module__)):
            return self.guard_reading(value, label, lambda mapping: (*mapping, *mapping.values()))
        if isinstance(value, contextvars.ContextVar):
            return self.guard_reading(value, repr(value.name), lambda variable: (variable.get(ABSENT),))
        if isinstance(value, bytearray | array.array | memoryview) or hasattr(type(value), "_b_base_"):  # of ctypes
            self.guard_reading(value, label, lambda exporter: (bytes(exporter),))
        return ()

    def _follow_attributes(self, owner: Any) -> None:
        kind = owner if isinstance(owner, type) else type(owner)
        own = {} if isinstance(owner, type) else vars(owner) if isinstance(owner, types.ModuleType) else state_of(owner)
        is_users = not is_library(_module_of(owner)) or kind.__name__ in _PLAIN_OBJECTS
        is_exposed = is_users and (self._is_reflective or id(owner) in self._watch.reflected)
        of_classes = {
            name: value
            for base in kind.__mro__[::-1]
            if not is_library(base.__module__)
            for name, value in vars(base).items()
        }
        computed = {name: None for (address, name) in self._watch.computed if address == id(owner)}
        # What `hasattr`, or `getattr` with a default, did not find may come later.
        missing = dict.fromkeys(name for name in self._strings & self._tails.keys() if is_users)
        for name, value in {**missing, **of_classes, **own, **computed}.items():
            tails = self._tails.get(name, set())
            is_dunder = name.startswith("__")
            is_data = name in own or (name in of_classes and not hasattr(type(value), "__get__"))
            if name in computed or self._has_run(value) or (is_exposed and is_data and not is_dunder):
                tails = tails | {_ANYWHERE}
            for tail in tails:
                self._follow_attribute(owner, name, tail)
        if is_exposed and not isinstance(owner, types.ModuleType) and _own_dictionary(owner) is not None:
            self.guard_reading(vars(owner), "the attributes of an object", lambda names: (len(names),))

    def _has_run(self, value: Any) -> bool:
        return isinstance(value, types.FunctionType) and id(value.__code__) in self._ran

    def _follow_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if id(code) in self._watch.library_code:  # a decorator's, perhaps
            for cell in cells.values():
                if callable(inner := attribute_of(cell, "cell_contents")):
                    self.add(inner)
        if id(code) not in self._ran:
            return
        self.guard_attribute(function, "__code__")
        for name in "__defaults__", "__kwdefaults__":
            if getattr(function, name):
                self.add(self.guard_attribute(function, name))
        for path in self._paths_within(code):
            if path.scope == "cell" and path.name in cells:
                self.add(self.guard_attribute(cells[path.name], "cell_contents"), (path.steps, path.use))

    def _paths_within(self, code: types.CodeType) -> list[Path]:
        paths = self._paths_of(code) if id(code) in self._ran else []
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                paths += self._paths_within(inner)
        return paths

    def _follow_halgo(self, value: Any) -> None:
        if isinstance(value, Buffer):
            self.guard_attribute(value, "_dims")
        elif not isinstance(value, type) and hasattr(type(value), "dependencies"):
            parts, guards = value.dependencies()
            for part in parts:
                self.add(part)
            # Its own trace may have served a call, for which its code then did not run.
            for each in guards:
                self._entries.update({(id(entry[0]), entry[1]): entry for entry in each.entries})
                self._attributes.update({(id(guard[0]), guard[1]): guard for guard in each.attributes})
                self._readings.update({(id(reading[0]), reading[1]): reading for reading in each.readings})


def _is_labelled_array(value: Any) -> bool:
    """Whether it is one of pandas's, which hides its arrays."""
    kind = type(value)
    return kind.__name__ in ("DataFrame", "Series") and kind.__module__.partition(".")[0] == "pandas"


def _labels_and_elements(table: Any) -> Sequence[Any]:
    return [each for part in (*table.axes, table) for each in elements_of(part.to_numpy())]


def _module_of(value: Any) -> Any:
    if isinstance(value, types.ModuleType):
        return vars(value).get("__name__")
    return (value if isinstance(value, type | types.FunctionType) else type(value)).__module__


def _is_halgo(value: Any) -> bool:
    return str(_module_of(value)).partition(".")[0] == "halgo"


def _class_attribute(kind: type, name: str) -> Any:
    """An attribute as it is stored, before any descriptor acts."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), ABSENT)


def _own_dictionary(owner: Any) -> dict[str, Any] | None:
    own = vars(owner) if type(owner).__dictoffset__ else None
    return own if isinstance(own, dict) else None
