"""Looks for NVRTC where the dynamic loader does not: in wheels, conda environments and toolkits."""

from __future__ import annotations

import os
import sys

_WHEEL_FOLDERS = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib")
_NAMES = ("libnvrtc.so.13", "libnvrtc.so.12")


def find_nvrtc() -> list[str]:
    """The paths of the copies of NVRTC, best first. Go takes the first that suits the driver."""
    wheels = [os.path.join(root, folder) for root in sys.path for folder in _WHEEL_FOLDERS]
    roots = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), sys.prefix, "/usr/local/cuda"]
    toolkits = [os.path.join(root, folder) for root in roots if root for folder in ("lib64", "lib")]
    candidates = (os.path.join(folder, name) for folder in wheels + toolkits for name in _NAMES)
    return [os.path.abspath(path) for path in candidates if os.path.isfile(path)] or _ask_pathfinder()


def _ask_pathfinder() -> list[str]:
    """cuda-pathfinder knows more places, but it loads the library to answer, and names only one."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        path = load_nvidia_dynamic_lib("nvrtc").abs_path
    except (ImportError, OSError, RuntimeError):
        return []
    return [path] if path else []
