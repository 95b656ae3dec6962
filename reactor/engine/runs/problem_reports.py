"""Tells the owner that a rule is slowed by an outage, or that pruning took runs which waited for a retry."""

from reactor.engine.problems import ProblemKind, Problems
from reactor.words import counted
from reactor_core import clock


class ProblemReports:
    """Words what the guards and the pruner report as problems."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        for problem in list(problems):  # A new daemon starts every rule at full speed.
            problems.resolve(ProblemKind.OUTAGE, rule=problem.rule)

    def outage_changed(self, rule: str, text: str | None, now: float) -> None:
        if text is None:
            self._problems.resolve(ProblemKind.OUTAGE, rule=rule)
        else:
            self._problems.report(ProblemKind.OUTAGE, f"it is slowed down: {text}", now, rule=rule)

    def runs_pruned(self, rule: str, count: int, limit: str) -> None:
        total = self._problems.count(ProblemKind.DROPPED, rule=rule, cause="pruned") + count
        text = (
            f"{counted(total, 'run')} that had failed or been blocked can no longer be retried, "
            f"since limits.{limit} was reached; raise it, or retry such runs sooner"
        )
        self._problems.report(ProblemKind.DROPPED, text, clock.now(), rule=rule, cause="pruned", count=count)
