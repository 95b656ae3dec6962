"""What an agent is told of its event and of the date, and how it reaches the rest."""

import json
import random
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from executor.attempt.event_excerpt import event_excerpt, items_excerpt
from reactor_core.event import Event
from reactor_core.parsing.json_text import dump
from tests.support.daemon import ROOT
from tests.support.model import ScriptedModel, call, say

PULL_REQUEST = ROOT.parent / "shared/data/github-webhooks/pull-request-opened.json"


@pytest.fixture
def model(bench):
    with ScriptedModel() as model:
        bench.use_model(model)
        yield model


@pytest.mark.skipif(not PULL_REQUEST.exists(), reason="needs GitHub's example deliveries in the shared data")
async def test_a_request_with_a_pull_request_event_is_small_and_has_its_useful_fields(sandboxed, model):
    payload = json.loads(PULL_REQUEST.read_bytes())
    await sandboxed.run(payload, goal="Review this pull request.")
    (request,) = model.requests
    assert request.size <= 7800
    shown = json.loads(request.prompts[0].split("<untrusted-data>\n")[1].split("\n")[0])["payload"]
    for path in (
        *("action", "number", "sender.login", "repository.full_name", "repository.default_branch"),
        *(f"pull_request.{key}" for key in ("title", "body", "html_url", "state", "draft", "changed_files")),
        *(f"pull_request.{key}" for key in ("user.login", "head.ref", "head.sha", "base.ref")),
    ):
        whole, part = payload, shown
        for key in path.split("."):
            whole, part = whole[key], part[key]
        assert part == whole
    assert shown["pull_request"]["labels"][0]["name"] == "bug"


async def test_the_agent_reaches_all_of_a_large_batch_and_cannot_change_it(sandboxed, model):
    sandboxed.set_env(SOME_API_KEY="a-secret-value")
    sandboxed.services.environment.get("SOME_API_KEY")
    events = [Event(f"evt-{n}", 0, "a-secret-value", {"path": f"inbox/scan-{n}.pdf"}) for n in range(199)]
    events.append(Event("evt-199", 0, "word " * 600_000 + "END", {"path": "inbox/large.txt"}))
    model.script = [
        call("search", pattern="scan-198", path="$REACTOR_EVENT")
        + call("run_command", command='grep inbox/ "$REACTOR_EVENT"')
        + call("run_command", command='grep -c -e END -e a-secret "$REACTOR_EVENT"')
        + call("run_command", command='chmod +w "$REACTOR_EVENT"; echo >"$REACTOR_EVENT"'),
        say("done"),
    ]
    await sandboxed.execute(
        replace(sandboxed.request(goal="File them."), event=events[-1], events=tuple(events))
    )
    (prompt,), (searched, names, found, wrote) = model.requests[1].prompts, model.requests[1].tool_results
    assert "inbox/large.txt" in prompt and "$REACTOR_EVENT" in prompt and len(prompt) < 12_000
    assert all(event.meta["path"] in names for event in events) and "scan-198.pdf" in searched
    assert found == "2\n[exit code 0]" and not wrote.endswith("[exit code 0]")
    assert not list(sandboxed.services.home.glob("events/*"))


@pytest.mark.parametrize(("noted", "is_told"), [({"added": [2]}, True), ({"previous": [1]}, False)])
async def test_the_agent_is_told_which_items_are_new(bench, model, noted, is_told):
    await bench.execute(replace(bench.request(goal="Sum up.", agent={"sandbox": "off"}), variables=noted))
    assert ('Only the items under "added" are new' in model.requests[0].prompts[0]) is is_told


async def test_the_start_of_a_request_is_the_same_for_every_event(bench, model):
    for number in range(2):
        await bench.run({"n": number}, goal="Look.", agent={"sandbox": "off"}, key=f"k{number}")
    first, second = model.requests
    assert (first.body["tools"], first.system) == (second.body["tools"], second.system)


@pytest.mark.parametrize("work", [{"goal": "Go."}, {"actions": {"kind": "prompt", "text": "Go."}}])
@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
async def test_the_agent_and_its_commands_have_the_rules_date(bench, model, work, zone):
    model.script = [call("run_command", command="date +%z"), say("done")]
    request, before = bench.request(**work, agent={"sandbox": "off"}), datetime.now(ZoneInfo(zone))
    await bench.execute(replace(request, plan=replace(request.plan, zone=zone)))
    text = model.requests[0].text
    assert zone in text and any(f"{day:%A %F}" in text for day in (before, datetime.now(ZoneInfo(zone))))
    assert model.requests[1].tool_results[0].startswith(f"{before:%z}")


def random_value(chance, depth):
    if depth and chance.random() < 0.7:
        items = [random_value(chance, depth - 1) for _ in range(chance.choice([0, 1, 3, 12]))]
        keys = [f"{chance.choice(['name', 'id', 'é<'])}{number}" for number in range(len(items))]
        return items if chance.random() < 0.4 else dict(zip(keys, items, strict=True))
    return chance.choice([None, False, 7, "https://example.com/a", '世"<' * chance.choice([1, 90, 900])])


def assert_is_part(part, whole):
    if isinstance(whole, dict):
        assert ("…" in part) is (len(part.keys() - {"…"}) < len(whole))
        for key in part.keys() - {"…"}:
            assert_is_part(part[key], whole[key])
    elif isinstance(whole, list):
        left_out = int(part[-1].split()[1]) - 1 if part and str(part[-1]).startswith("… ") else 0
        assert len(part) + left_out == len(whole)
    else:
        assert part == whole or (part.endswith("…") and whole.startswith(part[:-1]))


def test_an_excerpt_fits_its_room_invents_nothing_and_marks_each_gap():
    chance = random.Random(1)
    for _ in range(100):
        whole, room = {"payload": random_value(chance, 3)}, chance.choice([100, 3000])
        part = event_excerpt(whole, room)
        assert len(dump(part).replace(b"<", b"\\u003c")) <= room
        assert_is_part(part, whole)


def test_an_excerpt_of_items_fits_its_room_and_counts_those_that_it_leaves_out():
    chance = random.Random(2)
    for _ in range(50):
        items = [random_value(chance, 2) for _ in range(chance.choice([1, 5, 40]))]
        part = items_excerpt(items, 3000)
        assert len(dump(part).replace(b"<", b"\\u003c")) <= 3000
        assert_is_part(part, items)
