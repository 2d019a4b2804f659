"""What a class offers as a method, but a higher layer implements.

Imports run one way, so `Buffer` cannot import the code that displays it. It calls `extensions.buffer_bundle`, which
`_display/__init__.py` registers. The implementation is imported at its first use, which keeps `import halgo` quick.
"""

from __future__ import annotations

import importlib
from typing import Any

_modules: dict[str, str] = {}


def register(module: str, *functions: str) -> None:
    """Offers functions of a module to the layers below it."""
    _modules.update(dict.fromkeys(functions, module))


class _Extensions:
    def __getattr__(self, name: str) -> Any:
        if name not in _modules:
            raise AttributeError(f"no layer has registered '{name}'")
        function = vars(self)[name] = getattr(importlib.import_module(_modules[name]), name)
        return function


extensions = _Extensions()
