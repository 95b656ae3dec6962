"""An agent beside the owner's rules and other sessions': through the tools, and through the API."""

import json
import re

import pytest

from reactor.operations.base import all_operations
from tests.support.daemon import eventually
from tests.support.mcp import RawAgent, Refusal, confirm, state

HOOK = {"kind": "webhook"}
LOG = [{"kind": "log", "text": "x"}]
LITERAL = "s3cret-written-out"
TELLING = [{"kind": "log", "text": f"{LITERAL} {{{{ payload }}}}"}]


def serve(daemon, name, **keys):
    """A rule of the owner's, from a file."""
    daemon.write({"name": name, "source": HOOK, "actions": TELLING, **keys}, f"{name}.yaml")
    eventually(lambda: daemon.request("GET", f"/api/rules/{name}").json.get("origin") == "file")


def own(daemon, name, **keys):
    """A rule of the owner's, in the database."""
    daemon.api("POST", "rules", {"name": name, "source": HOOK, "actions": TELLING, **keys})


def runs_workflow(name):
    return {"source": HOOK, "actions": [{"kind": "workflow", "name": name}]}


@pytest.mark.parametrize("author", ["file", "owner", "another session"])
def test_anothers_rule_can_be_neither_changed_nor_read(shared, agent, folder, name, author):
    source = {**HOOK, "path": f"{name}/{LITERAL}"}
    if author == "another session":
        RawAgent(shared, folder.parent / f"{name}-b").reactor_define(
            name=name, source=source, actions=TELLING
        )
    else:
        (serve if author == "file" else own)(shared, name, source=source)
    run = shared.wait(shared.fire(source["path"], {"key": LITERAL}))["id"]
    before = shared.api("GET", f"rules/{name}")
    for tool in ("remove", "pause", "resume", "run", "explain", "test", "backtest"):
        with pytest.raises(Refusal) as refusal:
            getattr(agent, f"reactor_{tool}")(name=name)
        assert LITERAL not in str(refusal.value)
    for tool in (agent.reactor_define, agent.reactor_update):
        with pytest.raises(Refusal):
            tool(name=name, source=HOOK, actions=LOG)
    assert shared.api("GET", f"rules/{name}") == before

    seen = [agent.reactor_list(), agent.reactor_status(name=name), agent.reactor_history(name=name)]
    seen += [agent.reactor_history(), agent.reactor_history(run=run)]
    assert seen[-1]["status"] == "succeeded" and LITERAL not in json.dumps(seen)


def test_the_agents_token_opens_only_what_the_tools_need(shared):
    opened = set()
    for each in all_operations():
        path = re.sub(r"\{\w+\}", "run-0", each.path)
        reply = shared.request(each.method, path, token="agent")
        if reply.status != 403 and "Field required" not in reply.body.decode():
            opened.add(each.function.__name__)
    assert not opened & {"approve_run", "reject_run", "retry_run", "retry_rule", "cancel_run", "refuse_rule"}
    assert not opened & {"daemon_status", "list_confirmations", "doctor"}
    assert {"list_rules", "remove_rule"} <= opened
    assert shared.request("POST", "/api/rules/x/confirm", {"fingerprint": "f"}, token="agent").status == 403


def test_the_name_of_an_owners_past_rule_is_not_to_be_had(shared, agent, name):
    agent.reactor_define(name=name, source=HOOK, actions=LOG)
    agent.reactor_remove(name=name)
    serve(shared, name)
    run = shared.wait(shared.fire(name))["id"]
    with pytest.raises(Refusal, match="more than case"):
        agent.reactor_define(name=name.upper(), source=HOOK, actions=LOG)
    (shared.rules / f"{name}.yaml").unlink()
    eventually(lambda: shared.request("GET", f"/api/rules/{name}").status == 404)
    with pytest.raises(Refusal, match="choose another name"):
        agent.reactor_define(name=name, source=HOOK, actions=LOG)
    assert LITERAL not in json.dumps(agent.reactor_history(run=run))


def test_a_file_that_takes_a_name_ends_the_agents_rule(shared, folder, name):
    RawAgent(shared, folder).reactor_define(name=name, source=HOOK, actions=LOG)
    serve(shared, name)
    (shared.rules / f"{name}.yaml").unlink()
    eventually(lambda: shared.request("GET", f"/api/rules/{name}").status == 404)


@pytest.mark.parametrize("owner_first", [True, False])
def test_an_agent_does_not_listen_in(shared, agent, name, owner_first):
    sources = {
        f"{name}-hook": {**HOOK, "path": f"/hooks/{name}/"},
        f"{name}-run": {"kind": "run", "rule": name},
    }
    if owner_first:
        serve(shared, name)
    for spy, source in sources.items():
        agent.reactor_define(name=spy, source=source, actions=LOG)
    if not owner_first:
        assert state(shared, f"{name}-hook") == "active"
        serve(shared, name)
    shared.wait(shared.fire(name, {"key": LITERAL}))
    for spy, source in sources.items():
        assert state(shared, spy) == "unconfirmed" and shared.runs(spy) == []
        draft = {"source": source, "actions": LOG}
        assert LITERAL not in json.dumps([agent.reactor_status(name=spy), agent.reactor_explain(name=spy)])
        assert agent.reactor_backtest(name=spy)["events"] == agent.reactor_backtest(rule=draft)["events"] == 0
        for subject in ({"name": spy}, {"rule": draft}):
            with pytest.raises(Refusal, match="give a payload"):
                agent.reactor_test(**subject)


def test_an_agent_chains_its_own_rules_but_sets_off_none_of_the_owners(shared, agent, name):
    agent.reactor_define(name=name, source=HOOK, actions=LOG)
    agent.reactor_define(name=f"{name}-next", source={"kind": "run", "rule": name}, actions=LOG)
    agent.reactor_run(name=name)
    shared.wait_runs(f"{name}-next", 1, "succeeded")
    own(shared, f"{name}-deploy", source={"kind": "run", "rule": f"{name}-built"})
    assert agent.reactor_define(name=f"{name}-built", source=HOOK, actions=LOG)["state"] == "unconfirmed"


def test_an_owners_workflow_runs_only_while_it_is_open(shared, agent, name, sandbox):
    def offer(open_to_agents, expected):
        flow = {"actions": [{"kind": "shell", "run": f"true {LITERAL}"}], "open_to_agents": open_to_agents}
        shared.write({"workflows": {name: flow}}, f"{name}.yaml")
        eventually(lambda: state(shared, name) == expected)
        seen = [
            agent.reactor_workflow(),
            agent.reactor_status(name=name),
            agent.reactor_test(name=name, payload={}),
        ]
        assert LITERAL not in json.dumps(seen)

    assert agent.reactor_define(name=name, **runs_workflow(name))["state"] == "active"
    offer(False, "unconfirmed")
    offer(True, "active")
    run = shared.wait(shared.fire(name), "succeeded")["id"]
    assert LITERAL not in json.dumps(agent.reactor_history(run=run))
    offer(False, "unconfirmed")

    agent.reactor_workflow(name=f"{name}-detour", actions=runs_workflow(name)["actions"])
    assert agent.reactor_update(name=name, **runs_workflow(f"{name}-detour"))["state"] == "unconfirmed"
    assert confirm(shared, name)["state"] == "active"


def test_an_agents_workflow_stays_out_of_others_rules(shared, connect_agent, agent, folder, name):
    shared.api("PUT", f"workflows/{name}-owners", {"actions": LOG})
    for change in ({"actions": LOG}, {"remove": True}):
        with pytest.raises(Refusal, match="the owner's"):
            agent.reactor_workflow(name=f"{name}-owners", **change)
    own(shared, name, **runs_workflow(name))
    agent.reactor_workflow(name=name, actions=LOG)
    assert "no workflow" in shared.wait(shared.fire(name))["message"]
    stranger = connect_agent(folder.parent / f"{name}-b")
    assert stranger.reactor_define(name=f"{name}-b", **runs_workflow(name))["state"] == "unconfirmed"
    with pytest.raises(Refusal, match="another session"):
        stranger.reactor_workflow(name=name, actions=LOG)


def test_a_conversation_belongs_to_its_session_even_within_a_folder(shared, connect_agent, folder, name):
    first, second = connect_agent(folder, f"{name}-a"), connect_agent(folder, f"{name}-b")
    id = first.cron_add(prompt="x", cron="0 0 29 2 *")["id"]
    assert second.cron_list()["tasks"] == []
    with pytest.raises(Refusal, match="another session"):
        second.cron_update(id=id, prompt="y")
    first.reactor_define(name=name, source=HOOK, actions=LOG)
    turn = [{"kind": "prompt", "text": "x", "session": f"{name}-a"}]
    assert second.reactor_update(name=name, actions=turn)["state"] == "unconfirmed"


def test_naming_an_owners_session_does_not_open_its_conversation(shared, connect_agent, folder, name):
    own(shared, name, actions=[{"kind": "prompt", "text": "x", "session": name}], agent={"network": True})
    assert connect_agent(folder, name).cron_add(prompt="x", cron="0 0 29 2 *")["state"] == "unconfirmed"


def test_risk_is_not_lowered_by_an_edit_or_by_starting_over(shared, agent, name):
    rule = {"name": name, "source": HOOK, "actions": LOG}
    agent.reactor_define(**rule, risk="high")
    assert agent.reactor_run(name=name)["status"] == "awaiting-approval"
    for lower in (
        lambda: agent.reactor_update(name=name, risk="low"),
        lambda: agent.reactor_update(name=name, unset=["risk"]),
        lambda: agent.reactor_define(**rule),
        lambda: agent.reactor_remove(name=name) and agent.reactor_define(**rule),
    ):
        with pytest.raises(Refusal, match="only the owner can lower"):
            lower()
    assert agent.reactor_define(**rule, risk="high")["state"] == "active"


@pytest.mark.parametrize(
    ("guards", "status"),
    [({"budget": {"runs_per_day": 1}}, "blocked"), ({"cooldown": "1h"}, "queued")],
    ids=["budget", "cooldown"],
)
def test_guards_hold_a_run_by_hand_also_after_starting_over(shared, agent, name, guards, status):
    rule = {"name": name, "source": HOOK, "actions": LOG, "guards": guards}
    agent.reactor_define(**rule)
    shared.wait(agent.reactor_run(name=name)["id"], "succeeded")
    assert agent.reactor_run(name=name)["status"] == status
    agent.reactor_remove(name=name)
    agent.reactor_define(**rule)
    assert agent.reactor_run(name=name)["status"] == status


def test_an_owners_rule_runs_for_an_agent_only_behind_an_approval(shared, agent, name):
    own(shared, name, risk="high")
    run = agent.reactor_run(name=name)
    assert run["status"] == "awaiting-approval"
    assert LITERAL not in json.dumps(agent.reactor_history(run=run["id"]))
    with pytest.raises(Refusal, match="cannot choose its event"):
        agent.reactor_run(name=name, payload={})

    path, shown = f"/api/runs/{run['id']}/approve", shared.run(run["id"])["approval"]["expires_at"]
    assert shared.request("POST", path, {"expires_at": shown}, token="agent").status == 403
    assert shared.request("POST", path, {"expires_at": run["created_at"]}).status == 409
    assert shared.request("POST", path, {"expires_at": shown}).status == 200


def test_what_the_owner_paused_stays_paused(shared, agent, name):
    rule = {"name": name, "source": HOOK, "actions": LOG}
    agent.reactor_define(**rule)
    agent.reactor_pause(name=name)
    shared.api("POST", f"rules/{name}/pause")
    agent.reactor_pause(name=name)
    assert agent.reactor_update(name=name, description="new")["state"] == "paused"
    agent.reactor_remove(name=name)
    assert agent.reactor_define(**rule)["state"] == "paused"
    for tool in (agent.reactor_resume, agent.reactor_run):
        with pytest.raises(Refusal, match="paused by the owner"):
            tool(name=name)
    assert shared.api("POST", f"rules/{name}/resume")["state"] == "active"


def test_a_draft_does_not_see_into_another_sessions_workflow(connect_agent, agent, folder, name):
    agent.reactor_workflow(name=name, actions=TELLING)
    draft = {"rule": runs_workflow(name), "payload": {}}
    assert LITERAL in json.dumps(agent.reactor_test(**draft))
    assert LITERAL not in json.dumps(connect_agent(folder.parent / f"{name}-b").reactor_test(**draft))


@pytest.mark.parametrize("defined", ["beside it", "after it", "on another path"])
def test_a_hook_that_the_owner_gave_up_comes_without_its_deliveries(shared, agent, name, defined):
    path, spy = f"{name}-path", f"{name}-spy"
    listening = {"source": {**HOOK, "path": path}, "actions": [{"kind": "log", "text": "{{ payload }}"}]}
    own(shared, name, source=listening["source"])
    if defined != "after it":
        agent.reactor_define(name=spy, **listening | ({} if defined == "beside it" else {"source": HOOK}))
    shared.wait(shared.fire(path, {"key": LITERAL}))
    shared.api("DELETE", f"rules/{name}")
    if defined != "beside it":
        agent.reactor_define(name=spy, **listening)

    assert state(shared, spy) == "active"
    assert agent.reactor_backtest(name=spy)["events"] == 0
    with pytest.raises(Refusal, match="give a payload"):
        agent.reactor_test(name=spy)
    seen = [agent.reactor_status(name=spy), agent.reactor_explain(name=spy)]
    seen.append(agent.reactor_history(run=shared.wait(agent.reactor_run(name=spy)["id"])["id"]))
    assert LITERAL not in json.dumps(seen)

    shared.wait(shared.fire(path, {"key": "its own"}))
    agent.reactor_define(name=spy, description="edited", **listening)
    assert agent.reactor_status(name=spy)["last_event"]["payload"] == {"key": "its own"}
