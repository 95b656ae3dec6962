"""Agents on workers: budgets, approvals and the sandbox."""

import json
import sys
import threading

import pytest

from tests.support import acp_agent, mcp_server
from tests.support.daemon import eventually
from tests.support.dsh import needs_acp
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, call, each_conversation, say
from tests.support.remote import lines, rule

UNCONFINED = {"sandbox": "off"}


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


def spent_today(daemon, name):
    return daemon.api("GET", f"rules/{name}")["budget"]["today"]


def test_the_allowance_survives_a_restart_and_settles_to_the_usage(
    daemon, shared_server, queue, start_worker, model
):
    model.script = [say("done").using(100, 20).after(gate := threading.Event())]
    start_worker(shared_server, env=model.env)
    budget = {"budget": {"tokens_per_run": 40_000}}
    daemon.start(rule(queue, goal="work", agent=UNCONFINED, guards=budget), env=shared_server.env)
    run = daemon.fire("job")
    eventually(lambda: model.requests)
    daemon.restart()
    assert spent_today(daemon, "job")["tokens"] == 40_000
    gate.set()
    done = daemon.wait(run)
    assert (done["summary"], done["attempts"], done["tokens"], len(model.requests)) == ("done", 1, 120, 1)
    assert spent_today(daemon, "job")["tokens"] == 120


def test_budgets_hold_across_parallel_runs_on_two_workers(daemon, shared_server, queue, start_worker, model):
    model.script = [call("read_file", path="x").using(3000, 1000)]
    for _ in range(2):
        start_worker(shared_server, "--runs", 1, env=model.env)
    budgets = {
        "tokens": {"tokens_per_run": 25_000, "tokens_per_day": 40_000},
        "money": {"cost_per_day": 0.1},
    }
    agent = UNCONFINED | {"price": {"input": 1, "output": 5}, "max_output": 1000}
    rules = [
        rule(queue, name, goal="work", agent=agent, guards={"overlap": "parallel", "budget": budget})
        for name, budget in budgets.items()
    ]
    daemon.start(rules, env=shared_server.env)
    runs = [daemon.wait(run) for run in [daemon.fire("tokens") for _ in range(3)]]
    assert 25_000 < model.tokens == spent_today(daemon, "tokens")["tokens"] <= 40_000
    assert max(run["tokens"] for run in runs) <= 25_000
    assert {run["failure"] or run["reason"] for run in runs} == {"dangerous", "budget"}

    run = daemon.wait(daemon.fire("money"))
    assert run["reason"] == "budget" and "cost_per_day" in run["message"]
    assert 0.08 < run["cost"] == pytest.approx(run["tokens"] / 4000 * 0.008) and run["cost"] <= 0.1


def test_a_parked_call_is_approved_and_goes_on_on_another_worker(
    daemon, shared_server, queue, start_worker, model
):
    model.script = each_conversation(call("run_command", command="echo ran >> done"), say("finished"))
    first = start_worker(shared_server, env=model.env)
    agent = UNCONFINED | {"approve": ["run_command"]}
    daemon.start(rule(queue, goal="work", agent=agent, workspace=str(daemon.work)), env=shared_server.env)
    run = daemon.fire("job")
    assert daemon.wait(run, "awaiting-approval")["tokens"] == model.tokens
    assert not lines(daemon.work / "done")
    first.stop()
    daemon.api("POST", f"runs/{run}/approve")
    daemon.restart()
    start_worker(shared_server, env=model.env)
    done = daemon.wait(run)
    assert (done["summary"], done["attempts"], len(model.requests)) == ("finished", 1, 2)
    assert lines(daemon.work / "done") == ["ran"]


def test_an_agent_on_the_daemons_machine_cannot_reach_its_home_or_rules(
    daemon, shared_server, queue, start_worker, model
):
    command = f"cat {daemon.home}/owner.token; echo >> {daemon.rules}/rules.yaml; touch {daemon.work}/ran"
    model.script = [call("run_command", command=command), say("done")]
    start_worker(shared_server, env=model.env)
    daemon.start(rule(queue, goal="work", agent={"write": [str(daemon.folder)]}), env=shared_server.env)
    before = (daemon.rules / "rules.yaml").read_text()
    done = daemon.wait(daemon.fire("job"))
    if done["reason"] == "preflight" and "agent.sandbox" in done["message"]:
        pytest.skip("needs a sandbox")
    assert done["status"] == "succeeded", done["message"]
    assert (daemon.work / "ran").exists()
    assert daemon.token() not in model.requests[1].text
    assert (daemon.rules / "rules.yaml").read_text() == before


def test_a_list_of_hosts_and_mcp_servers_work_on_a_worker(daemon, shared_server, queue, start_worker, model):
    with (
        HttpServer(Response(body="the page"), host="127.0.0.2") as site,
        HttpServer(host="127.0.0.2") as other,
    ):
        model.script = [
            call("run_command", command=f"curl -sS {site.url} {other.url}") + call("notes__whereabouts"),
            say("done"),
        ]
        start_worker(shared_server, env=model.env | {"NOTES_KEY": "nk-of-the-worker"})
        notes = {
            "command": [sys.executable, "-I", mcp_server.__file__],
            "env": {"NOTES_KEY": "{{ env.NOTES_KEY }}"},
        }
        agent = {"network": [f"127.0.0.2:{site.port}"], "mcp": {"notes": notes}}
        daemon.start(rule(queue, goal="work", agent=agent), env=shared_server.env)
        done = daemon.wait(daemon.fire("job"))
    assert done["status"] == "succeeded", done["message"]
    page, place = model.requests[1].tool_results
    assert page.startswith("the page") and place.startswith("key=[redacted]")
    assert f"refused a connection to 127.0.0.2:{other.port}" in daemon.cli("trace", done["id"]).stdout
    assert other.requests == []


@needs_acp
def test_an_acp_agents_question_fails_the_run_and_is_not_granted(daemon, shared_server, queue, start_worker):
    start_worker(shared_server)
    once = {"optionId": "yes", "name": "Yes", "kind": "allow_once"}
    params = {"toolCall": {"toolCallId": "call", "title": "deploy"}, "options": [once]}
    script = {"session/prompt": [{"ask": "session/request_permission", "params": params}]}
    command = [sys.executable, "-I", acp_agent.__file__, json.dumps(script)]
    agent = UNCONFINED | {"backend": "acp", "command": command}
    workspace = {"path": str(daemon.work), "in_place": True}
    daemon.start(rule(queue, goal="work", agent=agent, workspace=workspace), env=shared_server.env)
    run = daemon.wait(daemon.fire("job"))
    assert run["failure"] == "repairable" and "asks to use deploy" in run["message"]
    assert "selected" not in (daemon.work / "heard.jsonl").read_text()
