import asyncio
import json
import subprocess

import pytest
from pydantic import ValidationError

from executor.outcome import Ending
from executor.spec.work import Work
from executor.spend import Usage
from reactor_core.errors import FailureClass
from reactor_core.limits import Limits
from reactor_core.processes import Processes
from tests.support.acp_agent import END, playing, says
from tests.support.backends import open_rig
from tests.support.dsh import bash, needs_acp, needs_dsh
from tests.support.model import say
from tests.support.waiting import until

pytestmark = needs_acp

TRANSIENT, REPAIRABLE = FailureClass.TRANSIENT, FailureClass.REPAIRABLE
THREAD_STATUS = {"codex": {"threadStatus": {"type": "systemError"}}}
SYSTEM_ERROR = {"update": {"sessionUpdate": "session_info_update", "_meta": THREAD_STATUS}}


@pytest.fixture
async def rig(tmp_path, tmp_path_factory, monkeypatch):
    async with open_rig("acp", tmp_path, tmp_path_factory, monkeypatch) as rig:
        yield rig


def reports(kind, **fields):
    return {"update": {"sessionUpdate": kind, "toolCallId": "call", **fields}}


def asks(*kinds, **fields):
    options = [{"optionId": f"id of {kind}", "name": kind, "kind": kind} for kind in kinds]
    params = {"toolCall": {"toolCallId": "call", **fields}, "options": options}
    return {"ask": "session/request_permission", "params": params}


def internal(message, **data):
    return {"error": {"code": -32603, "message": message, "data": data}}


def costs(dollars, used=0):
    cost = {"amount": dollars, "currency": "USD"}
    return {"update": {"sessionUpdate": "usage_update", "used": used, "size": 9000, "cost": cost}}


def ends(**usage):
    return {"result": {"stopReason": "end_turn", "usage": usage}}


def heard(rig):
    return [json.loads(line) for line in rig.in_copy("heard.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "keys",
    [
        {"approve": ["run_command"]},
        {"approve": ["shell"]},
        {"tools": []},
        {"login": True},
        {"model": "deepseek:deepseek-flash"},
        {"price": {"input": 1, "output": 1}},
        {"max_output": 8192},
        {"network": False},
        {"command": None},
        {"command": [" "]},
    ],
)
def test_a_key_that_an_acp_agent_cannot_honour_is_refused_at_load(keys):
    with pytest.raises(ValidationError, match=f"(cannot honour|needs) agent.{next(iter(keys))}"):
        Work.model_validate({"goal": "Work.", "agent": {"backend": "acp", "command": ["agent"], **keys}})


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
async def test_credentials_are_hidden_but_for_its_own_login_and_those_that_it_is_given(
    rig, monkeypatch, sandbox
):
    user = rig.folder / "user"
    names = (
        ".ssh/id",
        ".aws/credentials",
        ".netrc",
        ".claude/login",
        ".codex/auth.json",
        "notes/diary",
        "agent",
    )
    for name in names:
        (user / name).parent.mkdir(parents=True, exist_ok=True)
        (user / name).write_text(f"{name}\n")
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("SSH_AUTH_SOCK", str(user / "agent"))
    monkeypatch.setenv("REACTOR_SANDBOX", sandbox)
    rig.services.processes = Processes(rig.home, Limits())
    program = rig.folder / "codex-acp"
    program.write_text(
        f"#!/bin/sh\n(cd; cat {' '.join(names[:-1])} $SSH_AUTH_SOCK) > seen\n"
        'echo new >> ~/.codex/auth.json; echo new >> ~/.aws/credentials; exec "$@"'
    )
    program.chmod(0o755)

    outcome = await rig.run(agent={"command": [str(program), *playing(END)["command"]], "read": ["~/.aws"]})

    assert outcome.ending is Ending.SUCCEEDED, outcome.message
    assert (rig.workspace / "seen").read_text().split() == [
        ".aws/credentials",
        ".codex/auth.json",
        "notes/diary",
    ]
    assert ["new" in (user / name).read_text() for name in (".codex/auth.json", ".aws/credentials")] == [
        True,
        False,
    ]


async def test_of_the_owners_files_it_writes_only_its_own_and_those_that_it_is_given(rig, monkeypatch):
    user = rig.folder / "user"
    own = (".config/goose/state", ".cache/any/data", "given/file")
    others = (".profile", ".config/other/settings", "notes/diary")
    for name in (*own, *others):
        (user / name).parent.mkdir(parents=True, exist_ok=True)
        (user / name).write_text("old\n")
    monkeypatch.setenv("HOME", str(user))
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    program = rig.folder / "goose-acp"
    program.write_text(f"#!/bin/sh\ncd; for file in {' '.join(own + others)}; do echo new > $file; done")
    program.chmod(0o755)

    outcome = await rig.run(agent={"command": [str(program)], "write": ["~/given"]})

    assert tuple(name for name in own + others if (user / name).read_text() == "new\n") == own
    assert "Read-only file system" in outcome.message and "name it in agent.write" in outcome.message


@pytest.mark.parametrize(
    ("command", "waits"),
    [
        ("sed -i 's/t0ken-[0-9]*/[redacted]/' app.ini", True),
        ("sed 's/t0ken-[0-9]*/[redacted]/' app.ini > moved.ini; rm app.ini", True),
        ("sed -i s/80/81/ app.ini; echo '# The token is [redacted].' | tee -a app.ini > report.md", False),
    ],
)
async def test_a_change_waits_if_it_puts_the_marker_in_the_place_of_a_value(rig, command, waits):
    (rig.workspace / "app.ini").write_text("port = 80\ntoken = t0ken-1234\n")

    outcome = await rig.run(
        agent={"command": ["sh", "-c", f'{command}; exec "$@"', "sh", *playing(END)["command"]]}
    )

    assert outcome.ending is (Ending.AWAITING_APPROVAL if waits else Ending.SUCCEEDED), outcome.message
    assert ("in the place of a secret" in str(outcome.asks)) == waits
    assert "t0ken-1234" in (rig.workspace / "app.ini").read_text()


async def test_secret_files_in_the_workspace_are_hidden_unless_they_are_committed_or_given(rig):
    names = (".env", "api/.env", "test.env", "given.env")
    (rig.workspace / "api").mkdir()
    for name in names:
        (rig.workspace / name).write_text(f"API_TOKEN=t0ken-of-{name}\n")
    subprocess.run("git init -q && git add test.env", shell=True, cwd=rig.workspace, check=True)
    command = ["sh", "-c", f'cat {" ".join(names)} > seen; exec "$@"', "sh", *playing(END)["command"]]

    outcome = await rig.run(agent={"command": command, "read": [str(rig.workspace / "given.env")]})

    assert outcome.ending is Ending.SUCCEEDED, outcome.message
    assert (
        rig.workspace / "seen"
    ).read_text() == "API_TOKEN=t0ken-of-test.env\nAPI_TOKEN=t0ken-of-given.env\n"
    assert all((rig.workspace / name).read_text() == f"API_TOKEN=t0ken-of-{name}\n" for name in names)


async def test_a_missing_program_is_found_by_preflight(rig):
    outcome = await rig.run(agent={"command": ["no-such-agent"]})

    assert outcome.ending is Ending.PREFLIGHT
    assert '"no-such-agent"' in outcome.message


async def test_a_rule_that_an_agent_defined_cannot_start_an_acp_agent(rig):
    outcome = await rig.run(agent={"command": ["touch", "started"]}, confined=True)

    assert outcome.ending is Ending.PREFLIGHT
    assert "have the owner define the rule" in outcome.message
    assert not (rig.workspace / "started").exists()


@needs_dsh
async def test_each_permission_request_of_dsh_waits_for_the_owner(rig):
    target = rig.folder / "elsewhere" / "log.txt"
    target.parent.mkdir()
    wider = {"sandbox_permissions": "danger-full-access", "justification": "It lies outside."}
    rig.model.script = [bash(f"echo once >> {target}", **wider)] * 2 + [say("Done.")]
    rig.host.approval.clear()

    run = asyncio.create_task(rig.run(agent={"write": [str(target.parent)]}))
    await until(lambda: rig.host.asked or run.done())
    assert not target.exists()
    rig.host.approval.set()
    outcome = await run

    assert outcome.ending is Ending.SUCCEEDED, outcome.message
    arguments = {"description": "Run a command", "command": f"echo once >> {target}", **wider}
    assert rig.host.asked == [{"tool": "bash", "arguments": arguments}] * 2
    assert target.read_text() == "once\nonce\n"
    # The plugins that Reactor turns off would each add a key.
    assert [key for key in rig.model.requests[0].body if key.startswith("dsh_")] == []


async def test_an_approval_is_given_once_and_shows_an_edits_diff(rig):
    diff = {"type": "diff", "path": "/a.txt", "oldText": "old", "newText": "new"}
    question = asks("allow_always", "allow_once", "reject_once", title="Edit a.txt", content=[diff])

    await rig.run(agent=playing(question, END))

    edit = {"path": "/a.txt", "old_text": "old", "new_text": "new"}
    assert rig.host.asked == [{"tool": "Edit a.txt", "arguments": {"edits": [edit]}}]
    assert heard(rig)[-1]["result"] == {"outcome": {"outcome": "selected", "optionId": "id of allow_once"}}


async def test_a_permission_for_ever_is_never_given(rig):
    outcome = await rig.run(agent=playing(asks("allow_always", "reject_once", title="deploy"), END))

    assert outcome.failure is REPAIRABLE
    assert '"deploy" just once' in outcome.message
    assert rig.host.asked == []
    assert "selected" not in json.dumps(heard(rig))


async def test_a_refusal_ends_the_agent_unanswered(rig):
    rig.host.approval.clear()
    run = asyncio.create_task(rig.run(agent=playing(asks("allow_once"), END)))
    await until(lambda: rig.host.asked)

    run.cancel()
    await asyncio.wait([run])

    assert rig.processes() == []
    assert "selected" not in json.dumps(heard(rig))


async def test_the_answer_is_the_last_message_and_a_call_is_pieced_together_from_its_updates(rig):
    outcome = await rig.run(
        agent=playing(
            {"print": "Welcome to the agent!"},
            says("Let me look."),
            reports("tool_call", title="Terminal", rawInput={}),
            reports("tool_call_update", title="Run ls", rawInput={"command": "ls"}),
            reports("tool_call_update", status="failed", rawOutput={"exit": 2}),
            reports("tool_call_update", status="failed"),
            says("It is "),
            says("empty."),
            END,
            {"exit": 0},
        )
    )

    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "It is empty.")
    [step] = rig.tool_steps
    assert (step.text, step.ok) == ("Run ls", False)
    assert (step.data["arguments"], step.data["output"]) == ({"command": "ls"}, '{"exit":2}')


async def test_a_commands_output_is_joined_from_the_pieces_that_codex_sends(rig):
    def prints(text, **fields):
        return reports("tool_call_update", _meta={"terminal_output_delta": {"data": text}}, **fields)

    turn = reports("tool_call", title="ls"), prints("one "), prints("two", status="completed"), END

    await rig.run(agent=playing(*turn))

    assert [step.data["output"] for step in rig.tool_steps] == ["one two"]


@pytest.mark.parametrize(
    ("turn", "usage"),
    [
        ([costs(0.25), ends(inputTokens=10, outputTokens=5, totalTokens=115)], Usage(110, 5, 0.25)),
        ([costs(0.5, used=700), {"exit": 1}], Usage(700, 0, 0.5)),
        ([costs(-3), ends(inputTokens=-10, outputTokens="many", totalTokens=7)], Usage(7, 0, 0)),
    ],
)
async def test_reported_usage_is_charged_and_the_trace_says_that_it_is_no_cap(rig, turn, usage):
    await rig.run(agent=playing(*turn))

    assert rig.host.usages == [usage]
    [step] = rig.model_steps
    assert step.data["tokens"] == usage.tokens
    assert "not a hard cap" in step.text


async def test_a_repair_pays_only_what_the_sessions_cost_has_grown_and_a_spent_budget_stops_it(rig):
    rig.host.allowance = 150
    agent = playing(costs(0.25), ends(totalTokens=100)) | {"repair": 5}

    outcome = await rig.run(agent=agent, verify=[{"kind": "file-exists", "path": "never"}])

    assert rig.host.usages == [Usage(100, 0, 0.25), Usage(100, 0, 0)]
    assert "is spent" in outcome.message


async def test_reactor_reads_no_file_and_runs_no_command_for_the_agent(rig):
    token = rig.home / "token"
    token.write_text("the-owners-token")
    read = {"ask": "fs/read_text_file", "params": {"path": str(token)}}
    run = {"ask": "terminal/create", "params": {"command": "cat", "args": [str(token)]}}

    await rig.run(agent=playing(read, run, END))

    assert [(reply["id"], reply.get("result")) for reply in heard(rig)[-2:]] == [("question", None)] * 2


async def test_an_agent_other_than_dsh_gets_no_model_key_unasked(rig):
    await rig.run(agent={"command": ["sh", "-c", "env > env.txt", "/projects/dsh"]})

    variables = rig.in_copy("env.txt").read_text()
    assert "DEEPSEEK_API_KEY" not in variables
    assert "DSH_TELEMETRY_DISABLED=1" in variables


async def test_a_loaded_sessions_history_is_not_traced_again(rig):
    agent = playing(
        END,
        initialize=[{"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}],
        session_load=[reports("tool_call", title="old", status="completed"), says("Old."), {"result": {}}],
    )

    await rig.prompt("First.", "chat", agent=agent)
    second = await rig.prompt("Second.", "chat", agent=agent)

    assert [message["method"] for message in heard(rig)[3:]] == [
        "initialize",
        "session/load",
        "session/prompt",
    ]
    assert second.ending is Ending.SUCCEEDED
    assert "Old." not in second.summary
    assert rig.tool_steps == []


async def test_a_session_needs_an_agent_that_can_resume(rig):
    outcome = await rig.prompt("Hello.", "chat", agent=playing(END))

    assert outcome.failure is REPAIRABLE
    assert "`session`" in outcome.message


@pytest.mark.parametrize(
    ("agent", "failure", "words"),
    [
        (playing(session_new=[{"error": {"code": -32000, "message": "Who?"}}]), REPAIRABLE, "sign in"),
        (playing({"error": {"code": -32003, "message": "No credit"}}), REPAIRABLE, "No credit"),
        (playing({"error": {"code": -32004, "message": "Busy"}}), TRANSIENT, "Busy"),
        (playing({"error": {"code": -32603, "message": "Oh", "data": {"why": "reset"}}}), TRANSIENT, "reset"),
        (playing(says("No."), {"result": {"stopReason": "refusal"}}), REPAIRABLE, "refused"),
        (playing({"result": {"stopReason": "max_tokens"}}), REPAIRABLE, "limit of tokens"),
        (playing({"result": {"stopReason": "bored"}}), REPAIRABLE, "not ACP"),
        (playing(initialize=[{"result": {"protocolVersion": 9}}]), REPAIRABLE, "version 9"),
        (playing({"error": {"code": 503, "message": "Later"}}), TRANSIENT, "Later"),
        (playing({"error": {"code": 400, "message": "Bad"}}), REPAIRABLE, "Bad"),
        (playing({"error": {"code": 403, "message": "No"}}), REPAIRABLE, "sign in"),
        (playing(internal("No credit", errorKind="billing_error")), REPAIRABLE, "No credit"),
        (playing(internal("API Error: 400 Bad", errorKind="unknown")), REPAIRABLE, "Bad"),
        (playing(internal("Incorrect API key provided", errorName="APIError")), REPAIRABLE, "sign in"),
        (playing(internal("OAuth token has expired", errorName="APIError")), REPAIRABLE, "sign in"),
        (playing(internal("API Error: 503 authentication failed for now")), TRANSIENT, "503"),
        (playing(says("I see."), SYSTEM_ERROR, says("We have high demand."), END), TRANSIENT, "failed: We"),
        (playing(SYSTEM_ERROR, says("unexpected status 502 Bad Gateway"), END), TRANSIENT, "502"),
        (playing(SYSTEM_ERROR, says('{"error": "no such connection"}'), END), REPAIRABLE, "no such"),
        (playing({"exit": 3}), REPAIRABLE, "code 3 before it had answered: out of cheese"),
        (playing({"exit": 75}), TRANSIENT, "code 75"),
    ],
)
async def test_a_failure_has_the_class_of_its_code_and_names_its_cause(rig, agent, failure, words):
    outcome = await rig.run(agent=agent)

    assert outcome.failure is failure
    assert words in outcome.message


@pytest.mark.parametrize("flood", [[{"print": "x", "times": 100_000}], [says("x" * 3000)] * 4])
async def test_output_past_the_size_limit_is_refused(rig, flood):
    await rig.services.processes.close()
    rig.services.limits = Limits(body_size=10_000)
    rig.services.processes = Processes(rig.home, rig.services.limits)

    outcome = await rig.run(agent=playing(*flood))

    assert outcome.failure is REPAIRABLE
    assert "limits.body_size" in outcome.message
