"""The daemon's counts as Prometheus metrics. It is imported only when the metrics are requested."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from executor.guards.config import DailyBudget
from executor.guards.ledger import DAEMON, Spend
from executor.guards.policy import Reason
from reactor import __version__
from reactor.alerts.counts import DURATION_BUCKETS, RunCounts
from reactor.engine.events.feeds import Feeds
from reactor.engine.rules.registry import RuleRegistry, RuleState
from reactor.engine.runs.manager import RunManager
from reactor.store.journal import Journal
from reactor.store.records import OPEN
from reactor_core import clock


@dataclass(frozen=True, kw_only=True)
class MetricsCollector(Collector):
    """Reads the metrics from the parts of the engine, for one request."""

    runs: RunManager
    registry: RuleRegistry
    feeds: Feeds
    journal: Journal
    counts: RunCounts
    events: int
    """How many events have been stored."""

    def collect(self) -> Iterator[Metric]:
        yield _gauge("reactor_build_info", "The version that is running.", "version", {__version__: 1})
        yield CounterMetricFamily("reactor_events", "Events stored since the home was made.", self.events)
        yield from self._ended_runs()
        yield from self._current_state()
        yield from self._budgets()
        yield from ProcessCollector(registry=None).collect()

    def _ended_runs(self) -> Iterator[Metric]:
        counts = self.counts
        runs = CounterMetricFamily("reactor_runs", "Runs that ended.", labels=["rule", "status"])
        tokens = CounterMetricFamily("reactor_tokens", "Tokens of runs that ended.", labels=["rule"])
        cost = CounterMetricFamily("reactor_cost_dollars", "The cost of runs that ended.", labels=["rule"])
        for name, rule in counts.rules.items():
            for status, count in rule.runs.items():
                runs.add_metric([name, status.value], count)
            tokens.add_metric([name], rule.tokens)
            cost.add_metric([name], rule.cost)
        blocks = CounterMetricFamily("reactor_blocks", "Runs that were blocked.", labels=["reason"])
        for reason in Reason:
            blocks.add_metric([reason.value], counts.blocks.get(reason, 0))
        yield from (runs, blocks, tokens, cost)
        bounds = [*(str(float(bound)) for bound in DURATION_BUCKETS), "+Inf"]
        buckets = list(zip(bounds, accumulate(counts.durations), strict=True))
        yield HistogramMetricFamily(
            "reactor_run_duration_seconds", "The last attempt of each run.", buckets, counts.total_duration
        )

    def _current_state(self) -> Iterator[Metric]:
        registry, journal = self.registry, self.journal
        statuses = Counter(map(attrgetter("status"), self.runs.open.values()))
        states = Counter(map(registry.state, registry.rules.values()))
        failing = sum(1 for feed in self.feeds if feed.failures)
        yield _gauge("reactor_open_runs", "Unfinished runs.", "status", {s.value: statuses[s] for s in OPEN})
        yield _gauge("reactor_rules", "Rules.", "state", {state.value: states[state] for state in RuleState})
        yield GaugeMetricFamily("reactor_rule_mistakes", "Mistakes in rules.", len(registry.mistakes))
        yield GaugeMetricFamily("reactor_failing_sources", "Sources whose last read failed.", failing)
        yield CounterMetricFamily("reactor_commits", "Transactions written.", journal.commits)
        yield GaugeMetricFamily("reactor_storage_ok", "0 while the disk fails.", not journal.problem)

    def _budgets(self) -> Iterator[Metric]:
        ledger, rules, now = self.runs.ledger, self.registry.rules, clock.now()
        daemon = _by_unit(ledger.daemon_budget, ledger.spent(DAEMON, now))
        spent = {unit: used for unit, used, _ in daemon}
        limits = {unit: limit for unit, _, limit in daemon if limit is not None}
        yield _gauge("reactor_budget_used", "What all rules have spent today.", "unit", spent)
        yield _gauge("reactor_budget_limit", "What all rules may spend in a day.", "unit", limits)
        labels = ["rule", "unit"]
        rule_used = GaugeMetricFamily("reactor_rule_budget_used", "A rule's spend today.", labels=labels)
        rule_limit = GaugeMetricFamily("reactor_rule_budget_limit", "A rule's daily limit.", labels=labels)
        for name in filter(rules.__contains__, self.counts.rules):
            for unit, used, limit in _by_unit(rules[name].policy.budget, ledger.spent(name, now)):
                if limit is not None:
                    rule_used.add_metric([name, unit], used)
                    rule_limit.add_metric([name, unit], limit)
        yield from (rule_used, rule_limit)


def _by_unit(budget: DailyBudget, spend: Spend) -> list[tuple[str, float, float | None]]:
    """Each unit, with what is used and its limit."""
    return [
        ("runs", spend.runs, budget.runs_per_day),
        ("tokens", spend.tokens, budget.tokens_per_day),
        ("dollars", spend.cost, budget.cost_per_day),
    ]


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
