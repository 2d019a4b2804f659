"""TargetFeature, whose members come from Go. Importing this module loads the library."""

from __future__ import annotations

from typing import TYPE_CHECKING

from halgo._go.bridge import call, encode
from halgo._types.enums import Choice

if TYPE_CHECKING:
    import enum

    class _AnyMember(enum.EnumType):
        def __getattr__(cls, name: str) -> TargetFeature: ...

    class TargetFeature(Choice, metaclass=_AnyMember):
        """An instruction set, device API or option of a Target."""

else:
    _WORDS = dict(call("TargetFeatures"))
    _NUMBERS = {word: number for number, word in enumerate(dict.fromkeys(_WORDS.values()))}

    class _Feature(Choice):
        def _encode(self, held):
            return encode(_WORDS.get(self.name, self.name), held)

    _members = {name: _NUMBERS[word] for name, word in _WORDS.items()} | {"FeatureEnd": len(_NUMBERS)}
    TargetFeature = _Feature("TargetFeature", _members, module="halgo")
    TargetFeature.__doc__ = "An instruction set, device API or option of a Target."
