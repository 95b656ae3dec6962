"""Drives a matcher the way the engine does, with memory that has been through storage."""

import copy
import json

from hypothesis import HealthCheck, settings

from conditions.matcher import Matcher, Signal
from conditions.when import When
from reactor_core.event import Event
from reactor_core.parsing.documents import scalar

FAILED = {"ok": False, "status": 503}


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def unquoted(text):
    """What a rule file gives for this text without quotes."""
    return scalar(text)


def leaf(field, op, *value, **more):
    return {"field": field, "op": op, **({"value": value[0]} if value else {}), **more}


def event(payload, meta=None, entity=""):
    return Event("e", 0.0, payload, meta or {}, entity)


def matcher(conditions=(), *, keep_previous=False, **keys):
    keys = {key.rstrip("_"): value for key, value in keys.items()}
    return Matcher(When.model_validate({"conditions": conditions, **keys}), keep_previous=keep_previous)


class RuleDriver:
    """One live rule. Every step is a restart too: a new matcher, and memory read back from JSON."""

    def __init__(self, conditions=(), **keys):
        self.stored = {}
        self.writes = 0
        self.edit(conditions, **keys)

    def edit(self, conditions=(), **keys):
        self.matcher = lambda: matcher(conditions, **keys)

    def memory(self, entity=""):
        return json.loads(self.stored[entity]) if entity in self.stored else None

    def begin(self, at=0):
        return self._step("", lambda rule, memory: rule.begin(at, memory))

    def see(self, payload, meta=None, *, at=0, entity="", baseline=False):
        seen = event(payload, meta, entity)
        return self._step(
            self.matcher().entity(seen), lambda rule, memory: rule.decide(seen, memory, at, baseline=baseline)
        )

    def fires(self, *payloads):
        return [self.see(payload).signal is Signal.FIRE for payload in payloads]

    def wake_at(self, entity=""):
        return self.matcher().wake_at(self.memory(entity))

    def wake(self, at, entity=""):
        return self._step(entity, lambda rule, memory: rule.wake(memory, at))

    def _step(self, entity, ask):
        memory = self.memory(entity)
        untouched = copy.deepcopy(memory)
        decision = ask(self.matcher(), memory)
        assert memory == untouched
        if decision.memory is not memory:
            self.writes += 1
            self.stored.pop(entity, None)
            if decision.memory is not None:
                self.stored[entity] = json.dumps(decision.memory, allow_nan=False)
        return decision
