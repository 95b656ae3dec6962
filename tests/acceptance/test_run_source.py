"""Rules that follow the runs of other rules."""

import json

from tests.support.daemon import eventually
from tests.support.hook_rules import hook_rule
from tests.support.mcp import RawAgent
from tests.support.model import ScriptedModel, call, say


def follower(name, rule, status="succeeded"):
    source = {"kind": "run", "rule": rule, "status": status}
    return hook_rule(name=name, source=source, text="{{ [payload, meta.chain] | tojson }}")


def heard(daemon, name, count):
    return [json.loads(run["summary"]) for run in daemon.wait_runs(name, count)]


def test_lists_and_globs_hear_each_run_once_with_the_first_event_of_its_chain(daemon):
    def rules(second):
        return [
            hook_rule(name="job-a"),
            hook_rule(name=second, for_each="$.items", text="x"),
            follower("both", ["job-a", "job-*"]),
            hook_rule(name="all", source={"kind": "run", "rule": "*"}, text="{{ payload.event.payload }}"),
        ]

    daemon.start(rules("other")).fire("job-a", {"n": 1})
    [(payload, chain)] = heard(daemon, "both", 1)
    assert (payload["event"]["payload"], chain) == ({"n": 1}, ["job-a"])
    assert (payload["output"], payload["changes"], payload["quiet"]) == (None, [], False)
    assert [json.loads(run["summary"]) for run in daemon.wait_runs("all", 2)] == [{"n": 1}] * 2

    daemon.write(rules("job-b"))
    eventually(lambda: daemon.request("GET", "/api/rules/job-b").status == 200)
    daemon.fire("job-b", {"items": [7]})
    assert heard(daemon, "both", 2)[1][0]["event"]["item"] == 7
    daemon.wait_runs("all", 4)
    assert len(daemon.runs()) == 8


def test_a_run_that_waited_through_a_restart_still_brings_its_event(daemon):
    daemon.start([hook_rule(risk="high"), follower("after", "job", ["succeeded", "blocked"])])
    runs = {"approve": daemon.fire("job", {"n": 1}), "reject": daemon.fire("job", {"n": 2})}
    daemon.restart()
    for count, (answer, run) in enumerate(runs.items(), 1):
        daemon.api("POST", f"runs/{run}/{answer}")
        assert heard(daemon, "after", count)[-1][0]["event"]["payload"] == {"n": count}


def test_a_glob_stays_within_the_rules_of_its_owner(daemon):
    daemon.start([hook_rule(), follower("owners", "*")])
    agent, log = RawAgent(daemon, daemon.work), [{"kind": "log", "text": "{{ payload.rule }}"}]
    agent.reactor_define(
        name="mine", source={"kind": "webhook"}, for_each="$", actions=[{"kind": "log", "text": "x"}]
    )
    agent.reactor_define(name="agents", source={"kind": "run", "rule": "*"}, actions=log)
    agent.reactor_define(name="named", source={"kind": "run", "rule": ["mine", "job"]}, actions=log)
    assert daemon.api("GET", "rules/named")["state"] == "unconfirmed"
    daemon.fire("job", {"n": "private"})
    daemon.wait_runs("owners", 1)
    assert "private" not in str(agent.reactor_explain(name="agents"))
    daemon.fire("mine", [1])
    assert [run["summary"] for run in daemon.wait_runs("agents", 1)] == ["mine"]
    assert len(daemon.runs("owners")) == 1


def test_a_follower_gets_the_agents_result_and_its_changes(daemon):
    goal = {"name": "job", "source": {"kind": "webhook"}, "goal": "Write.", "output": {"count": "number"}}
    script = [call("write_file", path="a.txt", content="a\n"), say('{"count": 1}')]
    with ScriptedModel(script) as model:
        daemon.start([goal, follower("after", "j*")], env=model.env).fire("job")
        [(payload, _)] = heard(daemon, "after", 1)
    assert (payload["output"], [each["path"] for each in payload["changes"]]) == ({"count": 1}, ["a.txt"])


def test_explain_names_a_followed_rule_that_is_missing(daemon):
    daemon.start([hook_rule(), hook_rule(name="after", source={"kind": "run", "rule": ["job", "gone"]})])
    found = daemon.api("GET", "rules/after/explain")
    assert found["answer"].startswith('It follows "gone", and no such rule is served.')
