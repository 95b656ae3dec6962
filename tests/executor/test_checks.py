import os
import time
from typing import Literal

import pytest

from executor.checks.base import CHECKS, Check
from executor.outcome import Ending
from tests.support.bench import log, resumed, shell
from tests.support.http_server import Response


def exists(path):
    return {"kind": "file-exists", "path": path}


def changed(path):
    return {"kind": "file-changed", "path": path}


def contains(path, text=None, **keys):
    return {"kind": "file-contains", "path": path, "text": text, **keys}


async def passes(bench, check, payload=None, meta=None, work="true", **keys):
    outcome = await bench.run(payload, meta, actions=shell(work), verify=check, **keys)
    assert bench.host.steps[-1].kind == "check"
    assert (outcome.ending is Ending.SUCCEEDED) is bench.host.steps[-1].ok
    return bench.host.steps[-1].ok


async def test_every_check_runs_and_is_traced(bench):
    verify = [exists("missing"), exists("."), {"kind": "command", "run": "echo 2 tests failed; exit 1"}]
    outcome = await bench.run(actions=log("done"), verify=verify)
    assert [step.ok for step in bench.host.steps_of("check")] == [False, True, False]
    assert bench.host.verifications == 1
    assert (outcome.failure, outcome.summary) == ("repairable", "done")
    assert outcome.message.startswith("2 checks failed: missing does not exist\n")
    assert outcome.message.endswith("exited with 1\n2 tests failed")


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        ("true", False),
        ("cat old > /dev/null; chmod 600 old; ln old link", False),
        ("rm old", False),
        ("printf two > old", True),
        ("printf one > old", True),
        ("printf two > new; touch -t 200101010000 new; mv new old", True),
    ],
)
async def test_file_changed_tells_a_write_in_the_run_from_one_just_before(bench, work, expected):
    (bench.workspace / "old").write_text("one")
    assert await passes(bench, changed("old"), work=work) is expected


async def test_a_new_file_has_changed_even_with_an_old_time(bench):
    assert await passes(bench, changed("a/new"), work="mkdir a; touch -t 200101010000 a/new")


async def test_a_file_from_the_future_has_not_changed(bench):
    (bench.workspace / "old").touch()
    os.utime(bench.workspace / "old", (0, time.time() + 86400))
    assert not await passes(bench, changed("old"))


async def test_file_changed_sees_a_write_where_times_are_whole_seconds(bench):
    (bench.workspace / "old").write_text("one")
    os.utime(bench.workspace / "old", (0, int(time.time()) - 1))
    work = "printf two > old; touch -t $(date +%Y%m%d%H%M.%S) old"
    assert await passes(bench, changed("old"), work=work)


async def test_a_write_in_an_earlier_attempt_of_the_run_counts(bench):
    work = shell("test -e report || { touch report; exit 75; }")
    request = bench.request(actions=work, verify=changed("report"))
    await bench.execute(request)
    after_a_crash = resumed(request, bench.host.saved[0])
    assert (await bench.execute(after_a_crash)).ending is Ending.SUCCEEDED


async def test_what_another_run_wrote_before_a_manual_retry_does_not_count(bench):
    request = bench.request(actions=shell("test -e report"), verify=changed("report"))
    failed = await bench.execute(request)
    (bench.workspace / "report").touch()
    assert "was not written" in (await bench.execute(resumed(request, failed.checkpoint))).message


@pytest.mark.parametrize(("work", "expected"), [("echo old", False), ("echo x > old; echo old", True)])
async def test_file_changed_takes_a_path_that_an_action_gave(bench, work, expected):
    (bench.workspace / "old").touch()
    assert await passes(bench, changed("{{ steps[0].output }}"), work=work) is expected


@pytest.mark.parametrize("saved", [b"version: 1.10\nok\n", b"\xef\xbb\xbfversion: 1.10\r\nok\r\n"])
async def test_file_contains_reads_a_file_however_it_was_saved(bench, saved):
    (bench.workspace / "f").write_bytes(saved)
    assert await passes(bench, contains("f", "{{ payload }}\nok"), "1.10")
    assert await passes(bench, contains("f", matches=r"^version: [\d.]+$"))
    assert not await passes(bench, contains("f", "{{ payload }}"), "1.*")
    assert not await passes(bench, contains("f", matches="^1"))


@pytest.mark.parametrize(
    ("work", "words"),
    [
        ("true", "does not exist"),
        ("mkfifo f", "not a regular file"),
        ("mkdir f", "cannot be read"),
        ("ln -s f f", "cannot be read"),
        ("head -c 27000000 /dev/zero > f", "limits.body_size"),
    ],
)
async def test_file_contains_fails_on_what_it_cannot_read(bench, work, words):
    assert not await passes(bench, contains("f", "x"), work=work)
    assert words in bench.host.steps[-1].text


@pytest.mark.parametrize("check", [exists("{{ payload }}"), contains("f", "{{ payload }}")])
async def test_an_empty_value_passes_no_check(bench, check):
    assert not await passes(bench, check, "", work="touch f")


async def test_event_text_cannot_lead_a_check_out_of_its_folder(bench):
    for path in ("private", "out/report", "work/report"):
        (bench.root / path).parent.mkdir(exist_ok=True)
        (bench.root / path).touch()
    bench.set_env(OUT=bench.root / "out")
    assert await passes(bench, exists("{{ payload }}"), "report")
    assert await passes(bench, exists("../private"))
    assert await passes(bench, exists("{{ env.OUT }}/{{ payload }}"), "report")
    watched = {"path": str(bench.root / "out" / "report"), "change": "created"}
    assert await passes(bench, exists("{{ meta.path }}"), meta=watched)
    for path, text in [
        ("{{ payload }}", "../private"),
        ("{{ payload }}", str(bench.root / "private")),
        ("{{ env.OUT }}/{{ payload }}", "../private"),
        ("{{ payload }}", "report\0"),
    ]:
        assert not await passes(bench, exists(path), text)


@pytest.mark.parametrize("check", [exists("link"), changed("link"), contains("link", "TOKEN")])
async def test_a_symlink_cannot_lead_a_check_out_of_the_sandbox(sandboxed, check):
    sandboxed.set_env(TOKEN="a-secret-value")
    work = f"ln -s {sandboxed.services.home / '.env'} link"
    assert not await passes(sandboxed, check, work=work, confined=True)
    assert "leads outside the sandbox" in sandboxed.host.steps[-1].text


async def test_an_agents_rule_runs_all_its_commands_in_the_sandbox(sandboxed):
    work = "touch ../from-action inside; true"
    check = {"kind": "command", "run": "touch ../from-check; test -e inside"}
    assert await passes(sandboxed, check, work=work, confined=True, agent={"sandbox": "off"})
    assert list(sandboxed.root.glob("from-*")) == []


STATUS_OK = {"field": "$.status", "op": "eq", "value": "ok"}


@pytest.mark.parametrize(
    ("reply", "conditions", "expected"),
    [
        (Response(204), [], True),
        (Response(503), [], False),
        (Response(hang_up=True), [], False),
        (Response(json={"status": "ok"}), [STATUS_OK], True),
        (Response(json={"status": "down"}), [STATUS_OK], False),
        (Response(500, json={"status": "ok"}), [STATUS_OK], False),
        (Response(404), [{"meta": "$.status", "op": "eq", "value": 404}], True),
        (Response(503), [{"meta": "$.ok", "op": "eq", "value": False}], True),
        (Response(500), [{"meta": "$.elapsed", "op": "lt", "value": 60}], False),
        (Response(body="all well"), [{"field": "$", "op": "contains", "value": "well"}], True),
        (Response(json={"status": "v2"}), [{"any": [STATUS_OK | {"value": "{{ payload }}"}]}], True),
        (Response(json={"status": "v1"}), [STATUS_OK | {"value": "{{ payload }}"}], False),
    ],
)
async def test_http_needs_a_good_reply_and_its_conditions(bench, server, reply, conditions, expected):
    server.script(reply)
    assert (
        await passes(bench, {"kind": "http", "url": server.url, "conditions": conditions}, "v2") is expected
    )


async def test_a_failed_http_check_says_what_it_saw(bench, server):
    server.script(Response(json={"status": "down"}))
    outcome = await bench.run(
        actions=log("x"), verify={"kind": "http", "url": server.url, "conditions": STATUS_OK}
    )
    assert '"down"' in outcome.message


@pytest.mark.parametrize(("wait", "passed", "requests"), [("0.01", True, 2), ("3600", False, 1)])
async def test_an_http_check_waits_as_the_server_asks(bench, server, wait, passed, requests):
    server.script(Response(503, headers={"Retry-After": wait}), Response())
    assert await passes(bench, {"kind": "http", "url": server.url}) is passed
    assert len(server.requests) == requests and "to wait" in bench.host.steps[-1].text


class Flawed(Check):
    kind: Literal["flawed"] = "flawed"
    where: str

    async def prepare(self, context):
        return 1 / (self.where != "prepare")

    async def run(self, context, before):
        return before / (self.where != "run")


@pytest.fixture(autouse=True)
def plugin(register):
    register(CHECKS, "flawed", Flawed)


@pytest.mark.parametrize("where", ["prepare", "run", "its result"])
async def test_a_check_that_crashes_has_failed(bench, where):
    assert not await passes(bench, {"kind": "flawed", "where": where})


async def test_a_check_that_times_out_is_not_retried(bench):
    outcome = await bench.run(
        actions=log("x"), verify={"kind": "command", "run": "sleep 60", "timeout": 0.05}
    )
    assert outcome.failure == "repairable"
    assert "timed out" in outcome.message
