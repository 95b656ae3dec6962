"""Prompts and workflows on their way into DSH conversations.

A run stays queued until its letter has arrived, so its status is the truth about that letter.
A letter has the same id each time that it is offered, and DSH's own log says whether it is there already.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from functools import partial
from uuid import NAMESPACE_URL, uuid5

from executor.errors import Halt
from executor.guards.policy import Reason, Stage
from executor.outcome import Ending
from reactor.engine.runs.manager import Core
from reactor.engine.runs.run import Run
from reactor.store.records import Status
from reactor.store.state import Namespace
from reactor_core.errors import Repairable
from reactor_core.event import Json
from reactor_core.timers import Timer
from reactor_core.trace import Step, StepKind
from sources.cron import CatchUp, Cron

_GRACE = 5.0  # The plugin needs a moment to find a daemon that has restarted.
_MOST_MISSES = 3
_WAITS = "waits for its DSH conversation to be open and idle"
_WITHDRAWALS = {
    Reason.SUPERSEDED: "a newer one took its place before the DSH conversation was free",
    Reason.CLOSED: "its DSH conversation was closed, and source.catch_up is none; retry it to send it late",
}


class Receipt(StrEnum):
    """What the plugin found."""

    ARRIVED = "arrived"
    ABSENT = "absent"
    NO_WORKFLOW = "no-workflow"


@dataclass(frozen=True, slots=True)
class Letter:
    id: str
    session: str
    run: int
    rule: str
    work: dict[str, Json]
    perishable: bool
    """It does not wait for a closed conversation."""
    offered: bool = False
    """It may have arrived, and only the plugin can tell."""
    withdrawn: str | None = None
    """The `Reason` for which it is no longer to be sent."""
    misses: int = 0
    receipt: str | None = None
    """The last word on it."""


class Outbox:
    def __init__(self, core: Core) -> None:
        self.closed = False
        self._core = core
        self._letters: dict[str, dict[str, Letter]] = {}
        self._sessions_of_run: dict[int, set[str]] = {}
        self._open: Counter[str] = Counter()
        self._timers: dict[str, Timer] = {}
        self._news = asyncio.Event()

    def restore(self) -> None:
        """Once the unfinished runs are back."""
        for state_map in list(self._core.state_store.owners(Namespace.SESSIONS).values()):
            for letter in [Letter(**stored) for stored in state_map.values()]:
                self._keep(letter)
        for number in self._sessions_of_run.keys() - self._core.recorder.open.keys():
            self._forget(number)
        for session in self._letters:
            self._time_absence(session)

    def hand_over(self, run: Run, session: str, key: str, work: dict[str, Json]) -> str:
        """Parks the run. The same call, when it goes on, says what became of the work."""
        name = str(uuid5(NAMESPACE_URL, f"reactor:{key}"))
        letter = self._letters.get(session, {}).get(name)
        if letter is None:
            self._keep(letter := Letter(name, session, run.number, run.rule, work, self._is_perishable(run)))
        if letter.receipt is None:
            raise Halt(Ending.PARKED)
        if letter.receipt == Receipt.NO_WORKFLOW:
            raise Repairable(
                f'neither Reactor nor the DSH conversation has a workflow or skill "{work.get("workflow")}"; '
                "run it there once, or define it with reactor_workflow"
            )
        if letter.receipt == Receipt.ABSENT:
            raise Repairable("DSH would not start a turn for it; see that the conversation works, then retry")
        asked = f'asked to run "{work["workflow"]}"' if "workflow" in work else "delivered"
        return f"{asked} in its DSH conversation, where the answer appears"

    def hold(self, run: Run, now: float) -> None:
        """Takes the run that `hand_over` parked."""
        run.parked, run.message = True, _WAITS
        self._core.recorder.move(run, Status.QUEUED)
        self._core.recorder.step(run, Step(now, StepKind.ACTION, _WAITS))
        self._core.dispatcher.set_aside(run)
        for session in self._sessions_of_run.get(run.number, ()):
            for letter, other in self._waiting(session) if run.recurs else ():
                same = (other.rule, other.lane, other.entity) == (run.rule, run.lane, run.entity)
                if same and other.recurs and other.number < run.number:
                    self._withdraw(letter, Reason.SUPERSEDED, now)
            self._time_absence(session)
        self.stir()

    @contextmanager
    def attend(self, sessions: Collection[str]) -> Iterator[None]:
        """These conversations count as open meanwhile."""
        self._open.update(sessions)
        for session in sessions:
            self._core.timer_queue.cancel(self._timers.pop(session, None))
        try:
            yield
        finally:
            self._open -= Counter(sessions)
            for session in sessions:
                self._time_absence(session)

    async def offer(self, sessions: Collection[str]) -> list[Letter]:
        """The oldest letter of each conversation, once there is any. Store the offer before sending it."""
        while not self.closed:
            if letters := [letter for session in sessions if (letter := self._next(session))]:
                for letter in letters:
                    self._keep(replace(letter, offered=True))
                return letters
            await self._news.wait()
        return []

    def settle(self, session: str, name: str, receipt: Receipt) -> None:
        """A repeated receipt, or one for a cancelled run, changes nothing."""
        letter, now = self._letters.get(session, {}).get(name), time.time()
        if letter is None or not letter.offered or (run := self._run_awaiting(letter)) is None:
            return
        letter = replace(letter, offered=False, misses=letter.misses + (receipt is Receipt.ABSENT))
        if receipt is Receipt.ABSENT and letter.withdrawn:
            self._withdraw(letter, Reason(letter.withdrawn), now)
        elif receipt is Receipt.ABSENT and letter.misses < _MOST_MISSES:
            self._keep(letter)
        else:
            self._keep(replace(letter, receipt=receipt.value))
            run.message = ""
            self._core.recorder.changed(run)
            self._core.dispatcher.take_back(run)
            self._core.dispatcher.pump(now)

    def run_changed(self, run: Run, is_new: bool) -> None:
        if run.stage is Stage.DONE:
            self._forget(run.number)

    def stir(self) -> None:
        """Has those who wait in `offer` look again."""
        self._news.set()
        self._news.clear()

    def close(self) -> None:
        self.closed = True
        self.stir()

    def _is_perishable(self, run: Run) -> bool:
        live = self._core.rules.get(run.rule)
        source = live and live.definition.rule.source
        return (
            isinstance(source, Cron) and source.catch_up is CatchUp.NONE and not (run.manual or run.insists)
        )

    def _run_awaiting(self, letter: Letter) -> Run | None:
        run = self._core.recorder.open.get(letter.run)
        return run if run and run.stage is Stage.HANDED_OFF and letter.receipt is None else None

    def _waiting(self, session: str) -> list[tuple[Letter, Run]]:
        letters = self._letters.get(session, {}).values()
        return [(letter, run) for letter in letters if (run := self._run_awaiting(letter))]

    def _next(self, session: str) -> Letter | None:
        gates = self._core.dispatcher.gates
        due = (
            letter
            for letter, run in self._waiting(session)
            if gates[run.rule].policy and (run.manual or not gates[run.rule].paused)
        )
        return min(due, key=lambda letter: letter.run, default=None)

    def _withdraw(self, letter: Letter, reason: Reason, now: float) -> None:
        if letter.offered:
            self._keep(replace(letter, withdrawn=reason.value))
        else:
            self._forget(letter.run)
            self._core.dispatcher.block(
                self._core.recorder.open[letter.run], reason, _WITHDRAWALS[reason], now
            )

    def _time_absence(self, session: str) -> None:
        if session in self._letters and session not in self._open and session not in self._timers:
            self._timers[session] = self._core.timer_queue.add(
                time.time() + _GRACE, partial(self._perish, session)
            )

    def _perish(self, session: str, now: float) -> None:
        del self._timers[session]
        for letter, _ in self._waiting(session):
            if letter.perishable:
                self._withdraw(letter, Reason.CLOSED, now)

    def _keep(self, letter: Letter) -> None:
        self._letters.setdefault(letter.session, {})[letter.id] = letter
        self._sessions_of_run.setdefault(letter.run, set()).add(letter.session)
        self._core.state_store.state_map(Namespace.SESSIONS, letter.session).put(letter.id, asdict(letter))

    def _forget(self, run: int) -> None:
        for session in self._sessions_of_run.pop(run, ()):
            letters = self._letters[session]
            for letter in [letter for letter in letters.values() if letter.run == run]:
                del letters[letter.id]
                self._core.state_store.state_map(Namespace.SESSIONS, session).remove(letter.id)
            if not letters:
                del self._letters[session]
                self._core.state_store.discard(Namespace.SESSIONS, session)
