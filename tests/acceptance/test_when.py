"""Actions that run only if their `when` holds."""

import pytest

import reactor
from reactor_core.errors import InvalidInput
from tests.support.hook_rules import hook_rule

IS_HIGH = [{"field": "$.payload.level", "op": "eq", "value": "high"}]
IS_FULL = {"field": "$.steps[0].output.used", "op": "gt", "value": 90}


def log(text, when=None):
    return {"kind": "log", "text": text, "when": when}


def test_an_action_runs_only_when_it_should_and_only_then_needs_its_variables(daemon):
    actions = [
        {"kind": "shell", "run": ["echo", '{"used": {{ payload.used }}}']},
        {"kind": "workflow", "name": "page", "when": IS_HIGH},
        log("full, after {{ steps | length }} steps", IS_FULL),
        log("again", {"field": "$.previous.used", "op": "eq", "value": 95}),
    ]
    page = [{"kind": "shell", "run": "echo {{ env.PAGER_KEY }}"}]
    daemon.start({"rules": [hook_rule(actions=actions)], "workflows": {"page": page}})

    calm, full, high = (
        daemon.wait(daemon.fire("job", body))
        for body in ({"used": 5}, {"used": 95}, {"used": 5, "level": "high"})
    )
    skipped = [step["text"] for step in calm["trace"] if "skipped" in step["text"]]
    assert (calm["status"], len(skipped)) == ("succeeded", 3)
    assert "is above 90: no (saw 5)" in skipped[1]
    assert "used" in calm["summary"]
    assert full["summary"] == "full, after 2 steps"
    assert (high["reason"], "PAGER_KEY" in high["message"]) == ("preflight", True)

    daemon.wait(daemon.fire("job", {"used": 95}))
    assert daemon.wait(daemon.fire("job", {"used": 5}))["summary"] == "again"


def test_a_preview_says_what_is_skipped_and_what_depends_on_the_result():
    actions = [log("{{ payload.why }}", IS_HIGH), log("b", IS_FULL), log("c", [*IS_HIGH, IS_FULL])]

    def preview(payload):
        work = reactor.try_rule(hook_rule(actions=actions), payload).work
        assert not any("error" in step for step in work)
        return [step["when"].split()[0].strip(",") for step in work]

    assert preview({"level": "low"}) == ["skipped", "depends", "skipped"]
    assert preview({"level": "high", "why": "fire"}) == ["runs", "depends", "depends"]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"field": "$.payload.v", "op": "changed"}, "remembers none"),
        ({"not": {"field": "$.env.TOKEN", "op": "exists"}}, "cannot read env"),
        ({"field": "$.level", "op": "exists"}, "begins with a variable"),
        ({"field": "$..level", "op": "exists"}, "begins with a variable"),
    ],
)
def test_a_condition_that_cannot_be_right_is_refused(condition, message):
    with pytest.raises(InvalidInput, match=message):
        reactor.try_rule(hook_rule(actions=[log("a", condition)]), {})
