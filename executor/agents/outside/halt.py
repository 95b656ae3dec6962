"""Ends a run from a callback that another task makes, such as a server's handler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio

Halt = Callable[[Exception], None]


@contextmanager
def halting() -> Iterator[Halt]:
    """Gives a function that cancels the block, which then raises the first error given."""
    reasons: list[Exception] = []

    def halt(reason: Exception) -> None:
        reasons.append(reason)
        scope.cancel()

    with anyio.CancelScope() as scope:
        yield halt
    if reasons:
        raise reasons[0]
