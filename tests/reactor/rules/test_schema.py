import pytest

from reactor.rules.loading.loader import load_data
from reactor.rules.schema import Rule
from tests.support.rule_text import names, problems, short_rule


def case(**keys):
    return Rule.model_validate(short_rule("a", tests=[keys])).tests[0]


@pytest.mark.parametrize("name", ["a", "cron-1", "cron_s_9f", "v1.2", "部署检查", "हिन्दी", "Überwachung"])
def test_names_of_any_script_are_accepted(name):
    assert names(load_data(short_rule(name))) == [name]


@pytest.mark.parametrize(
    "name",
    ["", ".", "..", ".a", "-a", "a/b", "a\\b", "a b", "a\n", "a?b", "a%2F", "a\0", "a\u202e", "部" * 67],
)
def test_a_name_that_is_unsafe_in_a_path_or_url_is_refused(name):
    assert [mistake.path for mistake in load_data(short_rule(name)).problems] == [("name",)]


@pytest.mark.parametrize("key", ["tokens_per_run", "tokens_per_day", "cost_per_day"])
def test_a_spend_budget_is_refused_where_it_cannot_be_held(key):
    rule = {"name": "a", "source": {"kind": "webhook"}, "goal": "Tidy up."}
    outside = {"backend": "acp", "command": ["some-agent"]}
    assert names(load_data({**rule, "guards": {"budget": {key: 5}}})) == ["a"]
    assert names(load_data({**rule, "agent": outside, "guards": {"budget": {"runs_per_day": 5}}})) == ["a"]
    [problem] = problems(load_data({**rule, "agent": outside, "guards": {"budget": {key: 5}}}))
    assert problem.startswith(f'guards.budget.{key}: "{key}" cannot be held')


def test_the_shorthands_of_a_test_expand_to_events_and_counts():
    short = case(previous={"v": 1}, payload={"v": 2}, meta={"ok": True}, expect="fires")
    events = [{"payload": {"v": 1}, "baseline": True}, {"payload": {"v": 2}, "meta": {"ok": True}}]
    assert short.model_dump() == case(events=events, expect={"runs": 1}).model_dump()
    assert case(payload=None, expect="skips").expect.runs == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"expect": "fires"}, "a test needs"),
        ({"previous": 1, "wait": 5, "expect": "fires"}, "a test needs"),
        ({"payload": 1, "events": [], "expect": "fires"}, "not both"),
        ({"payload": 1, "expect": {}}, "expect needs"),
        ({"payload": 1}, '"expect" is missing'),
    ],
)
def test_a_test_that_could_prove_nothing_is_refused(keys, message):
    [problem] = problems(load_data(short_rule("a", tests=[keys])))
    assert message in problem
