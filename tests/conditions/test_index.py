import random

import pytest

from conditions.index import RuleIndex
from conditions.matcher import Signal
from tests.support.conditions import FAILED, event, leaf, matcher, unquoted


def index_of(rules):
    index = RuleIndex()
    for number, rule in enumerate(rules):
        index.add(number, rule)
    return index


OPENED = leaf("action", "eq", "opened")
PAYLOAD = {
    "action": "opened",
    "repo": "r7",
    "n": "7",
    "row": 0,
    "title": "see <7> now",
    "tags": ["<7>"],
    "labels": [{"name": "l7", "weight": 1}],
    "sensors": {"s7": {"heat": 99}},
}
FAMILIES = {
    "shared first": lambda n: [OPENED, leaf("repo", "eq", f"r{n}")],
    "shared last": lambda n: [leaf("repo", "eq", f"r{n}"), OPENED],
    "grid": lambda n: [leaf("row", "eq", n // 30), leaf("n", "eq", n % 30)],
    "in": lambda n: leaf("n", "in", [n, f"x{n}"]),
    "meta": lambda n: {"meta": "headers.x-id", "op": "eq", "value": n},
    "any": lambda n: {"any": [leaf("repo", "eq", f"r{n}"), leaf("other", "eq", n)]},
    "above": lambda n: leaf("n", "gt", n),
    "below": lambda n: leaf("n", "lte", 14 - n),
    "band": lambda n: [OPENED, leaf("n", "gte", n), leaf("n", "lt", n + 1)],
    "substring": lambda n: [OPENED, leaf("title", "contains", f"<{n}>")],
    "member": lambda n: leaf("tags", "contains", f"<{n}>"),
    "regex": lambda n: leaf("title", "matches", rf"^see .{n}\b"),
    "extract": lambda n: leaf("title", "eq", n, extract=r"\d+"),
    "filter": lambda n: leaf(f"labels[?@.name == 'l{n}'].weight", "eq", 1),
    "own path": lambda n: leaf(f"sensors.s{n}.heat", "gt", 90),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_an_event_meets_few_rules_besides_those_it_matches(family):
    rules = [matcher(FAMILIES[family](n)) for n in range(700)]
    seen = event(PAYLOAD, {"headers": {"x-id": "7"}})
    matching = {n for n, rule in enumerate(rules) if rule.decide(seen, None, 0).signal is Signal.FIRE}
    candidates = index_of(rules).candidates(seen)
    assert 0 < len(matching) < 10
    assert matching <= set(candidates)
    assert len(candidates) <= len(matching) + 4


def negation(condition):
    return {"not": condition}


FINE = leaf("action", "ne", "opened")
MANY = {
    "ids": list(range(60)),
    "words": " ".join(f"<{n}>" for n in range(60)),
    "own": dict.fromkeys(map(str, range(60)), "ok"),
}
EXCLUSIONS = {
    "ne": lambda n: FINE,
    "ne of another type": lambda n: leaf("n", "ne", 7),
    "shared ne first": lambda n: [FINE, leaf("repo", "ne", f"r{n}")],
    "shared ne last": lambda n: [leaf("repo", "ne", f"r{n}"), FINE],
    "ne after a shared value": lambda n: [leaf("repo", "eq", "r7"), FINE],
    "own field": lambda n: leaf(f"own['{n}']", "ne", "ok"),
    "wildcard": lambda n: leaf("ids[*]", "ne", n),
    "in": lambda n: negation(leaf("n", "in", [f"x{n}", 7])),
    "substring": lambda n: negation(leaf("words", "contains", f"<{n}>")),
    "member": lambda n: negation(leaf("ids", "contains", n)),
    "regex": lambda n: negation(leaf("title", "matches", f"x{n}|see")),
    "exists": lambda n: negation(leaf("title", "exists")),
    "above": lambda n: negation(leaf("n", "gt", -n)),
    "quoted bound": lambda n: negation(leaf("n", "lte", str(7 + n))),
    "text bound": lambda n: negation(leaf("repo", "lt", f"s{n}")),
    "any": lambda n: negation({"any": [leaf("repo", "eq", f"x{n}"), OPENED]}),
    "all": lambda n: negation([leaf("n", "gte", -n), leaf("n", "lt", 8 + n)]),
    "ne twice": lambda n: negation(leaf("missing", "ne", n)),
}


@pytest.mark.parametrize("family", EXCLUSIONS)
def test_an_event_that_ne_or_not_rules_out_meets_few_rules(family):
    index = index_of(matcher(EXCLUSIONS[family](n)) for n in range(60))
    assert len(index.candidates(event(PAYLOAD | MANY))) <= 4


def test_rules_that_remember_and_are_not_tracked_see_every_event_in_the_order_of_adding():
    never = leaf("repo", "eq", "none")
    rules = [matcher(OPENED), matcher(never, trigger="edge"), matcher(never), matcher(), matcher(OPENED)]
    assert index_of(rules).candidates(event(PAYLOAD)) == [0, 1, 3, 4]


def test_adding_an_item_again_replaces_it():
    index = index_of([matcher(OPENED), matcher(OPENED)])
    index.add(0, matcher(leaf("action", "eq", "closed")))
    assert (len(index), list(index.candidates(event(PAYLOAD)))) == (2, [1])


def test_patterns_too_large_for_one_set_are_all_tried():
    rules = [matcher(leaf("$", "matches", rf"\pL{{100}}{n}$")) for n in range(8)]
    assert 7 in index_of(rules).candidates(event("é" * 100 + "7"))


SCALARS = [
    None,
    True,
    False,
    0,
    1,
    1.0,
    1.1,
    7,
    16,
    -2,
    2**53 + 1,
    str(2**53 + 1),
    float("nan"),
    float("inf"),
]
SCALARS += ["", "1", " 1", "1.10", "007", "0x10", "true", "True", "a", "ab", "a.b", "\\E", "b\\", "\ud800"]
SCALARS += ["$7", "1,000", 1000, "1.000,00", "€1.10", "1 000"]
WRITTEN = [*SCALARS, unquoted("1.10"), unquoted("007"), unquoted("0x10")]
BOUNDS = [value for value in WRITTEN[3:] if value not in ("1.000,00", "1 000")]
PATHS = ["$", "a", "b", "a.a", "a.b", "b.a", "a[0]", "a.0", "a[*]", "b.*", "a[*].a", "$..a"]
PATHS += ["a[?@ == 1]", "a[?@.a == 'a'].b", "b[?@.a == true || @.b]", "a[?!(@.a == 1)]", "$[?@ == null]"]


def random_value(chance, depth=2):
    shape = chance.random() if depth else 1
    if shape < 0.25:
        return [random_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    if shape < 0.5:
        return {key: random_value(chance, depth - 1) for key in chance.sample(["a", "b", "0", "true"], 3)}
    return chance.choice(SCALARS)


def random_condition(chance, paths, depth=2):
    if depth and chance.random() < 0.3:
        members = [random_condition(chance, paths, depth - 1) for _ in range(chance.randint(1, 3))]
        return {chance.choice(["all", "any", "not"]): members}
    op = chance.choice(["eq", "eq", "ne", "gt", "gte", "lt", "lte", "in", "contains", "matches", "exists"])
    condition = {chance.choice(["field"] * 5 + ["meta"]): chance.choice(paths), "op": op}
    if chance.random() < 0.1:
        condition["extract"] = r"\d"
    if op == "in":
        condition["value"] = chance.sample(WRITTEN, chance.randrange(6))
    elif op == "matches":
        condition["value"] = chance.choice(["", "^a", "b$", r"\d\d", "(?i)TRUE", "^.$", 1])
    elif op in ("eq", "ne", "contains"):
        condition["value"] = chance.choice([*WRITTEN, [], [1]])
    elif op != "exists":
        condition["value"] = chance.choice(BOUNDS)
    if op in ("eq", "in", "gt", "lt") and chance.random() < 0.2:
        condition["decimal"] = chance.choice(".,")
        if op in ("gt", "lt"):
            condition["value"] = chance.choice([1, 7, "$7", "1,000"])
    return condition


@pytest.mark.parametrize("seed", range(4))
def test_the_index_never_drops_a_negation_that_matches(seed):
    chance = random.Random(seed)
    paths = [["a"], ["a[*]"], ["a", "b.*"], ["a"]][seed]
    live = {n: matcher(negation(random_condition(chance, paths, depth=0))) for n in range(200)}
    index = index_of(live.values())
    for value in [*SCALARS, "2027-01-02", *(random_value(chance) for _ in range(10))]:
        seen = event({"a": [value, chance.choice(SCALARS)] if seed == 1 else value})
        matching = {n for n, rule in live.items() if rule.decide(seen, None, 0).signal is Signal.FIRE}
        assert matching <= set(index.candidates(seen)) <= live.keys()
        index.remove(gone := chance.choice(sorted(live)))
        del live[gone]


@pytest.mark.parametrize("seed", range(20))
def test_the_index_never_drops_a_rule_that_matches(seed):
    chance, index, live, matches = random.Random(seed), RuleIndex(), {}, 0
    paths = chance.sample(PATHS, chance.choice([2, 4, len(PATHS)]))
    for turn in range(4):
        for number in range(turn * 60, turn * 60 + 60):
            live[number] = matcher([random_condition(chance, paths) for _ in range(chance.randint(1, 3))])
            index.add(number, live[number])
        for number in chance.sample(sorted(live), 25):
            index.remove(number)
            del live[number]
        for _ in range(12):
            payload = {"a": random_value(chance), "b": random_value(chance)}
            meta = {"a": random_value(chance), **(FAILED if chance.random() < 0.1 else {})}
            seen = event(payload if chance.random() < 0.9 else random_value(chance), meta)
            matching = {n for n, rule in live.items() if rule.explain(seen, None, 0).matched}
            assert matching == {
                n for n, rule in live.items() if rule.decide(seen, None, 0).signal is Signal.FIRE
            }
            candidates = list(index.candidates(seen))
            assert matching <= set(candidates) <= live.keys()
            assert candidates == sorted(set(candidates))
            matches += len(matching)
    assert matches > 50
    for number in live:
        index.remove(number)
    assert not index._tree._root.tables
