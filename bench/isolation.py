"""Runs work in a child process, so that a crash, a hang or a ruined CUDA context costs only that child."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, TypeVar

T = TypeVar("T")


class ChildDied(Exception):
    pass


def _relay(connection: Connection, work: Callable[..., Iterator[Any]], arguments: tuple[Any, ...]) -> None:
    for result in work(*arguments):
        connection.send(result)


def isolated(work: Callable[..., Iterator[T]], *arguments: Any, timeout: float) -> Iterator[T]:
    """Yields what work(*arguments) yields in a child. Raises ChildDied if that fails, or is silent for too long."""
    context = multiprocessing.get_context("spawn")
    results, childs_end = context.Pipe(duplex=False)
    child = context.Process(target=_relay, args=(childs_end, work, arguments))
    child.start()
    childs_end.close()
    try:
        while results.poll(timeout):
            yield results.recv()
        raise ChildDied(f"no answer within {timeout:g} s")
    except EOFError:
        child.join(timeout)
        if code := child.exitcode:
            raise ChildDied(f"killed by {signal.Signals(-code).name}" if code < 0 else f"exit status {code}") from None
    finally:
        child.kill()
        child.join()
        results.close()
