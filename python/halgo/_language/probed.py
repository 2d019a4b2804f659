"""What Funcs, Pipelines, Callables and `jit` functions can all tell of a call without making it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from halgo._go.extensions import extensions

if TYPE_CHECKING:
    from halgo._functions.profiles import Profile


class Probed:
    """Something whose calls a probe can take over."""

    def schedule_source(self, /, *args: Any, **kwargs: Any) -> str:
        """The automatic schedule that a call, or `realize`, uses with these arguments, as Python. Nothing is run."""
        return str(extensions.schedule_source(self, args, kwargs))

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Each stage's time, memory and bandwidth in a call or `realize` with these arguments. No array is written."""
        measured: Profile = extensions.profile(self, args, kwargs)
        return measured
