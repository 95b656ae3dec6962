"""Turns a match into a new run, a run for each of its items, or one more event of a run that is gathering."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from conditions.matcher import Decision, Signal
from executor.guards.policy import Reason
from reactor.engine.events.first_steps import first_steps, without_values
from reactor.engine.events.items import item_variables
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.attempts import Stop
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.run import Run, RunInput, added_part, item_step
from reactor_core.errors import InvalidInput
from reactor_core.event import Event, Json, Reading
from reactor_core.limits import Limits
from reactor_core.trace import StepKind

Undo = list[Callable[[], object]]
"""The calls that take back a delivery which could not be stored, to be made in reverse order."""


class StoredEvent(NamedTuple):
    """An event that has its number in the store, with the reading that it was made from."""

    number: int
    event: Event
    reading: Reading
    size: int


class MatchTraits(NamedTuple):
    """What the guards need to know of a match."""

    lane: str
    """Runs in one lane wait for each other. A rule with a `key` has a lane for each entity."""
    recurs: bool
    """The match will come again by itself, so its run may be skipped."""
    clearing: bool
    """The match has ended, so its run does the `on_clear` actions."""


def starts_run(live: LiveRule, decision: Decision) -> bool:
    """Whether the decision goes on to the guards: the rule fires, or it clears and has `on_clear`."""
    signal = decision.signal
    return signal is Signal.FIRE or (signal is Signal.CLEAR and bool(live.definition.rule.on_clear))


def match_traits(live: LiveRule, entity: str, decision: Decision, *, recurs: bool) -> MatchTraits:
    """`recurs` is that of the reading."""
    lane = entity if live.matcher.keyed else ""
    return MatchTraits(lane, recurs and not decision.one_time, decision.signal is Signal.CLEAR)


class Matches:
    """Hands matches to the `RunManager`, with the first steps of their traces."""

    def __init__(self, runs: RunManager, limits: Limits) -> None:
        self._runs = runs
        self._limits = limits

    def add(
        self,
        live: LiveRule,
        entity: str,
        decision: Decision,
        stored: StoredEvent,
        undo: Undo | None,
        *,
        manual: bool = False,
        refusal: Stop | None = None,
    ) -> Run:
        number, event, reading, size = stored
        now, guards = event.time, live.policy.guards
        lane, recurs, clearing = match_traits(live, entity, decision, recurs=reading.recurs)
        parts: dict[str, Json] = {}
        if guards.debounce or guards.batch:
            # An item is new only once, so a gathered run gets those of all its events.
            if added := decision.variables.get("added"):
                parts[added_part(number)] = added
            may_join = not (clearing or manual) and reading.depth < self._limits.chain
            run = self._runs.gathering(live.name, lane, entity) if may_join else None
            if run and (guards.batch or not run.batched):  # An edit may have left a batch under debounce.
                self._join(live, run, decision, stored, parts, undo)
                return run
        run = Run(
            live.name,
            now,
            lane=lane,
            entity=entity,
            size=size,
            recurs=recurs,
            clearing=clearing,
            manual=manual,
            events=[number],
            batched=guards.batch is not None,
            depth=reading.depth,
            subject=event.entity,
            input=RunInput([event], decision.variables),
            steps=first_steps(live, entity, decision, event, manual) if self._runs.keeps_history else None,
        )
        if decision.variables:
            parts["variables"] = decision.variables
        if undo is not None:
            undo.append(partial(self._runs.undo_submit, run, now))
        self._runs.submit(run, parts, now, refusal)
        return run

    def add_items(
        self,
        live: LiveRule,
        entity: str,
        decision: Decision,
        stored: StoredEvent,
        undo: Undo | None,
        *,
        manual: bool = False,
    ) -> list[Run]:
        """A one-time run for each item. If the match is refused as a whole, one blocked run says why."""
        assert live.for_each
        number, event, reading, size = stored
        lane, recurs, _ = match_traits(live, entity, decision, recurs=reading.recurs)
        try:
            items = item_variables(live.for_each, event.payload, decision.variables, self._limits)
            refusal = self._overlap(live, lane) if recurs and items else None
        except InvalidInput as problem:
            refusal = Stop(str(problem), Reason.ITEMS)
        if refusal:
            # A refused list moves no baseline, so a poll will find its items again.
            whole = decision._replace(variables={}, one_time=False)
            return [self.add(live, entity, whole, stored, undo, manual=manual, refusal=refusal)]
        now, runs = event.time, []
        steps = first_steps(live, entity, decision, event, manual) if self._runs.keeps_history else []
        # What a condition saw may be the whole list, so only the newest run keeps those details.
        brief = [without_values(step) if step.kind is StepKind.CONDITION else step for step in steps]
        for position, variables in enumerate(items, 1):
            first = steps if position == len(items) else brief
            run = Run(
                live.name,
                now,
                lane=lane,
                entity=entity,
                size=size // len(items) + 1,
                manual=manual,
                never_skip=True,
                events=[number],
                depth=reading.depth,
                subject=event.entity,
                item_number=position,
                item_count=len(items),
                input=RunInput([event], variables),
                steps=[*first, item_step(position, len(items), variables, now)],
            )
            if undo is not None:
                undo.append(partial(self._runs.undo_submit, run, now))
            self._runs.submit(run, {"variables": variables}, now)
            runs.append(run)
        return runs

    def end(self, live: LiveRule, entity: str) -> None:
        """The match of an edge has ended, so the owner is no longer asked to approve its run."""
        self._runs.end_match(live.name, entity if live.matcher.keyed else "", entity)

    def _overlap(self, live: LiveRule, lane: str) -> Stop | None:
        """For a list that will come again. Otherwise a fast poll would pile up its runs."""
        if live.policy.guards.overlap or lane not in self._runs.queues[live.name].lanes:
            return None
        message = (
            "the items of an earlier event have not finished; set guards.overlap: queue to wait for them"
        )
        return Stop(message, Reason.OVERLAP)

    def _join(
        self,
        live: LiveRule,
        run: Run,
        decision: Decision,
        stored: StoredEvent,
        parts: dict[str, Json],
        undo: Undo | None,
    ) -> None:
        number, event, reading, size = stored
        if undo is not None:
            undo.append(partial(self._runs.undo_add_event, run, number, run.events[-1]))
        if not run.batched and self._runs.keeps_history:
            for step in first_steps(live, run.entity, decision, event, run.manual):
                self._runs.add_step(run, step)
            if decision.variables:
                parts["variables"] = decision.variables
        self._runs.add_event(run, number, parts, event.time, size=size, depth=reading.depth)
