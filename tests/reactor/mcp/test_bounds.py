"""What an agent asks for beyond its folder waits for the owner: through the tools, and through the API."""

import json
from contextlib import suppress

import pytest

from tests.support.daemon import eventually
from tests.support.mcp import RawAgent, Refusal, confirm, state

HOOK = {"kind": "webhook"}
LOG = [{"kind": "log", "text": "x"}]
SECRET = "{{ env.OWNER_SECRET }}"
GOAL = {"goal": "x", "actions": []}


def shell(command, **keys):
    return [{"kind": "shell", "run": command, **keys}]


def asks(shared):
    """Each with a word that the owner must be told. None has an event, and no URL leads past the daemon."""
    yield "OWNER_SECRET", {"actions": [{"kind": "log", "text": SECRET}]}
    yield "OWNER_SECRET", {"on_failure": shell(["echo", "{% set a = env['OWNER_SECRET'] %}{{ a }}"])}
    yield "OWNER_SECRET", {"actions": [{"kind": "workflow", "name": "w", "args": {"a": [{SECRET: 1}]}}]}
    yield "OWNER_SECRET", {"verify": [{"kind": "file-contains", "path": "a", "text": SECRET}]}
    yield "OWNER_SECRET", {"source": {"kind": "command", "run": f"echo {SECRET}"}}
    yield "OWNER_SECRET", {"source": {**HOOK, "auth": {"kind": "token", "secret": SECRET}}}
    yield "LD_PRELOAD", {"actions": shell("true", env={"LD_PRELOAD": "./a.so"})}
    yield "not written out", {"actions": [{"kind": "webhook", "url": "{{ payload.to | as_url }}"}]}
    yield "Reactor's own", {"source": {"kind": "http-poll", "url": f"{shared.url}/healthz"}}
    yield "notify", {"actions": [{"kind": "notify", "to": "ntfy://a, {{ rule.description }}", "text": "x"}]}
    yield "auth: none", {"source": {**HOOK, "auth": "none"}}
    for path in ("..", "../*/a.json", "~/.ssh", "link/a.json", str(shared.home)):
        yield "watched path", {"source": {"kind": "file-watch", "path": path}}
    for path in ("..", "link", "~"):
        yield "workspace", {"workspace": path}
    yield "checked path", {"verify": [{"kind": "file-exists", "path": "link/a"}]}
    yield "required path", {"requires": {"files": ["../a"]}}
    yield "required path", {"requires": {"programs": ["link/a"]}}
    yield "requires.network", {"requires": {"network": [shared.url]}}
    yield "retries", {"retries": 2}
    yield "worker", {"worker": "gpu"}
    yield "runs_per_day", {**GOAL, "guards": {"budget": {"runs_per_day": 51}}}
    yield "tokens_per_run", {**GOAL, "guards": {"budget": {"tokens_per_run": 1_000_001}}}
    yield "agent.command", {**GOAL, "agent": {"backend": "acp", "command": ["true"]}}
    options = {"sandbox": "off", "network": True, "read": [".."], "write": [".."], "env": {"A": "b"}}
    options |= {
        "backend": "dsh",
        "model": "openai:dear",
        "max_steps": 51,
        "max_output": 9000,
        "timeout": "1h",
    }
    for key, value in options.items():
        yield f"agent.{key}", {**GOAL, "agent": {key: value}}
    yield "another session", {"actions": [{"kind": "prompt", "text": "x", "session": "theirs"}]}


def test_whatever_is_off_the_list_waits_and_says_why(shared, agent, folder, name):
    (folder / "link").symlink_to(shared.rules)
    for word, keys in asks(shared):
        reply = agent.reactor_define(name=name, **{"source": HOOK, "actions": LOG, **keys})
        assert reply["state"] == "unconfirmed" and word in " ".join(reply["needs"]), keys
    assert shared.hook(name).status == 404
    assert agent.reactor_resume(name=name)["state"] == "unconfirmed"
    with pytest.raises(Refusal, match="until the owner agrees"):
        agent.reactor_run(name=name)
    assert agent.reactor_update(name=name, actions=LOG)["state"] == "active"
    assert agent.reactor_update(name=name, retries=9)["state"] == "unconfirmed"


def test_a_probe_has_the_same_bounds(shared, agent, folder):
    (folder / "link").symlink_to(shared.rules)
    for word, keys in asks(shared):
        if "source" in keys:
            with pytest.raises(Refusal, match=word):
                agent.reactor_probe(source=keys["source"])


def test_a_dry_run_shows_no_env_value(agent):
    text = "{{ env.OWNER_SECRET }} {{ env.OWNER_SECRET | upper }} {{ env.OWNER_SECRET[:4] }}"
    reply = agent.reactor_test(rule={"source": HOOK, "actions": [{"kind": "log", "text": text}]}, payload={})
    assert reply["matched"] and "hunt" not in json.dumps(reply).lower()


def test_a_folder_that_is_no_project_waits(shared, connect_agent, folder, name):
    (folder / ".aws").mkdir()
    (folder.parent / f"{name}-home").symlink_to(user := shared.folder / "user")
    places = ["/", user, user / ".ssh", folder, folder.parent / f"{name}-home", shared.home / "homes" / "a"]
    for place in places:
        agent = connect_agent(place, name)
        assert agent.reactor_define(name=name, source=HOOK, actions=shell("true"))["state"] == "unconfirmed"
        with pytest.raises(Refusal, match="the folder"):
            agent.reactor_probe(source={"kind": "file-watch", "path": "nothing-of-this-name"})


def test_commands_stay_in_the_folder(shared, agent, folder, name, sandbox):
    (outside := shared.folder / f"{name}.txt").write_text("the owner's notes")
    (folder / "inbox").mkdir()
    (folder / "inbox" / "a.txt").symlink_to(outside)
    command = (
        f"touch made; cat {outside} {shared.home}/owner.token; echo $OWNER_SECRET; echo >{outside}; true"
    )
    agent.reactor_define(name=name, source=HOOK, actions=shell(command))
    seen = [shared.wait(agent.reactor_run(name=name)["id"], "succeeded")]
    seen.append(agent.reactor_probe(source={"kind": "command", "run": command}))
    with suppress(Refusal):
        seen.append(agent.reactor_probe(source={"kind": "file-watch", "path": "inbox/*.txt"}))
    assert (folder / "made").exists() and outside.read_text() == "the owner's notes"
    assert not any(text in json.dumps(seen) for text in ("owner's notes", shared.token(), "hunter2"))


def test_a_workspace_swapped_for_a_symlink_leads_nowhere_even_after_a_restart(daemon, sandbox):
    (inner := daemon.work / "inner").mkdir()
    (outside := daemon.folder / "outside").mkdir()
    agent = RawAgent(daemon.start())
    agent.reactor_define(name="x", source=HOOK, workspace="inner", actions=shell("touch made"))
    inner.rmdir()
    inner.symlink_to(outside)
    for _ in range(2):
        run = daemon.wait(daemon.fire("x"))
        assert run["status"] == "blocked" and "symlink" in run["message"]
        daemon.restart()
    assert not (outside / "made").exists()


def test_a_schedule_may_not_start_an_agent_too_often(agent, name):
    for schedule in ({"every": "59s"}, {"cron": "0,30 0 0 1 1 *"}):
        with pytest.raises(Refusal, match="min_interval is 1m"):
            agent.reactor_define(name=name, source={"kind": "cron", **schedule}, goal="x")
    with pytest.raises(Refusal, match="min_interval"):
        agent.cron_add(prompt="x", cron="*/5 * * * * *")
    agent.reactor_workflow(name=name, actions=LOG)
    hasty = {"kind": "cron", "cron": "* 0 0 29 2 *"}
    agent.reactor_define(name=name, source=hasty, actions=[{"kind": "workflow", "name": name}])
    agent.reactor_workflow(name=name, actions=[{"kind": "prompt", "text": "x"}])
    assert agent.reactor_status(name=name)["state"] == "unconfirmed"


def test_a_confirmation_covers_only_the_text_that_was_shown(shared, agent, name):
    rule = {"name": name, "source": HOOK, "actions": [{"kind": "log", "text": SECRET}]}
    agent.reactor_define(**rule)
    shown = shared.api("GET", f"rules/{name}")["confirmation"]
    assert SECRET in shown["yaml"] and shown["fingerprint"] not in json.dumps(agent.reactor_status(name=name))
    agent.reactor_update(name=name, description="changed meanwhile")
    assert (
        shared.request("POST", f"/api/rules/{name}/confirm", {"fingerprint": shown["fingerprint"]}).status
        == 409
    )

    agent.reactor_define(**rule)
    assert confirm(shared, name)["state"] == "active"
    assert shared.wait(shared.fire(name))["summary"] == "[redacted]"
    assert agent.reactor_define(**rule)["state"] == "active"
    assert agent.reactor_update(name=name, on_success=LOG)["state"] == "unconfirmed"
    assert agent.reactor_define(**rule)["state"] == "unconfirmed"


def test_a_confirmed_rule_is_not_carried_to_another_folder(shared, connect_agent, folder, name):
    rule = {"name": name, "source": HOOK, "actions": LOG, "agent": {"network": True}}
    connect_agent(folder, name).reactor_define(**rule)
    confirm(shared, name)
    assert connect_agent(folder / "other", name).reactor_define(**rule)["state"] == "unconfirmed"


def test_a_confirmation_covers_the_agents_workflows_as_they_were(shared, agent, name):
    inner = f"{name}-inner"
    agent.reactor_workflow(name=name, actions=[{"kind": "workflow", "name": inner}])
    assert (
        agent.reactor_define(name=name, source=HOOK, actions=[{"kind": "workflow", "name": name}])["state"]
        == "active"
    )
    agent.reactor_workflow(name=inner, actions=[{"kind": "log", "text": SECRET}])
    assert SECRET in shared.api("GET", f"rules/{name}")["confirmation"]["yaml"]
    assert confirm(shared, name)["state"] == "active"
    agent.reactor_workflow(name=inner, actions=[{"kind": "log", "text": f"{SECRET}!"}])
    assert state(shared, name) == "unconfirmed"

    agent.reactor_workflow(name=inner, actions=LOG)
    agent.reactor_update(name=name, agent={"sandbox": "off"})
    confirm(shared, name)
    agent.reactor_workflow(name=inner, actions=shell("true"))
    assert state(shared, name) == "unconfirmed"


def test_an_event_chosen_before_a_confirmation_does_not_run_with_its_powers(shared, agent, name):
    agent.reactor_define(name=name, source=HOOK, actions=LOG, guards={"cooldown": "1h"})
    first = shared.wait(agent.reactor_run(name=name)["id"])
    waiting = agent.reactor_run(name=name, payload={"chosen": "by the agent"})["id"]
    agent.reactor_update(name=name, actions=[{"kind": "log", "text": SECRET}], unset=["guards"])
    confirm(shared, name)
    assert shared.wait(waiting)["summary"] == first["summary"]
    with pytest.raises(Refusal, match="cannot choose its event"):
        agent.reactor_run(name=name, payload={})


def test_the_owner_grants_just_what_was_asked_and_it_lasts(daemon, sandbox):
    (watched := daemon.folder / "status.json").write_text('{"n": 1}')
    agent = RawAgent(daemon.start())
    command = f"touch {daemon.folder}/made-by-{{{{ rule.name }}}}; true"
    agent.reactor_define(
        name="held", source={"kind": "file-watch", "path": "../status.json"}, actions=shell(command)
    )
    agent.reactor_define(name="free", source=HOOK, actions=shell(command), agent={"sandbox": "off"})
    agent.reactor_define(name="no", source={**HOOK, "auth": "none"}, actions=LOG)
    shown = daemon.cli("confirm").stdout
    assert str(watched) in shown and "all that you can" in shown
    assert "agent.sandbox: off" in daemon.cli("confirm", "free").stdout
    confirm(daemon, "held")
    assert daemon.cli("confirm", "no", "--refuse").returncode == 0

    daemon.restart()
    assert {rule["name"]: rule["state"] for rule in daemon.api("GET", "rules")} == {
        "free": "active",
        "held": "active",
    }
    watched.write_text('{"n": 2}')
    daemon.wait(daemon.fire("free"), "succeeded")
    daemon.wait_runs("held", 1, "succeeded")
    eventually(lambda: [path.name for path in daemon.folder.glob("made-by-*")] == ["made-by-free"])
