"""Every rule in the README, the docs and the examples loads, and fits the published JSON Schema."""

import re
import textwrap

import pytest
from jsonschema import Draft202012Validator

from reactor.rules.loading.loader import load_file
from reactor.rules.loading.search import Search
from reactor.rules.schema import Rule, rule_json_schema
from reactor_core.limits import Limits
from reactor_core.parsing.yaml_text import read_yaml
from tests.support.daemon import ROOT
from tests.support.rule_text import load, problems, short_rule

EXAMPLES = ROOT / "rules-examples"
BLOCK = re.compile(r"^( *)```ya?ml\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def published():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        text = page.read_text()
        for block in BLOCK.finditer(text):
            if re.search(r"^(- \{?)?name:|^rules:", rules := textwrap.dedent(block[2]), re.MULTILINE):
                yield pytest.param(rules, id=f"{page.name}:{text.count(chr(10), 0, block.start()) + 1}")
    for path in sorted(EXAMPLES.glob("*.yaml")):
        yield pytest.param(path.read_text(), id=path.name)


@pytest.fixture(scope="module")
def editor():
    schema = rule_json_schema()
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.parametrize("text", list(published()))
def test_a_published_rule_loads_and_fits_the_schema(text, editor):
    loaded = load(text)
    assert problems(loaded) == []
    assert loaded.rules
    for document in read_yaml(text, Limits().rule_file_size).values:
        editor.validate(document)


@pytest.mark.parametrize(
    ("document", "path"),
    [
        (short_rule("a", colour="red"), []),
        (short_rule("a/b"), ["name"]),
        (short_rule("a", risk="extreme"), ["risk"]),
        (short_rule("a", source={"kind": "cron", "url": "x"}), ["source"]),
        (short_rule("a", source={"path": "x"}), ["source"]),
        (short_rule("a", actions=[{"kind": "log", "run": "x"}]), ["actions"]),
        ([short_rule("a", guards={"overlap": "never"})], [0, "guards", "overlap"]),
        ({"rules": [short_rule("a", tests=[{"expect": "maybe"}])]}, ["rules", 0, "tests", 0, "expect"]),
        ({"workflows": {"w": {"open_to_agents": True}}}, ["workflows", "w"]),
    ],
)
def test_the_schema_points_an_editor_at_the_faulty_key(editor, document, path):
    assert [list(error.path) for error in editor.iter_errors(document)] == [path]


def test_the_reference_lists_every_key_of_a_rule():
    rows = re.findall(
        r"^\| (`.*?) \|", (ROOT / "docs/rules.md").read_text().split("## Files")[0], re.MULTILINE
    )
    listed = {key for row in rows for key in re.findall(r"`(\w+)`", row)}
    assert listed == {field.alias or name for name, field in Rule.model_fields.items()}


def test_the_examples_that_ship_enabled_need_no_key_and_no_network():
    files = [load_file(path, Limits(), named=False) for path in Search([EXAMPLES]).files]
    assert [problem for loaded in files for problem in problems(loaded)] == []
    enabled = {entry.rule.name: entry for loaded in files for entry in loaded.rules if entry.rule.enabled}
    for entry in enabled.values():
        assert entry.rule.goal is None
        assert entry.rule.source.kind != "http-poll"
        assert {action.kind for action in entry.rule.all_actions()} <= {"log", "shell"}
        assert "env." not in str(entry.document)
    assert enabled["hello"].rule.source.kind == "webhook"
    assert any(entry.rule.risk == "high" for entry in enabled.values())
