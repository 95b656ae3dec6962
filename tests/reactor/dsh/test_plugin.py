"""The real DSH runtime with the plugin, the real daemon, and a scripted model."""

import json
import sqlite3
import threading
from datetime import UTC, datetime, timedelta

from reactor.client import Client
from reactor.home import Home
from tests.support.daemon import eventually
from tests.support.dsh import bash, needs_dsh, shared_cache
from tests.support.model import call, say

pytestmark = needs_dsh
YEARLY = "0 0 1 1 *"


def fire(daemon, task):
    """The run, once it waits for the conversation or has ended."""
    before = len(daemon.runs(task))
    daemon.api("POST", f"rules/{task}/run")
    run = eventually(lambda: daemon.runs(task)[before:])[0]["id"]
    eventually(lambda: (found := daemon.run(run))["message"] or found["finished_at"])
    return run


def test_a_conversation_defines_a_rule_whose_dsh_goal_is_done_and_verified(dsh, daemon, tmp_path_factory):
    rule = {
        "name": "deploys",
        "source": {"kind": "file-watch", "path": "deploy.json"},
        "conditions": [{"field": "$.version", "op": "changed"}],
        "goal": "Write the release note.",
        "agent": {"backend": "dsh", **shared_cache(tmp_path_factory)},
        "verify": [{"kind": "file-contains", "path": "note.md", "text": '"version": 2'}],
    }
    dsh.replies["Write the release note."] = bash("cp deploy.json note.md")
    (daemon.work / "deploy.json").write_text('{"version": 1}')
    dsh.connect()
    daemon.start()
    dsh.start()

    said = dsh.tell("chat", "Watch my deploys.", call("reactor_define", **rule))
    assert "reactor confirm deploys" in said
    assert "cron_suggest" in dsh.model.requests[-1].system
    dsh.stop()
    (asked,) = daemon.api("GET", "confirmations")
    assert (asked["session"], asked["folder"]) == ("dsh:chat", str(daemon.work))
    daemon.api("POST", "rules/deploys/confirm", {"fingerprint": asked["fingerprint"]})
    eventually(lambda: "baseline" in json.dumps(daemon.api("GET", "rules/deploys/explain")))
    (daemon.work / "deploy.json").write_text('{"version": 2}')

    run = daemon.run(daemon.wait_runs("deploys", 1)[0]["id"])
    assert run["status"] == "succeeded", run
    assert run["tokens"] > 0
    assert [step["ok"] for step in run["trace"] if step["kind"] == "check"] == [True]


def test_a_prompt_lands_once_in_its_conversation_through_restarts_of_both_sides(dsh, daemon):
    dsh.connect()
    daemon.start()
    dsh.start()
    dsh.tell("other", "Hello.")
    soon = (datetime.now(UTC) + timedelta(seconds=3)).isoformat()
    dsh.tell("chat", "Every year.", call("cron_add", prompt="Water the plants.", cron=YEARLY))
    said = dsh.tell("chat", "Soon.", call("cron_add", prompt="Feed the cat.", at=soon))
    assert "DSH conversation" in said

    assert daemon.wait_runs("cron-2", 1)[0]["status"] == "succeeded"
    dsh.wait_until_idle("chat")
    assert (dsh.times_seen("Every year."), dsh.times_seen("Feed the cat."), dsh.times_seen("Hello.")) == (
        1,
        1,
        0,
    )

    # The daemon comes back on another port, and DSH dies in the middle of the turn.
    daemon.restart()
    dsh.replies["Water the plants."] = say("Never sent.").after(threading.Event())
    assert daemon.wait(fire(daemon, "cron-1"))["status"] == "succeeded"
    second = fire(daemon, "cron-1")
    dsh.kill()
    assert daemon.run(second)["status"] == "queued"
    del dsh.replies["Water the plants."]

    # A daemon that is put back to before the receipt is one that never got it.
    daemon.kill()
    database, before = sqlite3.connect(daemon.home / "reactor.db"), sqlite3.connect(":memory:")
    database.backup(before)
    database.close()
    daemon.start()
    dsh.start(resume="chat")
    assert daemon.wait(second)["status"] == "succeeded"
    dsh.wait_until_idle("chat")
    dsh.kill()
    daemon.kill()
    before.backup(database := sqlite3.connect(daemon.home / "reactor.db"))
    database.close()
    before.close()
    assert daemon.start().run(second)["status"] == "queued"
    dsh.start(resume="chat")
    assert daemon.wait(second)["status"] == "succeeded"

    dsh.tell("chat", "How often?")
    assert (dsh.times_seen("Feed the cat."), dsh.times_seen("Water the plants.")) == (1, 2)


def test_the_plugin_starts_the_daemon_and_files_cron_and_a_sub_agents_task_under_the_conversation(
    dsh, daemon
):
    (daemon.work / "commands.txt").write_text(f"/cron add {YEARLY} Don't forget.\n/cron pause cron-9")
    dsh.connect()
    dsh.start()
    dsh.replies["Schedule it."] = call("cron_add", prompt="Report.", cron=YEARLY)

    dsh.tell("chat", "Delegate.", call("subagent", description="Schedule", prompt="Schedule it."))

    tasks = Client(Home(daemon.home)).call("GET", "tasks")
    assert [task["prompt"] for task in tasks] == ["Don't forget.", "Report."]
    assert {task["session"] for task in tasks} == {"dsh:chat"}
    added, refused = json.loads((daemon.work / "answers.json").read_text())
    assert (added["kind"], refused["kind"]) == ("success", "error")
    assert "cron-9" in refused["text"]
    assert "minute" in dsh.tell("chat", "Try nonsense.", call("cron_add", prompt="x", cron="61 * * * *"))


def test_a_workflow_task_starts_a_workflow_or_skill_of_dsh_and_fails_for_an_unknown_name(dsh, daemon):
    (skill := daemon.work / ".dsh" / "skills" / "tidy").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies up.\n---\nSweep the floor.\n")
    dsh.connect()
    daemon.start()
    dsh.start()
    workflow = {"script": "return args.n * 2", "meta": {"name": "double", "description": "Doubles."}}
    dsh.tell("chat", "Make it.", call("workflow", **workflow, args={"n": 1}))
    for name in ("double", "tidy", "missing"):
        task = call("cron_create", cron=YEARLY, kind="workflow", workflow=name, args={"n": 21})
        dsh.tell("chat", f"Schedule {name}.", task)

    def obey(request):
        asked = request.prompts[-1].partition("this tool call:\n")[2]
        if not asked or "tool_result" in json.dumps(request.messages[-1]):
            return say("Done.")
        wanted, _ = json.JSONDecoder().raw_decode(asked)
        return call(wanted["tool"], **wanted["arguments"])

    dsh.model.script = obey
    for task in ("cron-1", "cron-2"):
        assert daemon.wait(fire(daemon, task))["status"] == "succeeded"
        dsh.wait_until_idle("chat")
    last = dsh.model.requests[-1]
    spoken = [block for each in last.messages if each["role"] == "assistant" for block in each["content"]]
    runs = [block["input"] for block in spoken if block.get("name") == "workflow"]
    assert runs == [workflow | {"args": {"n": n}} for n in (1, 21)]
    assert "Sweep the floor." in last.tool_results[-1]
    missing = daemon.wait(fire(daemon, "cron-3"))
    assert (missing["status"], missing["failure"]) == ("failed", "repairable")
    assert '"missing"' in missing["message"]
