"""The exception that halgo raises."""


class HalideError(Exception):
    """An invalid definition, schedule or argument, or a failure while a pipeline ran."""

    __module__ = "halgo"
