"""Which guard holds a match back, and until when. The guards' own `delay_of` gives the answers."""

from executor.guards.delays import Guard, budget_delay, delay_of
from executor.guards.policy import Stage
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.run import Run
from reactor.words import ahead


def lifts_at(runs: RunManager, live: LiveRule, lane: str, now: float) -> float | None:
    """When the delays and the budget all allow a start. None if they do now, or never will."""
    ledger, moment = runs.ledger, now
    match = Run(live.name, now, lane=lane)
    if ledger.refusal(live.policy, now):
        if not ledger.renews(live.policy, now):
            return None
        moment = ledger.day_ends(now)
    while delay := delay_of(runs.queues[live.name], live.policy, match, ledger.zone, moment):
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
    queue = runs.queues[live.name]
    if queue.paused and not run.manual:
        return "the rule is paused."
    if delay := delay_of(queue, live.policy, run, runs.ledger.zone, now):
        if delay.guard is Guard.OUTAGE:
            return f"{delay.why}. The next try is {ahead(delay.until, now)}."
        why = "this is outside guards.active." if delay.guard is Guard.ACTIVE else "guards.cooldown holds it."
        if run.clearing:
            return f"{why} That lifts {ahead(delay.until, now)}."
        return why + lifting_sentence(runs, live, run.lane, now)
    if (delay := budget_delay(runs.ledger, live.policy, run, now)) and not delay.skip:
        return f"it {delay.why}.{lifting_sentence(runs, live, run.lane, now)}"
    if (lane := queue.lanes.get(run.lane)) and run not in lane.active:
        holder = next(iter(lane.active or lane.waiting), run)
        if holder is not run:
            return f"it waits for {holder.id} to finish (guards.overlap). {holder.message}".strip()
    return "it waits for its turn (limits.runs, limits.agents)."
