import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from conditions.comparable import failed_comparison
from conditions.matcher import check_all
from conditions.numbers import number_of, with_decimal
from conditions.when import When
from tests.support.conditions import RuleDriver, leaf, matcher, seeded, unquoted


def verdict(condition, payload):
    return check_all(matcher(condition).conditions, payload, {})[1][0]


@pytest.mark.parametrize(
    ("text", "by_default", "with_comma"),
    [
        ("1,299.00", 1299, None),
        ("1.299,00", None, 1299),
        ("1,299", 1299, 1.299),
        ("1.299", 1.299, 1299),
        ("1.5", 1.5, None),
        ("1,5", None, 1.5),
        ("0,125", None, 0.125),
        ("$1,499", 1499, 1.499),
        (" US$ 1,499.50\n", 1499.5, None),
        ("-$5.25", -5.25, None),
        ("$.99", 0.99, None),
        ("\u22123", -3, -3),
        ("1\u202f299,50\u00a0€", None, 1299.5),
        ("1 299 zł", 1299, 1299),
        ("CHF 1'299.-", 1299, None),
        ("49,- €", None, 49),
        ("₹1,23,456.70", 123456.7, None),
        ("12,800円", 12800, 12.8),
        ("1.299 €", None, 1299),
        ("1,299 €", None, 1.299),
        ("200 404", None, 200404),
        *((text, None, None) for text in ["90%", "1,2,3", "1,234'567", "$", "$5 €", "-$-5", "$5k", "1.2.3"]),
    ],
)
def test_text_is_the_number_that_its_writer_meant_or_none(text, by_default, with_comma):
    assert number_of(text) == by_default
    assert number_of(with_decimal(text, ",")) == with_comma


@seeded(100)
@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "${}", "{} €", "EUR {}"]))
def test_any_amount_reads_back_with_its_own_mark_and_never_with_the_other(cents, form):
    english = form.format(f"{cents / 100:,.2f}")
    german = english.translate(str.maketrans(",.", ".,"))
    assert number_of(english) == with_decimal(english, ".") == with_decimal(german, ",") == cents / 100
    assert number_of(german) is number_of(with_decimal(english, ",")) is None


@pytest.mark.parametrize(
    ("keys", "prices"),
    [
        ({"extract": r"\$([\d,.]+)"}, ["Now $1,499.00", "Now $1,299.00", "Now $1,300", "Now $999.99"]),
        ({}, ["$1,499.00", "$1,299.00", "$1,300", "$999.99"]),
        ({"decimal": ","}, ["1.499,00 €", "1.299,00 €", "1.300 €", "999,99 €"]),
    ],
)
def test_a_price_that_drops_fires(keys, prices):
    assert RuleDriver(leaf("$", "decreased", **keys)).fires(*prices) == [False, True, False, True]


def test_a_new_decimal_mark_starts_a_new_baseline():
    rule = RuleDriver(leaf("$", "increased"))
    rule.see("1.299")
    rule.edit(leaf("$", "increased", decimal=","))
    assert rule.fires("1.299", "1.300") == [False, True]


@pytest.mark.parametrize(
    ("condition", "payload"),
    [
        (leaf("$", "gt", "999"), "$1,499.00"),
        (leaf("$", "lt", "$1,000"), "999"),
        (leaf("$", "eq", unquoted("19.90")), "$19.90"),
        (leaf("$", "gt", "1.299,00", decimal=","), "1.300"),
        (leaf("$", "in", ["2,5", "none"], decimal=","), "2,50 €"),
        (leaf("$", "lt", "1.10.0"), "1.0.0"),
        (leaf("$", "gt", "2027-01-02T08:00:00Z"), "2027-01-03"),
    ],
)
def test_both_sides_may_be_written_as_people_do(condition, payload):
    assert verdict(condition, payload).result is True


@pytest.mark.parametrize("condition", [leaf("$", "gt", 1), leaf("$", "decreased")])
@pytest.mark.parametrize(
    ("payload", "fix"),
    [
        ("1.299,00 €", '`decimal: ","` in the condition it is 1299'),
        ("1.299 €", 'could be 1.299 (`decimal: "."`) or 1299 (`decimal: ","`)'),
        ("95%", "`extract`"),
    ],
)
def test_text_that_is_no_number_says_the_fix(condition, payload, fix):
    assert fix in verdict(condition, payload).text


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (leaf("$", "gt", "90%"), "write 90 without its unit"),
        (leaf("$", "lte", "1.5 GB/s"), "write 1.5 without its unit"),
        (leaf("$", "lt", "1,5"), 'decimal: ","'),
        (leaf("$", "lt", 1.299, decimal=","), 'write 1299, or "1,299"'),
        (leaf("$", "lt", 1, decimal="comma"), '"," for 1.299,00'),
        (leaf("$", "contains", 1, decimal=","), 'remove "decimal"'),
    ],
)
def test_a_comparison_that_cannot_work_is_a_mistake_at_load(condition, words):
    with pytest.raises(ValidationError) as caught:
        When.model_validate({"conditions": condition})
    assert words in caught.value.errors()[0]["msg"]


@pytest.mark.parametrize(
    ("conditions", "has_failed"),
    [
        ([leaf("v", "gt", 1), leaf("v", "lt", 9)], True),
        ([leaf("type", "changed"), {"not": leaf("v", "decreased")}], True),
        (leaf("n", "gt", "2027-01-01"), True),
        ([leaf("type", "eq", "heat"), leaf("v", "gt", 1)], False),
        ({"any": [leaf("v", "eq", "open"), leaf("v", "gt", 1)]}, False),
        (leaf("missing", "gt", 1), False),
    ],
)
def test_a_failed_comparison_counts_only_where_it_would_decide(conditions, has_failed):
    failed = failed_comparison(matcher(conditions).conditions, {"type": "door", "v": "open", "n": 5}, {})
    assert (failed is not None) is has_failed
