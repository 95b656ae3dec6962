"""Tells the owner of conditions that keep meeting values which they cannot compare."""

from conditions.comparable import OrderedField, failed_comparison, ordered_fields
from conditions.index import RuleIndex
from reactor.engine.live_rule import LiveRule
from reactor.engine.problems import ProblemKind, Problems
from reactor_core.event import Event

_FAILURES_TO_REPORT = 3
# The time between two samples grows with the rules, so that sampling takes a small, fixed share of the time.
_MIN_INTERVAL, _INTERVAL_PER_RULE = 0.5, 0.01


class ComparisonMonitor:
    """Samples the events of one feed. A field that fails is then checked in each event, until it works."""

    __slots__ = ("_failures", "_problems", "_reported_at", "_sampled_at")

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._failures: dict[OrderedField, int] = {}
        """For each field that has not worked since it failed, the failures that are not yet reported."""
        self._sampled_at = self._reported_at = 0.0

    def observe(self, index: RuleIndex[LiveRule], event: Event) -> None:
        interval = _MIN_INTERVAL + _INTERVAL_PER_RULE * len(index)
        is_due = abs(event.time - self._sampled_at) >= interval
        if not (is_due or self._failures) or not event.ok:
            return
        fields = index.ordered_fields
        if not self._sampled_at:  # A problem may be stored from before a restart.
            self._failures = {
                field: 0 for field, rules in fields.items() if any(map(self._has_problem, rules))
            }
        if is_due:
            self._sampled_at = event.time
            self._failures = {field: count for field, count in self._failures.items() if field in fields}
        mended = []
        for field in list(fields if is_due else self._failures):
            works = field.can_compare(event.payload, event.meta)
            if works is False:
                self._failures[field] = self._failures.get(field, 0) + 1
            elif works and self._failures.pop(field, None) is not None:
                mended.append(field)
        for live in (live for field in mended for live in fields.get(field, ())):
            if self._has_problem(live) and self._failures.keys().isdisjoint(
                ordered_fields(live.matcher.conditions)
            ):
                self._problems.resolve(ProblemKind.COMPARISON, rule=live.name)
        if abs(event.time - self._reported_at) >= interval:
            self._report(index, event)

    def _report(self, index: RuleIndex[LiveRule], event: Event) -> None:
        counts: dict[LiveRule, int] = {}
        for field, count in self._failures.items():
            if count >= _FAILURES_TO_REPORT and field.can_compare(event.payload, event.meta) is False:
                counts |= dict.fromkeys(index.ordered_fields.get(field, ()), count)
                self._failures[field], self._reported_at = 0, event.time
        for live, count in counts.items():
            if verdict := failed_comparison(live.matcher.conditions, event.payload, event.meta):
                text = f"A condition keeps meeting values that it cannot compare. {verdict.text}"
                self._problems.report(ProblemKind.COMPARISON, text, event.time, rule=live.name, count=count)

    def _has_problem(self, live: LiveRule) -> bool:
        return self._problems.has(ProblemKind.COMPARISON, rule=live.name)
