"""Each limit gives a quick refusal that names it, in a daemon whose memory is capped."""

import gzip
import resource
import socket
import sqlite3
from contextlib import closing, suppress
from itertools import repeat

import pytest

from tests.support.daemon import Daemon, eventually
from tests.support.http_server import HttpServer, Response

MB = 1024 * 1024
LOG = [{"kind": "log", "text": "ok"}]
PLAIN = {"name": "plain", "source": {"kind": "webhook", "auth": "none"}, "actions": LOG}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (600 * MB, 600 * MB))


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("limits"))
    daemon.start(PLAIN, env={"REACTOR_LIMITS__BODY_TIME": "3s"}, preexec_fn=cap_memory)
    yield daemon
    assert daemon.wait(daemon.fire("plain"))["status"] == "succeeded"
    daemon.kill()
    assert "Traceback" not in daemon.log


def answer_to(daemon, start, endless=b""):
    with socket.create_connection(("127.0.0.1", daemon.port)) as connection:
        connection.sendall(b"POST /hooks/plain HTTP/1.1\r\n" + start)
        connection.settimeout(30)
        with suppress(ConnectionError):
            for _ in range(1000 if endless else 0):
                connection.sendall(endless)
                with suppress(BlockingIOError):
                    connection.settimeout(0)
                    return connection.recv(4096)
                connection.settimeout(30)
        return connection.recv(4096)


def test_a_body_declared_too_large_is_refused_before_it_is_sent(capped):
    assert b" 413 " in answer_to(capped, b"Content-Length: 999999999999\r\n\r\n")


def test_an_endless_body_is_refused(capped):
    chunk = b"%x\r\n%b\r\n" % (MB, b"x" * MB)
    assert b" 413 " in answer_to(capped, b"Transfer-Encoding: chunked\r\n\r\n", chunk)


def test_endless_headers_are_refused(capped):
    assert b" 431 " in answer_to(capped, b"X-Long: ", b"x" * 50_000)


@pytest.mark.parametrize("start", [b"Host: loc", b"Content-Length: 10\r\n\r\nabc"])
def test_a_slow_sender_is_cut_off(capped, start):
    assert b"limits.body_time" in answer_to(capped, start)


def test_a_compressed_bomb_and_deep_json_are_refused(capped):
    bomb = capped.hook("plain", gzip.compress(bytes(200 * MB), 1), {"Content-Encoding": "gzip"})
    deep = capped.hook("plain", "[" * 100_000 + "]" * 100_000, {"Content-Type": "application/json"})
    assert (bomb.status, deep.status) == (413, 413)
    assert "limits.body_size" in bomb.json["error"] and "limits.json_depth" in deep.json["error"]


def test_a_body_just_under_each_limit_runs(capped):
    for body in ({"text": "x" * (24 * MB)}, "[" * 199 + "]" * 199):
        assert capped.wait(capped.fire("plain", body))["status"] == "succeeded"


def test_an_alias_bomb_is_refused(capped):
    levels = [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 10)}]" for n in range(12)]
    refusal = capped.request("POST", "/api/rules", "\n".join([*levels, "rules: *a11"]))
    assert refusal.status == 400 and "limits.rule_file_size" in refusal.json["error"]


@pytest.mark.parametrize(
    ("action", "limit"),
    [
        ({"kind": "shell", "run": "yes"}, "limits.body_size"),
        (
            {
                "kind": "log",
                "text": "{% for a in range(99999) %}{% for b in range(99999) %}x{% endfor %}{% endfor %}",
            },
            "template",
        ),
        ({"kind": "log", "text": "{{ 'x' * 10**10 }}"}, "template"),
    ],
)
def test_endless_work_fails_and_is_not_retried(capped, action, limit):
    capped.api("POST", "rules", {"name": "endless", "source": {"kind": "webhook"}, "actions": [action]})
    run = capped.wait(capped.fire("endless"))
    assert (run["status"], run["attempts"]) == ("failed", 1) and limit in run["message"]


def test_endless_readings_are_failed_reads(capped):
    with HttpServer(Response(body=repeat(b"x" * MB))) as site:
        for source in ({"kind": "http-poll", "url": site.url}, {"kind": "command", "run": "yes"}):
            capped.api("POST", "rules", {"name": source["kind"], "source": source, "actions": LOG})
        for name in ("http-poll", "command"):
            error = eventually(lambda name=name: capped.api("GET", f"rules/{name}")["health"]["error"])
            assert "limits.body_size" in error and capped.runs(name) == []


@pytest.mark.parametrize(("limit", "value"), [("waiting_runs", "3"), ("waiting_size", "2500")])
def test_a_full_queue_gives_429_for_its_rule_alone_and_takes_the_delivery_later(daemon, limit, value):
    held = {"kind": "shell", "run": "while [ ! -e go ]; do sleep 0.02; done"}
    daemon.start(
        [PLAIN, {**PLAIN, "name": "slow", "actions": [held]}], env={f"REACTOR_LIMITS__{limit}": value}
    )
    replies = [daemon.hook("slow", {"pad": "x" * 800}, {"Idempotency-Key": str(n)}) for n in range(4)]
    assert [reply.status for reply in replies] == [202, 202, 202, 429]
    assert f"limits.{limit}" in replies[3].json["error"] and "retry-after" in replies[3].headers
    daemon.wait(daemon.fire("plain"), "succeeded")
    (daemon.rules / "go").touch()
    daemon.wait_runs("slow", 3)
    daemon.fire("slow", {}, {"Idempotency-Key": "3"})


def test_state_by_key_is_bounded(daemon):
    rule = {**PLAIN, "key": "$.k", "conditions": {"field": "$.v", "op": "changed"}}
    daemon.start(rule, env={"REACTOR_LIMITS__KEYS": "2"})
    for key in "abac":
        daemon.hook("plain", {"k": key, "v": 0})
    assert [len(daemon.hook("plain", {"k": key, "v": 1}).json["runs"]) for key in "acb"] == [1, 1, 0]


def test_history_stays_in_its_size_and_keeps_what_still_matters(daemon):
    rule = {**PLAIN, "conditions": {"field": "$.match", "op": "exists"}}
    daemon.start(
        [rule, {**PLAIN, "name": "risky", "risk": "high"}], env={"REACTOR_LIMITS__HISTORY_SIZE": "2MiB"}
    )
    waiting, matched = (
        daemon.fire("risky", {"n": 1}),
        daemon.fire("plain", {"match": 1}, {"Idempotency-Key": "k"}),
    )

    def flood(**keys):
        for _ in range(80):
            daemon.hook("plain", {"pad": "x" * 100_000, **keys})
        with closing(sqlite3.connect(daemon.home / "reactor.db")) as database:
            eventually(
                lambda: database.execute("SELECT sum(length(payload)) FROM events").fetchall()[0][0] < 2 * MB
            )

    flood()
    assert daemon.run(matched)["event"]["payload"] == {"match": 1}
    flood(match=2)
    assert daemon.run(matched)["event"] is None
    assert daemon.run(waiting)["event"]["payload"] == {"n": 1}
    assert daemon.hook("plain", {"match": 1}, {"Idempotency-Key": "k"}).status == 200


def test_old_runs_go_but_each_rule_s_last_ones_stay(daemon):
    settings = {"REACTOR_LIMITS__HISTORY_TIME": "1s", "REACTOR_MAX_RUN_HISTORY": "3"}
    daemon.start([PLAIN, {**PLAIN, "name": "rare"}], env=settings)
    rare, runs = daemon.fire("rare"), [daemon.fire("plain") for _ in range(10)]
    eventually(lambda: [run["id"] for run in daemon.runs()] == [rare, *runs[-3:]])
    assert daemon.run(rare)["trace"]
    assert daemon.restart().fire("plain") == "run-12"
