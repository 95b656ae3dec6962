"""Long work is written as a generator of small steps, so that the daemon can serve others between them."""

import time
from collections import deque
from collections.abc import Iterator
from typing import TypeAlias

from anyio.lowlevel import checkpoint

Steps: TypeAlias = Iterator[None]
_TIME_SLICE = 0.002


async def pace(steps: Steps) -> None:
    """Runs the steps, and lets other tasks run after each time slice."""
    ends = time.monotonic() + _TIME_SLICE
    for _ in steps:
        if time.monotonic() > ends:
            await checkpoint()
            ends = time.monotonic() + _TIME_SLICE


def run_to_end(steps: Steps) -> None:
    """Runs the steps without a break."""
    deque(steps, maxlen=0)
