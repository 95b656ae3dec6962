"""Polling for something that no callback announces."""

import asyncio
import time


def poll_intervals():
    """Seconds to sleep between polls. They grow, so that a long wait leaves the CPU to other tests."""
    interval = 0.01
    while True:
        yield interval
        interval = min(interval * 1.1, 0.1)


async def until(condition, seconds=45):
    """Polls on the event loop until `condition` gives something true, and returns that."""
    deadline, intervals = time.monotonic() + seconds, poll_intervals()
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(next(intervals))
    return result
