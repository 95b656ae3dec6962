"""Imports heavy libraries in a thread, so that the event loop goes on meanwhile."""

import threading
from collections.abc import Callable
from importlib import import_module
from typing import TypeVar

from anyio.to_thread import run_sync

T = TypeVar("T")

# Two threads that enter a package's import cycle at different points see half-made modules.
_LOCK = threading.Lock()


async def run_importing(function: Callable[[], T]) -> T:
    """Calls a function that imports. Only one such function runs at a time."""

    def locked() -> T:
        with _LOCK:
            return function()

    return await run_sync(locked, abandon_on_cancel=True)


async def import_in_thread(*names: str) -> None:
    await run_importing(lambda: [import_module(name) for name in names])
