"""Goals in the real daemon: an agent with real tools, a scripted model, hard checks and hard budgets."""

import shutil
import subprocess
import sys
import threading

import pytest

from tests.support.daemon import Daemon, eventually
from tests.support.hook_rules import hook_rule
from tests.support.model import ScriptedModel, call, each_conversation, fail, hang, say

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


def goal(**keys):
    return {"name": "job", "source": {"kind": "webhook"}, "goal": "Do it.", "workspace": "../work", **keys}


@pytest.fixture(scope="module")
def shared_model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def shared(tmp_path_factory, shared_model):
    """One daemon for the tests that never restart it, since its first goal imports the model libraries.

    Spending is kept by a rule's name, so each test defines a rule with a name of its own.
    """
    daemon = Daemon(tmp_path_factory.mktemp("goals"))
    yield daemon.start(env=shared_model.env)
    daemon.kill()
    assert "Traceback" not in daemon.log, daemon.log[-6000:]


@pytest.fixture
def model(shared_model):
    """The model of the `shared` daemon, with nothing recorded yet."""
    shared_model.requests.clear()
    shared_model.input_tokens = shared_model.output_tokens = 0
    return shared_model


@needs_git
def test_a_changed_file_makes_an_agent_repair_a_test_and_the_next_run_gets_its_summary(daemon):
    repo, status = daemon.work, daemon.folder / "ci.json"
    (repo / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (repo / "test_calc.py").write_text("from calc import add\n\nassert add(2, 3) == 5\n")
    subprocess.run(
        "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm a",
        shell=True,
        cwd=repo,
        check=True,
    )
    status.write_text('{"build": 1}')
    test = f"{sys.executable} -B test_calc.py"
    script = [
        call("run_command", command=test),
        call("read_file", path="calc.py"),
        call("write_file", path="calc.py", content="def add(a, b):\n    return a + b\n"),
        call("run_command", command="git commit -qam 'Fix add'"),
        say("add subtracted; it adds now."),
        say("Still green."),
    ]
    rule = goal(
        source={"kind": "file-watch", "path": str(status)},
        conditions=[{"field": "$.build", "op": "changed"}],
        goal="Build {{ payload.build }} failed. Repair the test.",
        verify=[{"kind": "command", "run": test}, {"kind": "command", "run": "git diff --quiet HEAD"}],
    )
    with ScriptedModel(script) as model:
        daemon.start(rule, env=model.env)
        status.write_text('{"build": 2}')
        run = daemon.run(daemon.wait_runs("job", 1)[0]["id"])
        assert (run["status"], run["summary"]) == ("succeeded", "add subtracted; it adds now.")
        assert "AssertionError" in model.requests[1].tool_results[0]
        assert [step["ok"] for step in run["trace"] if step["kind"] == "check"] == [True, True]
        assert run["tokens"] == model.tokens > 0
        log = subprocess.run(
            ["git", "log", "--format=%s"], cwd=repo, capture_output=True, text=True, check=True
        )
        assert log.stdout == "Fix add\na\n"
        daemon.restart()
        status.write_text('{"build": 3}')
        daemon.wait_runs("job", 2, "succeeded")
        assert "add subtracted; it adds now." in str(model.requests[-1].body)


def test_an_agent_that_claims_success_without_the_work_fails(shared, model, tmp_path):
    model.script = [
        call("run_command", command="for n in $(seq 18); do touch $n.txt; done"),
        say("All 50 are done."),
    ]
    verify = [{"kind": "command", "run": "[ $(ls | wc -l) = 50 ]"}]
    shared.api("POST", "rules", goal(name="claims", workspace=str(tmp_path), verify=verify))
    run = shared.wait(shared.fire("claims"))
    assert (run["status"], run["failure"], run["attempts"]) == ("failed", "repairable", 1)
    assert not list(tmp_path.iterdir())


def test_without_a_model_a_goal_is_blocked_with_the_line_to_set_and_costs_no_budget(daemon):
    run = daemon.start(goal(guards={"cooldown": "1h"})).wait(daemon.fire("job"))
    assert (run["status"], run["reason"]) == ("blocked", "preflight")
    assert "REACTOR_MODEL" in run["message"]
    status = daemon.api("GET", "rules/job")
    assert (status["budget"]["today"]["runs"], status["cooldown_until"]) == (0, None)
    assert status["budget"]["limits"] == {"runs_per_day": 50, "tokens_per_run": 1_000_000}


def test_polls_without_a_change_ask_no_model(daemon):
    source = {"kind": "command", "run": "echo x >> reads; echo same", "every": "10ms"}
    with ScriptedModel([say("no")]) as model:
        daemon.start(goal(source=source, conditions=[{"field": "$", "op": "changed"}]), env=model.env)
        eventually(lambda: (reads := daemon.work / "reads").exists() and reads.stat().st_size >= 200)
        assert model.requests == daemon.runs() == []


@pytest.mark.parametrize(("status", "failure", "attempts"), [(500, "transient", 2), (401, "repairable", 1)])
def test_a_model_server_s_error_decides_the_attempts_and_costs_nothing(
    shared, model, status, failure, attempts
):
    model.script = [fail(status)]
    shared.api(
        "POST", "rules", goal(name=failure, workspace=str(shared.work), retry_delay=0, agent={"retry_for": 0})
    )
    run = shared.wait(shared.fire(failure))
    assert (run["failure"], run["attempts"], run["tokens"]) == (failure, attempts, 0)
    assert len(model.requests) == attempts


@pytest.mark.parametrize("scope", ["rule", "daemon"])
def test_ten_events_at_once_stay_within_one_token_budget_across_a_kill(daemon, scope):
    budget, answered, lock = 40_000, [], threading.Lock()

    def greedy(request):
        with lock:
            answered.append(1000 + request.max_tokens)
            reply = hang() if len(answered) == 2 else say("done")
        return reply.using(1000, 10**6)

    rule = goal(
        guards={"overlap": "parallel", "budget": {"tokens_per_day": budget} if scope == "rule" else {}}
    )
    with ScriptedModel(greedy) as model:
        env = model.env | ({"REACTOR_BUDGET__TOKENS_PER_DAY": str(budget)} if scope == "daemon" else {})
        daemon.start(rule, env=env)
        for _ in range(10):
            daemon.fire("job")
        eventually(lambda: len(answered) >= 2)
        runs = daemon.restart().wait_runs("job", 10)
    assert budget / 2 < sum(answered) <= daemon.api("GET", "status")["budget"]["today"]["tokens"] <= budget
    assert {(run["status"], run["reason"]) for run in runs} == {("succeeded", None), ("blocked", "budget")}


def test_a_reply_without_usage_costs_its_reservation_and_a_new_rule_of_that_name_inherits_it(shared, model):
    model.script = [say("done").without_usage()]
    rule = goal(name="no-usage", workspace=str(shared.work), guards={"budget": {"tokens_per_day": 9000}})
    shared.api("POST", "rules", rule)
    assert shared.wait(shared.fire("no-usage"))["tokens"] == 9000
    shared.api("DELETE", "rules/no-usage")
    shared.api("POST", "rules", rule)
    assert shared.wait(shared.fire("no-usage"))["reason"] == "budget"
    assert len(model.requests) == 1


def test_a_cost_budget_needs_a_price_and_then_holds(shared, model):
    model.script = [say("done").using(1000, 10**6)]
    rule = goal(name="priced", workspace=str(shared.work), guards={"budget": {"cost_per_day": 0.02}})
    refusal = shared.request("POST", "/api/rules", rule)
    assert refusal.status == 400 and "agent.price" in refusal.json["error"]
    shared.api("POST", "rules", rule | {"agent": {"price": {"input": 1, "output": 1}}})
    ends = [shared.wait(shared.fire("priced")) for _ in range(4)]
    assert ends[0]["status"] == "succeeded" and ends[-1]["reason"] == "budget"
    assert model.tokens <= 20_000


def test_openrouter_gets_a_price_cap_where_a_cost_budget_applies(shared, model):
    variables = f"OPENROUTER_API_KEY=key-1234\nOPENROUTER_BASE_URL={model.url}\n"
    (shared.home / ".env").write_text(variables)
    model.script = [fail(404, "No endpoints found that satisfy the max price for this request")]
    agent = {"model": "openrouter:acme/small", "price": {"input": 0.5, "output": 2}}
    for name, budget in (("uncapped", {}), ("capped", {"cost_per_day": 1})):
        rule = goal(name=name, workspace=str(shared.work), agent=agent, guards={"budget": budget})
        shared.api("POST", "rules", rule)
        run = shared.wait(shared.fire(name))
    caps = [request.body.get("provider") for request in model.requests]
    assert caps == [None, {"max_price": {"prompt": 0.5, "completion": 2}}]
    assert "set agent.price" in run["message"]


def test_a_tool_call_parks_the_run_frees_its_slot_and_resumes_after_a_kill(daemon):
    script = each_conversation(call("run_command", command="echo x >> done"), say("finished"))
    with ScriptedModel(script) as model:
        env = model.env | {"REACTOR_LIMITS__AGENTS": "1"}
        daemon.start(goal(agent={"approve": ["run_command"]}), env=env)
        first, second = daemon.fire("job"), daemon.fire("job")
        daemon.wait(second, "awaiting-approval")
        asked = daemon.restart().run(first)["approval"]["calls"]
        assert asked == [{"tool": "run_command", "arguments": {"command": "echo x >> done"}}]
        assert not (daemon.work / "done").exists()
        daemon.api("POST", f"runs/{first}/approve")
        daemon.api("POST", f"runs/{second}/reject")
        run = daemon.wait(first)
        assert (run["summary"], run["attempts"], len(model.requests)) == ("finished", 1, 3)
        assert (daemon.work / "done").read_text() == "x\n"


def test_an_odd_reply_of_a_model_stops_no_other_rule(daemon):
    # The absurd usage comes last, since it may use up the daemon's budget.
    replies = [say("cut \ud83d"), fail(400, "cut \ud83d"), say("done").using(2**64, 1)]
    with ScriptedModel(replies) as model:
        daemon.start([goal(name="goal", agent={"sandbox": "off"}), hook_rule()], env=model.env)
        for count, reply in enumerate(replies, 1):
            daemon.wait(daemon.fire("goal"))
            assert len(model.requests) == count
            assert daemon.wait(daemon.fire("job", {"n": 1}))["status"] == "succeeded", reply
