"""What the Go runtime needs of the process. Go ends a process that lacks it, so this is checked before loading."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import resource

from halgo._go.errors import HalideError

_SPARE_THREADS = 6
_THREADS = _SPARE_THREADS + 4  # with the runtime's own
_ADDRESS_SPACE = 1440 << 20  # Go reserves most of it and never uses it
_WRITABLE_MEMORY = 256 << 20
_DESCRIPTORS = 6
_PROT_NONE = 0


def limit_on_open_files() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def spare_threads() -> int:
    """How many idle threads Go should keep. Each costs address space, so a process that is short of it has none."""
    return _SPARE_THREADS if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY else 0


def check_room_for_go() -> None:
    _check_descriptors()
    _check_memory()
    _check_threads_with_memory()


def _check_descriptors() -> None:
    with contextlib.ExitStack() as opened:
        try:
            for _ in range(_DESCRIPTORS):
                opened.callback(os.close, os.open("/", os.O_PATH))
        except OSError as error:
            raise HalideError(
                f"halgo cannot start: {error.strerror}; close some files, or raise the limit on them (ulimit -n)"
            ) from None


def _check_threads_with_memory() -> None:
    """Takes both at once, and gives them back."""
    # Python's own threads would each leave a large arena of malloc behind. These only wait for a semaphore.
    libc, semaphore = ctypes.CDLL(None), (ctypes.c_long * 8)()
    threads: list[ctypes.c_ulong] = []
    libc.sem_init(semaphore, 0, 0)
    try:
        for _ in range(_THREADS):
            thread = ctypes.c_ulong()
            if libc.pthread_create(ctypes.byref(thread), None, libc.sem_wait, semaphore) != 0:
                raise HalideError(
                    f"halgo needs {_THREADS} threads to start, and this process could make only {len(threads)}; raise "
                    "the limit on threads (ulimit -u, or the container's), or lower their stack size (ulimit -s)"
                )
            threads.append(thread)
        _check_memory()
    finally:
        for _ in threads:
            libc.sem_post(semaphore)
        for thread in threads:
            libc.pthread_join(thread, None)


def _check_memory() -> None:
    for size, protection, what, option in (
        (_ADDRESS_SPACE, _PROT_NONE, "address space", "-v"),
        (_WRITABLE_MEMORY, mmap.PROT_WRITE, "virtual memory for data", "-d"),
    ):
        try:
            mmap.mmap(-1, size, mmap.MAP_PRIVATE, protection).close()
        except OSError:
            raise MemoryError(
                f"halgo is out of memory: it needs {size >> 20} MiB of {what} to start, though it uses little of that; "
                f"raise this process's limit (ulimit {option})"
            ) from None
