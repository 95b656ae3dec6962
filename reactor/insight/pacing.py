"""Long work is written as a generator of small steps, so that the daemon can serve others between them."""

import time
from collections import deque
from collections.abc import Iterator
from typing import TypeAlias

from anyio.lowlevel import checkpoint

Steps: TypeAlias = Iterator[None]
_TURN = 0.002


async def pace(steps: Steps) -> None:
    ends = time.monotonic() + _TURN
    for _ in steps:
        if time.monotonic() > ends:
            await checkpoint()
            ends = time.monotonic() + _TURN


def rush(steps: Steps) -> None:
    deque(steps, maxlen=0)
