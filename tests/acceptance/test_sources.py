"""Each kind of source, through the daemon, to a finished run."""

import pytest

from tests.support.daemon import eventually
from tests.support.hook_rules import IS_DOWN, hook_rule
from tests.support.http_server import HttpServer, Response


def test_a_webhook_starts_a_run_whose_trace_tells_why(daemon):
    daemon.start("""
        name: deploy
        source: {kind: webhook}
        conditions: [{field: $.env, op: eq, value: prod}]
        actions: [{kind: log, text: "deploying {{ payload.version }}"}]
    """)
    assert daemon.hook("deploy", {"env": "test"}).json["runs"] == []
    run = daemon.wait(daemon.fire("deploy", {"env": "prod", "version": "1.10"}))
    assert (run["status"], run["summary"], run["attempts"]) == ("succeeded", "deploying 1.10", 1)
    assert [step["kind"] for step in run["trace"]] == ["event", "condition", "guard", "action", "result"]
    assert run["trace"][1]["data"]["actual"] == "prod"
    assert run["event"]["payload"] == {"env": "prod", "version": "1.10"}


def test_a_cron_rule_fires_once_a_slot_while_it_is_being_listed(daemon):
    daemon.start("""
        name: tick
        source: {kind: cron, cron: "* * * * * *"}
        actions: [{kind: log, text: "{{ payload.scheduled_at }}"}]
    """)
    eventually(lambda: daemon.api("GET", "rules") and daemon.api("GET", "rules/tick") and daemon.runs()[2:])
    slots = [run["summary"] for run in daemon.runs("tick", "succeeded")]
    assert len(slots) == len(set(slots)) >= 2


def test_a_polled_change_fires_once_and_its_baseline_survives_a_kill(daemon):
    with HttpServer(Response(json={"version": "A"})) as site:
        daemon.start(f"""
            name: release
            source: {{kind: http-poll, url: "{site.url}", every: 100ms}}
            conditions: [{{field: $.version, op: changed}}]
            actions: [{{kind: log, text: "{{{{ previous.version }}}} to {{{{ payload.version }}}}"}}]
        """)
        site.wait_for(3)
        daemon.kill()
        site.script(Response(500), Response(json={"version": "B"}))
        daemon.start()
        site.wait_for(len(site.requests) + 5)
        assert [run["summary"] for run in daemon.wait_runs("release", 1)] == ["A to B"]


def test_a_command_s_changed_output_fires(daemon):
    (daemon.rules / "head").write_text("one")
    daemon.start("""
        name: head
        source: {kind: command, run: cat head, every: 100ms}
        conditions: [{field: $, op: changed}]
        actions: [{kind: shell, run: "echo now {{ payload }}"}]
    """)
    eventually(lambda: daemon.api("GET", "rules/head")["last_event"])
    (daemon.rules / "next").write_text("two")
    (daemon.rules / "next").replace(daemon.rules / "head")
    assert [run["summary"] for run in daemon.wait_runs("head", 1)] == ["now two"]


def test_a_file_change_reaches_a_webhook_also_when_made_during_downtime(daemon):
    deploy = daemon.work / "deploy.json"
    deploy.write_text('{"version": 1}')
    with HttpServer() as chat:
        daemon.start(f"""
            name: deploy
            source: {{kind: file-watch, path: ../work/deploy.json}}
            conditions: [{{field: $.version, op: changed}}]
            actions: [{{kind: webhook, url: "{chat.url}", json: {{to: "{{{{ payload.version }}}}"}}}}]
        """)
        deploy.write_text('{"version": 2}')
        daemon.wait_runs("deploy", 1)
        daemon.kill()
        deploy.write_text('{"version": 3}')
        daemon.start()
        daemon.wait_runs("deploy", 2)
        assert [request.json for request in chat.requests] == [{"to": 2}, {"to": 3}]


@pytest.mark.parametrize("rules", [5, 1200])
def test_equal_polls_share_one_request_and_one_stored_event(daemon, rules):
    with HttpServer(Response(json={"up": True})) as site:
        source = {"kind": "http-poll", "url": site.url, "every": "1h"}
        daemon.start(
            [
                {"name": f"r{n}", "source": source, "actions": [{"kind": "log", "text": "up"}]}
                for n in range(rules)
            ]
        )
        runs = daemon.wait_runs(None, rules)
        assert len({run["rule"] for run in runs}) == len(runs) == rules
        assert len(site.requests) == len({run["event_id"] for run in runs}) == 1


def test_a_finished_run_is_an_event_and_a_chain_stops_at_its_limit(daemon):
    daemon.start(
        """
        - {name: first, source: {kind: webhook}, actions: [{kind: log, text: begun}]}
        - name: next
          description: a stray {{ in previous words is no template
          source: {kind: run, rule: first}
          actions: [{kind: log, text: "after {{ payload.summary }}"}]
        - {name: again, source: {kind: run, rule: again}, actions: [{kind: log, text: round}]}
        """,
        env={"REACTOR_LIMITS__CHAIN": "4"},
    )
    daemon.fire("first")
    assert daemon.wait_runs("next", 1)[0]["summary"] == "after begun"
    daemon.api("POST", "rules/again/run")
    assert daemon.wait_runs("again", 1, "blocked")[0]["reason"] == "loop"
    assert len(daemon.runs("again", "succeeded")) == 4


def test_the_end_of_an_edge_is_not_a_success_to_the_rules_that_follow(daemon):
    edge = hook_rule(
        text="down", conditions=IS_DOWN, trigger="edge", on_clear=[{"kind": "log", "text": "up"}]
    )
    follower = hook_rule(text="x", name="next", source={"kind": "run", "rule": "job", "status": "succeeded"})
    daemon.start([edge, follower])
    for up in (False, True):
        daemon.wait(daemon.fire("job", {"up": up}))
    assert len(daemon.runs("next")) == 1
