"""Kept changes stay within their limits, and disk use follows the changes, not the number of runs."""

import os
import time
from types import SimpleNamespace

import pytest

from executor.workspace.pool import WorkspacePool
from reactor_core.limits import Limits
from tests.support.bench import Bench, shell
from tests.support.changes import Project
from tests.support.model import ScriptedModel, call, say
from tests.support.trees import snapshot, write_files

SIZE = 100_000


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def keep_change(project, key, *, size=SIZE, days_old=0):
    project.record(lambda copy: write_files(copy, {key: "x" * size}), key=key)
    then = time.time() - days_old * 86400
    os.utime(project.store.folder / key / "changes.json", (then, then))


def pool_of(project, **limits):
    return WorkspacePool(SimpleNamespace(home=project.home, limits=Limits(**limits)))


def kept(project):
    return sorted(folder.name for folder in project.store.folder.glob("[!.]*"))


def contents(folder):
    return [data for _, data in snapshot(folder).values() if data is not None]


def test_old_changes_go_with_the_history_but_not_those_of_unfinished_runs(project):
    for key, days_old in {"old": 11, "waiting": 11, "recent": 9}.items():
        keep_change(project, key, days_old=days_old)
    assert pool_of(project, history_time="10d").prune(keep=lambda key: key == "waiting") == []
    assert kept(project) == ["recent", "waiting"]


def test_the_oldest_go_until_the_rest_fit(project):
    for key, days_old in {"waiting": 4, "first": 3, "second": 2, "third": 1}.items():
        keep_change(project, key, days_old=days_old)
    pool = pool_of(project, changes_size=int(2.5 * SIZE))
    assert pool.prune(keep=lambda key: key == "waiting") == ["first", "second"]
    assert kept(project) == ["third", "waiting"]


def test_the_change_of_a_run_that_waits_for_a_retry_goes_last(project):
    for key, days_old in {"failed": 3, "first": 2, "second": 1}.items():
        keep_change(project, key, days_old=days_old)
    pool = pool_of(project, changes_size=int(1.5 * SIZE))
    assert pool.prune(keep=lambda _: False, last={"failed"}) == ["first", "second"]
    assert pool_of(project, changes_size=1).prune(keep=lambda _: False, last={"failed"}) == ["failed"]


def test_a_change_that_is_past_the_limit_by_itself_takes_no_other_with_it(project):
    keep_change(project, "small", days_old=1)
    keep_change(project, "huge", size=3 * SIZE)
    pool = pool_of(project, changes_size=2 * SIZE)
    assert pool.prune(keep=lambda key: key == "huge") == []
    assert pool.prune(keep=lambda _: False) == ["huge"]
    assert kept(project) == ["small"]


def test_a_worker_keeps_the_change_of_a_run_that_is_at_work(project):
    keep_change(project, "busy")
    pool = pool_of(project, changes_size=1)
    slot = pool.slots.take(project.folder, "busy 1")
    assert pool.prune(keep=lambda _: False) == []
    slot.release()
    assert pool.prune(keep=lambda _: False) == ["busy"]


def test_contents_that_no_change_needs_go_when_the_run_has_ended(project):
    write_files(project.folder, {"a": "original"})
    project.record(*(lambda copy, text=text: write_files(copy, {"a": text}) for text in ("draft", "final")))
    project.store.of_run("never-saved").blobs.add_bytes(b"half")
    pool, blobs = pool_of(project), project.store.of_run("run").blobs.folder
    pool.prune(keep=lambda _: True)
    assert b"draft" in contents(blobs)
    pool.prune(keep=lambda _: False)
    assert (kept(project), sorted(contents(blobs))) == (["run"], [b"final", b"original"])
    project.apply()
    project.undo()
    assert contents(project.folder) == [b"original"]


def test_each_run_adds_only_its_change_to_the_home(project):
    write_files(project.folder, {"large": "x" * SIZE, "report": ""})
    sizes = []
    for number in range(6):
        project.record(lambda copy, text=str(number): write_files(copy, {"report": text}), key=f"r{number}")
        project.apply(f"r{number}")
        sizes.append(sum(map(len, contents(project.home))))
    assert sizes[-1] - sizes[0] < SIZE / 10


async def test_a_change_too_large_to_keep_is_applied_with_its_follow_up_and_the_trace_says_so(tmp_path):
    bench = Bench(tmp_path)
    bench.services.limits = Limits(changes_size=SIZE // 2)
    with ScriptedModel([call("write_file", path="large", content="x\n" * SIZE), say("done")]) as model:
        bench.use_model(model)
        outcome = await bench.run(goal="Write it.", on_success=[shell("echo more >> large")])
    await bench.services.close()
    assert outcome.ending == "succeeded", outcome.message
    assert bench.lines("large") == ["x"] * SIZE + ["more"]
    assert "limits.changes_size, so it cannot be shown or undone" in bench.recorded()
    store = bench.executor.workspaces.store
    assert bench.executor.workspaces.prune(keep=lambda _: False) == []
    assert store.of_run("k1").size() < SIZE / 10
    assert store.of_run("k1").work().summary[0].path == "large"
