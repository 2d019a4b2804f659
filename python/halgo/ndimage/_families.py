"""Pipelines whose first arguments are constants."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

from halgo._functions.jit import JitFunction

Family = Callable[..., JitFunction]


def family(shape: Callable[..., Any] | None = None) -> Callable[[Callable[..., Any]], Family]:
    """Like `jit`, but a call is `f(*constants)(*arguments)`. shape takes both, as the definition does.

    The inner call then passes only arrays, numbers and strings, so it can skip Python, which `static=` would not.
    """

    def decorate(define: Callable[..., Any]) -> Family:
        @functools.lru_cache(maxsize=256)
        def member(*constants: Hashable) -> JitFunction:
            def function(source: Any, *argument: Any) -> Any:
                return define(*constants, source, *argument)

            function.__name__ = define.__name__
            return JitFunction(function, shape and functools.partial(shape, *constants))

        return member

    return decorate
