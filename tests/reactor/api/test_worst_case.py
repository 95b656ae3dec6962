"""The most that a rule can spend, as its author is told when it is defined."""

from tests.support.drafts import rule


def test_a_schedule_does_not_bound_the_runs_of_a_rule_with_for_each(daemon):
    daemon.start()
    daily = {"kind": "command", "run": "echo []", "every": "1d"}
    rules = [rule(name="whole", source=daily), rule(name="items", source=daily, for_each="$")]
    defined = daemon.api("POST", "rules", rules)
    assert [each["worst_case"]["runs_per_day"] for each in defined] == [1, None]
