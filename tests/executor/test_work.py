"""A rule's work as written, previewed and sent to a worker."""

import subprocess
import sys

import pytest
from pydantic import TypeAdapter, ValidationError

from executor.outcome import Outcome
from executor.spec.request import LastRun, Plan, RunRequest
from executor.spec.work import Work
from tests.support.bench import log, resumed, shell

URL = "https://example.invalid"
PROMPT = {"kind": "prompt", "text": "Hi"}
EVERYTHING = {
    "actions": [
        shell(["echo", "{{ payload.v }}"], env={"A": 1}, timeout="5s"),
        {"kind": "workflow", "name": "w", "args": {"n": ["{{ payload.v }}"]}},
        shell("false"),
    ],
    "verify": [
        {"kind": "file-exists", "path": "a"},
        {"kind": "file-changed", "path": "a"},
        {"kind": "file-contains", "path": "a", "matches": "^x"},
        {"kind": "command", "run": "true"},
        {"kind": "http", "url": URL, "conditions": [{"not": {"field": "$.a", "op": "eq", "value": 1}}]},
    ],
    "on_success": {"kind": "webhook", "url": URL, "json": {"a": None}, "headers": {"A": "b"}},
    "on_clear": [{"kind": "notify", "to": "json://example.invalid", "text": "x"}, PROMPT | {"session": "s"}],
    "agent": {"max_steps": 3, "price": {"input": 1, "output": 2}},
    "requires": {"programs": "sh"},
}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "nothing to do"),
        ({"actions": []}, "nothing to do"),
        ({"goal": " "}, "is empty"),
        ({"goal": "x", "actions": log("y")}, "not both"),
        ({"goal": "Use {{ env.TOKEN }}"}, "agent.env"),
        ({"goal": "x", "agent": {"backend": "buitlin"}}, 'did you mean "builtin"'),
        ({"goal": "x", "agent": {"command": ["x"]}}, "backend: acp"),
        ({"goal": "x", "requires": {"network": "a:b"}}, "not an address"),
        ({"goal": "x", "verify": {"kind": "file-contains", "path": "a"}}, 'give "text"'),
        (
            {"goal": "x", "verify": {"kind": "file-contains", "path": "a", "matches": "("}},
            "regular expression",
        ),
        (
            {
                "goal": "x",
                "verify": {"kind": "http", "url": URL, "conditions": {"field": "$", "op": "changed"}},
            },
            "reads once",
        ),
        ({"actions": "echo hi"}, 'with a "kind"'),
        ({"actions": {"kind": "shel"}}, 'did you mean "shell"'),
        ({"actions": shell("x", env={"A=B": "c"})}, "cannot name a variable"),
        ({"actions": {"kind": "webhook", "url": "example.invalid"}}, "must begin with https://"),
        ({"actions": {"kind": "webhook", "url": URL, "method": "PSOT"}}, 'did you mean "post"'),
        ({"actions": {"kind": "notify", "to": "ntfy://{{ payload.t }}", "text": "x"}}, "must not choose"),
        ({"actions": {"kind": "notify", "to": [], "text": "x"}}, "at least 1"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(keys, words):
    with pytest.raises(ValidationError, match=words):
        Work.model_validate(keys)


def test_one_action_or_an_empty_key_stands_for_a_list():
    assert Work(actions=log("x"), on_success=None) == Work(actions=[log("x")], on_success=[])


def test_work_is_described_in_plain_words():
    work = Work(
        actions=[shell("make"), log("built")],
        verify=EVERYTHING["verify"][0],
        on_failure=EVERYTHING["on_success"],
    )
    assert (
        work.describe()
        == 'run `make`, then log "built"; check that a exists; on failure, send a POST to example.invalid'
    )


def test_the_schema_names_the_keys_as_rules_spell_them():
    actions = Work.model_json_schema()["$defs"]["Action"]["anyOf"]
    keys = {action["title"]: set(action["properties"]) for action in actions}
    assert keys["ShellAction"] == {"kind", "run", "timeout", "env", "network", "when", "risk", "sandbox"}
    assert "json" in keys["WebhookAction"]


@pytest.mark.filterwarnings("error::UserWarning")
async def test_a_request_and_its_outcome_survive_json(bench):
    request = bench.request(
        {"v": 1}, workflows={"w": log("{{ args.n }}")}, last_run=LastRun("failed", "s", 1.5), **EVERYTHING
    )
    outcome = await bench.execute(request)
    retry = resumed(request, outcome.checkpoint)
    for kind, value in ((Plan, request.plan), (Outcome, outcome), (RunRequest, retry)):
        adapter = TypeAdapter(kind)
        copy = adapter.validate_json(adapter.dump_json(value))
        assert copy == value
    assert copy.plan.work.agent.model_fields_set == {"max_steps", "price"}
    bench.host.steps.clear()
    await bench.execute(copy)
    assert [step.data["position"] for step in bench.host.steps_of("action")] == ["actions.2"]


def test_loading_a_rule_imports_no_heavy_library():
    heavy = ["apprise", "httpx", "aiohttp", "jinja2", "structlog", "pydantic_ai", "psutil"]
    script = (
        f"import sys; from executor.spec.work import Work; Work.model_validate({EVERYTHING});"
        f"print([name for name in {heavy} if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


async def test_a_prompt_counts_as_an_agent_wherever_it_can_be_reached(bench):
    workflows = {"a": {"kind": "workflow", "name": "b"}, "b": [{"kind": "workflow", "name": "a"}, PROMPT]}
    reaches = bench.plan(workflows, actions=log("x"), on_failure={"kind": "workflow", "name": "a"})
    assert reaches.work.workflow_names() == {"a"}
    assert bench.executor.starts_agent(reaches)
    assert bench.executor.starts_agent(bench.plan(goal="x"))
    assert not bench.executor.starts_agent(bench.plan(workflows, actions=log("x")))


async def test_a_preview_shows_the_rendered_work_and_does_nothing(bench, server):
    bench.set_env(TOKEN="abc")
    request = bench.request(
        {"v": "1.2"},
        goal="Ship {{ payload.v }}",
        verify={"kind": "command", "run": ["test", "-e", "v {{ payload.v }}"]},
        workflows={"w": shell("touch {{ args.v }} {{ env.TOKEN }} {{ steps[0].output.id }}")},
        on_success=[
            {"kind": "webhook", "url": server.url + "/{{ payload.v }}", "json": {"t": "{{ run.summary }}"}},
            {"kind": "workflow", "name": "w", "args": {"v": "{{ payload.v }}"}},
        ],
        on_failure=log("{{ payload.nope }}"),
    )
    entries = bench.executor.preview(request)
    assert [(entry["position"], entry["kind"], entry["text"]) for entry in entries[:-1]] == [
        ("goal", "goal", 'Ship "1.2"'),
        ("verify.0", "command", "`test -e 'v 1.2'` exits with 0"),
        ("on_success.0", "webhook", f"POST {server.url}/1.2"),
        ("on_success.1", "workflow", "w"),
        ("on_success.1.0", "shell", "touch 1.2 {{ env.TOKEN }} {{ steps[0].output.id }}"),
    ]
    assert entries[2]["json"] == {"t": "{{ run.summary }}"}
    assert "payload.nope" in entries[-1]["error"]
    assert TypeAdapter(list).validate_json(TypeAdapter(list).dump_json(entries)) == entries
    assert (server.requests, list(bench.root.glob("*/*/"))) == ([], [])


async def test_a_previewed_command_gives_what_the_run_gives_even_for_text_that_looks_like_code(bench):
    request = bench.request("a # b'\n$(touch no)", actions=shell("printf '[%s]' {{ payload }} end"))
    (entry,) = bench.executor.preview(request)
    pasted = subprocess.check_output(["sh", "-c", entry["text"]], text=True, cwd=bench.workspace)
    assert pasted == (await bench.execute(request)).summary == "[a # b'\n$(touch no)][end]"


async def test_a_preview_shows_as_written_what_depends_on_earlier_output(bench):
    text = "{% if steps[0].output == 'yes' %}deploy{% else %}wait{% endif %}"
    assert bench.executor.preview(bench.request(actions=log(text)))[0]["written"]["text"] == text


async def test_a_preview_of_clearing_shows_only_on_clear(bench):
    request = bench.request(clearing=True, actions=log("down"), on_clear=log("up"))
    assert [entry["text"] for entry in bench.executor.preview(request)] == ["up"]


@pytest.mark.parametrize("switch", [True, False])
def test_protect_is_no_switch(switch):
    with pytest.raises(ValueError, match="list of files"):
        Work.model_validate({"goal": "Go.", "protect": switch})
