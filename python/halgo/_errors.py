"""The exception that halgo raises."""


class HalideError(Exception):
    """An invalid definition, schedule or argument, or a failure while a pipeline ran."""

    __module__ = "halgo"

    def _render_traceback_(self) -> list[str]:
        from halgo._display.tracebacks import traceback_lines

        return traceback_lines(self)


def unsupported(feature: str, remedy: str) -> HalideError:
    """The error for a part of Halide that halgo lacks."""
    return HalideError(f"halgo does not support {feature}: {remedy}")
