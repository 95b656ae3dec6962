"""Mistakes in the keys `workspace` and `publish`."""

import pytest

from tests.support.rule_text import RULE, load, problems

CLONE = "workspace: {repo: widget}\n"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("workspace: git@example.com:acme/widget.git", "write workspace: {repo: URL}"),
        ("workspace: {path: 'https://acme:secret@example.com/widget'}", "write workspace: {repo: URL}"),
        ("workspace:\n  path: widget\n  ref: main", 'r.yaml:13: "ref" needs "repo"'),
        ("workspace: {repo: '{{ payload.url }}'}", "an event must not choose this"),
        ("workspace: {repo: widget, ref: 'a:b'}", "is not the name of a branch or a tag"),
        (f"{CLONE}publish: true", "write publish: {}"),
        (f"{CLONE}publish: {{pull_request: true}}", "write pull_request: {token:"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(keys, message):
    (problem,) = problems(load(f"{RULE}{keys}\n"))
    assert message in problem and "secret" not in problem
