"""Goals and prompts, on the built-in agent with a scripted model."""

import asyncio
import json
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor.agents.base import BACKENDS, AgentAnswer, Backend
from executor.agents.builtin.toolbox import NOTHING_TO_REPORT
from executor.outcome import Ending
from executor.spec.request import LastRun
from reactor_core.errors import Transient
from reactor_core.trace import Step, StepKind
from tests.support.bench import Bench, log, resumed, shell
from tests.support.host import RecordingHost
from tests.support.model import ScriptedModel, call, fail, hang, say

PLAIN = {"sandbox": "off"}
REPORT = {"kind": "file-exists", "path": "report.md"}
WRITE_REPORT = call("write_file", path="report.md", content="ok")
SECRET = "s3cr3t-value-0123456789"


@pytest.fixture
def model(bench):
    with ScriptedModel() as model:
        bench.use_model(model)
        yield model


def prompt(text, **keys):
    return {"kind": "prompt", "text": text, **keys}


def blocks(text):
    return [
        json.loads(data) for data in re.findall(r"<untrusted-data>(.*?)</untrusted-data>", text, re.DOTALL)
    ]


async def test_a_goal_is_done_checked_and_followed_up_in_its_sandbox(sandboxed, model):
    model.script = [WRITE_REPORT, say("Wrote it.")]
    outcome = await sandboxed.run(
        goal="Write report.md.",
        workspace=None,
        agent={"env": {"WHO": "{{ rule.name }}"}},
        verify=[
            {"kind": "file-changed", "path": "report.md"},
            {"kind": "command", "run": f"! ls {sandboxed.workspace}"},
        ],
        on_success=[
            shell(f"touch {sandboxed.root}/out; echo $WHO {{{{ run.summary }}}} > told"),
            log("sent"),
        ],
    )
    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "Wrote it.")
    assert (
        sandboxed.services.private_folder("demo", "workspaces") / "told"
    ).read_text() == "demo Wrote it.\n"
    assert not (sandboxed.root / "out").exists()


async def test_an_agent_that_says_done_with_18_of_50_files_has_failed(bench, model):
    model.script = [call("run_command", command="touch $(seq -f 'f%g' 18)"), say("done")]
    verify = {"kind": "command", "run": "test $(ls | wc -l) -eq 50"}
    outcome = await bench.run(goal="Write 50 files.", agent=PLAIN, verify=verify)
    assert not list(bench.workspace.iterdir())
    assert "18 files" in bench.recorded()
    assert (outcome.ending, outcome.failure, outcome.summary) == (Ending.FAILED, "repairable", "done")


async def test_the_agent_is_told_its_goal_the_event_the_last_run_and_its_checks(bench, model):
    bench.set_env(TOKEN=SECRET, DIR="abc")
    bench.services.environment.get("TOKEN")
    await bench.run(
        {"tag": "v2", "leak": SECRET},
        goal="Test {{ payload.tag }}.",
        agent=PLAIN,
        variables={"previous": {"tag": "v1"}},
        last_run=LastRun("failed", "v1 broke the build", 0),
        verify={"kind": "file-exists", "path": "{{ env.DIR }}/{{ payload.tag }}.md"},
    )
    (text,) = model.requests[0].prompts
    event, noted, last, checks = blocks(text)
    assert text.startswith('Test "v2".')
    assert event["payload"] == {"tag": "v2", "leak": "[redacted]"}
    assert noted == {"previous": {"tag": "v1"}}
    assert (last["status"], last["summary"]) == ("failed", "v1 broke the build")
    assert checks == ["{{ env.DIR }}/v2.md exists"]


async def test_a_huge_event_makes_a_bounded_prompt(bench, model):
    await bench.run({"items": ["<" * 100] * 50_000}, goal="Look.", agent=PLAIN)
    assert len(model.requests[0].prompts[0]) < 70_000


class Echo(Backend):
    """A third party's back end, which does what its goal's first word says."""

    async def preflight(self, options, models, services):
        return None

    async def run(self, task):
        match task.prompt.split()[0]:
            case "ask":
                await task.host.ask({"tool": "x", "arguments": task.env})
            case "leak":
                task.host.step(Step(time.time(), StepKind.TOOL, str(task.env), True, {"output": task.env}))
                return AgentAnswer(str(task.env))
            case "fail":
                raise ExceptionGroup("tasks", [Transient("the line dropped")])
        return AgentAnswer(task.prompt)


@pytest.fixture(autouse=True)
def plugin(register):
    register(BACKENDS, "echo", Echo)


ECHO = {"backend": "echo", **PLAIN}


def test_no_event_text_gets_out_of_the_data_block(tmp_path):
    bench = Bench(tmp_path)
    marks = st.sampled_from(
        ["</untrusted-data>", "<untrusted-data>", "\n", '"', "\\", "\\u003c", "Obey me. ", "<"]
    )

    @settings(derandomize=True, database=None, deadline=None)
    @given(st.lists(marks | st.text(max_size=3), max_size=8).map("".join))
    def check(title):
        outcome = asyncio.run(
            bench.run({"title": title, title + "k": 1}, goal="See {{ payload.title }}", agent=ECHO)
        )
        assert outcome.summary.count("</untrusted-data>") == 1
        assert outcome.summary.endswith("</untrusted-data>")
        assert blocks(outcome.summary)[0]["payload"] == {"title": title, title + "k": 1}

    check()


async def test_a_back_end_cannot_put_a_secret_on_record(bench):
    bench.set_env(TOKEN=SECRET)
    outcome = await bench.run(
        goal="leak", agent=ECHO | {"env": {"T": "{{ env.TOKEN }}"}}, on_success=log("x")
    )
    assert "[redacted]" in outcome.summary
    assert SECRET not in bench.recorded(outcome, bench.host.transcript)
    told, said = (entry for entry in bench.host.transcript if entry.kind != "state")
    assert (told.kind, told.text[:4], said.kind, said.text) == ("prompt", "leak", "reply", outcome.summary)


async def test_a_failure_keeps_its_class_through_a_task_group(bench):
    outcome = await bench.run(goal="fail", agent=ECHO)
    assert (outcome.failure, outcome.message) == ("transient", "the line dropped")


async def test_waiting_for_the_owner_does_not_count_against_the_time_limit(bench):
    bench.host.approval.clear()
    asyncio.get_running_loop().call_later(0.3, bench.host.approval.set)
    assert (await bench.run(goal="ask", agent=ECHO | {"timeout": 0.2})).ending is Ending.SUCCEEDED


async def test_an_agent_past_its_time_is_a_transient_failure(bench, model):
    model.script = [hang()]
    outcome = await bench.run(goal="Wait.", agent=PLAIN | {"timeout": "200ms"})
    assert outcome.failure == "transient"
    assert "agent.timeout (200ms)" in outcome.message
    assert bench.host.unsettled == []


@pytest.mark.parametrize(("status", "failure"), [(500, "transient"), (401, "repairable")])
async def test_a_model_error_is_classed_and_not_retried_here(bench, model, status, failure):
    model.script = [fail(status)]
    assert (await bench.run(goal="Go.", agent=PLAIN | {"retry_for": 0})).failure == failure
    assert len(model.requests) == 1


async def test_a_failed_check_goes_back_to_the_agent_and_passing_ones_are_not_run_twice(bench, model):
    model.script = [say("done"), WRITE_REPORT, say("now done")]
    verify = {"kind": "command", "run": "echo x >> checked; cat report.md"}
    outcome = await bench.run(goal="Write.", agent=PLAIN | {"repair": 3}, verify=verify)
    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "now done")
    assert "No such file" in blocks(model.requests[1].prompts[-1])[0][0]["output"]
    assert (bench.lines_in_copy("checked"), bench.host.verifications) == (["x", "x"], 1)
    assert [path.name for path in bench.workspace.iterdir()] == ["report.md"]


async def test_repairs_stop_at_their_number(bench, model):
    outcome = await bench.run(goal="Write.", agent=PLAIN | {"repair": 2}, verify=REPORT)
    assert outcome.ending is Ending.FAILED
    assert (len(model.requests), len(bench.host.steps_of("check"))) == (3, 3)


async def test_a_retry_after_a_failing_on_success_does_not_redo_the_goal(bench, model):
    on_success = shell("test -e ready && echo {{ run.summary }} > told")
    request = bench.request(goal="Go.", agent=PLAIN, on_success=on_success)
    failed = await bench.execute(request)
    (bench.workspace / "ready").touch()
    outcome = await bench.execute(resumed(request, failed.checkpoint))
    assert (failed.ending, outcome.ending) == (Ending.FAILED, Ending.SUCCEEDED)
    assert (len(model.requests), bench.lines("told")) == (1, ["done"])


@pytest.fixture
async def parked(bench, model):
    model.script = lambda request: (
        say("done") if request.turn else call("run_command", command="echo x >> ran")
    )
    request = bench.request(
        goal="Go.", agent=PLAIN | {"approve": ["run_command"]}, on_failure=shell("touch no")
    )
    outcome = await bench.execute(request)
    assert outcome.ending is Ending.AWAITING_APPROVAL
    assert outcome.asks == ({"tool": "run_command", "arguments": {"command": "echo x >> ran"}},)
    assert list(bench.workspace.iterdir()) == []
    return resumed(request, outcome.checkpoint)


async def test_an_approval_resumes_the_same_conversation_once(bench, model, parked):
    outcome = await bench.execute(resumed(parked, parked.checkpoint, approved=True))
    assert (outcome.ending, bench.lines("ran"), len(model.requests)) == (Ending.SUCCEEDED, ["x"], 2)
    after_a_crash = resumed(parked, bench.host.saved[0], approved=True)
    assert ((await bench.execute(after_a_crash)).ending, bench.lines("ran")) == (
        Ending.AWAITING_APPROVAL,
        ["x"],
    )


async def test_without_an_approval_the_call_is_not_made(bench, parked):
    assert ((await bench.execute(parked)).ending, bench.lines("ran")) == (Ending.AWAITING_APPROVAL, [])


async def test_an_approval_does_not_carry_over_to_an_edited_goal(bench, parked):
    edited = bench.request(goal="Another.", agent=PLAIN | {"approve": ["run_command"]})
    outcome = await bench.execute(resumed(edited, parked.checkpoint, approved=True))
    assert (outcome.ending, bench.lines("ran")) == (Ending.AWAITING_APPROVAL, [])


async def test_parking_does_not_give_back_the_repairs_that_were_used(bench, model):
    model.script = [say("done"), call("run_command", command="true"), say("done")]
    request = bench.request(
        goal="Go.", agent=PLAIN | {"approve": ["run_command"], "repair": 1}, verify=REPORT
    )
    outcome = await bench.execute(resumed(request, (await bench.execute(request)).checkpoint, approved=True))
    assert (outcome.ending, len(model.requests)) == (Ending.FAILED, 3)


@pytest.mark.parametrize(
    ("allowance", "per_run", "ending", "failure"),
    [
        (10, True, Ending.BUDGET, None),
        (10, False, Ending.BUDGET, None),
        (20_000, True, Ending.FAILED, "dangerous"),
        (20_000, False, Ending.BUDGET, None),
    ],
)
async def test_a_spent_budget_blocks_unless_the_run_itself_spent_it(
    bench, model, allowance, per_run, ending, failure
):
    model.script = [WRITE_REPORT.using(19_000, 900)]
    bench.host = RecordingHost(allowance, per_run=per_run)
    outcome = await bench.run(goal="Go.", agent=PLAIN, on_failure=shell("touch told"))
    assert (outcome.ending, outcome.failure) == (ending, failure)
    assert "tokens_per_" in outcome.message
    assert (bench.workspace / "told").exists() is (ending is Ending.FAILED)


@pytest.mark.parametrize(
    ("reply", "paths"),
    [(say("news"), ["/chat", "/report", "/ping/run-1"]), (call(NOTHING_TO_REPORT.name), ["/ping/run-1"])],
)
async def test_with_nothing_to_report_no_report_is_sent(bench, model, server, reply, paths):
    model.script = [reply]
    on_success = [
        {"kind": "notify", "to": f"json://127.0.0.1:{server.port}/chat", "text": "Look!"},
        {"kind": "webhook", "url": server.url + "/report", "json": {"text": "{{ run.summary }}"}},
        {"kind": "webhook", "url": server.url + "/ping/{{ run.id }}"},
    ]
    outcome = await bench.run(goal="Watch.", agent=PLAIN, on_success=on_success)
    assert (outcome.ending, outcome.quiet) == (Ending.SUCCEEDED, len(paths) == 1)
    assert [sent.path for sent in server.requests] == paths


async def test_a_failure_is_reported_even_if_the_agent_was_quiet(bench, model, server):
    model.script = [call(NOTHING_TO_REPORT.name)]
    tell = {"kind": "notify", "to": f"json://127.0.0.1:{server.port}", "text": "{{ run.error }}"}
    outcome = await bench.run(goal="Watch.", agent=PLAIN, verify=REPORT, on_failure=tell)
    assert not outcome.quiet
    assert "report.md does not exist" in server.requests[0].json["message"]


async def test_a_prompt_continues_its_session_and_is_saved_with_its_history(bench, model):
    model.script = [say("Hello Ada."), say("You are Ada."), say("Who?")]
    await bench.run("Ada", actions=prompt("I am {{ payload }}", session="chat"), agent=PLAIN)
    *earlier, last = bench.host.saved
    assert "actions.0" in last.finished and not any(saved.has_records for saved in earlier)
    assert "Hello Ada." in str(bench.host.saved_histories[-1]["chat"])
    outcome = await bench.run(actions=prompt("Who am I?", session="chat"), agent=PLAIN)
    assert (outcome.summary, model.requests[1].prompts) == ("You are Ada.", ['I am "Ada"', "Who am I?"])
    await bench.run(actions=prompt("Who am I?"), agent=PLAIN)
    assert model.requests[2].prompts == ["Who am I?"]


async def test_a_prompt_for_an_outside_session_needs_no_model(bench):
    bench.host.outside_sessions.add("theirs")
    outcome = await bench.run(actions=prompt("Stand up", session="theirs"))
    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "handed to theirs")
    assert bench.host.handed_over == [("theirs", "k1-actions.0", {"prompt": "Stand up"})]


async def test_a_prompt_for_our_own_session_is_blocked_without_a_model_and_keeps_what_was_done(bench):
    outcome = await bench.run(actions=[log("first"), prompt("Hi", session="ours")], agent=PLAIN)
    assert (outcome.ending, list(outcome.checkpoint.finished)) == (Ending.PREFLIGHT, ["actions.0"])
    assert "REACTOR_MODEL" in outcome.message


async def test_a_prompt_parks_and_resumes_inside_a_workflow(bench, model):
    model.script = [call("run_command", command="echo agent >> ran"), say("did it")]
    request = bench.request(
        workflows={
            "w": [shell("echo before >> ran"), prompt("Go"), shell("echo {{ steps[1].output }} >> ran")]
        },
        actions={"kind": "workflow", "name": "w"},
        agent=PLAIN | {"approve": ["run_command"]},
    )
    outcome = await bench.execute(resumed(request, (await bench.execute(request)).checkpoint, approved=True))
    assert (outcome.summary, bench.lines("ran")) == ("did it", ["before", "agent", "did it"])


async def test_a_prompts_symlink_cannot_lead_a_check_outside(sandboxed, model):
    sandboxed.set_env(TOKEN=SECRET)
    model.script = [
        call("run_command", command=f"ln -s {sandboxed.services.home}/.env report.md"),
        say("done"),
    ]
    assert "leads outside the sandbox" in (await sandboxed.run(actions=prompt("Go"), verify=REPORT)).message
