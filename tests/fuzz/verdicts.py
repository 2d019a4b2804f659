"""How a case can end."""

import re
from dataclasses import dataclass

FAULT = re.compile(r"internal error|CUDA_ERROR")  # which no schedule excuses
OUTCOMES = ("right", "refused", "wrong", "hung")


class WrongResult(AssertionError):
    pass


class Refused(Exception):
    """The schedule was refused, as the case allows."""


class FalseRefusal(AssertionError):
    """A legal program was refused."""


@dataclass(frozen=True)
class Verdict:
    failure: str = ""
    refusal: str = ""
    is_fatal: bool = False  # to the process or its CUDA context

    @property
    def kind(self):
        """What stays the same when a failing case shrinks."""
        text = re.sub(r"\"[^\"]*\"|[\w.]*\d[\w.]*", "", self.failure)
        return ":".join(text.split(":")[:2]) if text.startswith("WrongResult") else text[:70]

    @property
    def outcome(self):
        """A crash or an internal error counts as wrong."""
        if self.refusal or self.failure.startswith("FalseRefusal"):
            return "refused"
        return "hung" if self.failure.startswith("no answer within") else "wrong" if self.failure else "right"
