"""The whole story, through the official client, against the real daemon."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from reactor.home import Home
from tests.support.daemon import eventually
from tests.support.http_server import HttpServer, Response
from tests.support.mcp import Refusal, over_http, over_stdio
from tests.support.model import ScriptedModel, say

both_transports = pytest.mark.parametrize("talk", [over_stdio, over_http], ids=["stdio", "http"])


def restart_on_its_port(daemon):
    """An HTTP client has only the address to go by."""
    daemon.kill()
    daemon.start(prefix=["sh", "-c", f'exec "$@" --port {daemon.port}', "sh"])


@both_transports
def test_a_rule_from_a_conversation_outlives_it_and_a_restart(daemon, talk):
    deploy = daemon.work / "deploy.json"
    deploy.write_text('{"version": "1.9"}')
    source = {"kind": "file-watch", "path": "deploy.json"}
    daemon.start()
    with HttpServer(Response()) as receiver:
        with talk(daemon) as agent:
            assert agent.reactor_probe(source=source)["payload"] == {"version": "1.9"}
            reply = agent.reactor_define(
                name="deploy",
                source=source,
                conditions=[{"field": "$.version", "op": "changed"}],
                actions=[{"kind": "webhook", "url": receiver.url, "json": {"v": "{{ payload.version }}"}}],
            )
            assert (reply["state"], reply["session"]) == ("active", "work")
            assert "deploy.json" in reply["words"] and reply["worst_case"]["tokens_per_day"] == 0
            assert agent.reactor_test(name="deploy", payload={"version": "2"}, previous={"version": "1"})[
                "matched"
            ]
            deploy.write_text('{"version": "1.10"}')
            daemon.wait_runs("deploy", 1, "succeeded")

            restart_on_its_port(daemon)
            (run,) = agent.reactor_history(name="deploy")["runs"]
            assert run["status"] == "succeeded" and run["tokens"] == 0
            assert "1.10" in json.dumps(agent.reactor_history(run=run["id"])["trace"])
            assert agent.reactor_status(name="deploy")["last_event"]["payload"] == {"version": "1.10"}
            assert agent.reactor_explain(name="deploy")["answer"]
            assert agent.reactor_backtest(name="deploy")["runs"] == 1
            assert agent.reactor_pause(name="deploy")["state"] == "paused"
            assert agent.reactor_resume(name="deploy")["state"] == "active"
            assert "1m" in agent.reactor_update(name="deploy", **{"for": "1m"})["words"]
            agent.reactor_update(name="deploy", unset=["for"])
            assert [rule["name"] for rule in agent.reactor_list()["rules"]] == ["deploy"]

        deploy.write_text('{"version": "1.11"}')
        daemon.wait_runs("deploy", 2, "succeeded")
        assert [request.json for request in receiver.requests] == [{"v": "1.10"}, {"v": "1.11"}]


@both_transports
def test_a_sessions_prompts_continue_one_conversation_across_a_restart(daemon, talk, sandbox):
    with ScriptedModel([say("first answer"), say("second answer")]) as model:
        daemon.start(env=model.env)
        with talk(daemon, session="ops", mode="legacy") as agent:
            suggestion = agent.cron_suggest(cron="0 0 29 2 *", prompt="Say {{ how }} it goes")
            assert suggestion["id"].startswith("cron_s_") and "next_at" not in suggestion
            assert [each["id"] for each in agent.cron_list()["suggestions"]] == [suggestion["id"]]
            task = agent.cron_accept(id=suggestion["id"])
            assert task["id"] == "cron-1" and "-02-29T" in task["next_at"] and "cron_list" in task["results"]
            assert task["worst_case"] == {"runs_per_day": 1, "tokens_per_day": 1_000_000}
            daemon.wait(agent.cron_run(id="cron-1")["id"], "succeeded")

            restart_on_its_port(daemon)
            soon = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
            assert agent.cron_add(prompt="And now?", at=soon)["id"] == "cron-2"
            daemon.wait_runs("cron-2", 1, "succeeded")
            listed = agent.cron_list()
            assert listed["suggestions"] == []
            assert [each["last_run"]["summary"] for each in listed["tasks"]] == [
                "first answer",
                "second answer",
            ]
            assert agent.reactor_history(name="cron-2")["runs"][0]["tokens"] > 0
    first, second = model.requests[-1].prompts
    assert "Say {{ how }} it goes" in first and "And now?" in second
    assert "first answer" in model.requests[-1].text and len(model.requests) == 2


def test_two_clients_at_once_start_one_daemon_that_outlives_them(daemon):
    daemon.env["REACTOR_PORT"] = "0"
    home = Home(daemon.home)

    def pid():
        return json.loads((daemon.home / "daemon.json").read_text())["pid"]

    def remind(session):
        with over_stdio(daemon, session=session) as agent:
            return agent.cron_add(prompt="Stretch", cron="0 0 29 2 *", kind="reminder")["id"]

    try:
        with ThreadPoolExecutor() as pool:
            assert sorted(pool.map(remind, ["a", "b"])) == ["cron-1", "cron-2"]
        assert home.daemon_url()
        log = (daemon.home / "daemon.log").read_text()
        assert log.count("daemon.ready") == 1 and "already running" not in log

        with over_stdio(daemon, session="a") as agent:
            os.kill(pid(), signal.SIGKILL)
            eventually(lambda: not home.daemon_url())
            assert len(agent.cron_list()["tasks"]) == 1
    finally:
        if home.daemon_url():
            os.kill(pid(), signal.SIGKILL)


def test_a_daemon_that_cannot_start_is_explained(daemon):
    daemon.home.mkdir()
    (daemon.home / "reactor.db").write_text("this is no database, though it is long enough to be read as one")
    done = daemon.cli("mcp", env={**daemon.env, "REACTOR_PORT": "0"}, input="")
    assert done.returncode != 0 and done.stdout == ""
    assert "ended as it started" in done.stderr and "database" in done.stderr


def test_the_owners_token_gives_the_tools_no_more_power(daemon):
    daemon.start({"name": "mine", "source": {"kind": "webhook"}, "actions": [{"kind": "log", "text": "x"}]})
    with over_http(daemon, token="owner") as agent, pytest.raises(Refusal, match="owner's files"):
        agent.reactor_pause(name="mine")
    for path in ("/mcp", "/api/tools/cron_list"):
        assert daemon.request("POST", path, {}, token="webhook").status == 401
        assert daemon.request("POST", path, {}, {"Origin": "http://pages.test"}, "agent").status == 403
