"""One running source, the rules that listen to it, and its health."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from traceback import format_exc
from zoneinfo import ZoneInfo

import anyio
import structlog

from executor.errors import CRASHES
from reactor.engine.events.decider import RULES_A_STEP, Audience, Decider
from reactor.engine.events.self_trigger import self_trigger_depth
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.run import Run
from reactor.engine.tasks import TimerDriver
from reactor.store.journal import Journal
from reactor.store.state import Namespace, StateMap, StateStore
from reactor_core.clock import rfc3339
from reactor_core.event import Json, Reading
from reactor_core.sandbox import Sandbox
from reactor_core.services import Services
from sources.watcher import Watcher

log = structlog.get_logger()
_LONGEST_RESTART_DELAY = 60.0


@dataclass(frozen=True, slots=True)
class FeedContext:
    """What every feed draws on."""

    decider: Decider
    journal: Journal
    state_store: StateStore
    services: Services
    watcher: Watcher
    timer_driver: TimerDriver
    zone: ZoneInfo
    latest_start: Mapping[str, Run]
    health_observers: list[Callable[["RunningFeed"], None]] = field(default_factory=list)
    """They hear of each failed read, and of the first good one after."""


class RunningFeed:
    __slots__ = (
        *(
            "_context",
            "_prepared",
            "audience",
            "channel",
            "error",
            "failures",
            "primary_rule",
            "key",
            "last_read",
        ),
        *("_steps", "due", "members", "paused", "scope"),
    )

    def __init__(self, key: str, primary_rule: LiveRule, context: FeedContext) -> None:
        self.key = key
        self.primary_rule = primary_rule
        self.channel = primary_rule.channel
        self.audience = Audience(key)
        self.members: dict[str, LiveRule] = {}
        self.paused = False
        """Its one rule is paused. It reads on, so that a resume has nothing to catch up."""
        self.last_read: float | None = None
        self.due: float | None = None
        """When the source will next read, while it waits for that."""
        self.failures = 0
        self.error: str | None = None
        self.scope: anyio.CancelScope | None = None
        self._prepared: anyio.Event | None = None
        self._steps: deque[Callable[[float], None]] | None = None
        self._context = context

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
        return self._state_map()

    def remember(self, key: str, value: Json) -> None:
        self._state_map().put(key, value)

    def forget(self, key: str) -> None:
        self._state_map().remove(key)

    def emit(self, reading: Reading) -> None:
        now = self.last_read = time.time()
        if not reading.baseline:
            ok = reading.meta.get("ok") is not False
            self.note_health(None if ok else str(reading.meta.get("error") or "the read failed"))
        kind = self.primary_rule.definition.rule.source.kind
        if self.paused and reading.recurs:
            return
        if self.paused and kind != "cron":  # A one-off waits for the resume.
            reading = replace(reading, baseline=True)
        elif kind == "file-watch" and (
            depth := self_trigger_depth(
                self.primary_rule, self._context.latest_start.get(self.primary_rule.name), reading, now
            )
        ):
            reading = replace(reading, depth=depth)
        if len(self.audience.index) <= RULES_A_STEP and not self._steps:
            self._context.decider.take(reading, self.channel, (self.audience,), now)
        elif self._steps:
            self._steps += self._context.decider.spread(reading, self.channel, self.audience, now)
        else:
            self._steps = deque(self._context.decider.spread(reading, self.channel, self.audience, now))
            self._step()

    def missed(self, count: int, latest: float) -> None:
        if self.paused:
            return
        health = self._context.state_store.state_map(Namespace.HEALTH, self.primary_rule.name)
        health.put("missed", health.get("missed", 0) + count)
        health.put("last_missed", rfc3339(latest))
        log.warning("source.missed", rule=self.primary_rule.name, count=count, latest=rfc3339(latest))

    def ready(self) -> None:
        if self._prepared:
            self._prepared.set()

    async def stored(self) -> None:
        while self._steps:
            await asyncio.sleep(0)
        await self._context.journal.stored()

    async def sleep_until(self, moment: float) -> float:
        self.due = moment
        await self._context.timer_driver.sleep_until(moment)
        self.due = None
        # A full disk counts as downtime: readings must not pile up in memory.
        if self._context.journal.problem or self._steps:
            await self.stored()
        return time.time()

    def note_health(self, error: str | None) -> None:
        if error is None and not self.failures:
            return
        if error is None:
            log.info("source.recovered", rule=self.primary_rule.name)
        elif not self.failures:
            log.warning("source.failed", rule=self.primary_rule.name, error=error)
        self.failures, self.error = self.failures + 1 if error else 0, error
        for observer in self._context.health_observers:
            observer(self)

    def prepare(self) -> anyio.Event | None:
        """For a source that is not running: gives the event to wait on if it must get ready."""
        self.scope = anyio.CancelScope()
        self._prepared = anyio.Event() if self.primary_rule.definition.rule.source.prepares else None
        return self._prepared

    def stop(self) -> None:
        if self.scope:
            self.scope.cancel()
            self.scope = self.due = None
        self.ready()

    async def supervise(self, scope: anyio.CancelScope) -> None:
        delay = 1.0
        with scope:
            while not scope.cancel_called:
                began = time.monotonic()
                try:
                    await self.primary_rule.definition.rule.source.run(self)
                    break
                except CRASHES as error:
                    log.debug("source.crashed", rule=self.primary_rule.name, exception=format_exc())
                    self.note_health(self.services.environment.redact(f"{type(error).__name__}: {error}"))
                self.ready()
                delay = 1.0 if time.monotonic() - began > _LONGEST_RESTART_DELAY else delay
                await anyio.sleep(delay)
                delay = min(delay * 2, _LONGEST_RESTART_DELAY)
            self.ready()

    def _step(self) -> None:
        """One step a turn of the event loop, so that a poll with thousands of rules holds up nothing."""
        if self._steps:
            self._steps.popleft()(time.time())
        if self._steps:
            asyncio.get_running_loop().call_soon(self._step)

    def _state_map(self) -> StateMap:
        return self._context.state_store.state_map(Namespace.SOURCE, self.key, self.primary_rule.source_id)
