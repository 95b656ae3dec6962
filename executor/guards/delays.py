"""The guards that hold a match back until a certain time: active hours, cooldown, outages and the budget."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple
from zoneinfo import ZoneInfo

from executor.guards.ledger import Ledger, deferral
from executor.guards.policy import Policy, Reason
from executor.guards.queue import RuleQueue, T
from reactor_core.clock import format_duration

OnCooldownChange = Callable[[str, str, float | None], None]


class Guard(Enum):
    """What holds a match back."""

    ACTIVE = auto()
    COOLDOWN = auto()
    BUDGET = auto()
    OUTAGE = auto()
    """The rule's target is down, or has asked it to wait."""


class Delay(NamedTuple):
    """How long a guard holds a match back, and why."""

    guard: Guard
    until: float
    why: str
    skip: Reason | None = None
    """Set if the match does not wait."""


def delay_of(queue: RuleQueue[T], policy: Policy, entry: T, zone: ZoneInfo, now: float) -> Delay | None:
    guards = policy.guards
    if entry.has_started:
        return None if entry.continues_attempt else outage_delay(queue, policy, entry, now)
    if guards.active and (opens := guards.active.opens(now, zone)) > now:
        why = f"outside guards.active, which begins in {format_duration(opens - now)}"
        return Delay(Guard.ACTIVE, opens, why, Reason.INACTIVE if entry.recurs else None)
    if guards.cooldown and not entry.clearing and (until := queue.cooldown_ends(entry.lane, now)):
        why = f"guards.cooldown ({format_duration(guards.cooldown)}) has {format_duration(until - now)} left"
        if policy.skips_in_cooldown(entry):
            why += "; set guards.on_cooldown: defer to wait for it"
            return Delay(Guard.COOLDOWN, until, why, Reason.COOLDOWN)
        return Delay(Guard.COOLDOWN, until, why)
    return outage_delay(queue, policy, entry, now) if queue.outage or queue.requested_waits else None


def outage_delay(queue: RuleQueue[T], policy: Policy, entry: T, now: float) -> Delay | None:
    if queue.requested_waits and (until := queue.requested_waits.until(entry.lane)) > now:
        why = f"the rule's target has asked for a wait of {format_duration(queue.requested_waits.seconds)}"
        return Delay(Guard.OUTAGE, until, why)
    if (outage := queue.outage) and outage.slows(entry.lane) and outage.until > now:
        return Delay(Guard.OUTAGE, outage.until, outage.describe(policy.retry_delay))
    return None


def budget_delay(ledger: Ledger, policy: Policy, entry: T, now: float) -> Delay | None:
    if entry.continues_attempt or not (refusal := ledger.refusal(policy, now, new_run=entry.counts_as_run)):
        return None
    if policy.waits_for_budget(entry) and ledger.renews(policy, now):
        return Delay(Guard.BUDGET, ledger.day_ends(now), deferral(refusal))
    return Delay(Guard.BUDGET, ledger.day_ends(now), refusal, Reason.BUDGET)


def begin_cooldown(
    queue: RuleQueue[T], rule: str, lane: str, max_lanes: int, on_change: OnCooldownChange, now: float
) -> None:
    """Also forgets the cooldowns that have ended."""
    queue.cooldowns.pop(lane, None)
    while queue.cooldowns:
        oldest = next(iter(queue.cooldowns))
        if len(queue.cooldowns) < max_lanes and queue.cooldown_ends(oldest, now):
            break
        del queue.cooldowns[oldest]
        on_change(rule, oldest, None)
    queue.cooldowns[lane] = now
    on_change(rule, lane, now)
