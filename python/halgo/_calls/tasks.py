"""Lets a signal handler that cancels the running asyncio task stop a call, as that of `asyncio.run` does on Ctrl-C."""

import sys


def raise_if_cancelled() -> None:
    """Raises CancelledError if the task of this thread would get one at its next `await`."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or asyncio._get_running_loop() is None:
        return
    # Task.cancelling would also be true of a task that has had its CancelledError and is cleaning up.
    if getattr(asyncio.current_task(), "_must_cancel", False):
        raise asyncio.CancelledError
