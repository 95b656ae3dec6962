"""Which guard holds a match back, and until when. The guards' own `delay_of` gives the answers."""

from executor.guards.delays import Delay, delay_of
from executor.guards.ledger import Ledger
from executor.guards.policy import Reason, Stage
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.run import Run
from reactor.words import ahead


def lifts_at(runs: RunManager, live: LiveRule, lane: str, now: float) -> float | None:
    """When cooldown, active hours and budget all allow a start. None if they do now, or never will."""
    ledger, moment = runs.ledger, now
    if ledger.refusal(live.policy, now):
        if Ledger(ledger.zone, ledger.daemon_budget).refusal(live.policy, now):
            return None  # A budget of 0 is no larger tomorrow.
        moment = ledger.day_ends(now)
    while delay := _delay_of_new_match(runs, live, lane, moment):
        moment = delay.until
    return moment if moment > now else None


def lifting_sentence(runs: RunManager, live: LiveRule, lane: str, now: float) -> str:
    """`lifts_at` in words, with a space in front. Empty if there is no such time."""
    until = lifts_at(runs, live, lane, now)
    return f" That lifts {ahead(until, now)}." if until else ""


def why_queued(runs: RunManager, live: LiveRule, run: Run, now: float) -> str:
    """What a run that has not started is waiting for."""
    if run.stage is Stage.GATHERING:
        guard = "batch" if live.policy.guards.batch else "debounce"
        return f"guards.{guard} waits for more events, and lets it go {ahead(run.due, now)}."
    if delay := _delay_of_new_match(runs, live, run.lane, now):
        inactive = delay.skip is Reason.INACTIVE
        why = "this is outside guards.active." if inactive else "guards.cooldown holds it."
        return why + lifting_sentence(runs, live, run.lane, now)
    if (lane := runs.queues[live.name].lanes.get(run.lane)) and lane.active:
        holder = next(iter(lane.active))
        return f"it waits for {holder.id} to finish (guards.overlap). {holder.message}".strip()
    return "it waits for its turn (limits.runs, limits.agents)."


def _delay_of_new_match(runs: RunManager, live: LiveRule, lane: str, moment: float) -> Delay | None:
    """Asks about a match that recurs, because only then does `Delay.skip` name the active hours."""
    match = Run(live.name, moment, lane=lane, recurs=True)
    return delay_of(runs.queues[live.name], live.policy, match, runs.ledger.zone, moment)
