"""The daemon inside a host program's own event loop."""

import asyncio
import gc
import logging
import signal
import sqlite3
import sys
from contextlib import closing
from datetime import date
from typing import Literal

import anyio
import pytest
import structlog

from executor.actions.base import ACTIONS
from executor.checks.base import CHECKS
from reactor import Action, Check, Conflict, InvalidInput, NotFound, Reactor, Reading, Source, register
from sources.base import SOURCES
from tests.support.daemon import Daemon
from tests.support.model import ScriptedModel, call, say

ECHO = {
    "name": "echo",
    "source": {"kind": "webhook"},
    "actions": [{"kind": "log", "text": "{{ payload.n }}"}],
}
SLOW = {**ECHO, "actions": [{"kind": "shell", "run": "test -e again || { touch again; sleep 600; }"}]}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REACTOR_HOME", str(tmp_path / "home"))


@pytest.fixture
def own_kinds(monkeypatch):
    """What a test registers is gone after it."""
    for registry in (ACTIONS, CHECKS, SOURCES):
        monkeypatch.setattr(registry, "_loaded", dict(registry._loaded))


def cancelled_task():
    (task := asyncio.create_task(asyncio.sleep(3600))).cancel()
    return task


async def begin_slow_run(app, folder):
    await app.define(SLOW)
    (run,) = (await app.emit("echo", {})).runs
    while not (folder / "again").exists():
        await asyncio.sleep(0.01)
    return run


async def test_an_event_is_on_disk_when_emit_returns_and_its_id_counts_across_restarts(tmp_path):
    async with Reactor() as app:
        await app.define(ECHO)
        first = await app.emit("echo", {"n": date(2027, 1, 2)}, meta={"from": "host"}, id="a")
        with closing(sqlite3.connect(tmp_path / "home/reactor.db")) as database:
            assert database.execute("SELECT count(*) FROM events").fetchone() == (1,)
        assert (await app.wait(first.runs[0])).summary == "2027-01-02"
        assert (await app.trace(first.runs[0]))["event"]["meta"]["from"] == "host"
    async with Reactor() as app:
        again = await app.emit("echo", {"n": 2}, id="a")
        assert (again.event_id, again.runs, again.duplicate) == (first.event_id, (), True)
        assert [run.id for run in await app.history("echo")] == list(first.runs)


async def test_each_of_many_callers_at_once_gets_its_own_run():
    async def summary(app, n):
        payload = {"n": n}
        (run,) = (await app.emit("echo", payload)).runs
        payload["n"] = "changed afterwards"
        return (await app.wait(run)).summary

    async with Reactor() as app:
        await app.define(ECHO)
        assert await asyncio.gather(*(summary(app, n) for n in range(200))) == list(map(str, range(200)))


async def test_timers_start_runs_in_a_plain_asyncio_host():
    async with Reactor() as app:
        await app.define({**ECHO, "guards": {"debounce": "50ms"}})
        (run,) = (await app.emit("echo", {"n": 1})).runs
        assert (await app.wait(run)).status == "succeeded"


async def test_rules_and_runs_are_steered_as_from_the_command_line(tmp_path):
    (file := tmp_path / "risky.yaml").write_text(
        "\ufeffname: risky\r\nrisk: high\r\nsource: {kind: webhook}\r\nactions: [{kind: log, text: go}]\r\n"
    )
    async with Reactor() as app:
        assert [rule.name for rule in await app.define(file)] == ["risky"]
        run = await app.run("risky")
        assert (await app.reject(run.id, "not today")).reason == "rejected"
        assert (await app.retry(run.id)).status == "awaiting-approval"
        assert (await app.cancel(run.id)).status == "cancelled"
        assert [each.id for each in await app.history(status="cancelled")] == [run.id]
        assert (await app.pause("risky")).state == (await app.status("risky"))["state"] == "paused"
        assert (await app.emit("risky", {})).runs == ()
        assert (await app.resume("risky")).state == "active"
        await app.remove("risky")
        assert await app.rules() == []


async def test_bad_input_is_refused_with_its_cause_and_the_daemon_goes_on():
    with pytest.raises(InvalidInput, match='did you mean "port"'):
        Reactor(prot=1)
    with pytest.raises(NotFound, match="no rule file"):
        async with Reactor("missing.yaml"):
            pass
    with pytest.raises(Conflict, match="has not started"):
        await Reactor().rules()
    async with Reactor(limits={"body_size": 1000}) as app:
        await app.define(ECHO)
        refusals = {
            'did you mean "source"': app.define("name: x\nsorce: {kind: webhook}"),
            "cannot be stored as JSON": app.emit("echo", {"n": object()}),
            "limits.body_size": app.emit("echo", "x" * 2000),
            "no enabled rule": app.emit("nowhere", {}),
            "there is no run-99": app.wait("run-99"),
            'did you mean "succeeded"': app.wait("run-1", "success"),
            "at least 1": app.history(limit=0),
        }
        for cause, refused in refusals.items():
            with pytest.raises((InvalidInput, NotFound), match=cause):
                await refused
        assert (await app.wait((await app.run("echo", {"n": 1})).id)).status == "succeeded"
    with pytest.raises(Conflict, match="has stopped"):
        await app.rules()


async def test_the_host_keeps_its_signals_logging_collector_and_tasks():
    def process_state():
        handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
        logs = list(logging.root.handlers), logging.root.level, structlog.get_config()
        return (
            handlers,
            logs,
            gc.isenabled(),
            gc.get_threshold(),
            sys.getswitchinterval(),
        )

    before, tasks, frozen = process_state(), asyncio.all_tasks(), gc.get_freeze_count()
    async with Reactor(http=True, port=0) as app:
        await app.define(ECHO)
        await app.wait((await app.run("echo", {"n": 1})).id)
        assert process_state() == before
        assert gc.get_freeze_count() <= frozen
    assert asyncio.all_tasks() == tasks


async def test_a_second_opening_of_the_home_is_refused_and_does_not_lift_its_lock(tmp_path):
    outside = Daemon(tmp_path)
    async with Reactor(http=True, port=0) as app:
        with pytest.raises(Conflict, match="open already"):
            async with Reactor(home="./rules/../home"):
                pass
        await app.define(ECHO)
        listed = await asyncio.to_thread(outside.cli, "list")
        assert "echo" in listed.stdout, listed.stderr
        async with Reactor(home="another") as other:
            assert await other.rules() == []


class Abort(BaseException):
    pass


@pytest.mark.parametrize("kind", [ValueError, Abort])
async def test_the_hosts_exception_reaches_it_as_it_was_and_unfinished_work_resumes(kind, tmp_path):
    error = kind("the host's own")
    with pytest.raises(kind) as raised:
        async with Reactor(drain_time=0) as app:
            run = await begin_slow_run(app, tmp_path)
            waiting = asyncio.ensure_future(app.wait(run))
            await asyncio.sleep(0)
            raise error
    assert raised.value is error
    with pytest.raises(Conflict, match="has stopped"):
        await waiting
    async with Reactor() as app:
        resumed = await app.wait(run)
        assert (resumed.status, resumed.attempts) == ("succeeded", 2)


async def test_a_second_cancellation_ends_the_wait_for_running_work(tmp_path):
    began = asyncio.Event()

    async def host():
        async with Reactor(drain_time=600) as app:
            run = await begin_slow_run(app, tmp_path)
            began.set()
            await app.wait(run)

    task = asyncio.create_task(host())
    await began.wait()
    task.cancel()
    assert not (await asyncio.wait([task], timeout=0.1))[0]
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    async with Reactor() as app:
        assert (await app.wait("run-1")).status == "succeeded"


async def test_a_time_limit_of_asyncio_or_anyio_at_any_moment_leaves_the_home_free():
    for delay in (0, 0.002, 0.05):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(delay), Reactor():
                await asyncio.Event().wait()
        with anyio.move_on_after(delay) as scope:
            async with Reactor():
                await asyncio.Event().wait()
        assert scope.cancelled_caught


async def test_kinds_registered_in_code_work_and_an_action_may_call_back_during_the_stop(own_kinds):
    began, leaving, stopping = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @register
    class Once(Source):
        kind: Literal["once"] = "once"

        async def run(self, feed):
            feed.emit(Reading({"n": 5}))
            try:
                await anyio.sleep_forever()
            finally:
                if leaving.is_set():  # The stop begins by cancelling the sources.
                    stopping.set()

    @register
    class Relay(Action):
        kind: Literal["relay"] = "relay"

        async def run(self, context):
            began.set()
            await stopping.wait()
            await app.emit("echo", context.event.payload)

    class Nameless(Action):
        pass

    class Clash(Action):
        kind: Literal["shell"] = "shell"

    for wrong, cause in ((Nameless, "has no name"), (Clash, "exists already"), (print, "not a subclass")):
        with pytest.raises(InvalidInput, match=cause):
            register(wrong)
    async with Reactor() as app:
        await app.define([ECHO, {"name": "own", "source": {"kind": "once"}, "actions": [{"kind": "relay"}]}])
        await began.wait()
        await app.pause("own")
        leaving.set()
    async with app:
        assert (await app.wait("run-2")).summary == "5"


async def test_a_source_that_awaits_its_own_cancelled_task_is_reported_and_started_again(own_kinds):
    starts = asyncio.Queue()

    @register
    class Careless(Source):
        kind: Literal["careless"] = "careless"

        async def run(self, feed):
            starts.put_nowait(None)
            await cancelled_task()

    async with Reactor() as app, asyncio.timeout(30):
        await app.define({**ECHO, "source": {"kind": "careless"}})
        await starts.get()
        await starts.get()
        assert "CancelledError" in (await app.status("echo"))["health"]["error"]


@pytest.mark.parametrize("key", ["actions", "verify"])
async def test_an_action_or_a_check_that_awaits_its_own_cancelled_task_fails_only_its_run(own_kinds, key):
    @register
    class Careless(Action if key == "actions" else Check):
        kind: Literal["careless"] = "careless"

        async def run(self, *_):
            await cancelled_task()

    async with Reactor() as app:
        await app.define({**ECHO, key: [{"kind": "careless"}]})
        run = await app.wait(*(await app.emit("echo", {"n": 1})).runs)
    assert run.failure == "repairable" and "cancelled" in run.message


async def test_a_source_that_remembers_too_much_is_told_the_limit(own_kinds):
    refusal = asyncio.get_running_loop().create_future()

    @register
    class Hoarding(Source):
        kind: Literal["hoarding"] = "hoarding"

        async def run(self, feed):
            try:
                for number in range(10):
                    feed.remember("cursor", "x" * 1000)
                    feed.remember(f"page {number}", "x" * 1000)
                    await feed.stored()
            except Exception as error:
                refusal.set_result((len(feed.state), str(error)))

    async with Reactor(limits={"state_size": 4500}) as app:
        await app.define({**ECHO, "source": {"kind": "hoarding"}})
        kept, message = await asyncio.wait_for(refusal, 30)
    assert kept == 4 and "limits.state_size" in message


async def test_a_change_is_read_undone_and_applied_again(tmp_path):
    (project := tmp_path / "project").mkdir()
    script = [call("run_command", command=r"printf 'caf\351\n' > a.txt"), say("Done.")]
    with ScriptedModel(script) as model:
        async with Reactor(model="scripted", model_url=model.url) as app:
            await app.define(
                {"name": "edit", "source": ECHO["source"], "workspace": "project", "goal": "Work."}
            )
            run = await app.wait((await app.run("edit")).id)
            assert [(file.path, file.added) for file in run.changes] == [("a.txt", 1)]
            assert (await app.diff(run.id)).patch.endswith(b"+caf\xe9\n")
            assert (await app.undo(run.id)).change_state == "undone"
            assert list(project.iterdir()) == []
            assert (await app.apply(run.id)).change_state == "applied"
            assert (project / "a.txt").read_bytes() == b"caf\xe9\n"
            assert (await app.history())[0].changes is None
