"""Resuming, follow-ups, and what is recorded."""

import asyncio
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs

from executor.excerpt import bounded, excerpt
from executor.outcome import Checkpoint, Ending, FailureInfo
from reactor_core.environment import Environment
from reactor_core.errors import FailureClass, StorageError
from tests.support.bench import Bench, log, resumed, shell
from tests.support.host import RecordingHost
from tests.support.http_server import Response

SECRET = "s3cr3t-value-0123456789"
UNTIL_READY = shell("test -e ready || exit 75")


def mark(name):
    return shell(f"echo {name} >> ran")


async def test_a_retry_starts_at_the_first_unfinished_action_and_sees_earlier_outputs(bench):
    actions = [
        shell("echo a >> ran; echo '[5]'"),
        UNTIL_READY,
        log("{{ steps[0].output[0] }} {{ run.attempt }}"),
    ]
    request = bench.request(actions=actions)
    failed = await bench.execute(request)
    (bench.workspace / "ready").touch()
    outcome = await bench.execute(resumed(request, failed.checkpoint))
    assert (outcome.summary, bench.lines("ran")) == ("5 2", ["a"])
    assert outcome.checkpoint.started == failed.checkpoint.started


async def test_each_action_is_saved_before_the_next_thing_starts_and_the_last_is_not(bench):
    seen = []

    async def save(checkpoint):
        seen.append((list(checkpoint.finished), bench.lines("ran")))

    bench.host.save = save
    verify = {"kind": "command", "run": "echo check >> ran"}
    outcome = await bench.run(actions=[mark("a"), mark("b")], verify=verify, on_success=mark("c"))
    assert seen == [
        (["actions.0"], ["a"]),
        (["actions.0", "actions.1"], ["a", "b"]),
        (["actions.0", "actions.1", "verify"], ["a", "b", "check"]),
    ]
    assert "on_success.0" in outcome.checkpoint.finished


async def test_an_edited_action_runs_again_and_an_unchanged_one_does_not(bench):
    failed = await bench.run(actions=[mark("a"), mark("b"), shell("false")])
    await bench.execute(
        resumed(bench.request(actions=[mark("new"), mark("b"), mark("c")]), failed.checkpoint)
    )
    assert bench.lines("ran") == ["a", "b", "new", "c"]


async def test_a_full_disk_stops_the_run_without_forgetting_what_was_done(bench):
    async def save(_checkpoint):
        raise StorageError("the disk is full")

    bench.host.save = save
    outcome = await bench.run(actions=[mark("a"), mark("b")], last_attempt=False)
    assert (outcome.failure, list(outcome.checkpoint.finished)) == ("transient", ["actions.0"])
    assert bench.lines("ran") == ["a"]


async def test_on_failure_waits_for_the_last_attempt_of_a_transient_failure(bench):
    text = (
        "{{ run.id }} {{ run.status }} {{ run.failure }} {{ run.attempt }} {{ run.summary }}: {{ run.error }}"
    )
    on_failure = shell(f'echo "{text}" >> told')
    request = bench.request(actions=[log("began"), UNTIL_READY], on_failure=on_failure, last_attempt=False)
    first = await bench.execute(request)
    assert bench.lines("told") == []
    await bench.execute(resumed(request, first.checkpoint, last_attempt=True))
    assert bench.lines("told") == [
        "run-1 failed transient 2 began: actions.1 (shell): the command exited with 75"
    ]


async def test_on_failure_runs_at_once_when_no_retry_can_help(bench):
    await bench.run(
        actions=shell("false"), on_failure=mark("told"), on_success=mark("no"), last_attempt=False
    )
    assert bench.lines("ran") == ["told"]


async def test_a_failing_on_failure_is_traced_and_does_not_hide_the_first_failure(bench):
    outcome = await bench.run(actions=shell("exit 3"), on_failure=shell("exit 75"))
    assert (outcome.failure, outcome.message) == (
        "repairable",
        "actions.0 (shell): the command exited with 3",
    )
    assert [(step.data["position"], step.ok) for step in bench.host.steps] == [
        ("actions.0", False),
        ("on_failure.0", False),
    ]


async def test_a_restart_during_on_failure_finishes_only_that_with_the_same_keys(bench):
    tell = shell("echo {{ steps[0].output }} {{ run.summary }} $REACTOR_IDEMPOTENCY_KEY >> told")
    request = bench.request(
        actions=shell("echo work >> ran; echo out"),
        verify={"kind": "file-exists", "path": "missing"},
        on_failure=[mark("first"), tell],
    )
    first = await bench.execute(request)
    again = await bench.execute(resumed(request, bench.host.saved[-1]))
    assert again == first
    assert bench.lines("ran") == ["work", "first"]
    assert bench.lines("told") == ["out out run-1-1-on_failure.1"] * 2


async def test_a_manual_retry_that_fails_again_is_reported_again_under_a_new_key(bench):
    request = bench.request(
        actions=[mark("a"), shell("false")], on_failure=shell("echo $REACTOR_IDEMPOTENCY_KEY >> told")
    )
    await bench.execute(resumed(request, (await bench.execute(request)).checkpoint))
    assert bench.lines("ran") == ["a"]
    assert len(set(bench.lines("told"))) == 2


async def test_a_failing_on_success_fails_the_run_and_a_retry_resumes_at_it(bench):
    request = bench.request(
        actions=[shell("echo work >> ran; touch report"), log("the summary")],
        verify={"kind": "file-exists", "path": "report"},
        on_success=[shell("rm report"), UNTIL_READY, shell("echo {{ run.status }} {{ run.summary }} >> ran")],
        on_failure=mark("told"),
    )
    failed = await bench.execute(request)
    assert failed.ending is Ending.FAILED
    assert failed.message.startswith("on_success.1 (shell)")
    (bench.workspace / "ready").touch()
    outcome = await bench.execute(resumed(request, failed.checkpoint))
    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "the summary")
    assert bench.lines("ran") == ["work", "told", "succeeded the summary"]


async def test_checks_that_passed_run_again_if_the_work_did(bench):
    keys = {"verify": {"kind": "file-exists", "path": "report"}, "on_success": UNTIL_READY}
    failed = await bench.run(actions=shell("touch report"), **keys)
    outcome = await bench.execute(
        resumed(bench.request(actions=shell("rm report"), **keys), failed.checkpoint)
    )
    assert "report does not exist" in outcome.message
    assert "verify" not in bench.host.saved[-1].finished


async def test_after_a_failed_check_a_retry_does_the_work_again_under_new_keys(bench):
    work = shell("echo $REACTOR_IDEMPOTENCY_KEY >> ran; test ! -e busy || exit 75")
    request = bench.request(actions=work, verify={"kind": "command", "run": "exit 75"}, on_success=mark("no"))
    for busy in (False, True, False, False):
        (bench.workspace / "busy").touch() if busy else (bench.workspace / "busy").unlink(missing_ok=True)
        failed = await bench.execute(request)
        assert failed.failure == ("transient" if busy else "repairable")
        request = resumed(request, failed.checkpoint)
    assert bench.lines("ran") == ["k1-actions.0", "k1-2-actions.0", "k1-2-actions.0", "k1-3-actions.0"]


@pytest.mark.parametrize(("clearing", "told"), [(False, ["the daemon died"]), (True, [])])
async def test_a_failure_that_the_daemon_declares_runs_only_on_failure(bench, clearing, told):
    outcome = await bench.run(
        actions=mark("no"),
        on_failure=shell("echo {{ run.error }} >> ran"),
        clearing=clearing,
        checkpoint=Checkpoint(problem=FailureInfo(FailureClass.TRANSIENT, "the daemon died")),
    )
    assert (outcome.failure, outcome.checkpoint.problem, bench.lines("ran")) == ("transient", None, told)


async def test_clearing_runs_only_on_clear(bench):
    outcome = await bench.run(
        clearing=True,
        goal="needs a model",
        agent={"sandbox": "off"},
        requires={"programs": "no-such-program"},
        verify={"kind": "file-exists", "path": "missing"},
        on_success=mark("no"),
        on_clear=[mark("cleared"), log("it is back")],
    )
    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "it is back")
    assert bench.lines("ran") == ["cleared"]


async def test_cancelling_stops_the_command_and_runs_no_follow_up(bench):
    running = asyncio.create_task(
        bench.run(actions=shell("echo $$ > p; mv p pid; exec sleep 60"), on_failure=mark("no"))
    )
    while not bench.lines("pid"):
        await asyncio.sleep(0.01)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not psutil.pid_exists(int(bench.lines("pid")[0]))
    assert bench.lines("ran") == []


async def test_an_env_value_is_used_and_recorded_nowhere(bench, server):
    bench.set_env(TOKEN=SECRET)
    server.script(lambda request: Response(json={"echo": request.headers["x-token"]}))
    hook = {"kind": "webhook", "url": server.url, "headers": {"X-Token": "{{ env.TOKEN }}"}}
    request = bench.request(
        actions=[shell("echo {{ env.TOKEN }}; echo {{ env.TOKEN }} >&2"), log("{{ steps[0].output }}"), hook],
        verify=[
            {"kind": "command", "run": "echo {{ env.TOKEN }}; false"},
            {"kind": "file-changed", "path": "{{ env.TOKEN }}"},
            hook | {"kind": "http", "conditions": {"field": "$.echo", "op": "eq", "value": "x"}},
        ],
        on_failure=[log("{{ run.error }}"), shell("echo {{ env.TOKEN }}; false")],
    )
    with capture_logs() as lines:
        outcome = await bench.execute(request)
    assert server.requests[0].headers["x-token"] == SECRET
    assert "3 checks failed" in outcome.message
    assert SECRET[:8] not in bench.recorded(outcome, lines, bench.executor.preview(request))


async def test_huge_output_reaches_the_next_action_whole_and_is_recorded_short(bench, server):
    big = shell([sys.executable, "-c", "print('x' * 3_000_000)"])
    send = {"kind": "webhook", "url": server.url, "json": ["{{ steps[0].output }}"]}
    outcome = await bench.run(actions=[big, send, log("{{ steps[0].output }}")])
    assert len(server.requests[0].json[0]) == 3_000_000
    assert len(bench.recorded(outcome)) < 60_000


@pytest.mark.parametrize("first", ["echo {{ env.TOKEN }}", "head -c 300000 /dev/zero | tr '\\0' x"])
async def test_a_resumed_run_refuses_an_output_that_it_could_not_store_whole(bench, server, first):
    bench.set_env(TOKEN=SECRET)
    send = {"kind": "webhook", "url": server.url, "json": ["{{ steps[0].output }}"]}
    request = bench.request(actions=[shell(first), UNTIL_READY, send])
    failed = await bench.execute(request)
    (bench.workspace / "ready").touch()
    outcome = await bench.execute(resumed(request, failed.checkpoint))
    assert "output was not stored" in outcome.message
    assert server.requests == []


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(st.integers(0, 9000), min_size=1, max_size=6), st.sampled_from([40, 2000, 16000]))
def test_no_cut_leaves_part_of_a_secret(gaps, limit):
    environment = Environment(Path(tempfile.gettempdir()) / "no-such-home")
    environment.protect("Z" * 40)
    text = ("Z" * 40).join("." * gap for gap in gaps)
    for kept in (excerpt(text, environment, limit), str(bounded({"a": [text, text]}, environment, limit))):
        assert "Z" not in kept
        assert len(kept) < limit + 100


class Crash(BaseException):
    pass


class CrashingHost(RecordingHost):
    """Dies in place of its nth save or step."""

    def __init__(self, lives):
        super().__init__()
        self.lives = lives

    def step(self, step):
        self._age()
        super().step(step)

    async def save(self, checkpoint):
        self._age()
        await super().save(checkpoint)

    def _age(self):
        self.lives -= 1
        if self.lives == 0:
            raise Crash


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(crashes=st.lists(st.integers(1, 12), max_size=5), fails=st.booleans())
def test_whenever_the_daemon_dies_no_saved_action_repeats_and_the_result_is_the_same(crashes, fails):
    async def scenario(bench):
        request = bench.request(
            workflows={"w": [log("actions.1.0"), log("actions.1.1")]},
            actions=[log("actions.0"), {"kind": "workflow", "name": "w"}],
            on_success=[log("on_success.0"), log("{{ payload.missing }}" if fails else "on_success.1")],
            on_failure=[log("on_failure.0"), log("on_failure.1")],
        )
        done = []
        for lives in [*crashes, -1]:
            host, outcome = CrashingHost(lives), None
            with capture_logs() as lines, suppress(Crash):
                outcome = await bench.executor.execute(request, host)
            ran = [line["text"] for line in lines]
            assert not set(ran) & set(request.checkpoint.finished)
            done += ran
            if outcome:
                return outcome, list(dict.fromkeys(done))
            request = resumed(request, [request.checkpoint, *host.saved][-1])
        raise AssertionError("the last host never dies")

    with tempfile.TemporaryDirectory() as folder:
        outcome, done = asyncio.run(scenario(Bench(Path(folder))))
    last = ["on_failure.0", "on_failure.1"] if fails else ["on_success.1"]
    assert done == ["actions.0", "actions.1.0", "actions.1.1", "on_success.0", *last]
    assert (outcome.ending, outcome.summary) == ("failed" if fails else "succeeded", last[-1])
