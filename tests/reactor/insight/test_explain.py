"""`reactor explain` against the real daemon."""

import pytest

from tests.support.daemon import Daemon, eventually
from tests.support.drafts import leaf, rule

CHANGED, HIGH = leaf("$.v", "changed"), leaf("$.n", "gt", 1)
CLOSED = {"kind": "command", "run": "echo no such host >&2; exit 6", "every": "1h"}
HELD = [{"kind": "shell", "run": "while [ ! -e go ]; do sleep 0.05; done"}]
NESTED = [{"any": [leaf("$.label", "eq", "bug"), HIGH]}, {"not": leaf("$.sender", "eq", "Bot")}]

STORIES = {
    "unheard": (rule(), [], "no-event", ["/hooks/unheard", "reactor token --webhook"]),
    "signed": (
        rule(source={"kind": "webhook", "auth": {"kind": "github", "secret": "s"}}),
        [],
        "no-event",
        ["GitHub", "401"],
    ),
    "due": (rule(source={"kind": "cron", "every": "2h"}), [], "no-event", ["next is due in"]),
    "past": (
        rule(source={"kind": "cron", "at": "2020-01-01T00:00:00Z"}),
        [],
        "no-event",
        ["time has passed"],
    ),
    "disabled": (rule(enabled=False), [], "state", ["enabled: true"]),
    "failing": (rule(source=CLOSED), [], "source", ["exited with 6", "no such host"]),
    "watching": (
        rule({"meta": "$.ok", "op": "eq", "value": False}, source=CLOSED, **{"for": "2h"}),
        [],
        "pattern",
        ["no such host", "if the match lasts"],
    ),
    "low": (rule(HIGH), [{"n": 0}], "conditions", ["did not match", "saw 0"]),
    "misspelt": (rule(leaf("$.staus", "eq", 1)), [{"status": 1}], "conditions", ["did you mean `$.status`"]),
    "negated": (rule({"not": HIGH}), [{"n": 2}], "conditions", ["under `not`", "saw 2"]),
    "bot": (rule(*NESTED), [{"n": 2, "sender": "Bot"}], "conditions", ["match: a condition under `not`"]),
    "first": (rule(CHANGED), [{"v": 1}], "conditions", ["first reading is the baseline"]),
    "edge": (rule(HIGH, trigger="edge"), [{"n": 2}, {"n": 3}], "pattern", ["fired when it began"]),
    "lasting": (rule(HIGH, **{"for": "2h"}), [{"n": 2}], "pattern", ["if the match lasts"]),
    "counting": (rule(count=3, within="1h"), [{}, {}], "pattern", ["2 of 3 matches"]),
    "silent": (rule(silence="2h"), [{}], "pattern", ["if no matching event comes"]),
    "silent-from-the-start": (rule(silence="2h"), [], "pattern", ["if no matching event comes"]),
    "skipped": (
        rule(guards={"cooldown": "2h", "on_cooldown": "skip"}),
        [{}, {}],
        "guard",
        ["cooldown", "lifts in"],
    ),
    "deferred": (rule(guards={"cooldown": "2h"}), [{}, {}], "guard", ["queued", "cooldown", "lifts in"]),
    "spent": (rule(guards={"budget": {"runs_per_day": 0}}), [{}], "guard", ["runs_per_day", "reactor retry"]),
    "gathering": (rule(guards={"debounce": "2h"}), [{}], "guard", ["debounce"]),
    "behind": (rule(actions=HELD), [{}, {}], "guard", ["to finish (guards.overlap)"]),
    "risky": (rule(risk="high"), [{}], "guard", ["reactor approve run-"]),
    "modelless": (rule(goal="Go."), [{}], "guard", ["preflight", "REACTOR_MODEL"]),
    "broken": (
        rule(actions=[{"kind": "shell", "run": "exit 3"}]),
        [{}],
        "failed",
        ["repairable", "reactor trace"],
    ),
    "well": (rule(), [{}], "fired", ["succeeded"]),
}


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    running = Daemon(tmp_path_factory.mktemp("explain"))
    running.start([story[0] | {"name": name} for name, story in STORIES.items()])
    yield running
    (running.rules / "go").touch()
    running.stop()
    assert "Traceback" not in running.log


def explain(daemon, name="r"):
    return daemon.api("GET", f"rules/{name}/explain")


@pytest.mark.parametrize("name", STORIES)
def test_the_answer_names_the_cause_and_what_to_do(told, name):
    _, payloads, cause, words = STORIES[name]
    for payload in payloads:
        assert told.hook(name, payload).status == 202

    def answered():
        found = explain(told, name)
        return found["cause"] == cause and all(each in f"{found['answer']} {found['fix']}" for each in words)

    eventually(answered, lambda: explain(told, name), timeout=20)


def test_changed_is_told_as_it_was_judged_also_after_a_restart(daemon, command):
    daemon.start(rule(CHANGED, HIGH, key="$.k"))
    for payload in ({"k": "a", "v": 1}, {"k": "b", "v": 9}, {"k": "a", "v": 2, "n": 0}):
        daemon.hook("r", payload)
    for _ in ("before", "after"):
        changed, high = explain(daemon)["conditions"]
        assert (changed["result"], changed["previous"], changed["actual"], high["result"]) == (
            True,
            1,
            2,
            False,
        )
        daemon.restart()
    answer, *evidence = command("explain", "r").out.splitlines()
    assert "$.n is above 1: no (saw 0)" in answer
    assert any("$.v changed: yes (saw 2; it was 1)" in line for line in evidence)


def test_an_edit_a_broken_edit_and_a_pause_are_told(daemon):
    daemon.start(rule(HIGH))
    daemon.hook("r", {"n": 1})
    daemon.write(rule(leaf("$.n", "gt", 0)))
    eventually(lambda: "was new, edited or paused" in explain(daemon)["answer"])
    daemon.write("name: r\nsource: [")
    eventually(lambda: explain(daemon)["cause"] == "mistake")
    assert "rules.yaml:" in explain(daemon)["fix"]
    daemon.api("POST", "rules/r/pause")
    assert explain(daemon)["fix"] == "run `reactor resume r`"


def test_a_run_by_hand_does_not_hide_why_the_rule_did_not_fire(daemon):
    daemon.start(rule(HIGH))
    daemon.hook("r", {"n": 0})
    daemon.wait(daemon.api("POST", "rules/r/run")["id"])
    assert explain(daemon)["cause"] == "conditions"


def test_nested_conditions_are_one_tree_in_the_explanation_the_dry_run_and_the_trace(told):
    def tree(lines):
        return [(each["depth"], each["ok"]) for each in lines]

    def explained():
        return tree(each for each in explain(told, "nested")["evidence"] if each["topic"] == "condition")

    told.api("POST", "rules", rule(*NESTED) | {"name": "nested"})
    told.hook("nested", {"n": 2, "sender": "Bot"})
    passed_any = [(0, True), (1, None), (1, True)]
    assert explained() == [*passed_any, (0, False), (1, False)]
    report = told.api("POST", "dry-run", {"name": "nested"})
    assert tree(report["outline"]) == explained()
    assert "label" not in report["answer"]

    run = told.wait(told.fire("nested", {"n": 2, "sender": "User"}))
    steps = [
        (step["data"].get("depth", 0), step["ok"]) for step in run["trace"] if step["kind"] == "condition"
    ]
    assert steps == explained() == [*passed_any, (0, True), (1, True)]
    assert len(explain(told, "nested")["conditions"]) == 3


def test_a_run_that_awaits_approval_has_no_cross(told):
    told.wait(told.api("POST", "rules/risky/run")["id"], "awaiting-approval")
    assert "· last run" in told.cli("explain", "risky").stdout
