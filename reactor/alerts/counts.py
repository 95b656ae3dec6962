"""Plain counters of ended runs. They are turned into metrics only when someone asks."""

from bisect import bisect_left
from dataclasses import dataclass, field

from reactor.engine.runs.run import Run
from reactor.store.records import OPEN, Status

MAX_NAMED_RULES = 100
"""Rules past this many are counted together, since each name costs Prometheus several series."""
OTHER_RULES = "(other)"
DURATION_BUCKETS = (0.005, 0.025, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600)
_ENDED = [status for status in Status if status not in OPEN]


@dataclass(slots=True)
class RuleCounts:
    """The ended runs of one rule by status, and what they spent."""

    runs: dict[Status, int] = field(default_factory=lambda: dict.fromkeys(_ENDED, 0))
    tokens: int = 0
    cost: float = 0


class RunCounts:
    """An observer of runs that counts those that have ended since the daemon started."""

    def __init__(self) -> None:
        self.rules: dict[str, RuleCounts] = {}
        self.blocks: dict[str, int] = {}
        """The number of blocked runs for each reason."""
        self.durations = [0] * (len(DURATION_BUCKETS) + 1)
        self.total_duration = 0.0
        self._last_block_counts: dict[tuple[str, str], int] = {}

    def __call__(self, run: Run, is_new: bool) -> None:
        if run.finished is None:
            return
        counts = self.rules.get(run.rule) or self._add_rule(run.rule)
        counts.runs[run.status] += self._count_block(run, run.reason, is_new) if run.reason else is_new
        if not is_new:
            return
        if run.spend.tokens:
            counts.tokens += run.spend.tokens
            counts.cost += run.spend.cost
        if run.attempt_started and not run.reason:
            duration = run.finished - run.attempt_started
            self.durations[bisect_left(DURATION_BUCKETS, duration)] += 1
            self.total_duration += duration

    def _add_rule(self, rule: str) -> RuleCounts:
        name = rule if len(self.rules) < MAX_NAMED_RULES else OTHER_RULES
        if name not in self.rules:
            self.rules[name] = RuleCounts()
        return self.rules[name]

    def _count_block(self, run: Run, reason: str, is_new: bool) -> int:
        """Returns how many blocks are new. Repeated blocks of a recurring match share one run."""
        added = int(is_new)
        if run.recurs and not run.tokens:
            added = run.count - (0 if is_new else self._last_block_counts.get((run.rule, reason), run.count))
            self._last_block_counts[run.rule, reason] = run.count
        self.blocks[reason] = self.blocks.get(reason, 0) + added
        return added
