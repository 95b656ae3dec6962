"""Whatever a file holds, the loader answers with rules and plain mistakes."""

import copy
import json
import random

import pytest

from reactor.rules.dump import dump_document
from reactor.rules.loading.loader import load_data
from reactor_core.parsing.yaml_text import parse_yaml
from tests.support.daemon import ROOT
from tests.support.rule_text import load

SAMPLES = [path.read_text() for path in sorted((ROOT / "rules-examples").glob("*.yaml"))]
DOCUMENTS = [parse_yaml(text, len(text)) for text in SAMPLES]
PIECES = [
    *"{}[]:,-#&*!|>'\"%@`?\\\t\n\r\0 \x85\xa0\u2028\ufeff“：é",
    "{{",
    "}}",
    ": ",
    "- ",
    "---\n",
    "<<: ",
    "&a ",
    "*a",
]
VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    1e308,
    10**30,
    "",
    " ",
    "x",
    "{{",
    "$[",
    "\0",
    [],
    [[]],
    [None],
    {},
    {"kind": []},
]
ROUNDS = 1500


def assert_sound(loaded, lines=None):
    for mistake in loaded.problems:
        assert not any(
            mark in mistake.message for mark in ("checking this failed", "Input should", "Value error")
        )
        assert lines is None or 1 <= mistake.line <= lines


def slots(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize(
    ("samples", "name"),
    [(SAMPLES, "r.yaml"), ([json.dumps(document, indent=1) for document in DOCUMENTS], "r.json")],
    ids=["yaml", "json"],
)
def test_damaged_text_never_crashes_the_loader(samples, name):
    chance = random.Random(name)
    for _ in range(ROUNDS):
        text = chance.choice(samples)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(PIECES) + text[at + chance.choice([0, 0, 1, 5, 40]) :]
        assert_sound(load(text.encode(), name), len(text.splitlines()) + 1)


def test_values_of_the_wrong_shape_never_crash_the_loader():
    chance = random.Random(1)
    parts = [holder[key] for holder, key in slots(DOCUMENTS)]
    keys = sorted({key for _, key in slots(DOCUMENTS) if isinstance(key, str)})
    for _ in range(ROUNDS):
        document = copy.deepcopy(chance.choice(DOCUMENTS))
        holder, key = chance.choice(list(slots(document)))
        key = chance.choice(keys) if isinstance(holder, dict) and chance.random() < 0.3 else key
        holder[key] = chance.choice(chance.choice([VALUES, parts]))
        loaded = load_data(document)
        assert_sound(loaded)
        assert {mistake.message for mistake in load(dump_document(document)).problems} == {
            mistake.message for mistake in loaded.problems
        }
