from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemon import eventually
from tests.support.model import ScriptedModel, say

LOG = [{"kind": "log", "text": "done"}]


def scrape(daemon):
    """Each sample by its name and the values of its labels."""
    reply = daemon.request("GET", "/metrics")
    assert reply.status == 200 and reply.headers["content-type"].startswith("text/plain; version=0.0.4")
    families = text_string_to_metric_families(reply.body.decode())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_agree_with_the_history(daemon):
    rules = """
        - {name: 问候, source: {kind: webhook, path: hi}, actions: [{kind: log, text: hi}]}
        - {name: bad, source: {kind: webhook}, actions: [{kind: shell, run: "false"}]}
        - {name: risky, source: {kind: webhook}, risk: high, actions: [{kind: log, text: hi}]}
        - {name: agent, source: {kind: webhook}, goal: Go.,
           agent: {sandbox: off, price: {input: 1, output: 2}}}
        - {name: deaf, source: {kind: command, run: "false", every: 1h}, actions: [{kind: log, text: hi}]}
    """
    with ScriptedModel([say("done").using(1000, 50)]) as model:
        daemon.start(rules, env=model.env)
        for path in ("hi", "hi", "bad", "agent"):
            daemon.wait(daemon.fire(path))
    daemon.fire("risky")
    eventually(lambda: scrape(daemon)["reactor_events_total",] == 6)
    expected = {
        ("reactor_runs_total", "问候", "succeeded"): 2,
        ("reactor_runs_total", "bad", "failed"): 1,
        ("reactor_runs_total", "bad", "succeeded"): 0,
        ("reactor_tokens_total", "agent"): 1050,
        ("reactor_cost_dollars_total", "agent"): 0.0011,
        ("reactor_run_duration_seconds_count",): 4,
        ("reactor_open_runs", "awaiting-approval"): 1,
        ("reactor_open_runs", "running"): 0,
        ("reactor_rules", "active"): 5,
        ("reactor_failing_sources",): 1,
        ("reactor_budget_used", "tokens"): 1050,
        ("reactor_budget_limit", "tokens"): 5_000_000,
        ("reactor_rule_budget_used", "agent", "runs"): 1,
        ("reactor_rule_budget_limit", "agent", "runs"): 50,
        ("reactor_storage_ok",): 1,
    }
    found = scrape(daemon)
    assert {key: round(found[key], 6) for key in expected} == expected
    assert found["reactor_commits_total",] > 0
    statuses = [daemon.request("GET", "/metrics", token=kind).status for kind in ("agent", "webhook", None)]
    assert statuses == [200, 401, 401]


def test_many_rules_make_few_series_and_folded_blocks_are_all_counted(daemon):
    many = [
        {"name": f"r{n}", "source": {"kind": "webhook", "path": "all"}, "actions": LOG} for n in range(300)
    ]
    poll = {"kind": "command", "run": "echo 1", "every": "20ms"}
    daemon.start([*many, {"name": "cool", "source": poll, "guards": {"cooldown": "1h"}, "actions": LOG}])
    daemon.hook("all")
    eventually(lambda: len(daemon.runs(status="succeeded")) == 301)
    eventually(lambda: sum(run["count"] for run in daemon.runs("cool", "blocked")) > 5)
    daemon.api("POST", "rules/cool/pause")
    found = scrape(daemon)
    runs = {key[1:]: value for key, value in found.items() if key[0] == "reactor_runs_total"}
    assert len({rule for rule, _ in runs}) == 101
    assert sum(count for (_, status), count in runs.items() if status == "succeeded") == 301
    blocks = sum(count for (_, status), count in runs.items() if status == "blocked")
    assert blocks == sum(run["count"] for run in daemon.runs("cool", "blocked"))
