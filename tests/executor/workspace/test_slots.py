"""A workspace is left with one copy, in whatever way its runs end."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from executor.workspace import slots as module
from executor.workspace.files import try_lock
from executor.workspace.slots import Slots


@pytest.fixture
def slots(tmp_path):
    return Slots(tmp_path)


def copies(slots):
    return list(slots.folder.glob("*/*"))


def test_a_child_that_is_just_being_started_does_not_keep_a_copy_locked(slots):
    slot = slots.take("work", "first 1")
    inherited = os.dup(slot._lock)
    slot.release()
    assert slots.take("work", "second 1").folder == slot.folder
    os.close(inherited)


def test_a_run_waits_for_the_copy_that_it_holds(slots, monkeypatch):
    slot = slots.take("work", "run 1")
    slot.hold()
    slot.release(keep=True, hold=True)
    left_by_a_kill = try_lock(slot.folder)
    monkeypatch.setattr(module.time, "sleep", lambda _: os.close(left_by_a_kill))
    slots.take("work", "run 1").release()
    assert copies(slots) == [slot.folder]
    assert not slots.take("work", "run 1").is_held


def test_of_runs_that_end_at_the_same_moment_one_leaves_its_copy(slots):
    barrier = threading.Barrier(4)

    def run(number):
        slot = slots.take("work", f"{number} 1")
        barrier.wait()
        slot.release()

    with ThreadPoolExecutor(4) as pool:
        for _ in range(20):
            list(pool.map(run, range(4)))
            assert len(copies(slots)) == 1
