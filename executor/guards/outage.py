"""How a rule's queue slows down while its target is down, or has asked it to wait."""

from dataclasses import dataclass, field

from executor.guards.policy import QueueEntry
from reactor_core.clock import format_duration

_FAILURES_TO_SLOW = 3
_SHORT_OUTAGE_FACTOR = 15  # With the default `retry_delay`, the target is tried every 30 seconds.
_MAX_WAIT = 300.0
_MAX_LANES = 1000
_MAX_WAIT_OF_OTHER_LANES = 60.0  # Another key may have another target.


@dataclass(slots=True)
class Outage:
    """A rule's attempts that have failed as transient, with no other ending in their lanes since."""

    first: QueueEntry
    lanes: set[str] = field(default_factory=set)
    """The lanes of the failures. If there are several, every lane is slowed, until one is seen to work."""
    others_work: bool = False
    failures: int = 0
    reported: int = 0
    """How many failures the owner was last told of."""
    slowed: bool = False
    starts: int = 0
    """How many attempts have started since the queue was slowed."""
    until: float = 0

    def add_failure(self, entry: QueueEntry, retry_delay: float, now: float) -> None:
        self.failures += 1
        if len(self.lanes) < _MAX_LANES:
            self.lanes.add(entry.lane)
        # One run that fails again and again may only have a bad event.
        if self.failures >= _FAILURES_TO_SLOW and entry is not self.first and retry_delay:
            self.slowed = True
        self.until = now + self.wait(retry_delay)

    def add_start(self, retry_delay: float, now: float) -> None:
        """The wait grows here, and not with each failure, since parallel attempts all fail together."""
        self.starts += 1
        self.until = now + self.wait(retry_delay)

    def slows(self, lane: str) -> bool:
        return self.slowed and (lane in self.lanes or (len(self.lanes) > 1 and not self.others_work))

    def wait(self, retry_delay: float) -> float:
        """It doubles at first, and then grows slowly, so that it stays a small part of the outage."""
        factor = min(1 << min(self.starts, 16), max(_SHORT_OUTAGE_FACTOR, self.starts))
        return min(retry_delay * factor, _MAX_WAIT)

    def describe(self, retry_delay: float) -> str:
        return (
            f"{self.failures:,} attempts in a row failed as transient, "
            f"so one starts every {format_duration(self.wait(retry_delay))} until the target is back"
        )


@dataclass(slots=True)
class RequestedWaits:
    """The times until which a rule's target has asked to be left alone, as with `Retry-After`."""

    lanes: dict[str, float] = field(default_factory=dict)
    all_lanes: float = 0
    seconds: float = 0
    """The length of the last wait that was asked for."""

    def add(self, lane: str, seconds: float, now: float) -> None:
        self.seconds = seconds
        self.lanes = {key: until for key, until in self.lanes.items() if until > now}
        self.all_lanes = max(self.all_lanes, now + min(seconds, _MAX_WAIT_OF_OTHER_LANES))
        if now + seconds > self.until(lane):
            self.lanes[lane] = now + seconds

    def shift(self, seconds: float) -> None:
        self.all_lanes += seconds
        self.lanes = {lane: until + seconds for lane, until in self.lanes.items()}

    def until(self, lane: str) -> float:
        return max(self.all_lanes, self.lanes.get(lane, 0))
