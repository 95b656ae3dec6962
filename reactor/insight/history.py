"""What the daemon has recorded of a rule: its events, what it remembers, and its past runs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import anyio

from conditions.matcher import Memory
from reactor.engine.events.feeds import feed_key
from reactor.engine.events.memories import Memories, event_number
from reactor.engine.live_rule import LiveRule
from reactor.insight.backtest import Backtest, typical_run
from reactor.insight.pacing import pace
from reactor.insight.simulation import Simulation, TypicalRun
from reactor.settings import Settings
from reactor.store.event_reader import open_event_reader
from reactor.store.journal import Journal
from reactor.store.reads import RunFilter, StoreReader
from reactor.store.records import EventRecord
from reactor.store.state import Namespace, StateStore
from reactor_core.event import Event

_RUNS_AVERAGED = 100
_COMMIT_TIMEOUT = 1.0


@dataclass(frozen=True)
class EventReceivers:
    """Finds the live rule that has received the events which a draft would have got."""

    rules: dict[str, LiveRule]

    def of(self, draft: LiveRule) -> LiveRule | None:
        """A rule with the same source as the draft, or else one that reads the same thing at another pace."""
        source, same_name = draft.definition.rule.source, self.rules.get(draft.name)

        def reads_the_same(live: LiveRule) -> bool:
            return source.reads_same_as(live.definition.rule.source)

        if same_name and (same_name.channel == draft.channel or reads_the_same(same_name)):
            return same_name
        if sharing := self._by_channel.get(draft.channel):
            return next((live for live in sharing if live.source_id == draft.source_id), sharing[0])
        in_same_folder = (live for live in self.rules.values() if live.plan.base == draft.plan.base)
        return next(
            filter(reads_the_same, in_same_folder if source.uses_folder else self.rules.values()), None
        )

    @cached_property
    def _by_channel(self) -> dict[str, list[LiveRule]]:
        found: dict[str, list[LiveRule]] = {}
        for live in self.rules.values():
            found.setdefault(live.channel, []).append(live)
        return found


class LastReading(NamedTuple):
    """A rule's last event, and what the rule remembered just before it."""

    record: EventRecord
    memory: Memory | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleHistory:
    """Reads a running daemon's records. A `receiver` is the live rule whose events are read."""

    reads: StoreReader
    journal: Journal
    state_store: StateStore
    memories: Memories
    settings: Settings
    database: Path

    async def last_event(self, live: LiveRule) -> Event | None:
        record = await self._last_record(live)
        return record.event if record else None

    async def last_reading(self, rule: LiveRule, receiver: LiveRule) -> LastReading | None:
        judged = self.memories.last_decided(rule)
        await self._wait_for_commit()
        if judged and (kept := await self.reads.events([event_number(judged[0])])):
            return LastReading(kept[0], judged[1])
        if (record := await self._last_record(receiver)) is None:
            return None
        return LastReading(record, await self._rebuild_memory(rule, receiver, record))

    def memory_now(self, live: LiveRule, entity: str) -> Memory | None:
        """Only looks: it creates no state, and does not mark the entity as recently used."""
        memories = self.state_store.owners(Namespace.MEMORY).get(live.name)
        return None if memories is None else memories.get(entity)

    async def memory_of_draft(self, draft: LiveRule, receiver: LiveRule, entity: str) -> Memory | None:
        """What a draft would know now: the live version's memory, and the rest from the recorded events."""
        if not draft.matcher.stateful:
            return None
        await self._wait_for_commit()
        record = await self._last_record(receiver)
        replayed = (
            (await self._replay(draft, receiver, record.number + 1, record.event.time)) if record else None
        )
        learnt = replayed.memory(entity) if replayed else None
        kept = self.memory_now(receiver, entity) if receiver.name == draft.name else None
        return {**(learnt or {}), **(kept or {})} or None

    async def typical_run(self, live: LiveRule) -> TypicalRun | None:
        return typical_run(await self.reads.runs(RunFilter(rules=[live.name]), _RUNS_AVERAGED))

    async def replay_recorded(self, backtest: Backtest, receiver: LiveRule, now: float) -> None:
        await self._wait_for_commit()
        last, _ = await self.reads.last_numbers()
        async with open_event_reader(self.database) as replays:
            async for batch in replays.since_start(receiver.channel, feed_key(receiver), last):
                await pace(backtest.replay(each for each in batch if _was_listening(receiver, each.time)))
        await pace(backtest.end_at(now))

    async def _last_record(self, live: LiveRule) -> EventRecord | None:
        records = await self.reads.latest_events(live.channel, feed_key(live), 1)
        return next((each for each in records if _was_listening(live, each.event.time)), None)

    async def _wait_for_commit(self) -> None:
        with anyio.move_on_after(_COMMIT_TIMEOUT):
            await self.journal.stored()

    async def _rebuild_memory(self, rule: LiveRule, receiver: LiveRule, record: EventRecord) -> Memory | None:
        """Replays the events before this one. That is needed for a draft, and after a restart or an edit."""
        if not rule.matcher.stateful:
            return None
        simulation = await self._replay(rule, receiver, record.number, record.event.time)
        return simulation.memory(rule.matcher.entity(record.event))

    async def _replay(self, rule: LiveRule, receiver: LiveRule, before: int, until: float) -> Simulation:
        simulation = Simulation(rule, self.settings)
        async with open_event_reader(self.database) as replays:
            earlier = await replays.before(receiver.channel, feed_key(receiver), before)
        received = (each for each in earlier if _was_listening(receiver, each.time))
        await pace(step for each in received for step in simulation.receive(each))
        await pace(simulation.advance(until))
        return simulation


def _was_listening(live: LiveRule, time: float) -> bool:
    """Deliveries from before an agent's rule got its hook were meant for another rule."""
    return time >= live.definition.provenance.hears_since
