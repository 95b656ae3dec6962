"""One running source, the rules that listen to it, and its health."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from traceback import format_exc
from zoneinfo import ZoneInfo

import anyio
import structlog

from executor.errors import CRASHES, is_being_cancelled
from reactor.engine.events.comparisons import ComparisonMonitor
from reactor.engine.events.decider import RULES_PER_CHUNK, Decider, Subscribers
from reactor.engine.events.plain_text import PlainTextMonitor
from reactor.engine.events.self_trigger import self_trigger_depth
from reactor.engine.live_rule import LiveRule
from reactor.engine.problems import ProblemKind, Problems
from reactor.engine.runs.run import Run
from reactor.engine.tasks import TimerDriver
from reactor.store.journal import Journal
from reactor.store.state import Namespace, StateMap, StateStore
from reactor_core import clock
from reactor_core.clock import rfc3339
from reactor_core.event import Json, Reading
from reactor_core.sandbox import Sandbox
from reactor_core.services import Services
from sources.base import Source
from sources.encoding import ENCODING_WARNING
from sources.watcher import Watcher

log = structlog.get_logger()
MAX_RESTART_DELAY = 60.0


@dataclass(frozen=True, slots=True)
class FeedContext:
    """The parts of the daemon that every feed uses."""

    decider: Decider
    journal: Journal
    state_store: StateStore
    problems: Problems
    services: Services
    watcher: Watcher
    timer_driver: TimerDriver
    zone: ZoneInfo
    rules: Mapping[str, LiveRule]
    latest_start: Mapping[str, Run]
    """For each rule, the run that started last."""
    health_observers: list[Callable[["RunningFeed"], None]] = field(default_factory=list)
    """Called on each failed read, and on the first good one after."""


class RunningFeed:
    """The daemon's side of a `Feed`: it runs one source, and passes its readings to the `Decider`."""

    __slots__ = (
        *("_chunks", "_context", "_ready", "channel", "due", "error", "failures", "key", "last_read"),
        *("_plain_text", "rules", "paused", "primary_rule", "scope", "subscribers"),
    )

    def __init__(self, key: str, primary_rule: LiveRule, context: FeedContext) -> None:
        self.key = key
        self.primary_rule = primary_rule
        """The rule whose source, folders and sandbox are used. Any of the rules would do."""
        self.channel = primary_rule.channel
        self.subscribers = Subscribers(key, comparisons=ComparisonMonitor(context.problems))
        """The rules that get its events now."""
        self.rules: dict[str, LiveRule] = {}
        """All rules that have this source, also those that are paused."""
        self.paused = False
        """Its one rule is paused. It reads on, so that a resume has nothing to catch up."""
        self.last_read: float | None = None
        self.due: float | None = None
        """When the source will next read, while it waits for that."""
        self.failures = 0
        """How many reads in a row have failed."""
        self.error: str | None = None
        self.scope: anyio.CancelScope | None = None
        """Set from the source's start until it is stopped."""
        self._ready: asyncio.Future[None] | None = None
        self._chunks: deque[Callable[[float], None]] | None = None
        self._context = context
        self._plain_text = PlainTextMonitor(context.problems, self.subscribers.index)

    @property
    def source(self) -> Source:
        return self.primary_rule.definition.rule.source

    @property
    def services(self) -> Services:
        return self._context.services

    @property
    def watcher(self) -> Watcher:
        return self._context.watcher

    @property
    def timezone(self) -> ZoneInfo:
        return self._context.zone

    @property
    def base(self) -> Path:
        return self.primary_rule.plan.base

    @property
    def workspace(self) -> Path:
        """A goal's private folder is the agent's; its source reads from where the rule was written."""
        return self.primary_rule.plan.workspace or self.base

    @property
    def sandbox(self) -> Sandbox | None:
        return self.primary_rule.definition.source_sandbox(self.services)

    @property
    def state(self) -> Mapping[str, Json]:
        return self._saved_state()

    def remember(self, key: str, value: Json) -> None:
        self._saved_state().put(key, value)

    def forget(self, key: str) -> None:
        self._saved_state().remove(key)

    def emit(self, reading: Reading) -> None:
        now = self._note_read(reading)
        if self.paused and reading.recurs:
            return
        if self.paused and not self.source.fires_after_pause:
            reading = replace(reading, baseline=True)
        elif depth := self_trigger_depth(
            self.primary_rule, self._context.latest_start.get(self.primary_rule.name), reading, now
        ):
            reading = replace(reading, depth=depth)
        if len(self.subscribers.index) <= RULES_PER_CHUNK and not self._chunks:
            self._context.decider.process(reading, self.channel, (self.subscribers,), now)
        elif self._chunks:
            self._chunks += self._context.decider.process_in_chunks(
                reading, self.channel, self.subscribers, now
            )
        else:
            self._chunks = deque(
                self._context.decider.process_in_chunks(reading, self.channel, self.subscribers, now)
            )
            self._process_next_chunk()

    def missed(self, count: int, latest: float) -> None:
        if self.paused:
            return
        health = self._context.state_store.state_map(Namespace.HEALTH, self.primary_rule.name)
        health.put("missed", health.get("missed", 0) + count)
        health.put("last_missed", rfc3339(latest))
        log.warning("source.missed", rule=self.primary_rule.name, count=count, latest=rfc3339(latest))

    def lost(self, text: str) -> None:
        if not self.paused:
            log.warning("source.lost", rule=self.primary_rule.name, error=text)
            self._context.problems.report(ProblemKind.DROPPED, text, clock.now(), rule=self.primary_rule.name)

    def ready(self) -> None:
        if self._ready:
            self._ready.set_result(None)
            self._ready = None

    async def stored(self) -> None:
        while self._chunks:
            await asyncio.sleep(0)
        await self._context.journal.stored()

    async def sleep_until(self, moment: float) -> float:
        # A plugin reckons with `time.time`, which may have jumped.
        managed = self.source.managed
        self.due = moment - time.time() + clock.now() if managed else moment
        await self._context.timer_driver.sleep_until(self.due, wake_on_jump=not managed)
        self.due = None
        # A full disk counts as downtime: readings must not pile up in memory.
        if self._context.journal.problem or self._chunks:
            await self.stored()
        return time.time() if managed else clock.now()

    async def probe(self) -> Reading:
        """One extra reading, which is not emitted."""
        return await self.source.probe(self)

    def note_health(self, error: str | None) -> None:
        """Records a failed read, or with None a good one."""
        if error is None and not self.failures:
            return
        if error is None:
            log.info("source.recovered", rule=self.primary_rule.name)
        elif not self.failures:
            log.warning("source.failed", rule=self.primary_rule.name, error=error)
        self.failures, self.error = self.failures + 1 if error else 0, error
        for observer in self._context.health_observers:
            observer(self)

    def start(self) -> tuple[asyncio.Task[None], asyncio.Future[None] | None]:
        """For a source that is not running. Gives its task, and what to wait for if it must get ready."""
        loop, self.scope = asyncio.get_running_loop(), anyio.CancelScope()
        self._ready = loop.create_future() if self.source.prepares else None
        return loop.create_task(self._supervise(self.scope), name="source"), self._ready

    def stop(self) -> None:
        if self.scope:
            self.scope.cancel()
            self.scope = self.due = None
        self.ready()

    async def _supervise(self, scope: anyio.CancelScope) -> None:
        """Runs the source until it ends or is stopped, and starts it again after each crash."""
        delay = 1.0
        with scope:
            while not scope.cancel_called:
                began = time.monotonic()
                try:
                    await self._run_source()
                    break
                except CRASHES as error:
                    self._note_crash(error)
                except asyncio.CancelledError as error:
                    if is_being_cancelled():
                        raise
                    self._note_crash(error)
                self.ready()
                delay = 1.0 if time.monotonic() - began > MAX_RESTART_DELAY else delay
                await anyio.sleep(delay)
                delay = min(delay * 2, MAX_RESTART_DELAY)
            self.ready()

    def _run_source(self) -> Awaitable[None]:
        return self.source.run(self)

    def _note_crash(self, error: BaseException) -> None:
        log.debug("source.crashed", rule=self.primary_rule.name, exception=format_exc())
        self.note_health(self.services.environment.redact(f"{type(error).__name__}: {error}"))

    def _note_read(self, reading: Reading) -> float:
        """Updates the time of the last read and the health, and returns that time."""
        now = self.last_read = clock.now()
        if not reading.baseline:
            ok = reading.meta.get("ok") is not False
            self.note_health(None if ok else str(reading.meta.get("error") or "the read failed"))
        if ENCODING_WARNING in reading.meta or reading.recurs:
            self.note_encoding(reading, now)
        self.note_format(reading, now)
        return now

    def note_format(self, reading: Reading, now: float) -> None:
        if self.source.is_typical(reading):
            self._plain_text.observe(self.rules.values(), reading, now)

    def note_encoding(self, reading: Reading, now: float) -> None:
        """Reports a reading's broken letters. A good reading ends that problem.

        Call it with a good one only for a poll, since one good file or line says nothing of the others.
        """
        problems, rule = self._context.problems, self.primary_rule.name
        if warning := reading.meta.get(ENCODING_WARNING):
            text = f"in {reading.entity}, {warning}" if reading.entity else warning
            problems.report(ProblemKind.ENCODING, text, now, rule=rule)
        elif reading.meta.get("ok"):
            problems.resolve(ProblemKind.ENCODING, rule=rule)

    def _process_next_chunk(self) -> None:
        """One chunk for each turn of the event loop, so that thousands of rules block nothing."""
        if self._chunks:
            self._chunks.popleft()(clock.now())
        if self._chunks:
            asyncio.get_running_loop().call_soon(self._process_next_chunk)

    def _saved_state(self) -> StateMap:
        return self._context.state_store.state_map(Namespace.SOURCE, self.key, self.channel)
