"""Waiting, on the event loop, for something that no callback announces."""

import asyncio
import time


async def until(condition, seconds=45):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)
    return result
