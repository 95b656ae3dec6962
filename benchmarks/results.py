"""Figures, and whether they meet their targets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from statistics import median

LONGEST_STALL = 50.0
ADDED_TO_SYNC = 10
"""The milliseconds that make a sync as slow as on a laptop."""
AT_ONCE = 300
"""The milliseconds within which a question must be answered."""
_NOISE = 1.5
"""By how much growth may pass what the work explains before it counts as a miss."""


class Unit(StrEnum):
    RATE = "/s"
    SECONDS = "s"
    MILLISECONDS = "ms"
    BYTES = "bytes"
    MEBIBYTES = "MiB"
    CORE = "% of a core"

    def advantage(self, ours: float, theirs: float) -> float:
        """Above 1 when ours is the better."""
        return ours / theirs if self is Unit.RATE else theirs / ours

    def within(self, value: float, limit: float) -> bool:
        return value >= limit if self is Unit.RATE else value < limit


@dataclass(frozen=True)
class Comparison:
    """Reactor against another's figure, or against a fixed limit."""

    work: str
    unit: Unit
    ours: Sequence[float]
    other: str = ""
    theirs: Sequence[float] = ()
    least_ratio: float | None = None
    limit: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.unit.advantage(median(self.ours), median(self.theirs)) if self.theirs else None

    @property
    def met(self) -> bool | None:
        if self.limit is not None:
            return self.unit.within(median(self.ours), self.limit)
        return None if self.least_ratio is None or self.ratio is None else self.ratio >= self.least_ratio


@dataclass(frozen=True)
class Measurement:
    size: str
    values: Sequence[float]
    stalls: Sequence[float] = ()
    """Each round's slowest answer to /healthz, in milliseconds."""


@dataclass(frozen=True)
class Scaling:
    """One piece of work at its usual size, and perhaps at ten times that."""

    work: str
    unit: Unit
    trials: Sequence[Measurement]
    fair_growth: float = 1
    """How many times worse the larger size may make the figure, because it is more work."""
    limit: float | None = None
    may_stall: bool = False

    @property
    def growth(self) -> float | None:
        if len(self.trials) < 2:
            return None
        return self.unit.advantage(median(self.trials[0].values), median(self.trials[-1].values))

    @property
    def stall(self) -> float | None:
        return max((median(trial.stalls) for trial in self.trials if trial.stalls), default=None)

    @property
    def misses(self) -> list[str]:
        medians = [median(trial.values) for trial in self.trials]
        missed = {
            "limit": self.limit is not None and not all(self.unit.within(m, self.limit) for m in medians),
            "growth": self.limit is None and (self.growth or 0) > self.fair_growth * _NOISE,
            "stall": not self.may_stall and (self.stall or 0) > LONGEST_STALL,
        }
        return [name for name, is_missed in missed.items() if is_missed]

    @property
    def met(self) -> bool:
        return not self.misses


@dataclass(frozen=True)
class OnSlowDisk:
    """One piece of work on the disk as it is, and with time added to each sync."""

    work: str
    unit: Unit
    plain: list[float] = field(default_factory=list)
    slow: list[float] = field(default_factory=list)
    syncs: list[float] = field(default_factory=list)
    """On the slow disk, for each event, run or command."""


class Interface(StrEnum):
    CLI = "CLI"
    HTTP = "HTTP"
    MCP = "MCP"
    PYTHON = "Python"
    PAGE = "page"


@dataclass(frozen=True)
class Feature:
    """One request at two sizes, through each interface that offers it."""

    work: str
    by_interface: dict[Interface, Scaling] = field(default_factory=dict)

    @property
    def stall(self) -> float:
        return max(row.stall or 0 for row in self.by_interface.values())

    @property
    def misses(self) -> list[str]:
        return sorted({miss for row in self.by_interface.values() for miss in row.misses})


Result = Comparison | Scaling | OnSlowDisk | Feature


def compare(
    work: str, unit: Unit, samples: dict[str, list[float]], least_ratios: dict[str, float]
) -> list[Comparison]:
    """A row for each peer in `samples`, or one for Reactor alone."""
    ours = samples["Reactor"]
    others = {name: theirs for name, theirs in samples.items() if theirs is not ours}
    rows = [Comparison(work, unit, ours, name, others[name], least_ratios.get(name)) for name in others]
    return rows or [Comparison(work, unit, ours)]
