"""Ends a run from a callback that another task makes, such as a server's handler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio

Abort = Callable[[Exception], None]


@contextmanager
def abortable() -> Iterator[Abort]:
    """Gives a function that cancels the block, which then raises the first error given."""
    reasons: list[Exception] = []

    def abort(reason: Exception) -> None:
        reasons.append(reason)
        scope.cancel()

    with anyio.CancelScope() as scope:
        yield abort
    if reasons:
        raise reasons[0]
