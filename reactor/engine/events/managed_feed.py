"""The feed of a source that leaves secrets and repeated deliveries to the daemon, as a plugin's does.

`emit` cannot wait, but only the store knows whether a delivery id is new. So the source's calls are queued.
Their ids are looked up together, and the calls are then applied in order, with no `await` between them.
"""

import asyncio
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from executor.errors import CRASHES
from reactor.engine.events.delivery_ids import DeliveryIds, delivery_digest
from reactor.engine.events.feed import MAX_RESTART_DELAY, FeedContext, RunningFeed
from reactor.engine.live_rule import LiveRule
from reactor_core import clock
from reactor_core.errors import Failure, Repairable, StorageError
from reactor_core.event import Json, Reading
from reactor_core.parsing.json_text import dump
from sources.templating import KeyRenderer, has_env_templates

_ENV_CHECK_INTERVAL = 1.0
_LOOKUP_RETRY_DELAY = 1.0
_FORGOTTEN = object()


class _Emit(NamedTuple):
    reading: Reading
    digest: bytes | None


class _SetState(NamedTuple):
    key: str
    value: Json


class _Batch(NamedTuple):
    calls: list[_Emit | _SetState]
    applied: anyio.Event


class ManagedFeed(RunningFeed):
    """Renders `env` in the source's keys, redacts what it emits, and drops its repeated deliveries."""

    __slots__ = ("_applying", "_delivery_ids", "_open", "_queued_state", "_tasks", "_uses_env")

    def __init__(
        self,
        key: str,
        primary_rule: LiveRule,
        context: FeedContext,
        delivery_ids: DeliveryIds,
        tasks: TaskGroup,
    ) -> None:
        super().__init__(key, primary_rule, context)
        self._delivery_ids = delivery_ids
        self._tasks = tasks
        self._uses_env = has_env_templates(self.source)
        self._open: _Batch | None = None
        """The batch that new calls join."""
        self._applying: _Batch | None = None
        """The batch whose ids are being looked up."""
        self._queued_state: dict[str, Json] = {}
        """The newest value of each key that the queue sets."""

    @property
    def state(self) -> Mapping[str, Json]:
        return _StateView(self._saved_state(), self._queued_state, self._redact_state)

    def remember(self, key: str, value: Json) -> None:
        size = len(dump(value))  # A value that is not JSON must fail in the source, not later in the queue.
        if self._saved_state().size_with(key, size) > (limit := self.services.limits.state_size):
            raise Repairable(
                f"the source would remember more than limits.state_size ({limit:,} bytes); "
                "have it forget old keys, or raise that limit"
            )
        self._set_state(key, self._redact_state(value))

    def forget(self, key: str) -> None:
        self._set_state(key, _FORGOTTEN)

    def emit(self, reading: Reading) -> None:
        digest = None
        if reading.delivery_id is not None:
            digest = delivery_digest(self.key + self.channel, reading.delivery_id)
        self._enqueue(_Emit(self._for_storage(reading), digest))

    async def stored(self) -> None:
        if batch := self._open or self._applying:
            await batch.applied.wait()
        await super().stored()

    async def probe(self) -> Reading:
        source = KeyRenderer(self.services.environment).render(self.source)
        return self._for_storage(await source.probe(self))

    async def _run_source(self) -> None:
        """Starts the source again when a variable in its keys changes, since it may hold the old value."""
        if not self._uses_env:
            await self.source.run(self)
            return
        delay, failed = 1.0, False
        while True:
            renderer = KeyRenderer(self.services.environment)
            with _until(renderer.is_outdated) as scope:
                try:
                    source = renderer.render(self.source)
                except Failure as failure:
                    failed = True
                    self.emit(Reading(None, {"ok": False, "error": str(failure)}, recurs=True))
                    await self.stored()
                    self.ready()
                    await anyio.sleep(delay)
                    delay = min(delay * 2, MAX_RESTART_DELAY)
                    continue
                if failed:  # A quiet source would otherwise go on showing an error that is mended.
                    self.note_health(None)
                delay, failed = 1.0, False
                await source.run(self)
            if not scope.cancel_called:
                return
            self.due = None

    def _for_storage(self, reading: Reading) -> Reading:
        """Without secrets, and encoded now, so that what is not JSON fails in the source."""
        redact = self.services.environment.redact
        payload, meta = redact(reading.payload), redact(reading.meta)
        dump(meta)
        entity = redact(reading.entity)
        return replace(reading, payload=payload, meta=meta, entity=entity, encoded=dump(payload))

    def _redact_state(self, value: Json) -> Json:
        # A source that was given no secret keeps its cursors exactly, whatever other rules use.
        return self.services.environment.redact(value) if self._uses_env else value

    def _set_state(self, key: str, value: Json) -> None:
        key = self._redact_state(key)
        self._queued_state[key] = value
        self._enqueue(_SetState(key, value))

    def _enqueue(self, call: _Emit | _SetState) -> None:
        if self._open is None:
            self._open = _Batch([], anyio.Event())
            if self._applying is None:
                self._tasks.start_soon(self._apply_batches, name="source-queue")
        self._open.calls.append(call)

    async def _apply_batches(self) -> None:
        while batch := self._open:
            self._applying, self._open = batch, None
            try:
                digests = [call.digest for call in batch.calls if isinstance(call, _Emit) and call.digest]
                known = await self._known(digests)
                # Once the last rule has left, the saved state may belong to a new version of the source.
                if self.rules:
                    self._apply(batch.calls, known)
            except CRASHES as error:  # A plugin's odd reading must not stop the daemon.
                self._note_crash(error)
            finally:
                self._applying = None
                self._keep_only_queued_state()
                batch.applied.set()

    def _keep_only_queued_state(self) -> None:
        calls = self._open.calls if self._open else []
        self._queued_state.clear()
        self._queued_state.update(call for call in calls if isinstance(call, _SetState))

    async def _known(self, digests: list[bytes]) -> set[bytes]:
        while digests:
            await self._context.journal.stored()  # The lookup must see the ids of earlier calls.
            try:
                return set(await self._delivery_ids.find(digests))
            except StorageError as error:
                self.note_health(str(error))
                await anyio.sleep(_LOOKUP_RETRY_DELAY)
        return set()

    def _apply(self, calls: list[_Emit | _SetState], known: set[bytes]) -> None:
        decider = self._context.decider
        for call in calls:
            if isinstance(call, _SetState):
                if call.value is _FORGOTTEN:
                    super().forget(call.key)
                else:
                    super().remember(call.key, call.value)
            elif call.digest in known:
                self._note_read(call.reading)
            else:
                before = decider.last_event
                super().emit(call.reading)
                if call.digest and decider.last_event > before:  # A paused rule may make no event of it.
                    known.add(call.digest)
                    self._delivery_ids.add(call.digest, decider.last_event, clock.now())


class _StateView(Mapping[str, Json]):
    """The saved state as it will be once the queue is applied."""

    def __init__(
        self, saved: Mapping[str, Json], queued: Mapping[str, Json], stored_key: Callable[[str], str]
    ) -> None:
        self._values = ChainMap[str, Json](queued, saved)  # type: ignore[arg-type]
        self._stored_key = stored_key

    def __getitem__(self, key: str) -> Json:
        if (value := self._values[self._stored_key(key)]) is _FORGOTTEN:
            raise KeyError(key)
        return value

    def __iter__(self) -> Iterator[str]:
        return (key for key, value in self._values.items() if value is not _FORGOTTEN)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@contextmanager
def _until(is_over: Callable[[], bool]) -> Iterator[anyio.CancelScope]:
    """Cancels the block once `is_over` holds. A task group would wrap the block's exceptions."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def check() -> None:
        nonlocal timer
        if is_over():
            scope.cancel()
        else:
            timer = loop.call_later(_ENV_CHECK_INTERVAL, check)

    timer = loop.call_later(_ENV_CHECK_INTERVAL, check)
    try:
        with anyio.CancelScope() as scope:
            yield scope
    finally:
        timer.cancel()
