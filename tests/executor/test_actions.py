import json
import sys
from typing import Literal

import pytest
from pydantic_core import to_json
from structlog.testing import capture_logs

from executor.actions.base import ACTIONS, Action
from executor.actions.notify import send
from executor.outcome import Ending, Result
from reactor_core.errors import Repairable, Transient
from reactor_core.event import Event
from tests.support.bench import log, resumed, shell
from tests.support.http_server import HttpServer, Response


def webhook(url, **keys):
    return {"kind": "webhook", "url": url, **keys}


def workflow(name, **args):
    return {"kind": "workflow", "name": name, "args": args}


async def test_log_becomes_the_summary_and_a_log_line(bench):
    with capture_logs() as lines:
        outcome = await bench.run({"v": "{{ 7*7 }}"}, actions=log("{{ rule.name }} saw {{ payload.v }}"))
    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "demo saw {{ 7*7 }}")
    assert [(line["event"], line["rule"], line["text"]) for line in lines] == [
        ("action.log", "demo", "demo saw {{ 7*7 }}")
    ]
    assert [(step.kind, step.ok) for step in bench.host.steps] == [("action", True)]
    assert bench.host.saved == []


async def test_a_file_name_that_is_not_utf8_gives_a_summary_that_can_be_stored(bench):
    outcome = await bench.run(meta={"path": "caf\udce9"}, actions=log("{{ meta.path }}"))
    assert outcome.summary.encode() == b"caf?"


async def test_shell_gets_the_event_its_key_and_the_next_depth(bench):
    script = 'cat > event.json; echo "$REACTOR_IDEMPOTENCY_KEY $REACTOR_DEPTH $WHO"'
    outcome = await bench.run(
        {"a": "é"}, {"ok": True}, depth=2, actions=shell(script, env={"WHO": "{{ payload.a }}"})
    )
    assert outcome.summary == "k1-actions.0 3 é"
    assert json.loads((bench.workspace / "event.json").read_bytes()) == {
        "rule": "demo",
        "id": "evt-1",
        "time": "2027-01-15T08:00:00Z",
        "payload": {"a": "é"},
        "meta": {"ok": True},
    }


async def test_a_batch_reaches_templates_and_stdin(bench):
    events = tuple(Event(f"e{n}", 0, n, {}) for n in (1, 2))
    text = "{{ steps[0].output.events[1].payload }} of {{ events[0].id }}"
    assert (await bench.run(events=events, actions=[shell("cat"), log(text)])).summary == "2 of e1"


@pytest.mark.parametrize("run", ["printf '[%s]' {{ payload }}", ["printf", "[%s]", "{{ payload }}"]])
async def test_a_command_in_the_payload_is_one_literal_argument(bench, run):
    outcome = await bench.run("$(touch marker); x", actions=shell(run))
    assert outcome.summary == "[$(touch marker); x]"
    assert not (bench.workspace / "marker").exists()


async def test_output_is_parsed_like_a_payload(bench):
    actions = [
        shell("""echo '{"n": [7]}'"""),
        shell("echo 1.10"),
        log("{{ steps[0].output.n[0] }} {{ steps[-1].output }}"),
    ]
    assert (await bench.run(actions=actions)).summary == "7 1.10"


async def test_output_that_is_too_deep_to_parse_does_not_fail_a_finished_command(bench):
    outcome = await bench.run(actions=shell([sys.executable, "-c", "print('[' * 300 + ']' * 300)"]))
    assert outcome.ending is Ending.SUCCEEDED


@pytest.mark.parametrize(
    ("keys", "failure", "words"),
    [
        ({"run": "exit 75"}, "transient", "exited with 75"),
        (
            {"run": "echo connection timed out >&2; exit 1"},
            "repairable",
            "exited with 1: connection timed out",
        ),
        ({"run": "kill -9 $$"}, "repairable", "137 (killed"),
        ({"run": "no-such-program"}, "repairable", "program not found"),
        ({"run": ["no-such-program"]}, "repairable", "no-such-program"),
        ({"run": "sleep 60", "timeout": "100ms"}, "transient", "timed out after 100ms"),
    ],
)
async def test_a_command_failure_is_classed_by_its_type_and_not_its_words(bench, keys, failure, words):
    outcome = await bench.run(actions=[shell(**keys), shell("touch after")])
    assert (outcome.ending, outcome.failure) == (Ending.FAILED, failure)
    assert outcome.message.startswith("actions.0 (shell): ")
    assert words in outcome.message
    assert [step.ok for step in bench.host.steps] == [False]
    assert not (bench.workspace / "after").exists()


async def test_webhook_sends_the_event_by_default(bench, server):
    server.script(Response(json={"id": 5}))
    outcome = await bench.run(
        {"a": 1}, depth=1, actions=[webhook(server.url), log("{{ steps[0].output.id }}")]
    )
    (sent,) = server.requests
    assert (sent.method, sent.json["payload"], outcome.summary) == ("POST", {"a": 1}, "5")
    assert (sent.headers["content-type"], sent.headers["reactor-depth"]) == ("application/json", "2")


async def test_webhook_keeps_event_text_as_text(bench, server):
    text = 'a "quote", a \\ and a\nnewline/../?&'
    action = webhook(
        server.url + "/x?q={{ payload.t }}",
        method="put",
        json={"text": "<{{ payload.t }}>", "n": "{{ payload.n }}"},
        headers={"Content-Type": "application/vnd.x+json", "Reactor-Depth": "0"},
    )
    await bench.run({"t": text, "n": 3}, actions=action)
    (sent,) = server.requests
    assert (sent.method, sent.json) == ("PUT", {"text": f"<{text}>", "n": 3})
    assert sent.path.endswith("newline%2F..%2F%3F%26")
    assert (sent.headers["content-type"], sent.headers["reactor-depth"]) == ("application/vnd.x+json", "1")


async def test_a_get_has_no_body(bench, server):
    await bench.run({"a": 1}, actions=webhook(server.url, method="GET"))
    assert server.requests[0].body == b""


async def test_idempotency_keys_hold_across_attempts_and_differ_between_actions_and_runs(bench, server):
    server.script(Response(), Response(503), Response())
    actions = [webhook(server.url), webhook(server.url)]
    request = bench.request(actions=actions, last_attempt=False)
    await bench.execute(resumed(request, (await bench.execute(request)).checkpoint))
    await bench.run(actions=actions, key="k2")
    first, second, again, *other = (sent.headers["idempotency-key"] for sent in server.requests)
    assert second == again
    assert len({first, second, *other}) == 4


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (Response(408), "transient"),
        (Response(429), "transient"),
        (Response(500), "transient"),
        (Response(hang_up=True), "transient"),
        (Response(401, "try again later"), "repairable"),
        (Response(404), "repairable"),
    ],
)
async def test_a_webhook_failure_is_classed_by_its_status(bench, server, reply, failure):
    server.script(reply)
    outcome = await bench.run(actions=webhook(server.url + "/secret-path"))
    assert outcome.failure == failure
    assert "secret-path" not in bench.recorded(outcome)


async def test_a_misspelt_variable_is_named_and_nothing_is_sent(bench, server):
    outcome = await bench.run(
        {"version": 1}, actions=webhook(server.url, json={"v": "{{ payload.verison }}"})
    )
    assert outcome.failure == "repairable"
    assert "payload.verison" in outcome.message
    assert server.requests == []


async def test_notify_reaches_each_service(bench, server):
    bench.set_env(TO=f"json://127.0.0.1:{server.port}/b")
    to = [f"json://127.0.0.1:{server.port}/a", "{{ env.TO }}"]
    outcome = await bench.run("你好\\n", actions={"kind": "notify", "to": to, "text": "saw {{ payload }}"})
    assert outcome.ending is Ending.SUCCEEDED
    assert sorted((sent.path, sent.json["title"], sent.json["message"]) for sent in server.requests) == [
        ("/a", "demo", "saw 你好\\n"),
        ("/b", "demo", "saw 你好\\n"),
    ]


async def test_a_message_is_worth_retrying_only_if_nobody_got_it(server):
    with HttpServer(Response(500)) as broken:
        with pytest.raises(Transient, match="500"):
            await send([f"json://127.0.0.1:{broken.port}"], "title", "text")
        with pytest.raises(Repairable, match="other services got it"):
            await send([f"json://127.0.0.1:{each.port}" for each in (server, broken)], "title", "text")


async def test_a_service_that_does_not_answer_holds_up_no_other(server, monkeypatch):
    monkeypatch.setattr("executor.actions.notify._TIMEOUT", 1)
    with HttpServer(Response(delay=3)) as slow, pytest.raises(Repairable, match=r"within 1s.*other services"):
        await send([f"json://127.0.0.1:{each.port}" for each in (slow, server)], "title", "text")


async def test_a_refused_message_is_classed_by_the_reply(server):
    address = [f"json://127.0.0.1:{server.port}"]
    server.script(Response(404), Response(429, headers={"Retry-After": "40"}), Response(hang_up=True))
    with pytest.raises(Repairable, match=r"404.*check the address"):
        await send(address, "title", "text")
    for wait in (40, None):
        with pytest.raises(Transient) as caught:
            await send(address, "title", "text")
        assert caught.value.retry_after == wait


async def test_a_message_that_is_cut_says_so(bench, server):
    action = {"kind": "notify", "to": f"json://127.0.0.1:{server.port}", "text": "{{ payload }}"}
    await bench.run("x" * 39_000, actions=action)
    message = "".join(sent.json["message"] for sent in server.requests)
    assert message.count("x") == 30_000 and "The last 9,000 characters were cut" in message
    assert "without its last 9,000 characters" in bench.host.steps[-1].text


async def test_a_bad_notify_address_is_named_without_its_credentials_and_nothing_is_sent(server):
    with pytest.raises(Repairable, match=r"address 2 \(nope\)") as caught:
        await send([f"json://127.0.0.1:{server.port}", "nope://hunter2@127.0.0.1"], "title", "text")
    assert "hunter2" not in str(caught.value)
    assert server.requests == []


async def test_a_workflow_has_its_own_args_and_steps_and_gives_its_last_output(bench):
    workflows = {
        "outer": [
            shell("echo o"),
            workflow("inner", n="{{ args.n }}"),
            shell("echo {{ steps[0].output }}{{ steps[1].output }}"),
        ],
        "inner": shell("echo i{{ args.n[0] }}"),
    }
    actions = [
        shell("echo top"),
        workflow("outer", n="{{ payload }}"),
        log("{{ steps[0].output }} {{ steps[1].output }}"),
    ]
    assert (await bench.run([4], workflows=workflows, actions=actions)).summary == "top oi4"


async def test_a_retry_resumes_inside_a_workflow(bench):
    workflows = {"w": [shell("echo x >> ran"), log("said"), shell("test -e ready || exit 75")]}
    request = bench.request(workflows=workflows, actions=workflow("w"))
    failed = await bench.execute(request)
    assert failed.message.startswith("actions.0.2 (shell)")
    (bench.workspace / "ready").touch()
    outcome = await bench.execute(resumed(request, failed.checkpoint))
    assert (outcome.ending, outcome.summary, bench.lines("ran")) == (Ending.SUCCEEDED, "said", ["x"])


async def test_a_workflow_that_runs_itself_stops_at_the_limit(bench):
    outcome = await bench.run(workflows={"w": [workflow("w"), workflow("w")]}, actions=workflow("w"))
    assert outcome.failure == "dangerous"
    assert "more than 8 deep" in outcome.message


async def test_workflows_that_multiply_stop_at_the_limit(bench):
    workflows = {f"w{n}": [workflow(f"w{n + 1}")] * 20 for n in range(6)} | {"w6": []}
    bench.host.save = lambda _checkpoint: bench.host.approval.wait()
    request = bench.request(workflows=workflows, actions=workflow("w0"))
    assert "at most 1000 actions" in (await bench.execute(request)).message
    assert "at most 1000 actions" in bench.executor.preview(request)[-1]["error"]


async def test_an_unknown_workflow_goes_to_the_program_that_owns_the_session(bench):
    bench.host.outside_sessions.add("chat")
    outcome = await bench.run(7, session="chat", actions=workflow("theirs", n="{{ payload }}"))
    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "handed to chat")
    assert bench.host.handed_over == [("chat", "k1-actions.0", {"workflow": "theirs", "args": {"n": 7}})]


@pytest.mark.parametrize("session", [None, "ours"])
async def test_a_workflow_that_nobody_has_is_a_repairable_failure(bench, session):
    outcome = await bench.run(session=session, actions=workflow("deploy"))
    assert outcome.failure == "repairable"
    assert 'no workflow "deploy"' in outcome.message


class Greet(Action):
    kind: Literal["greet"] = "greet"
    who: str

    async def run(self, context):
        match who := context.render(self.who):
            case "crash":
                raise KeyError("oops")
            case "exit":
                sys.exit(2)
            case "odd":
                return Result(object(), "odd", details={"thing": object()})
        return {"greeting": f"hello {who}", "folder": context.workspace}


@pytest.fixture(autouse=True)
def plugin(register):
    register(ACTIONS, "greet", Greet)


async def test_a_third_partys_action_is_one_class_with_one_method(bench):
    request = bench.request(
        "Ada", actions=[{"kind": "greet", "who": "{{ payload }}"}, log("{{ steps[0].output.greeting }}")]
    )
    assert (await bench.execute(request)).summary == "hello Ada"
    assert bench.host.saved[0].finished["actions.0"].output["output"]["folder"] == str(bench.workspace)
    assert bench.executor.preview(request)[0]["with"] == {"kind": "greet", "who": "Ada"}


@pytest.mark.parametrize(("who", "words"), [("crash", "KeyError: 'oops'"), ("exit", "SystemExit")])
async def test_a_crashing_plugin_is_a_repairable_failure(bench, who, words):
    outcome = await bench.run(actions={"kind": "greet", "who": who})
    assert outcome.failure == "repairable"
    assert words in outcome.message


async def test_a_plugins_result_that_is_not_json_does_not_spoil_the_record(bench):
    outcome = await bench.run(actions=[{"kind": "greet", "who": "odd"}, shell("false")])
    assert outcome.message.startswith("actions.1")
    assert b"object at" in to_json([outcome, bench.host.steps])
