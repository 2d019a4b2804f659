"""What Funcs, Pipelines, Callables and `jit` functions can all tell of a call without making it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from halgo._functions.profiles import Profile
    from halgo._language.callable import Diversion


class Probed:
    """Something whose calls a probe can take over."""

    def schedule_source(self, /, *args: Any, **kwargs: Any) -> str:
        """The automatic schedule that a call, or `realize`, uses with these arguments, as Python. Nothing is run."""
        from halgo._functions.tuning import schedule_source

        return schedule_source(self, args, kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Each stage's time, memory and bandwidth in a call or `realize` with these arguments. No array is written."""
        from halgo._functions.profiles import profile

        return profile(self, args, kwargs)

    def _call_diverted(self, divert: Diversion, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        raise NotImplementedError
