"""Keeps the daemon's time steady while the wall clock jumps, and notices when the daemon was away."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio
import structlog

from reactor.engine.problems import ProblemKind, Problems
from reactor.engine.tasks import TimerDriver
from reactor.store.state import Namespace, StateStore
from reactor_core import clock
from reactor_core.clock import MIN_JUMP, format_duration

log = structlog.get_logger()
_DAY = 86400.0
_CHECK_INTERVAL = 1.0
_MAX_GAP = 1.5  # Between two checks. After a longer one, the daemon was stopped or the machine slept.
_SAVE_INTERVAL = 3600.0
_MIN_REPORTED_JUMP = 60.0


class Timekeeper:
    """Sets `clock.now`. It follows a jump of the wall clock only once that has lasted.

    When it follows one, it moves every wait by as much, so that each keeps its length.
    """

    def __init__(self, state_store: StateStore, problems: Problems, timer_driver: TimerDriver) -> None:
        self.observers: list[Callable[[float, float], None]] = []
        """Called with the length of a jump that is followed, and the new time. The timers have moved."""
        self._stored = state_store.state_map(Namespace.DAEMON)
        self._problems = problems
        self._timer_driver = timer_driver
        self._boot = _boot_id()
        self._checked = self._saved = self._returned = clock.steady()
        self._offset = clock.wall_offset()
        self._doubt = 0.0
        """Seconds that the wall clock has skipped. They make nothing old until `_doubt_ends`."""
        self._doubt_ends = 0.0
        self._jump: tuple[float, float] | None = None
        """A jump that is not yet followed: its length, and its time on the steady clock."""
        if last := self._stored.get("clock"):
            self._go_on_from(**last)
        self._publish()

    def returned_at(self) -> float:
        """When the daemon last came back from a sleep, a stop or a restart."""
        steady = clock.steady()
        return (steady if steady - self._checked > _MAX_GAP else self._returned) + self._offset

    async def run(self) -> None:
        self._returned = clock.steady()
        self.save()
        while True:
            self._check()
            await anyio.sleep(_CHECK_INTERVAL)

    def save(self) -> None:
        self._saved = clock.steady()
        fields = {"boot": self._boot, "offset": self._offset, "seen": self._saved + self._offset}
        self._stored.put("clock", {**fields, "doubt": self._doubt, "doubt_ends": self._doubt_ends})

    def _go_on_from(self, boot: str, offset: float, seen: float, doubt: float, doubt_ends: float) -> None:
        """Takes over the time of the last daemon, as the wall clock may have jumped since."""
        self._doubt, self._doubt_ends = doubt, doubt_ends
        steady = self._checked
        if boot and boot == self._boot and steady + offset >= seen:
            self._offset = offset
        elif (downtime := steady + self._offset - seen) < 0:
            self._offset = seen - steady
        elif downtime > _DAY:  # Nothing tells this from a clock that is ahead.
            self._doubt, self._doubt_ends = downtime, seen + downtime + _DAY

    def _check(self) -> None:
        steady = clock.steady()
        if steady - self._checked > _MAX_GAP:
            self._returned = steady
        self._checked = steady
        jump = clock.wall_offset() - self._offset
        if abs(jump) < MIN_JUMP:
            self._offset += jump
            if self._jump:
                self._report(self._jump[0], "It is right again, and no schedule or wait was affected.", 0)
                self._jump = None
        elif self._jump is None or abs(jump - self._jump[0]) > _MIN_REPORTED_JUMP:
            self._jump = jump, steady
            self._report(
                jump, f"Reactor follows it if that lasts for {format_duration(_trial_time(jump))}.", 1
            )
        elif steady - self._jump[1] >= _trial_time(jump):
            self._follow(jump)
        if steady + self._offset >= self._doubt_ends:
            self._doubt = 0
        if steady - self._saved > _SAVE_INTERVAL:
            self.save()
        self._publish()
        self._timer_driver.refresh()

    def _follow(self, jump: float) -> None:
        self._jump = None
        self._offset += jump
        now = self._checked + self._offset
        if abs(jump) > _DAY:
            self._doubt, self._doubt_ends = max(0, self._doubt + jump), now + _DAY
        self._publish()
        self.save()
        self._timer_driver.shift(jump)
        for observer in self.observers:
            observer(jump, now)
        self._report(jump, "Schedules now follow it, and waits have kept their length.", 0)

    def _publish(self) -> None:
        clock.set_offset(self._offset, self._doubt)

    def _report(self, jump: float, outcome: str, count: int) -> None:
        what = f"the machine's clock jumped {format_duration(abs(jump))} {'ahead' if jump > 0 else 'back'}"
        log.warning("clock.jumped", seconds=round(jump), message=f"{what}. {outcome}")
        if abs(jump) >= _MIN_REPORTED_JUMP and (count or self._problems.has(ProblemKind.CLOCK)):
            text = f"{what}. {outcome} Check the machine's time service."
            self._problems.report(ProblemKind.CLOCK, text, clock.now(), count=count)


def _trial_time(jump: float) -> float:
    """How long a jump must last. A large one is less likely to be right."""
    return 600 if abs(jump) > _DAY else 60


def _boot_id() -> str:
    """What tells whether the steady clock is still that of the last daemon. Only Linux has it."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""
