"""Who gets in, and where secrets do not end up."""

import hashlib
import hmac
import json
import random
import socket

import pytest

from tests.support.daemon import Daemon
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, call, say

SECRET = "s3cr3t-value-for-tests"
RULES = """
    - {name: plain, source: {kind: webhook}, actions: &log [{kind: log, text: "{{ payload }}"}]}
    - {name: open, source: {kind: webhook, path: shared, auth: none}, actions: *log}
    - name: signed
      source: {kind: webhook, path: shared, auth: {kind: github, secret: "{{ env.HOOK_SECRET }}"}}
      actions: *log
    - {name: slack, source: {kind: webhook, auth: {kind: slack, secret: "{{ env.UNSET }}"}}, actions: *log}
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("access")).start(RULES, env={"HOOK_SECRET": SECRET})
    yield daemon
    daemon.kill()
    assert "Traceback" not in daemon.log


def signed(body):
    return {"X-Hub-Signature-256": "sha256=" + hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()}


def rules_of(served, reply):
    return sorted(served.run(run)["rule"] for run in reply.json["runs"])


@pytest.mark.parametrize(
    ("path", "token", "headers", "status"),
    [
        ("/api/rules", "owner", {}, 200),
        ("/api/rules", None, {}, 401),
        ("/api/rules", "webhook", {}, 401),
        ("/api/rules", None, {"Authorization": "Bearer é"}, 401),
        ("/api/events", "webhook", {}, 401),
        ("/api/openapi.json", None, {}, 401),
        ("/api/rules", "owner", {"Host": "rebound.example"}, 403),
        ("/api/rules", "owner", {"Origin": "http://127.0.0.1:1"}, 403),
        ("/api/rules", "owner", {"Origin": "null"}, 403),
        ("/healthz", None, {}, 200),
    ],
)
def test_the_api_checks_token_host_and_origin(served, path, token, headers, status):
    assert served.request("GET", path, None, headers, token).status == status


def test_an_agent_s_token_approves_nothing(served):
    assert served.request("POST", "/api/runs/run-1/approve", token="agent").status == 403


@pytest.mark.parametrize(
    ("path", "token", "headers", "body", "status"),
    [
        ("plain", "webhook", {}, b"{}", 202),
        ("plain", None, {}, b"{}", 401),
        ("plain", "owner", {}, b"{}", 401),
        ("nowhere", "webhook", {}, b"{}", 404),
        ("plain", "webhook", {"Content-Type": "application/json"}, b"{", 400),
        ("slack", None, {"X-Slack-Signature": "v0=é", "X-Slack-Request-Timestamp": "1"}, b"{}", 401),
        ("shared", None, {"Origin": "https://page.example"}, b"{}", 403),
    ],
)
def test_a_delivery_gets_the_answer_that_fits(served, path, token, headers, body, status):
    assert served.hook(path, body, headers, token).status == status


def test_rules_on_one_path_see_only_what_passed_their_own_auth(served):
    body = '{"n":  1.0, "e": "🙂"}'.encode()
    assert rules_of(served, served.hook("shared", body, signed(body), None)) == ["open", "signed"]
    assert rules_of(served, served.hook("shared", body + b" ", signed(body), None)) == ["open"]


def test_a_stranger_cannot_use_up_a_signed_sender_s_delivery_id(served):
    delivery = {"Idempotency-Key": "next"}
    served.hook("shared", b"[1]", delivery, None)
    assert rules_of(served, served.hook("shared", b"[2]", delivery | signed(b"[2]"), None)) == ["signed"]


def test_random_deliveries_never_give_a_server_error(served):
    chance = random.Random(7)
    names = [
        b"Content-Type",
        b"Content-Encoding",
        b"Idempotency-Key",
        b"Reactor-Depth",
        b"X-Hub-Signature-256",
    ]
    names += [b"ce-id", b"ce-specversion", b"ce-source", b"X-GitHub-Delivery", b"Authorization", b"Origin"]
    values = [
        b"application/json",
        b"application/x-www-form-urlencoded",
        b"application/cloudevents+json",
        b"gzip",
    ]
    values += [
        b"text/plain; charset=utf-16",
        b"text/plain; charset=x",
        b"\xff\xfe",
        b"-1",
        b"9" * 5000,
        b"1.0",
        b"",
    ]
    pieces = [
        b"{",
        b"}",
        b"[",
        b"]",
        b'"',
        b"\\ud800",
        b"payload=",
        b"%",
        b"\x00",
        b"\xff",
        b"1e999",
        b"NaN",
        b":",
    ]
    pieces += [
        b'{"id": {}, "specversion": 1}',
        b'{"type":"url_verification","challenge":[]}',
        b"[" * 199,
        b"]" * 199,
    ]
    statuses = set()
    for _ in range(600):
        body = b"".join(chance.choices(pieces, k=chance.randint(0, 3)))
        target = b"/hooks/" + chance.choice(
            [b"shared", b"shared?a=%ff&a&=", b"shared/", b"slack", b"%00", b"%ff"]
        )
        head = [b"%b: %b\r\n" % (name, chance.choice(values)) for name in chance.sample(names, 3)]
        with socket.create_connection(("127.0.0.1", served.port)) as connection:
            connection.sendall(
                b"POST %b HTTP/1.1\r\nContent-Length: %d\r\n%b\r\n%b"
                % (target, len(body), b"".join(head), body)
            )
            statuses.add(int(connection.makefile("rb").readline().split()[1]))
    assert {202, 400, 401, 404} <= statuses and max(statuses) < 500
    for run in served.runs("open"):
        assert served.run(run["id"])["event"]


def test_the_api_describes_itself(served):
    paths = served.api("GET", "openapi.json")["paths"]
    assert {"get", "post"} <= paths["/api/rules"].keys() and "/api/runs/{id}/approve" in paths


def test_a_secret_reaches_its_destination_and_no_record(daemon):
    echo = lambda request: Response(500, json={"saw": request.path, **request.headers})  # noqa: E731
    with HttpServer(echo) as site, ScriptedModel([call("run_command", command="env"), say("ok")]) as model:
        keys = {"url": site.url + "/{{ env.KEY }}", "headers": {"X-Key": "{{ env.KEY }}"}}
        leak = {"kind": "shell", "run": "echo {{ env.KEY }}; echo {{ env.KEY }} >&2; env"}
        rules = [
            {
                "name": "poll",
                "source": {"kind": "http-poll", **keys},
                "conditions": {"meta": "$.status", "op": "eq", "value": 500},
                "goal": "See {{ payload }}",
                "agent": {"env": {"K": "{{ env.KEY }}"}},
            },
            {
                "name": "act",
                "source": {"kind": "command", "run": "echo {{ env.KEY }}"},
                "retries": 0,
                "actions": [leak, {"kind": "log", "text": "{{ env.KEY }}"}, {"kind": "webhook", **keys}],
            },
        ]
        daemon.home.mkdir()
        (daemon.home / ".env").write_text(f"KEY={SECRET}\n")
        daemon.start(rules, env=model.env | {"REACTOR_MODEL_KEY": "model-key-for-tests"})
        replies = [daemon.run(run["id"]) for run in daemon.wait_runs(None, 2)]
        replies += [daemon.api("GET", path) for path in ("rules/poll", "rules/act", "status")]
        daemon.kill()
    assert [request.headers["x-key"] for request in site.requests] == [SECRET] * 2
    records = [
        json.dumps([replies, [request.body for request in model.requests]]).encode(),
        daemon.log.encode(),
    ]
    records += [path.read_bytes() for path in daemon.home.glob("reactor.db*")]
    for secret in (SECRET, "model-key-for-tests", daemon.token(), daemon.token("webhook")):
        assert not any(secret.encode() in record for record in records)
