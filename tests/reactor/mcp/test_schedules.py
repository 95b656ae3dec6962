"""Tasks and suggestions, from tools and from the shell."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.daemon import eventually
from tests.support.http_server import HttpServer, Response
from tests.support.mcp import RawAgent, Refusal, over_http

RARELY = "0 0 29 2 *"


@pytest.fixture
def agent(shared, folder):
    with over_http(shared, folder) as conversation:
        yield conversation


def soon():
    return (datetime.now(UTC) + timedelta(seconds=0.5)).isoformat()


def test_a_reminder_needs_no_model_and_keeps_its_history(shared, agent):
    id = agent.cron_add(prompt="Call {{ Ann }}", at=soon(), kind="reminder")["id"]
    (run,) = shared.wait_runs(id, 1)
    assert (run["status"], run["summary"], run["tokens"]) == ("succeeded", "Call {{ Ann }}", 0)
    eventually(lambda: agent.cron_list()["tasks"][0]["state"] == "finished")
    agent.cron_remove(id=id)
    assert agent.reactor_history(name=id)["runs"][0]["summary"] == "Call {{ Ann }}"


def test_a_workflow_task_runs_with_its_arguments(shared, agent, name):
    with HttpServer(Response()) as receiver:
        actions = [{"kind": "webhook", "url": receiver.url, "json": {"to": "{{ args.team }}"}}]
        agent.reactor_workflow(name=name, actions=actions)
        assert name in [each["name"] for each in agent.reactor_workflow()["workflows"]]
        task = agent.cron_create(cron="* * * * * *", kind="workflow", workflow=name, args={"team": "ops"})
        shared.wait_runs(task["id"], 1, "succeeded")
        agent.cron_delete(id=task["id"])
        assert receiver.requests[0].json == {"to": "ops"}
    assert "no workflow" in agent.cron_create(cron=RARELY, workflow="absent")["warnings"][0]


def test_only_cron_add_makes_up_for_a_missed_time(shared, agent):
    ids = [agent.cron_add(prompt="x", cron=RARELY)["id"], agent.cron_create(prompt="x", cron=RARELY)["id"]]
    sources = [shared.api("GET", f"rules/{id}")["definition"]["source"] for id in ids]
    assert [source["catch_up"] for source in sources] == ["latest", "none"]


def test_tasks_are_listed_by_next_time_and_keep_their_id_when_changed(agent):
    late, early = (agent.cron_add(prompt="x", at=f"{year}-01-01T09:00:00Z")["id"] for year in (2091, 2090))
    assert [task["id"] for task in agent.cron_list()["tasks"]] == [early, late]
    agent.cron_update(id=late, cron="0 9 * * *", time_zone="Asia/Shanghai")
    agent.cron_update(id=late, prompt="y")
    first = agent.cron_list()["tasks"][0]
    assert (first["id"], first["prompt"], first["cron"]) == (late, "y", "0 9 * * *")
    assert first["next_at"].endswith("T01:00:00Z") and "at" not in first
    assert agent.cron_pause(id=late)["state"] == "paused"
    assert agent.cron_update(id=late, prompt="z")["state"] == "paused"
    assert agent.cron_resume(id=late)["next_at"] == first["next_at"]


def test_cron_next_creates_nothing(agent):
    reply = agent.cron_next(cron="30 18 * * 5", count=3, time_zone="Asia/Shanghai")
    assert [time[10:] for time in reply["times"]] == ["T18:30:00+08:00"] * 3
    assert agent.cron_list() == {"tasks": [], "suggestions": []}


def test_a_suggestion_never_fires_and_is_answered_once(shared, agent):
    wish = {"cron": "* * * * * *", "kind": "reminder", "prompt": "Drink"}
    waiting, rejected, accepted = (agent.cron_suggest(**wish)["id"] for _ in range(3))
    agent.cron_reject(id=rejected)
    task = json.loads(shared.cli("cron", "accept", accepted, "--json").stdout)
    shared.wait_runs(task["id"], 2, "succeeded")
    agent.cron_delete(id=task["id"])
    assert task["origin"] == "agent" and shared.runs(waiting) == []
    assert (
        agent.cron_resume(id=waiting)["state"]
        == agent.cron_update(id=waiting, prompt="x")["state"]
        == "suggested"
    )
    with pytest.raises(Refusal, match="cannot run until"):
        agent.cron_run(id=waiting)
    with pytest.raises(Refusal, match="given to scheduled tasks"):
        agent.reactor_define(name=waiting, source={"kind": "webhook"}, goal="x")
    for id in (rejected, accepted):
        with pytest.raises(Refusal, match="there is no rule"):
            agent.cron_accept(id=id)
    assert shared.cli("cron", "reject", waiting).returncode == 0
    assert agent.cron_list()["suggestions"] == []


def test_a_suggestion_that_is_accepted_by_several_at_once_becomes_one_task(shared, folder):
    agent = RawAgent(shared, folder)
    id = agent.cron_add(prompt="x", cron=RARELY, suggest=True)["id"]
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda _: shared.request("POST", f"/api/suggestions/{id}/accept"), range(4))
    assert sorted(reply.status for reply in replies) == [200, 404, 404, 404]
    assert [task["state"] for task in agent.cron_list()["tasks"]] == ["active"]


def test_a_suggestion_stays_if_accepting_it_is_refused(daemon):
    daemon.start()
    agent = RawAgent(daemon)
    id = agent.cron_add(prompt="x", cron="*/10 * * * *", suggest=True)["id"]
    daemon.stop()
    daemon.start(env={"REACTOR_MIN_INTERVAL": "1h"})
    with pytest.raises(Refusal, match="make it less frequent"):
        agent.api("POST", f"suggestions/{id}/accept")
    agent.cron_update(id, cron=RARELY)
    assert agent.api("POST", f"suggestions/{id}/accept")["id"] == "cron-1"


def test_folders_of_one_name_get_sessions_of_their_own(shared, folder):
    first, second = (RawAgent(shared, folder / parent / "api") for parent in "ab")
    sessions = [each.cron_add(prompt="x", cron=RARELY)["session"] for each in (first, second, first)]
    assert sessions[0] == sessions[2] == "api" and sessions[1].startswith("api-")
    assert len(second.cron_list()["tasks"]) == 1


def test_max_jobs_counts_what_may_still_fire_and_ids_are_never_reused(daemon):
    daemon.start(env={"REACTOR_MAX_JOBS": "2"})
    agent, task = RawAgent(daemon), {"prompt": "x", "kind": "reminder"}
    agent.cron_add(**task, at=soon())
    suggestion = agent.cron_add(**task, cron=RARELY, suggest=True)
    eventually(lambda: any(each["finished"] for each in agent.cron_list()["tasks"]))
    assert agent.cron_add(**task, cron=RARELY)["id"] == "cron-2"
    for one_more in (
        lambda: RawAgent(daemon, session="other").cron_add(**task, cron=RARELY),
        lambda: agent.reactor_define(name="x", source={"kind": "webhook"}, goal="x"),
        lambda: agent.cron_update("cron-1", cron=RARELY),
    ):
        with pytest.raises(Refusal, match="max_jobs"):
            one_more()
    assert agent.api("POST", f"suggestions/{suggestion['id']}/accept")["id"] == "cron-3"
    assert daemon.api("POST", "tasks", {**task, "cron": RARELY})["id"] == "cron-4"
    for id in ("cron-3", "cron-4"):
        daemon.api("DELETE", f"rules/{id}")
    daemon.restart()
    assert agent.cron_add(**task, cron=RARELY)["id"] == "cron-5"


def test_the_shell_adds_lists_pauses_and_removes_tasks(shared, folder):
    def cron(*words):
        done = shared.cli("cron", *words, cwd=folder)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "First at" in cron("add", *["0", "0", "29", "2", "*", "Summarize", "the", "--project", "status"])
    cron("add", "tz=Asia/Shanghai", "30 18 29 2 *", "Prepare", "the report", "--remind")
    once = json.loads(cron("add-at", "2090-09-01T09:00:00+08:00", "Run", "it", "--json"))
    assert once["next_at"] == "2090-09-01T01:00:00Z"
    cron("pause", once["id"])
    assert "paused" in cron("list")
    cron("resume", once["id"])
    cron("remove", once["id"])
    tasks = json.loads(cron("list", "--session", folder.name, "--json"))
    assert [(task["kind"], task["prompt"]) for task in tasks] == [
        ("prompt", "Summarize the --project status"),
        ("reminder", "Prepare the report"),
    ]
    assert tasks[1]["next_at"].endswith("T10:30:00Z")


def test_a_task_added_in_the_users_home_does_not_get_the_home(shared):
    done = shared.cli("cron", "add", RARELY, "x", "--json", cwd=shared.env["HOME"])
    assert json.loads(done.stdout)["workspace"].startswith(str(shared.home / "scratch"))


def test_an_intervals_next_time_stands_still(agent, name):
    agent.reactor_define(
        name=name, source={"kind": "cron", "every": "1h"}, actions=[{"kind": "log", "text": "x"}]
    )

    def stands_still():
        before = agent.reactor_status(name=name)["next_at"]
        time.sleep(1.1)  # A time that counted from now would move, even if it were rounded to the second.
        return before and before == agent.reactor_status(name=name)["next_at"]

    eventually(stands_still)
