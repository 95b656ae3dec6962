import time
from datetime import datetime
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reactor.client import Client
from reactor.home import Home
from reactor.rules.dump import dump_document
from reactor.rules.form_edits import Edit, as_literals, edited
from reactor_core.parsing.yaml_text import read_yaml
from tests.support.daemon import eventually

RULE = "name: mine\nsource:\n  kind: webhook\nactions:\n- kind: shell\n  run: echo one\n"


def after(text, *edits):
    document = read_yaml(text, 10_000).values[0]
    for path, change, typed in edits:
        document = edited(document, Edit(path=path, change=change, text=typed))
    return dump_document(document)


@pytest.mark.parametrize(
    ("text", "edit", "result"),
    [
        ("a: 007", (["b"], "value", "1.10"), "a: 007\nb: 1.10\n"),
        ("a: 1", (["a"], "text", "true"), "a: 'true'\n"),
        ("a: 1", (["a"], "value", "[x, 01]"), "a:\n- x\n- 01\n"),
        ("a: 1", (["a"], "value", "error: #5"), "a: 'error: #5'\n"),
        ("a: 1", (["a"], "value", "[warn"), "a: '[warn'\n"),
        ("a: &x {k: 1}\nb: *x", (["a", "k"], "value", "2"), "a:\n  k: 2\nb:\n  k: 1\n"),
        ("a: {b: {c: 1}}\nz: 1", (["a", "b", "c"], "remove", ""), "z: 1\n"),
        ("a: [{k: 1}, {k: 2}]", (["a", 0, "k"], "remove", ""), "a:\n- {}\n- k: 2\n"),
        ("a: [1]", (["a", 5], "remove", ""), "a:\n- 1\n"),
        ("a: 1", (["b", 0, "k"], "text", "x"), "a: 1\nb:\n- k: x\n"),
    ],
)
def test_an_edit_changes_its_own_place_alone(text, edit, result):
    assert after(text, edit) == result


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.text(), st.sampled_from(["text", "value"]))
def test_whatever_is_typed_leaves_the_rest_as_it_was_spelt(typed, change):
    written = after("version: 1.10", (["note"], change, typed))
    assert written.startswith("version: 1.10\n")
    document = read_yaml(written, 10_000).values[0]
    assert list(document) == ["version", "note"]
    assert change == "value" or document["note"] == typed


SCALARS = st.sampled_from(["3.10", "007", "true", "null", "a, b", "[a]", "{{ x }}", 5, 1.5, True]) | st.text()


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(SCALARS | st.lists(SCALARS, max_size=3))
def test_a_value_that_is_typed_as_the_form_shows_it_keeps_its_type(value):
    assert after("{}", (["value"], "value", as_literals(value))) == dump_document({"value": value})


def test_saving_never_overwrites_renames_or_loses_a_change_made_meanwhile(daemon):
    def refusal(**body):
        return daemon.request("POST", "/api/drafts/save", body).json["error"]

    daemon.start(RULE.replace("mine", "filed")).api("POST", "drafts/save", {"text": RULE})
    assert "already" in refusal(text=RULE)
    assert 'stays "mine"' in refusal(text=RULE.replace("mine", "other"), replaces="mine")
    assert "one rule" in refusal(text=f"{RULE}---\n{RULE.replace('mine', 'other')}", replaces="mine")
    assert "never rewrites" in refusal(text=RULE.replace("mine", "filed"), replaces="filed")
    daemon.api("POST", "drafts/save", {"text": RULE.replace("one", "two"), "replaces": "mine", "was": RULE})
    assert "was changed" in refusal(text=RULE, replaces="mine", was=RULE)
    assert "echo two" in daemon.api("GET", "rules/mine")["yaml"]


def test_an_edit_keeps_an_agents_rule_within_its_bounds(daemon):
    headers = {"Reactor-Session": "chat", "Reactor-Folder": quote(str(daemon.work))}
    daemon.start().request("POST", "/api/rules", RULE, headers, "agent")
    daemon.api("POST", "drafts/save", {"text": RULE + "risk: high\n", "replaces": "mine"})
    rule = daemon.api("GET", "rules/mine")
    assert (rule["origin"], rule["session"], rule["workspace"]) == ("agent", "chat", str(daemon.work))
    (work,) = daemon.wait(daemon.fire("mine"), "awaiting-approval")["approval"]["work"]
    assert work["sandbox"] is True


def test_the_overview_tells_what_is_due_failing_and_spent(daemon):
    log = [{"kind": "log", "text": "hi"}]
    budget = {"budget": {"runs_per_day": 4}}
    daemon.start(
        [
            {"name": "later", "source": {"kind": "cron", "every": "2h"}, "actions": log, "guards": budget},
            {"name": "sooner", "source": {"kind": "cron", "every": "1h"}, "actions": log},
            {"name": "resting", "source": {"kind": "cron", "every": "30m"}, "actions": log},
            {"name": "down", "source": {"kind": "command", "run": "exit 9"}, "actions": log},
            {"name": "wrong", "source": {"kind": "cron"}, "actions": log},
        ]
    )
    daemon.api("POST", "rules/resting/pause")
    daemon.wait(daemon.api("POST", "rules/later/run")["id"])
    eventually(lambda: daemon.api("GET", "attention")["failing_sources"]["count"])
    overview = daemon.api("GET", "overview")
    assert [each["rule"] for each in overview["due"]] == ["sooner", "later"]
    assert 3000 < datetime.fromisoformat(overview["due"][0]["at"]).timestamp() - time.time() <= 3600
    assert "9" in overview["failing_sources"]["first"][0]["text"]
    assert [each["rule"] for each in overview["mistakes"]["first"]] == ["wrong"]
    assert [(each["rule"], each["today"]["runs"]) for each in overview["budgets"]] == [("later", 1)]
    assert [(each["status"], each["runs"]) for each in daemon.api("GET", "activity")] == [("succeeded", 1)]


def test_the_brief_stream_thins_a_flood_but_keeps_what_is_urgent(daemon):
    rule = {"source": {"kind": "webhook", "path": "all"}, "actions": [{"kind": "log", "text": "hi"}]}
    daemon.start([{**rule, "name": f"r{n}", "risk": "high" if n == 0 else "low"} for n in range(100)])
    notices, heard = Client(Home(daemon.home)).updates(brief="true"), []
    next(notices)
    daemon.hook("all")
    while not any(each.get("status") == "awaiting-approval" for each in heard):
        heard.append(next(notices))
    assert heard[0] == {"type": "resync"}
    assert len(heard) <= 11
