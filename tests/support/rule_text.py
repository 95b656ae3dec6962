"""Rule files as text, for the tests of the loader and the importers."""

from reactor.rules.loading.loader import load_text
from reactor_core.limits import Limits

RULE = """\
name: deploy
source:
  kind: webhook
conditions:
  - field: $.status
    op: eq
    value: error
actions:
  - kind: log
    text: seen
"""


def short_rule(name, **keys):
    return {"name": name, "source": {"kind": "webhook"}, "actions": [{"kind": "log", "text": "seen"}], **keys}


def load(text, name="r.yaml", **limits):
    return load_text(text, name, Limits(**limits))


def names(loaded):
    return [entry.rule.name for entry in loaded.rules]


def problems(loaded):
    return [str(mistake) for mistake in loaded.problems]


def only_rule(text, name="r.yaml"):
    loaded = load(text, name)
    assert problems(loaded) == []
    [entry] = loaded.rules
    return entry
