"""Makes a match a run for the guards, or adds it to one that is gathering."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from conditions.matcher import Decision, Signal
from executor.guards.dispatcher import Dispatcher
from executor.guards.policy import Reason, Stage
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.recorder import Recorder
from reactor.engine.runs.run import Run, RunInput, added_part
from reactor.rules.definition import Origin
from reactor.store.journal import Writer
from reactor.store.tables import RUN_PARTS
from reactor_core.event import Event, Reading
from reactor_core.limits import Limits
from reactor_core.trace import Step, StepKind

_CARGO_KEPT = 2 * 1024 * 1024  # Bytes of a rule's waiting events that stay in memory.
_CARGO_COUNT = 2000

Undo = list[Callable[[], object]]


class Arrival(NamedTuple):
    number: int
    event: Event
    reading: Reading
    size: int


class Matches:
    def __init__(
        self, writer: Writer, recorder: Recorder, dispatcher: Dispatcher[Run], limits: Limits
    ) -> None:
        self._writer = writer
        self._recorder = recorder
        self._dispatcher = dispatcher
        self._limits = limits

    def add(
        self,
        live: LiveRule,
        entity: str,
        decision: Decision,
        arrival: Arrival,
        undo: Undo | None,
        *,
        manual: bool = False,
    ) -> Run:
        number, event, reading, size = arrival
        now, clearing = event.time, decision.signal is Signal.CLEAR
        lane = entity if live.matcher.keyed else ""
        looping = reading.depth >= self._limits.chain
        backlog = self._dispatcher.backlog_problem(live.name)
        if not (clearing or manual or looping) and (
            run := self._dispatcher.gathering(live.name, lane, entity)
        ):
            self._join(live, run, decision, arrival, undo)
            return run
        run = Run(live.name, now, lane, entity, size, events=[number], depth=reading.depth)
        run.recurs, run.clearing, run.manual = reading.recurs and not decision.one_time, clearing, manual
        run.cargo, run.batched = RunInput([event], decision.variables), live.policy.guards.batch is not None
        if live.definition.provenance.origin is Origin.AGENT:
            # Or its event could reach the work of an owner's rule that takes the name.
            live.fix_work(run, self._writer)
        run.subject = event.entity
        self._recorder.add(run)
        self._trace(live, run, decision, event)
        if live.policy.guards.debounce or run.batched:
            self._keep_added(run, number, decision)
        if undo is not None:
            undo.append(partial(self._withdraw, run))
        if looping:
            message = (
                f"{reading.depth} runs in a row each caused the next (limits.chain is {self._limits.chain}); "
                "add a condition that ends the loop"
            )
            self._dispatcher.block(run, Reason.LOOP, message, now)
        elif backlog:
            self._dispatcher.block(run, Reason.OVERLAP, backlog, now)
        else:
            self._dispatcher.submit(run, now)
        return run

    def _join(
        self, live: LiveRule, run: Run, decision: Decision, arrival: Arrival, undo: Undo | None
    ) -> None:
        """Under debounce the event replaces the run's; in a batch it is added."""
        if undo is not None:
            undo.append(partial(self._part, run, arrival.number, run.events[-1]))
        run.cargo, run.depth = None, max(run.depth, arrival.reading.depth)
        self._keep_added(run, arrival.number, decision)
        if run.batched:
            self._recorder.add_event(run, arrival.number)
            self._recorder.changed(run)
            growth = arrival.size
        else:
            self._recorder.set_events(run, [arrival.number])
            self._trace(live, run, decision, arrival.event)
            growth = arrival.size - run.size
        self._dispatcher.extend(run, growth, arrival.event.time)

    def _keep_added(self, run: Run, number: int, decision: Decision) -> None:
        """An item is new only once, so a gathered run gets those of all its events."""
        if added := decision.variables.get("added"):
            self._recorder.keep_part(run, added_part(number), added)

    def _trace(self, live: LiveRule, run: Run, decision: Decision, event: Event) -> None:
        if not self._recorder.keeps:
            return
        now, step = event.time, partial(self._recorder.step, run)
        about = f" about {run.entity}" if run.entity else ""
        text = f"{event.id} from {'a person' if run.manual else live.definition.rule.source.kind}{about}"
        step(Step(now, StepKind.EVENT, text, None, {"event": event.id}))
        for verdict in decision.verdicts:
            data = verdict.as_json()
            step(Step(now, StepKind.CONDITION, data.pop("text"), verdict.result, data))
        if decision.note:
            step(Step(now, StepKind.CONDITION, decision.note, True))
        if decision.variables:
            self._recorder.keep_part(run, "variables", decision.variables)

    def lighten(self, run: Run) -> None:
        gate = self._dispatcher.gates[run.rule]
        if run.stage is not Stage.RUNNING and (gate.size > _CARGO_KEPT or len(gate.tickets) > _CARGO_COUNT):
            run.cargo = None

    def _withdraw(self, run: Run) -> None:
        # It cannot have done anything yet: an attempt waits for the commit that has just failed.
        if run.stage is Stage.RUNNING:
            self._dispatcher.refund(run, run.attempt_started)
        self._dispatcher.drop(run)
        self._recorder.erase(run)

    def _part(self, run: Run, refused: int, before: int) -> None:
        self._writer.put(RUN_PARTS, (run.number, added_part(refused)), None)
        if run.number in self._recorder.open:
            self._recorder.set_events(run, [each for each in run.events if each != refused] or [before])
            self._recorder.changed(run)
