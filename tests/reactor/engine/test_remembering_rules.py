"""The index leaves rules that remember out of events. The real decider must not notice."""

import random
from contextlib import suppress
from copy import copy
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from reactor.engine.events.decider import Subscribers
from reactor.engine.live_rule import LiveRule
from reactor.insight.simulation import Simulation
from reactor.rules.definition import Definition, Origin, Provenance
from reactor.rules.schema import Rule
from reactor.settings import Settings
from reactor_core.errors import Overloaded
from reactor_core.event import Event, Reading
from tests.support.conditions import FAILED, leaf
from tests.support.drafts import rule


def live_rule(name, conditions=(), text="x", **keys):
    written = {
        "name": name,
        "source": {"kind": "webhook", "path": "/shared"},
        "conditions": conditions,
        "actions": [{"kind": "log", "text": text}],
        **keys,
    }
    definition = Definition(Rule.model_validate(written), written, Provenance(Origin.FILE, Path("/")), 1)
    return LiveRule(definition, {}, lambda plan: False, ZoneInfo("UTC"))


class Engine(Simulation):
    """Many rules on one source and a virtual clock. Unless `indexed`, each is asked about every event."""

    def __init__(self, *, indexed, keys=1000):
        super().__init__(live_rule("none"), Settings.model_validate({"limits": {"keys": keys}}))
        self.indexed, self.is_full = indexed, False
        self.subscribers, self.served, self.chunks, self.started = Subscribers(""), {}, [], []
        self.decider.memories.host = self

    def index_of(self, live):
        return self.subscribers.index if self.indexed else None

    def is_catching_up(self, live, now):
        return False

    def report_drop(self, live, why, now):
        pass

    def backlog_problem(self, name):
        return "too many runs wait" if self.is_full else None

    def on_start(self, run, now):
        self.started.append((run.rule, run.entity, run.clearing, now))
        self._pending.append(lambda now: self._end(run, now))

    def serve(self, live):
        self.unserve(live.name)
        live = self.served[live.name] = self.rules[live.name] = copy(live)
        live.timers, live.last_decided = {}, None
        self.configure(live.name, live.policy, self.now)
        self.subscribers.index.add(live, live.matcher)
        self.decider.arm(live, self.now)

    def unserve(self, name):
        if live := self.served.pop(name, None):
            self.decider.disarm(live)
            self.subscribers.index.remove(live)

    def restart(self):
        rules = list(self.served.values())
        for live in rules:
            self.unserve(live.name)
        self.subscribers = Subscribers("")
        for live in rules:
            self.serve(live)

    def send(self, reading, how="plain"):
        if how == "later" or self.chunks:
            self.chunks += self.decider.process_in_chunks(reading, "", self.subscribers, self.now)
            return
        audience, undo, self.is_full = self.subscribers, [], how == "refused"
        if how == "to some":
            audience = Subscribers("")
            for live in list(self.served.values())[::3]:
                audience.index.add(live, live.matcher)
        with suppress(Overloaded):
            self.decider.process(reading, "", [audience], self.now, undo)
        for step in reversed(undo if how == "undone" else ()):
            step()
        self.is_full = False

    def wait(self, seconds):
        while self.chunks:
            self.chunks.pop(0)(self.now)
        until = self.now + seconds
        list(self.advance(until))
        self.now = until

    def visible_state(self):
        memories = self.decider.memories
        remembered = {name: dict(memories.of(live)) for name, live in self.served.items()}
        return remembered, sorted(self.started)

    def explained(self):
        return {name: self.decider.memories.last_decided(live) for name, live in self.served.items()}


PATHS = ["a", "a", "b", "c.x", "c.*", "list", "list[*].id", "$..x", "list[?@.id == 1].x"]
VALUES = [1, 2, 3, 1.0, True, "1", "up", None, [1], "x" * 50]
PATTERNS = [{}, {}, {"for": "5s"}, {"silence": "7s"}, {"count": 2, "within": "9s"}]


def random_condition(chance, baselines, depth=1):
    if depth and chance.random() < 0.3:
        members = [random_condition(chance, baselines, 0) for _ in range(chance.randint(1, 2))]
        return {chance.choice(["all", "any", "not"]): members}
    if chance.random() >= baselines:
        return leaf(chance.choice(PATHS[:4]), chance.choice(["eq", "ne", "gt", "lte"]), chance.randint(1, 3))
    if chance.random() < 0.1:
        return {"meta": "ok", "op": "changed"}
    op = chance.choice(["changed", "changed", "increased", "decreased", "added"])
    return leaf(
        chance.choice(PATHS), op, **({"by": "$.id"} if op == "added" and chance.random() < 0.5 else {})
    )


def random_rule(chance, name, baselines, keyed):
    keys = dict(chance.choice(PATTERNS))
    if chance.random() < (0.3 if baselines else 0.9):
        keys |= {"trigger": "edge", "on_clear": [{"kind": "log", "text": "over"}]}
    if chance.random() < keyed:
        keys["key"] = "$.host"
    if chance.random() < baselines / 8:
        keys["text"] = "{{ previous }}"
    conditions = [random_condition(chance, baselines) for _ in range(chance.choice([0, 1, 1, 1, 1, 2]))]
    return live_rule(name, conditions, **keys)


def next_payload(chance, last):
    """Mostly like the last one, so that many events move nothing."""
    payload = dict(last)
    if (field := chance.choice(["a", "b", "c", "list", None, None])) and chance.random() < 0.15:
        payload.pop(field, None)
    elif field == "list":
        payload[field] = [{"id": n, "x": chance.choice([1, 2])} for n in range(3) if chance.random() < 0.6]
    elif field == "c":
        payload[field] = {name: chance.choice(VALUES[:3]) for name in chance.sample("xy", 2)}
    elif field:
        payload[field] = chance.choice(VALUES)
    return payload


@pytest.mark.parametrize("seed", range(6))
def test_indexed_rules_remember_and_fire_as_if_each_were_asked(seed):
    chance, baselines, keyed, forgets = random.Random(seed), [0, 0.6][seed % 2], seed % 3 / 2, seed % 6 > 3
    engines = [Engine(indexed=indexed, keys=2 if forgets else 1000) for indexed in (True, False)]
    payloads, files = {}, chance.choice([[""], [""], ["", "", "a.txt"]])
    # Which key a rule forgets first is not defined after an event that it took back, or that others missed.
    ways = ["plain"] * 8 + ([] if forgets else ["refused", "later", "undone", "to some"])

    def everywhere(action, *args):
        for engine in engines:
            action(engine, *args)

    for number in range(30):
        everywhere(Engine.serve, random_rule(chance, f"r{number}", baselines, keyed))
    for _ in range(70):
        host, how = chance.choice(["h1", "h2", "h3", None]), chance.choice(ways)
        slot = host if keyed else None
        payload = payloads[slot] = next_payload(chance, payloads.get(slot, {}))
        payload = payload | ({"host": host} if host and keyed else {})
        meta = FAILED if chance.random() < 0.1 else {}
        reading = Reading(payload, meta, chance.choice(files), baseline=chance.random() < 0.03)
        everywhere(Engine.send, reading, how)
        if engines[0].chunks or engines[1].chunks or how == "later":
            for engine in engines:
                engine.chunks.append(lambda now: None)
            if chance.random() < 0.6:
                continue
        everywhere(Engine.wait, chance.choice([0, 1, 1, 6]))
        assert engines[0].visible_state() == engines[1].visible_state()
        if how != "refused":  # A refused event is not stored, so nothing can be explained with it.
            assert engines[0].explained() == engines[1].explained()
        if (luck := chance.random()) < 0.08:
            everywhere(Engine.serve, random_rule(chance, f"r{chance.randrange(35)}", baselines, keyed))
        elif luck < 0.11:
            everywhere(Engine.unserve, f"r{chance.randrange(35)}")
        elif luck < 0.13:
            everywhere(Engine.restart)
    assert len(engines[0].started) > 20


def edge_rules(path="state"):
    return [live_rule(f"r{n}", leaf(path, "eq", "down"), trigger="edge") for n in range(4)]


def engine_with(rules):
    engine = Engine(indexed=True)
    for live in rules:
        engine.serve(live)
    engine.send(Reading({}))
    return engine


def test_a_match_ends_although_its_start_was_not_yet_decided():
    engine = engine_with(edge_rules())
    for state in ("down", "up", "down"):
        engine.send(Reading({"state": state}), "later")
    engine.wait(1)
    assert len(engine.started) == 2 * 4


def test_a_lasting_match_does_not_hide_that_of_another_file():
    engine = engine_with(edge_rules())
    for entity in ("", "a.txt"):
        engine.send(Reading({"state": "down"}, {}, entity))
    engine.wait(1)
    assert len(engine.started) == 2 * 4


def test_the_state_from_before_an_edit_goes_with_the_next_event():
    engine = engine_with(edge_rules())
    engine.send(Reading({"state": "down"}, {}, "a.txt"))
    engine.serve(edge_rules("other")[0])
    for entity in ("", "a.txt"):
        engine.send(Reading({}, {}, entity))
    assert engine.visible_state()[0]["r0"] == {}


STEADY = {"host": "h1", "state": "up", "load": 20, "items": [{"id": 1}, {"id": 2}], "own": {"f1": 1}}
KINDS = {
    "changed": lambda n: {"conditions": [leaf("state", "changed"), leaf("load", "gt", n)]},
    "own field": lambda n: {"conditions": leaf(f"own.f{n}", "changed")},
    "added": lambda n: {"conditions": leaf("items", "added", by="$.id")},
    "trend": lambda n: {"conditions": leaf("load", "increased")},
    "edge": lambda n: {"conditions": leaf("load", "gt", n), "trigger": "edge"},
    "for": lambda n: {"conditions": leaf("load", "gt", n), "for": "1s"},
    "count": lambda n: {"conditions": leaf("state", "ne", "up"), "count": 2, "within": "1m"},
    "silence": lambda n: {"conditions": leaf("job", "eq", n), "silence": "1h"},
}


@pytest.mark.parametrize("key", [{}, {"key": "$.host"}], ids=["", "key"])
def test_an_event_that_moves_no_rule_meets_hardly_any(key):
    engine = Engine(indexed=True)
    engine.serve(live_rule("first", leaf("state", "eq", "down")))  # A rule that comes alone is not tracked.
    for kind, keys in KINDS.items():
        for n in range(12, 32, 2):
            engine.serve(live_rule(f"{kind.replace(' ', '-')}-{n}", **keys(n), **key))
    for n in range(10):
        engine.serve(live_rule(f"firing-{n}", **KINDS["edge"](n), **key))
    engine.send(Reading(STEADY))
    engine.wait(2)
    same = STEADY | {"items": [{"id": 2, "title": "new"}], "serial": 2}
    asked = engine.subscribers.index.candidates(Event("evt-2", 2, same, {}))
    assert {live.name for live in asked} <= {"edge-20", "for-20"}  # Bounds are looked up with both ends.


def test_explain_shows_an_event_that_a_rule_was_left_out_of(daemon):
    source = {"kind": "webhook", "path": "state"}
    daemon.start([rule(name=f"r{n}", source=source, conditions=leaf("state", "changed")) for n in range(5)])
    for serial, state in enumerate(["up", "down", "down"]):
        daemon.hook("state", {"state": state, "serial": serial})
    explained = daemon.api("GET", "rules/r4/explain")
    assert explained["last_event"]["payload"]["serial"] == 2
    assert explained["conditions"][0]["text"] == '$.state changed: no (saw "down"; as before)'
    assert len(daemon.runs()) == 5
