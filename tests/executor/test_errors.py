"""Tells the cancellation of an attempt from one that a plugin has let out."""

import anyio
from anyio import from_thread, to_thread

from executor.errors import without_stray_cancellation


async def test_a_cancellation_that_a_thread_notices_first_is_no_failure():
    def work():
        from_thread.run_sync(scope.cancel)
        from_thread.check_cancelled()

    with anyio.CancelScope() as scope:
        await without_stray_cancellation(to_thread.run_sync(work))
    assert scope.cancelled_caught
