"""Gives made-up events to one rule: for a rule's `tests:`, and for tests written in Python."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from reactor.engine.live_rule import LiveRule
from reactor.insight.dry_run import DryRun, event_of
from reactor.insight.offline import Offline, as_served, only_rule
from reactor.insight.pacing import run_to_end
from reactor.insight.samples import Sampler
from reactor.insight.simulation import Simulation
from reactor.rules.definition import Origin, Provenance
from reactor.rules.loading.loader import load_data, load_text
from reactor.rules.test_cases import CaseEvent
from reactor.settings import Settings
from reactor.store.event_reader import ReplayedEvent
from reactor.words import refusal
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.fields import parse_duration

_MONDAY_NOON = datetime(2024, 1, 8, 12)  # A fixed start, so that a test gives the same result on any day.


@dataclass(frozen=True, slots=True)
class Trial:
    """What came of some events. `matched` and all after it are about the last of them."""

    runs: int
    """How many runs started."""
    blocked: int
    blocked_by: Mapping[str, int]
    waiting: int
    """Matches that the guards still held at the end."""
    matched: bool = False
    answer: str = ""
    conditions: Sequence[Mapping[str, Json]] = ()
    work: Sequence[Mapping[str, Json]] = ()
    """What would run, rendered: each has `kind` and `text`, and `error` if a template fails."""


def run_trial(offline: Offline, live: LiveRule, events: Sequence[CaseEvent], wait: float) -> Trial:
    simulation, sampler = Simulation(live, offline.settings), Sampler(live)
    zone, active = simulation.ledger.zone, live.policy.guards.active
    now = _MONDAY_NOON.replace(tzinfo=zone).timestamp()
    now = active.opens(now, zone) if active else now
    simulation.go_live(now)
    last = None
    for each in events:
        now += each.after
        run_to_end(simulation.advance(now))
        reading = sampler.reading(each.payload, each.meta, baseline=each.baseline)
        if not each.baseline:
            event = event_of(reading, now)
            last = DryRun.of(live, event, simulation.memory(live.matcher.entity(event)))
        run_to_end(simulation.receive(ReplayedEvent(now, reading, "")))
    run_to_end(simulation.advance(now + wait))
    tally = simulation.tally
    trial = Trial(
        runs=tally.runs,
        blocked=tally.blocked.total(),
        blocked_by=dict(tally.blocked),
        waiting=simulation.waiting,
    )
    if last is None:
        return trial
    report = last.report(offline.executor)
    return replace(
        trial,
        matched=report["matched"],
        answer=report["answer"],
        conditions=report["conditions"],
        work=report["work"],
    )


def try_rule(
    rule: Path | str | Mapping[str, Json],
    *payloads: Json,
    events: Iterable[Mapping[str, Json]] = (),
    wait: str | float = 0,
    name: str | None = None,
) -> Trial:
    """Plays events to a rule on a virtual clock, with the engine's own decisions and no side effects.

    `rule` is a file, YAML text or a mapping; `name` picks one of several rules. The `payloads` come first,
    all at one moment. Each of `events` has the keys of an event in `tests:`: `payload`, `meta`, `after`
    and `baseline`. Then `wait` passes.
    """
    offline = Offline(settings=Settings.model_construct())
    if isinstance(rule, str) and "\n" not in rule and rule.lower().endswith((".yaml", ".yml", ".json")):
        rule = Path(rule)
    if isinstance(rule, Path):
        origin, served = str(rule), offline.read([rule])
    else:
        limits = offline.settings.limits
        loaded = (
            load_text(rule, "rule", limits, strict=True)
            if isinstance(rule, str)
            else load_data(dict(rule), strict=True)
        )
        origin, served = "the text", as_served(loaded, Provenance(Origin.OWNER, Path.cwd()))
    try:
        all_events = [*(CaseEvent(payload=each) for each in payloads), *map(CaseEvent.model_validate, events)]
    except ValidationError as error:
        raise InvalidInput(f"events: {refusal(error.errors()[0])}") from None
    return run_trial(
        offline, only_rule(offline.rules(served, origin, name), origin), all_events, parse_duration(wait)
    )
