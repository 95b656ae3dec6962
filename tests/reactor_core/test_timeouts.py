"""Time-outs while the event loop stands still. A blocking call stands for a stopped process."""

import asyncio
import time

import pytest

from reactor_core.timeouts import Timeout

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("worked", [0, 1.25])
async def test_a_stop_at_any_step_leaves_time_to_read_the_result(worked):
    # Four steps of 0.4 leave a tiny rest of 1.6, by rounding.
    async with (timeout := Timeout(1.6)):
        await asyncio.sleep(worked)
        time.sleep(1.8 - worked)
        await asyncio.sleep(0.001)
    assert not timeout.expired()


async def test_work_that_hangs_times_out_although_every_step_is_late():
    with pytest.raises(TimeoutError):
        async with Timeout(0.02):
            for _ in range(50):
                time.sleep(0.11)
                await asyncio.sleep(0)


async def test_a_pause_is_left_out_and_the_rest_is_counted():
    timeout, paused_through = Timeout(0.05), False
    with pytest.raises(TimeoutError):
        async with timeout:
            with timeout.paused():
                with timeout.paused():
                    await asyncio.sleep(0.06)
                await asyncio.sleep(0.06)
            paused_through = True
            await asyncio.Event().wait()
    assert paused_through
