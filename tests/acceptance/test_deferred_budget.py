"""`guards.on_budget: defer`."""

import pytest

import reactor
from executor.guards.policy import Reason
from tests.support.daemon import eventually
from tests.support.guards import DispatcherHarness
from tests.support.hook_rules import hook_rule
from tests.support.model import ScriptedModel, say

DAY = 86400


@pytest.mark.parametrize("of_daemon", [False, True])
def test_one_time_matches_start_day_by_day_in_their_order(of_daemon):
    budget = {"runs_per_day": 2}
    guards = DispatcherHarness(daemon_budget=budget if of_daemon else None)
    guards.rule(on_budget="defer", overlap="parallel", budget={} if of_daemon else budget)
    matches = [guards.match() for _ in range(5)]
    recurring = guards.match(lane="other", recurs=True)
    for started in (2, 4, 5):
        assert guards.started == matches[:started]
        guards.advance(DAY)
    assert guards.blocked == {recurring: Reason.BUDGET}


def test_a_budget_of_nothing_is_not_waited_for():
    rule = hook_rule(guards={"on_budget": "defer", "budget": {"runs_per_day": 0}})
    assert reactor.try_rule(rule, {"n": 1}).blocked_by == {"budget": 1}


def test_runs_wait_across_a_kill_say_why_and_go_on_when_the_budget_is_raised(daemon):
    def rules(runs, tokens):
        def guards(**budget):
            return {"on_budget": "defer", "budget": budget}

        agent = {"source": {"kind": "webhook"}, "goal": "Look."}
        return [
            hook_rule(guards=guards(runs_per_day=runs)),
            {"name": "agent", **agent, "guards": guards(tokens_per_day=tokens)},
            {"name": "too-small", **agent, "guards": guards(tokens_per_day=20)},
        ]

    with ScriptedModel([say("done").using(1000, 8000), say("done")]) as model:
        daemon.start(rules(1, 12_000), env=model.env)
        for name in ("job", "agent"):
            assert daemon.wait(daemon.fire(name, {"n": 1}))["status"] == "succeeded"
        waiting = {name: daemon.fire(name, {"n": 2}) for name in ("job", "agent")}
        assert daemon.wait(daemon.fire("too-small"))["reason"] == "budget"
        daemon.restart()
        for name in waiting:
            eventually(lambda name=name: "next day's budget" in daemon.cli("explain", name).stdout)
        daemon.write(rules(2, 100_000))
        assert [daemon.wait(run)["status"] for run in waiting.values()] == ["succeeded"] * 2
