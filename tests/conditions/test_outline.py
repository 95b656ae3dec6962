from hypothesis import given, settings
from hypothesis import strategies as st

from conditions.evaluate import Evaluation
from conditions.outline import outline, why_unmatched
from conditions.when import When

LEAVES = st.sampled_from("abc").map(lambda key: {"field": f"$.{key}", "op": "eq", "value": True})
TREES = st.recursive(
    LEAVES,
    lambda inner: st.builds(
        lambda join, members: {join: members},
        st.sampled_from(["all", "any", "not"]),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(TREES, min_size=1, max_size=3), st.fixed_dictionaries(dict.fromkeys("abc", st.booleans())))
def test_the_conditions_that_are_blamed_are_enough_to_make_it_match(written, payload):
    nodes = When.model_validate({"conditions": written}).conditions
    evaluation = Evaluation(nodes, payload, {}, {})
    lines = outline(nodes, evaluation.verdicts)
    assert bool(why_unmatched(lines)) is not evaluation.matched

    mended = [line.verdict._replace(result=line.result != line.is_cause) for line in lines if line.verdict]
    assert all(line.ok for line in outline(nodes, mended) if line.depth == 0)
