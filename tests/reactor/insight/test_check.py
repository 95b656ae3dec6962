"""`reactor check`, a rule's own tests, and the same from Python."""

from pathlib import Path

import pytest

from reactor.insight.trial import try_rule
from reactor_core.errors import InvalidInput
from tests.support.daemon import ROOT
from tests.support.drafts import leaf, rule, save

SLOW = leaf("$.ms", "gt", 500)
POLL = {"kind": "http-poll", "url": "http://127.0.0.1:9/"}


def test_the_examples_pass_and_no_home_is_made(command, daemon):
    done = command("check", ROOT / "rules-examples", "--json")
    assert (done.code, done.json["errors"], done.json["warnings"]) == (0, [], [])
    assert done.json["tests"]["passed"] > 0
    assert not daemon.home.exists()


def test_every_mistake_is_named_with_its_file_and_line(command):
    Path("a.yaml").write_text(
        "name: a\nsource: {kind: webhook}\nconditions:\n  - {field: $.x, op: equals, value: 1}\ngoal: Go.\n"
    )
    done = command("check", "a.yaml", save("b.json", rule()), save("c.json", rule()), "gone.yaml")
    assert done.code == 1
    assert 'a.yaml:4: unknown op "equals"' in done.out
    assert 'c.json:1: b.json has a rule "r" too' in done.out
    assert "gone.yaml: cannot read" in done.out


def test_a_folder_without_rules_is_an_error(command):
    done = command("check", ".")
    assert (done.code, "there is no rule here" in done.out) == (1, True)


def test_names_that_may_be_defined_elsewhere_are_warnings(command):
    follower = rule(source={"kind": "run", "rule": "biuld"}, actions=[{"kind": "workflow", "name": "ship"}])
    flows = {"outer": [{"kind": "workflow", "name": "inner"}]}
    done = command("check", save("a.json", {"rules": [follower, rule(name="build")], "workflows": flows}))
    assert done.code == 0
    assert all(words in done.out for words in ('workflow "ship"', 'did you mean "build"', 'workflow "inner"'))


def test_a_cost_limit_without_a_price_is_an_error(command, monkeypatch):
    monkeypatch.setenv("REACTOR_MODEL", "home-made")
    monkeypatch.setenv("REACTOR_MODEL_URL", "http://127.0.0.1:9/v1")
    done = command("check", save("a.json", rule(goal="Go.", guards={"budget": {"cost_per_day": 1}})))
    assert (done.code, "agent.price" in done.out) == (1, True)


def test_a_failing_test_says_what_the_conditions_saw(command):
    tests = [
        {"name": "slow", "payload": {"ms": 90}, "expect": "fires"},
        {"payload": {"ms": 900}, "expect": "fires"},
    ]
    done = command("check", save("a.json", rule(SLOW, tests=tests)))
    assert done.code == 1
    assert 'test "slow" of r failed: expected 1 run, got 0' in done.out
    assert "saw 90" in done.out
    assert "1 of 2 tests passed" in done.out


def test_a_passing_test_whose_event_would_break_a_template_is_a_warning(command):
    actions = [{"kind": "log", "text": "{{ payload.host }}"}]
    done = command("check", save("a.json", rule(actions=actions, tests=[{"payload": {}, "expect": "fires"}])))
    assert (done.code, "actions.0 would fail" in done.out) == (0, True)


def slow(after=0, **more):
    return {"payload": {"ms": 900, **more}, "after": after}


FAST = {"payload": {"ms": 1}, "after": 1}
A, B = {"payload": {"v": "A"}}, {"payload": {"v": "B"}}
CHANGED = leaf("$.v", "changed")
STORIES = {
    "a deferred match waits": (rule(guards={"cooldown": "5m"}), [slow(), slow(60)], 0, (1, {}, 1)),
    "and runs when the cooldown ends": (
        rule(guards={"cooldown": "5m"}),
        [slow(), slow(60)],
        "4m",
        (2, {}, 0),
    ),
    "a poll is skipped in its cooldown": (
        rule(source=POLL, guards={"cooldown": "5m"}),
        [slow(), slow(60)],
        "1h",
        (1, {"cooldown": 1}, 0),
    ),
    "a budget is new the next day": (
        rule(guards={"budget": {"runs_per_day": 1}}),
        [slow(), slow(1), slow("1d")],
        0,
        (2, {"budget": 1}, 0),
    ),
    "a failed read is no change": (
        rule(CHANGED, source=POLL),
        [A, {"payload": "busy", "meta": {"status": 429}}, A],
        0,
        (0, {}, 0),
    ),
    "a change across a failed read": (
        rule(CHANGED, source=POLL),
        [A, {"meta": {"status": 500}}, B],
        0,
        (1, {}, 0),
    ),
    "for needs its time": (rule(SLOW, **{"for": "5m"}), [slow()], "4m", (0, {}, 0)),
    "for fires after it": (rule(SLOW, **{"for": "5m"}), [slow()], "5m", (1, {}, 0)),
    "silence fires once": (rule(silence="1h"), [], "9h", (1, {}, 0)),
    "an edge fires again after it ended": (
        rule(SLOW, trigger="edge"),
        [slow(), slow(), FAST, slow()],
        0,
        (2, {}, 0),
    ),
    "debounce is kept per key": (
        rule(key="$.k", guards={"debounce": "1m"}),
        [slow(k=1), slow(k=1), slow(k=2)],
        "1m",
        (2, {}, 0),
    ),
    "a batch takes several": (rule(guards={"batch": {"size": 2}}), [slow()] * 5, 0, (2, {}, 1)),
    "an approval is given": (rule(risk="high"), [slow(), slow()], 0, (2, {}, 0)),
    "the clock starts in the active hours": (
        rule(guards={"active": {"hours": "22:00-23:00"}}),
        [slow()],
        0,
        (1, {}, 0),
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_stories_run_on_a_virtual_clock_and_log_nothing(story, capfd):
    document, events, wait, expected = STORIES[story]
    trial = try_rule(document, events=events, wait=wait)
    assert (trial.runs, trial.blocked_by, trial.waiting) == expected
    assert capfd.readouterr() == ("", "")


def test_python_can_try_a_file_and_read_what_would_run(tmp_path):
    actions = [{"kind": "shell", "run": "touch {{ payload.v }}"}]
    file = save(tmp_path / "a.json", [rule(CHANGED, actions=actions), rule(name="other")])
    trial = try_rule(file, {"v": "old"}, {"v": "new"}, name="r")
    assert (trial.runs, trial.matched, trial.conditions[0]["previous"]) == (1, True, "old")
    assert "new" in trial.work[0]["text"]
    assert [each.name for each in tmp_path.iterdir()] == ["a.json"]
    with pytest.raises(InvalidInput, match="holds 2 rules"):
        try_rule(file, {})
    with pytest.raises(InvalidInput, match="nothing to do"):
        try_rule("name: a\nsource: {kind: webhook}\n", {})
