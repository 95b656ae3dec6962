"""`output`: an agent's result in a shape that later steps can rely on."""

import json
import shutil

import pytest

import reactor
from executor.output.answer import WrongResult, split_answer
from reactor_core.errors import InvalidInput
from reactor_core.redaction import Redactor
from tests.support.model import ScriptedModel, call, say

SHAPE = {"severity": ["low", "high"], "hosts": "string[]"}
HIGH = {"severity": "high", "hosts": ["db1"]}
IS_HIGH = {"field": "$.run.output.severity", "op": "eq", "value": "high"}
SECRET = "s3cr3t-value-0123456789"


def answer(result, prose="The disk is full."):
    return say(f"{prose}\n```json\n{json.dumps(result)}\n```")


def rule(name="job", **keys):
    return {"name": name, "source": {"kind": "webhook"}, **keys}


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_a_result_is_corrected_stored_and_read_by_later_steps(daemon):
    once = 'test -e "$HOME/tried" || { touch "$HOME/tried"; exit 75; }; echo {{ run.output.hosts[0] }} >paged'
    page = {"kind": "shell", "run": once, "when": IS_HIGH}
    note = {"kind": "log", "text": "{{ run.output.hosts | join(' ') }}"}
    ask = {"kind": "prompt", "text": "Look."}
    rules = [
        rule(goal="Look.", output=SHAPE, workspace="../work", on_success=[page, note], retry_delay=0),
        rule("ask", actions=[ask, note], output=SHAPE, agent={"env": {"T": "{{ env.T }}"}}),
        rule("choose", actions=ask | {"output": {"action": ["search", "wait"]}}),
        rule("mend", actions=ask, verify={"kind": "file-exists", "path": "a"}, agent={"repair": 1}),
    ]
    script = [
        *(answer(HIGH | {"severity": "grave"}), answer(HIGH)),
        call("nothing_to_report"),
        *[say("All is well.")] * 3,
        answer({"severity": "low", "hosts": [SECRET]}),
        answer({"action": "search"}),
        *(say("Done."), call("write_file", path="a", content=""), say("Now it is done.")),
    ]
    with ScriptedModel(script) as model:
        daemon.start(rules, env=model.env | {"T": SECRET})
        high, quiet, wrong, asked, chosen, mended = (
            daemon.wait(daemon.fire(name)) for name in ("job", "job", "job", "ask", "choose", "mend")
        )

    assert (high["summary"], high["output"], high["attempts"]) == ("The disk is full.", HIGH, 2)
    assert (daemon.work / "paged").read_text() == "db1\n"
    assert "$.severity" in model.requests[1].prompts[-1]
    assert (quiet["status"], quiet["output"]) == ("succeeded", None)
    assert (wrong["failure"], "3 times" in wrong["message"]) == ("repairable", True)
    assert (asked["summary"], asked["output"]["hosts"]) == ("[redacted]", ["[redacted]"])
    assert chosen["output"] == {"action": "search"}
    assert (mended["status"], "json" in model.requests[-1].prompts[0]) == ("succeeded", False)
    assert '"db1"' in daemon.cli("trace", high["id"]).stdout


@pytest.mark.parametrize(
    ("text", "prose"),
    [
        ('Full.\n```json\n{"a": "x ``` y"}\n```', "Full."),
        ('Saw\n```json\n{"b": 1}\n```\n```JSON\n{"a": "x ``` y"}```\n', 'Saw\n```json\n{"b": 1}\n```'),
        ('```\n{"a": "x ``` y"}\n```\nFull.', "Full."),
        ('Full {sic}: {"a": "x ``` y"}', "Full {sic}:"),
        ('{"a": "x ``` y"}', "a: x ``` y"),
    ],
)
def test_a_result_is_found_however_the_model_sets_it_off(text, prose):
    assert split_answer(text, {"a": "string"}, Redactor()) == (prose, {"a": "x ``` y"})


@pytest.mark.parametrize(
    "result", ['{"a": NaN}', '{"a": true}', '{"a": "1"}', '{"a": 1, "b": 2}', '{"a": 1,}']
)
def test_a_result_that_does_not_fit_is_refused(result):
    with pytest.raises(WrongResult):
        split_answer(f"```json\n{result}\n```", {"a": "number"}, Redactor())


def log(text="", when=None):
    return {"on_success": {"kind": "log", "text": text or "a", "when": when}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"output": {"a": "text"}}, 'unknown type "text"'),
        ({"output": {}}, "is empty"),
        ({"output": {"a": ["{{ payload.a }}", "b"]}}, "takes no template"),
        ({"output": {"schema": {"type": "thing"}}}, "not a JSON Schema"),
        ({"output": {"schema": {"$ref": "https://schemas.invalid/a.json"}}}, "fetches none"),
        (log("{{ run.output.severty }}"), 'no field "severty"'),
        (log("{% for h in run.output['host'] %}{{ h }}{% endfor %}"), 'no field "host"'),
        (log("{{ run.output.hosts[0].name }}"), 'no field "name"'),
        (log(when=IS_HIGH | {"field": "$.run.output.level"}), 'no field "level"'),
        (log(when=IS_HIGH | {"value": "hihg"}), 'never "hihg"'),
        (log(when=IS_HIGH) | {"output": None}, "needs an earlier goal"),
        ({"goal": None, "actions": {"kind": "log", "text": "a"}}, "none would use it"),
        ({"goal": None, "actions": {"kind": "prompt", "text": "a", "session": "dsh:1"}}, "only handed over"),
    ],
)
def test_a_mistake_about_the_shape_is_found_at_load(keys, message):
    with pytest.raises(InvalidInput, match=message):
        reactor.try_rule(rule(**{"goal": "Look.", "output": SHAPE} | keys), {})


def test_a_preview_shows_the_shape_and_takes_every_real_use_of_it():
    schema = {"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"type": "object"}}}
    uses = log("{{ run.output.a.b }} {{ run.output.get('c') }} run.output.prose")
    work = reactor.try_rule(rule(goal="Look.", output={"schema": schema}, **uses), {}).work
    assert work[1]["text"] == "require a result with a"
