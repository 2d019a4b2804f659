"""Variables and reduction domains."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

from halgo._go.bridge import Entity, GoObject, Held, call, change, encode, from_hex, to_hex, value_decoders
from halgo._go.caller import user_call
from halgo._go.errors import HalideError, check_type
from halgo._language.expr import Expr, ExprLike, Operand, Region, as_operand, as_ranges
from halgo._language.habits import hash_by_identity
from halgo._language.param import OutputImageParam, as_image

if TYPE_CHECKING:
    from halgo._buffers.buffer import Buffer

LoopVar: TypeAlias = "Var | RVar | RDom | VarOrRVar"

conditioned: weakref.WeakValueDictionary[object, RDom] = weakref.WeakValueDictionary()
"""For each `user_call`, the RDom that it has given a condition since its last update, and so means for its next."""


class Var(Operand):
    """A coordinate of a Func, or the name of a loop. Two Vars with one name are the same variable."""

    __slots__ = ("_name", "_token")

    def __init__(self, name: str = "") -> None:
        if not isinstance(name, str):
            raise TypeError(f"incompatible constructor arguments: a Var's name is a str, not {type(name).__name__}")
        self._name: str = name or call("NewVar", "")._name
        self._token = f"v{to_hex(self._name)}"

    def name(self) -> str:
        """The name."""
        return self._name

    def same_as(self, other: Var) -> bool:
        """Whether the two are one variable."""
        check_type(other, Var | RVar | VarOrRVar, "a Var")
        return self._name == other.name()

    def is_placeholder(self) -> bool:
        """Whether this is `_`, which stands for as many implicit Vars as are missing."""
        return self._name == "_"

    def is_implicit(self) -> bool:
        """Whether this is `_` or one of `_0`, `_1` and so on."""
        return self.implicit_index() >= 0

    def implicit_index(self) -> int:
        """The n of the implicit Var `_n`, or -1."""
        return 0 if self.is_placeholder() else int(call("ImplicitIndex", self))

    @staticmethod
    def implicit(index: int, /) -> Var:
        """The Var that `_` expands to at a position."""
        return Var(f"_{operator.index(index)}")

    @staticmethod
    def outermost() -> Var:
        """The loop of one iteration around every stage."""
        return Var("__outermost")

    def _encode(self, held: Held) -> str:
        return self._token

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"<halide.Var '{self._name}'>"


value_decoders["v"] = lambda digits: Var(from_hex(digits))


def vars(names: str) -> tuple[Var, ...]:
    """One Var for each of the space-separated names."""
    return tuple(Var(name) for name in names.split())


class RVar(Operand, GoObject, letter="R"):
    """A dimension of an RDom, or a name for a loop that a schedule derives from one."""

    __slots__ = ()

    def __init__(self, name: str | RDom = "") -> None:
        if not isinstance(name, RDom):
            self._create("NewRVar", name)
        elif len(name) == 1:
            self._create("Dim", name, 0)
        else:
            raise HalideError(f"Can't treat this multidimensional RDom as an RVar:\n{name._text()}")

    def name(self) -> str:
        """The name."""
        return str(call("Name", self))

    def min(self) -> Expr:
        """The first value."""
        first: Expr = call("Min", self)
        return first

    def extent(self) -> Expr:
        """The number of values."""
        count: Expr = call("Extent", self)
        return count

    def __repr__(self) -> str:
        return f"<halide.RVar {self.name()}({self.min()._text()}, {self.extent()._text()})>"


class RDom(Operand, Entity, letter="D"):
    """A box that an update or an inline reduction iterates over, first dimension innermost.

    It is made from (min, extent) pairs, or from the bounds of a Buffer or ImageParam.
    """

    __hash__ = hash_by_identity

    def __init__(
        self,
        region: Region | Buffer | OutputImageParam | None = None,
        name: str = "",
        *,
        buffer: Buffer | None = None,
        image_param: OutputImageParam | None = None,
    ) -> None:
        source: Any = next((given for given in (region, buffer, image_param) if given is not None), None)
        if source is None:
            self._attach(0, set())
        elif isinstance(source, Entity) and hasattr(source, "_bounds"):
            self._create("NewRDom", name or call("Name", source), *source._bounds())
        elif hasattr(source, "dim") or hasattr(source, "__array_interface__"):
            self._create("NewRDom", name, *as_image(source)._bounds())
        else:
            self._create("NewRDom", name, *as_ranges(source))

    def defined(self) -> bool:
        """Whether it has a domain."""
        return self._id != 0

    def same_as(self, other: RDom) -> bool:
        """Whether the two are one domain."""
        check_type(other, RDom, "an RDom")
        return self._id == other._id

    def domain(self) -> RDom:
        """The domain, which in halgo is the RDom itself."""
        return self

    def dimensions(self) -> int:
        """The number of RVars."""
        return int(call("Dimensions", self)) if self._id else 0

    def where(self, predicate: ExprLike) -> None:
        """Skips the points at which a condition is false. Call it before the RDom is used in an update."""
        change(self, "Where", self, as_operand(predicate))
        conditioned[user_call()] = self

    @property
    def x(self) -> RVar:
        """The first RVar."""
        return self._dim(0)

    @property
    def y(self) -> RVar:
        """The second RVar."""
        return self._dim(1)

    @property
    def z(self) -> RVar:
        """The third RVar."""
        return self._dim(2)

    @property
    def w(self) -> RVar:
        """The fourth RVar."""
        return self._dim(3)

    def _dim(self, index: int) -> RVar:
        return call("Dim", self, index) if self._id else RVar()

    def __len__(self) -> int:
        return self.dimensions()

    def __getitem__(self, index: int) -> RVar:
        check_type(index, Integral, "an int")
        if not 0 <= index < len(self):
            raise KeyError(f"this RDom has {len(self)} dimensions, so it has no dimension {index}")
        return self._dim(index)

    def __iter__(self) -> Iterator[RVar]:
        return map(self._dim, range(len(self)))

    def _text(self) -> str:
        return str(call("String", self)) if self._id else "RDom()"

    def _subject(self) -> str:
        return "an RDom"

    def __repr__(self) -> str:
        return f"<halide.RDom {self._text()}>"


class VarOrRVar:
    """Either kind of loop variable. A Var, RVar or one-dimensional RDom serves wherever one does."""

    def __init__(self, source: str | Var | RVar | RDom, is_rvar: bool = False, /) -> None:
        if isinstance(source, str):
            source = RVar(source) if is_rvar else Var(source)
        self._variable = RVar(source) if isinstance(source, RDom) else source
        self.is_rvar = isinstance(self._variable, RVar)
        self.var = self._variable if isinstance(self._variable, Var) else Var()
        self.rvar = self._variable if isinstance(self._variable, RVar) else RVar()

    def name(self) -> str:
        """The variable's name."""
        return self._variable.name()

    def _encode(self, held: Held) -> str:
        return encode(self._variable, held)
