"""What the running daemon's history says of a rule or a draft."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import anyio

from conditions.matcher import Memory
from reactor.engine.events.feeds import feed_key
from reactor.engine.live_rule import LiveRule
from reactor.insight.backtest import Backtest, typical_run
from reactor.insight.pacing import pace
from reactor.insight.simulation import Simulation, TypicalRun
from reactor.runtime import Runtime
from reactor.store.event_reader import open_replays
from reactor.store.reads import RunFilter
from reactor.store.records import EventRecord
from reactor.store.state import Namespace
from reactor_core.event import Event
from sources.base import Source

_RUNS_AVERAGED = 100
_COMMIT_PATIENCE = 1.0
_ONLY_THE_PACE = {"every", "cron", "timezone", "timeout"}


@dataclass(frozen=True)
class Donors:
    """The live rules whose recorded events a draft may borrow."""

    rules: dict[str, LiveRule]

    def of(self, draft: LiveRule) -> LiveRule | None:
        """One with the same source, or failing that with one that reads the same thing at another pace."""
        source, namesake = draft.definition.rule.source, self.rules.get(draft.name)
        if namesake and (namesake.channel == draft.channel or _reads_alike(namesake, source)):
            return namesake
        if sharing := self._by_channel.get(draft.channel):
            return next((live for live in sharing if live.source_id == draft.source_id), sharing[0])
        nearby = (live for live in self.rules.values() if live.plan.base == draft.plan.base)
        candidates = self.rules.values() if source.kind == "http-poll" else nearby
        return next((live for live in candidates if _reads_alike(live, source)), None)

    @cached_property
    def _by_channel(self) -> dict[str, list[LiveRule]]:
        found: dict[str, list[LiveRule]] = {}
        for live in self.rules.values():
            found.setdefault(live.channel, []).append(live)
        return found


def _reads_alike(live: LiveRule, source: Source) -> bool:
    other = live.definition.rule.source
    if other.kind != source.kind or source.kind in ("cron", "webhook"):
        return False
    keys = type(source).model_fields.keys() - _ONLY_THE_PACE
    return all(getattr(other, key) == getattr(source, key) for key in keys)


class LastReading(NamedTuple):
    record: EventRecord
    memory: Memory | None
    """What the rule knew when the reading came, which has since moved its baselines."""


async def last_reading(runtime: Runtime, rule: LiveRule, donor: LiveRule) -> LastReading | None:
    judged = rule.judged
    await _caught_up(runtime)
    if judged and (kept := await runtime.reads.events([int(judged[0].rpartition("-")[2])])):
        return LastReading(kept[0], judged[1])
    if (record := await last_recorded(runtime, donor)) is None:
        return None
    return LastReading(record, await _rebuilt_memory(runtime, rule, donor, record))


async def last_recorded(runtime: Runtime, live: LiveRule) -> EventRecord | None:
    records = await runtime.reads.latest_events(live.channel, feed_key(live), 1)
    return next((each for each in records if _heard(live, each.event.time)), None)


async def last_event(runtime: Runtime, live: LiveRule) -> Event | None:
    record = await last_recorded(runtime, live)
    return record.event if record else None


def _heard(live: LiveRule, time: float) -> bool:
    return time >= live.definition.provenance.hears_since


async def _caught_up(runtime: Runtime) -> None:
    with anyio.move_on_after(_COMMIT_PATIENCE):
        await runtime.journal.stored()


def memory_now(runtime: Runtime, live: LiveRule, entity: str) -> Memory | None:
    """Looks without making a state_map, or marking the entity as used."""
    state_map = runtime.state_store.owners(Namespace.MEMORY).get(live.name)
    return None if state_map is None else state_map.get(entity)


async def _rebuilt_memory(
    runtime: Runtime, rule: LiveRule, donor: LiveRule, record: EventRecord
) -> Memory | None:
    """For a draft, or after a restart or an edit: the readings that led up to it are replayed."""
    if not rule.matcher.stateful:
        return None
    simulation = Simulation(rule, runtime.settings)
    async with open_replays(runtime.home.database) as replays:
        earlier = await replays.before(donor.channel, feed_key(donor), record.number)
    await pace(step for each in earlier if _heard(donor, each.time) for step in simulation.receive(each))
    await pace(simulation.advance(record.event.time))
    return simulation.memory(rule.matcher.entity(record.event))


async def past_runs(runtime: Runtime, live: LiveRule | None) -> TypicalRun | None:
    return typical_run(await runtime.reads.runs(RunFilter([live.name]), _RUNS_AVERAGED)) if live else None


async def replay_recorded(runtime: Runtime, backtest: Backtest, donor: LiveRule, now: float) -> None:
    await _caught_up(runtime)
    last, _ = await runtime.reads.last_numbers()
    async with open_replays(runtime.home.database) as replays:
        async for lot in replays.since_start(donor.channel, feed_key(donor), last):
            await pace(backtest.replay(each for each in lot if _heard(donor, each.time)))
    await pace(backtest.end_at(now))
