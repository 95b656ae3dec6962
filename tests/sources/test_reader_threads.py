import asyncio
import os
import threading

import pytest

from sources.reader_threads import ReaderThreads, once_per_batch


async def test_a_job_that_hangs_holds_up_neither_those_before_it_nor_those_after_it():
    threads, released = ReaderThreads(), threading.Event()
    jobs = (lambda: "before", lambda: released.wait(45), lambda: "after")
    before, hanging, after = (asyncio.create_task(threads.run(job)) for job in jobs)
    assert (await before, await after, hanging.done()) == ("before", "after", False)
    released.set()
    assert await hanging


async def test_an_error_reaches_only_its_own_caller():
    threads = ReaderThreads()
    failed, good = await asyncio.gather(threads.run(lambda: 1 / 0), threads.run(int), return_exceptions=True)
    assert (type(failed), good) == (ZeroDivisionError, 0)


async def test_a_cancelled_caller_waits_for_its_job():
    threads, released, ended = ReaderThreads(), threading.Event(), []
    caller = asyncio.create_task(threads.run(lambda: ended.append(released.wait(45))))
    await threads.run(int)
    caller.cancel()
    await threads.run(int)
    assert not caller.done()
    released.set()
    with pytest.raises(asyncio.CancelledError):
        await caller
    assert ended == [True]


async def test_a_job_gets_no_answer_from_before_it_was_asked_for(folder):
    threads, names_in = ReaderThreads(), once_per_batch(os.listdir)
    assert await threads.run(lambda: names_in(str(folder))) == []
    (folder / "new").touch()
    assert await threads.run(lambda: names_in(str(folder))) == ["new"]
