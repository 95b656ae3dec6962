"""Guards in the real daemon, with kills in between."""

import pytest

from tests.support.daemon import eventually
from tests.support.hook_rules import IS_DOWN, WAIT_FOR_GO, hook_rule
from tests.support.http_server import HttpServer, Response

RISKY = """
    name: risky
    source: {kind: webhook}
    risk: high
    workspace: ../work
    actions: [{kind: shell, run: "echo first {{ payload.n }} >> done"}]
"""


def test_an_approval_survives_a_kill_and_covers_the_work_that_was_shown(daemon):
    run = daemon.start(RISKY).fire("risky", {"n": 7})
    shown = daemon.wait(run, "awaiting-approval")["approval"]["work"]
    daemon.kill()
    daemon.start(RISKY.replace("first", "edited"))
    assert daemon.run(run)["approval"]["work"] == shown
    assert "first" in shown[0]["text"] and not (daemon.work / "done").exists()
    daemon.api("POST", f"runs/{run}/approve")
    assert daemon.wait(run)["status"] == "succeeded"
    assert (daemon.work / "done").read_text() == "first 7\n"
    assert daemon.request("POST", f"/api/runs/{run}/approve").status == 409


def test_an_unanswered_approval_expires_and_later_runs_go_on(daemon):
    daemon.start(hook_rule(risk="high", guards={"approval_timeout": "200ms"}))
    late = daemon.wait(daemon.fire("job", {"n": 1}))
    assert (late["status"], late["reason"]) == ("blocked", "expired")
    refusal = daemon.request("POST", f"/api/runs/{late['id']}/approve")
    assert refusal.status == 409 and "expired" in refusal.json["error"]
    daemon.stop()
    daemon.start(hook_rule(risk="high"))
    rejected, approved = daemon.fire("job", {"n": 2}), daemon.fire("job", {"n": 3})
    assert daemon.api("POST", f"runs/{rejected}/reject")["reason"] == "rejected"
    daemon.api("POST", f"runs/{approved}/approve")
    assert daemon.wait(approved)["summary"] == "3"
    assert daemon.api("POST", f"runs/{late['id']}/retry")["status"] == "awaiting-approval"


def test_an_interrupted_high_risk_run_asks_again(daemon):
    run = daemon.start(hook_rule(f"touch began; {WAIT_FOR_GO}", risk="high")).fire("job")
    daemon.api("POST", f"runs/{run}/approve")
    eventually((daemon.work / "began").exists)
    daemon.restart().wait(run, "awaiting-approval")
    (daemon.work / "go").touch()
    daemon.api("POST", f"runs/{run}/approve")
    assert daemon.wait(run)["status"] == "succeeded"


def test_cooldown_and_run_budget_survive_a_kill_and_an_edit(daemon):
    rules = [
        hook_rule(name="cool", guards={"cooldown": "1h", "on_cooldown": "skip"}),
        hook_rule(name="capped", guards={"budget": {"runs_per_day": 1}}),
    ]
    daemon.start(rules)
    for name in ("cool", "capped"):
        daemon.wait(daemon.fire(name, {"n": 1}), "succeeded")
    daemon.kill()
    daemon.start([{**rule, "description": "edited"} for rule in rules])
    assert daemon.wait(daemon.fire("cool", {"n": 2}))["reason"] == "cooldown"
    assert daemon.wait(daemon.fire("capped", {"n": 2}))["reason"] == "budget"
    assert daemon.api("POST", "rules/capped/run")["reason"] == "budget"


def test_blocked_runs_are_retried_together_with_their_own_events(daemon):
    daemon.start(hook_rule(guards={"budget": {"runs_per_day": 0}}))
    runs = [daemon.fire("job", {"n": n}) for n in range(3)]
    daemon.write(hook_rule())
    eventually(lambda: not daemon.api("GET", "rules/job")["budget"]["limits"])
    assert daemon.api("POST", "rules/job/retry")["retried"] == runs
    assert [daemon.wait(run)["summary"] for run in runs] == ["0", "1", "2"]


def test_a_queue_keeps_its_order_across_a_kill(daemon):
    daemon.start(hook_rule(f"{WAIT_FOR_GO}; echo {{{{ payload.n }}}} >> order"))
    for n in range(6):
        daemon.fire("job", {"n": n})
    daemon.restart()
    (daemon.work / "go").touch()
    daemon.wait_runs("job", 6, "succeeded")
    assert (daemon.work / "order").read_text().split() == list("012345")


def test_replace_ends_the_run_under_way(daemon):
    daemon.start(hook_rule("sleep {{ payload.n }}", guards={"overlap": "replace"}))
    old, new = daemon.fire("job", {"n": 600}), daemon.fire("job", {"n": 0})
    assert (daemon.wait(old)["status"], daemon.wait(new)["status"]) == ("cancelled", "succeeded")


def test_a_slow_rule_folds_its_skipped_ticks_and_holds_up_no_other(daemon):
    tick = {"source": {"kind": "cron", "every": "100ms"}}
    daemon.start([hook_rule(WAIT_FOR_GO, "slow") | tick, hook_rule("true", "quick") | tick])
    eventually(lambda: any(run["count"] > 3 for run in daemon.runs("slow")))
    assert [(run["status"], run["reason"]) for run in daemon.runs("slow")] == [
        ("running", None),
        ("blocked", "overlap"),
    ]
    daemon.wait_runs("quick", 2, "succeeded")


def test_debounce_gives_one_run_a_key_with_its_last_event_across_a_kill(daemon):
    daemon.start(hook_rule(key="$.k", guards={"debounce": "3s"}))
    for n in range(5):
        daemon.fire("job", {"k": "A", "n": n})
    daemon.fire("job", {"k": "B", "n": 9})
    daemon.restart().wait_runs("job", 2)
    assert [run["summary"] for run in daemon.runs()] == ["4", "9"]


def test_a_batch_gives_one_run_all_of_its_events_across_a_kill(daemon):
    text = "{% for each in events %}{{ each.payload.n }}{% endfor %}"
    daemon.start(
        hook_rule(guards={"batch": {"size": 3, "wait": "1h"}}, actions=[{"kind": "log", "text": text}])
    )
    daemon.fire("job", {"n": 1})
    daemon.restart().fire("job", {"n": 2})
    assert daemon.wait(daemon.fire("job", {"n": 3}))["summary"] == "123"


def test_a_match_must_hold_for_its_time_across_a_kill_and_silence_fires_once(daemon):
    holds = hook_rule(name="holds", conditions=[{"field": "$.n", "op": "gt", "value": 5}], **{"for": "2s"})
    silent = hook_rule("true", "silent", silence="500ms")
    assert daemon.start([holds, silent]).hook("holds", {"n": 6}).json["runs"] == []
    daemon.restart()
    assert [run["summary"] for run in daemon.wait_runs("holds", 1)] == ["6"]
    assert len(daemon.wait_runs("silent", 1)) == 1
    daemon.hook("silent")
    daemon.wait_runs("silent", 2)


def test_an_outage_fires_once_and_its_end_runs_on_clear(daemon):
    with HttpServer(Response(), Response(503), Response(503), Response(503), Response()) as site:
        daemon.start(f"""
            name: site
            source: {{kind: http-poll, url: "{site.url}", every: 50ms}}
            conditions: [{{meta: $.ok, op: eq, value: false}}]
            trigger: edge
            actions: [{{kind: log, text: down}}]
            on_clear: [{{kind: log, text: up}}]
        """)
        site.wait_for(8)
        assert [run["summary"] for run in daemon.wait_runs("site", 2)] == ["down", "up"]


def test_an_action_that_calls_its_own_hook_stops_at_the_limit(daemon):
    daemon.start(env={"REACTOR_LIMITS__CHAIN": "3"})
    action = {"kind": "webhook", "url": f"{daemon.url}/hooks/job"}
    daemon.api(
        "POST", "rules", {"name": "job", "source": {"kind": "webhook", "auth": "none"}, "actions": [action]}
    )
    daemon.fire("job")
    (stopped,) = daemon.wait_runs("job", 1, "blocked")
    assert stopped["reason"] == "loop" and "limits.chain" in stopped["message"]
    assert len(daemon.wait_runs("job", 3, "succeeded")) == 3


def test_an_action_that_writes_the_file_it_watches_stops_at_the_limit(daemon):
    rule = hook_rule("echo more >> notes.txt", source={"kind": "file-watch", "path": "../work/notes.txt"})
    daemon.start(rule, env={"REACTOR_LIMITS__CHAIN": "3"})
    (daemon.work / "notes.txt").write_text("first\n")
    assert daemon.wait_runs("job", 1, "blocked")[0]["reason"] == "loop"
    (daemon.work / "notes.txt").write_text("by hand\n")
    daemon.wait_runs("job", 4, "succeeded")


@pytest.mark.parametrize("guards", [{"debounce": "1s"}, {"batch": {"wait": "1s"}}], ids=["debounce", "batch"])
def test_the_end_of_an_edge_does_not_pass_its_gathering_start(daemon, guards):
    clear = [{"kind": "shell", "run": "echo up >> done"}]
    daemon.start(
        hook_rule("echo down >> done", conditions=IS_DOWN, trigger="edge", on_clear=clear, guards=guards)
    )
    for run in [daemon.fire("job", {"up": False}), daemon.fire("job", {"up": True})]:
        daemon.wait(run)
    assert (daemon.work / "done").read_text().split()[-1] == "up"


@pytest.mark.parametrize("guards", [{"debounce": "1s"}, {"batch": {"wait": "1s"}}], ids=["debounce", "batch"])
def test_a_gathered_run_gets_every_added_item(daemon, guards):
    added = [{"field": "$.items[*]", "op": "added"}]
    daemon.start(hook_rule(text="{{ added | join(' ') }}", conditions=added, guards=guards))
    for items in ([1], [1, 2], [1, 2, 3]):
        daemon.hook("job", {"items": items})
    eventually(lambda: not daemon.runs(status="queued") and not daemon.runs(status="running"))
    assert " ".join(run["summary"] for run in daemon.runs()) == "2 3"


def test_each_rejected_tick_keeps_its_record(daemon):
    daemon.start(hook_rule(text="x", source={"kind": "cron", "every": "1s"}, risk="high"))
    for _ in range(2):
        (asked,) = daemon.wait_runs("job", 1, "awaiting-approval")
        assert daemon.api("POST", f"runs/{asked['id']}/reject")["reason"] == "rejected"


def test_half_an_emoji_in_a_rejection_stops_nothing(daemon):
    run = daemon.start(hook_rule(risk="high")).fire("job", {"n": 1})
    assert daemon.request("POST", f"/api/runs/{run}/reject", {"why": "\ud83d"}).status < 500
    assert daemon.hook("job", {"n": 2}).status == 202


def test_a_keyed_rule_that_writes_the_file_it_watches_stops_at_the_limit(daemon):
    rewrite = """echo '{"host": "a", "n": "{{ run.id }}"}' > state.json"""
    source = {"kind": "file-watch", "path": "../work/state.json"}
    daemon.start(hook_rule(rewrite, source=source, key="$.host"), env={"REACTOR_LIMITS__CHAIN": "3"})
    (daemon.work / "state.json").write_text('{"host": "a"}')
    eventually(lambda: daemon.runs(status="blocked") or len(daemon.runs()) > 6)
    assert daemon.runs()[-1]["reason"] == "loop"
