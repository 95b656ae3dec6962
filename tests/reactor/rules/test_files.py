import json
import os

import pytest

from reactor.rules.loading.loader import load_file
from reactor.rules.loading.search import Search
from reactor_core.limits import Limits
from tests.support.rule_text import RULE


def write(folder, *files):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(RULE)


def test_a_walk_finds_rule_files_at_any_depth_and_skips_the_rest(tmp_path):
    wanted = ["B.YML", "a.yaml", "deep/er/c.json"]
    skipped = [
        ".h.yaml",
        ".git/a.yaml",
        "a.yaml~",
        "a.yaml.bak",
        "a.bak.yaml",
        "#a.yaml#",
        "~$a.yaml",
        "a.md",
    ]
    write(tmp_path, *wanted, *skipped, "node_modules/a.yaml", "a.sync-conflict-20270102.yaml")
    os.mkfifo(tmp_path / "pipe.yaml")
    assert Search([tmp_path]).files == [tmp_path / name for name in wanted]


def test_links_are_followed_and_no_file_comes_twice(tmp_path):
    write(tmp_path, "served/a.yaml", "elsewhere/b.yaml")
    served = tmp_path / "served"
    for link, target in {
        "loop": served,
        "more": "../elsewhere",
        "twin.yaml": "a.yaml",
        "x.yaml": "no",
    }.items():
        (served / link).symlink_to(target)
    assert Search([served, served]).files == [served / "a.yaml", served / "more/b.yaml"]


def test_a_path_named_outright_is_taken_whatever_its_name(tmp_path):
    write(tmp_path, ".hidden/rules.txt", "a.yaml")
    named = [tmp_path / ".hidden/rules.txt", tmp_path / "a.yaml", tmp_path / "gone.yaml"]
    assert Search([tmp_path, *named]).files == named


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("deploy.json", '{"name": "widget", "version": "1.9"}'),
        ("package.json", json.dumps({"name": "w", "source": "src/index.js", "config": {"kind": "app"}})),
        ("tsconfig.json", '{\n// strict\n"strict": true,\n}'),
        ("eslint.json", '{"rules": {"semi": "error"}}'),
        ("role.yaml", "kind: Role\nrules:\n  - {resources: [pods], verbs: [get]}"),
        ("app.yaml", "kind: Application\nspec:\n  source: {path: charts}"),
        ("ci.yml", "workflows:\n  build:\n    jobs: [test]"),
        ("automations.yaml", "- {alias: Lights, conditions: [], actions: [{action: light.turn_on}]}"),
        ("chart.yaml", "replicas: {{ .Values.replicas }} x"),
        ("half.json", '{"version": '),
        ("binary.json", "\xff\xd8\xff"),
        ("huge.json", json.dumps(list(range(1000)))),
    ],
    ids=lambda value: value[:20],
)
def test_other_data_is_passed_over_in_a_walk_and_refused_when_named(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="latin-1")
    walked = load_file(tmp_path / name, Limits(rule_file_size=1000), named=False)
    assert (walked.skipped, walked.problems) == (True, [])
    assert load_file(tmp_path / name, Limits(rule_file_size=1000), named=True).problems


@pytest.mark.parametrize(
    "text",
    [
        RULE.replace("source:", "sorce:"),
        RULE.replace("actions:", "action:"),
        RULE.replace("name:", "nmae:"),
        RULE.replace("kind:", "type:"),
        RULE.replace("  kind: webhook", "\tkind: webhook"),
        RULE.replace(" ", "\xa0"),
        RULE.replace(": ", "："),
        RULE.upper(),
        RULE + "#" * 1000,
        "name: a\ngoal: Tidy up.",
        "rules:\n  a: {source: {kind: webhook}}",
        "rule:\n  - {source: {kind: webhook}}",
        "workflows:\n  a: [{kind: lg}]",
        "workflows:\n  a: [{type: log}]",
    ],
    ids=range(14),
)
def test_a_broken_rule_file_is_never_passed_over(tmp_path, text):
    (tmp_path / "r.yaml").write_text(text)
    assert load_file(tmp_path / "r.yaml", Limits(rule_file_size=1000), named=False).problems
