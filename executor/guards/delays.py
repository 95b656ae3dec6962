"""The guards that hold a match back until a certain time: active hours and cooldown."""

from collections.abc import Callable
from typing import NamedTuple
from zoneinfo import ZoneInfo

from executor.guards.policy import Policy, Reason
from executor.guards.queue import RuleQueue, T
from reactor_core.clock import format_duration

OnCooling = Callable[[str, str, float | None], None]


class Delay(NamedTuple):
    until: float
    why: str
    skip: Reason | None = None
    """Set if the match does not wait."""


def delay_of(gate: RuleQueue[T], policy: Policy, ticket: T, zone: ZoneInfo, now: float) -> Delay | None:
    guards = policy.guards
    if ticket.resumes:
        return None
    if guards.active and (opens := guards.active.opens(now, zone)) > now:
        why = f"outside guards.active, which begins in {format_duration(opens - now)}"
        return Delay(opens, why, Reason.INACTIVE if ticket.recurs else None)
    if guards.cooldown and not ticket.clearing and (until := gate.cools_until(ticket.lane, now)):
        why = f"guards.cooldown ({format_duration(guards.cooldown)}) has {format_duration(until - now)} left"
        if policy.skips_in_cooldown(ticket):
            return Delay(until, f"{why}; set guards.on_cooldown: defer to wait for it", Reason.COOLDOWN)
        return Delay(until, why)
    return None


def begin_cooldown(
    gate: RuleQueue[T], rule: str, lane: str, most_lanes: int, tell: OnCooling, now: float
) -> None:
    """Also forgets the cooldowns that have ended."""
    gate.starts.pop(lane, None)
    while gate.starts:
        oldest = next(iter(gate.starts))
        if len(gate.starts) < most_lanes and gate.cools_until(oldest, now):
            break
        del gate.starts[oldest]
        tell(rule, oldest, None)
    gate.starts[lane] = now
    tell(rule, lane, now)
