"""The one list of what needs the owner. The status, the doctor, the pages and the notices all show it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from executor.guards.policy import Reason
from reactor.engine.events.feed import RunningFeed
from reactor.engine.events.feeds import Feeds
from reactor.engine.problems import Problem, ProblemKind
from reactor.engine.rules.readiness import Readiness
from reactor.engine.rules.registry import RuleRegistry, RuleState
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.review import pending_review
from reactor.engine.runs.run import Run
from reactor.store.reads import StoreReader
from reactor.store.records import Status, UnresolvedRuns, run_id
from reactor.words import counted, gist, review_in_words
from reactor_core.errors import StorageError

# Reading a member of an enum is slow.
_SUCCEEDED, _AWAITING_APPROVAL = Status.SUCCEEDED, Status.AWAITING_APPROVAL
_OF_ACTIVE_RULES = (
    ProblemKind.OUTAGE,
    ProblemKind.FAILING,
    ProblemKind.COMPARISON,
    ProblemKind.PLAIN_TEXT,
    ProblemKind.ENCODING,
)
"""These are about a rule at work. Nothing could end them while it is paused, disabled or gone."""


class NeedKind(StrEnum):
    """The kinds of need that are read from the daemon's state. The others are a `ProblemKind`."""

    STORAGE = "storage"
    APPROVAL = "approval"
    REVIEW = "review"
    CONFIRMATION = "confirmation"
    SUGGESTION = "suggestion"
    PAUSED = "paused"
    CANNOT_RUN = "cannot-run"
    SOURCE = "source"
    MISTAKE = "mistake"
    FAILED_RUNS = "failed-runs"
    BLOCKED_RUNS = "blocked-runs"


@dataclass(frozen=True, slots=True)
class Need:
    """One thing that the owner should act on, or know."""

    kind: NeedKind | ProblemKind
    text: str
    """It does not name the rule. It may quote an error, so only the owner may see it."""
    rule: str | None = None
    run: str | None = None
    file: str | None = None
    count: int = 1
    commands: tuple[str, ...] = ()
    """The commands that deal with it."""
    dismissible: bool = False


class Needs:
    """Keeps track of what needs the owner. Listing it costs as much as the list is long."""

    def __init__(
        self,
        *,
        runs: RunManager,
        registry: RuleRegistry,
        feeds: Feeds,
        readiness: Readiness,
        reads: StoreReader,
    ) -> None:
        self.readiness = readiness
        self._runs, self._registry, self._feeds, self._reads = runs, registry, feeds, reads
        self._problems, self._journal = feeds.context.problems, feeds.context.journal
        self._asking: dict[int, None] = {}
        self._waiting_rules: dict[str, RuleState] = {}
        """The rules that wait for a confirmation, or for the end of an automatic pause."""
        self._failing_feeds: dict[RunningFeed, None] = {}
        runs.observers.append(self._run_changed)
        registry.observers.append(self._rule_changed)
        feeds.context.health_observers.append(self._health_changed)

    def restore(self) -> None:
        """Call it once the unfinished runs of the last daemon are back."""
        self._asking = {n: None for n, run in self._runs.open.items() if run.status is _AWAITING_APPROVAL}

    async def all(self) -> list[Need]:
        """The most urgent first."""
        await self.readiness.refresh()
        problem = self._journal.problem
        storage = [Need(NeedKind.STORAGE, f"nothing can be stored: {problem}")] if problem else []
        return [*storage, *await self._list(None)]

    async def of_rule(self, name: str) -> list[Need]:
        await self.readiness.examine({name})
        return [need for need in await self._list(name) if need.rule == name]

    async def _list(self, rule: str | None) -> list[Need]:
        try:
            unresolved = [*map(self._of_unresolved, await self._reads.unresolved_runs(rule))]
        except StorageError as error:  # The rest of the list matters all the more.
            unresolved = [Need(NeedKind.STORAGE, str(error))]
        return [*self._approvals(), *self.of_rules(), *self._failing_sources(), *unresolved]

    def of_rules(self) -> Iterator[Need]:
        """The part that is about rules, their files and the daemon. It waits for nothing."""
        for name, state in self._waiting_rules.items():
            yield self._of_waiting_rule(name, state)
        for mistake in self._registry.mistakes:
            yield Need(NeedKind.MISTAKE, str(mistake), mistake.rule, file=mistake.file)
        for name, obstacles in sorted(self.readiness.obstacles.items()):
            yield Need(NeedKind.CANNOT_RUN, f"it cannot run: {'; '.join(obstacles)}", name)
        yield from map(_of_problem, filter(self._applies, self._problems))

    def _applies(self, problem: Problem) -> bool:
        if problem.kind not in _OF_ACTIVE_RULES:
            return True
        live = self._registry.rules.get(problem.rule)
        return live is not None and self._registry.state(live) is RuleState.ACTIVE

    def _approvals(self) -> Iterator[Need]:
        for run in filter(None, map(self._runs.open.get, self._asking)):
            if run.status is not _AWAITING_APPROVAL:
                continue
            if review := pending_review(run):
                kind, look = NeedKind.REVIEW, "diff"
                text = f"{run.id} waits for your review of {review_in_words(review)}"
            else:
                kind, look, text = NeedKind.APPROVAL, "trace", f"{run.id} waits for your approval"
            yield Need(kind, text, run.rule, run.id, commands=_commands(run.id, look, "approve", "reject"))

    def _of_waiting_rule(self, name: str, state: RuleState) -> Need:
        if state is RuleState.PAUSED:
            text = f"it was paused: {self._registry.pauses.get(name)}; its one-time events wait"
            return Need(NeedKind.PAUSED, text, name, commands=_commands(name, "history", "resume"))
        if state is RuleState.SUGGESTED:
            commands = _commands(name, "status", "cron accept", "cron reject")
            return Need(NeedKind.SUGGESTION, "an agent suggests it", name, commands=commands)
        text = "an agent defined it, and it needs more than an agent may have; it does not run yet"
        return Need(NeedKind.CONFIRMATION, text, name, commands=_commands(name, "status", "confirm"))

    def _failing_sources(self) -> Iterator[Need]:
        for feed in list(self._failing_feeds):
            if self._feeds.of_rule.get(feed.primary_rule.name) is not feed or not feed.failures:
                del self._failing_feeds[feed]
                continue
            text = f"its source is failing: {feed.error}"
            for name, live in feed.rules.items():
                if self._registry.state(live) is RuleState.ACTIVE:
                    yield Need(NeedKind.SOURCE, text, name, commands=_commands(name, "explain"))

    def _of_unresolved(self, runs: UnresolvedRuns) -> Need:
        last, failed = runs.newest, runs.newest.status is Status.FAILED
        name, message = run_id(last.number), gist(last.message)
        if runs.count == 1:
            text, target = f"{name} {'failed' if failed else 'was blocked'}: {message}", name
        else:
            ending = "failed" if failed else "were blocked"
            text, target = f"{counted(runs.count, 'run')} {ending}; the last was {name}: {message}", last.rule
        verbs = ("retry", "dismiss") if last.rule in self._registry.rules else ("dismiss",)
        kind = NeedKind.FAILED_RUNS if failed else NeedKind.BLOCKED_RUNS
        commands = _commands(target, *verbs)
        return Need(kind, text, last.rule, name, count=runs.count, commands=commands, dismissible=True)

    def _run_changed(self, run: Run, is_new: bool) -> None:
        if not is_new:
            return
        if run.status is _AWAITING_APPROVAL:
            self._asking[run.number] = None
        elif self._asking:
            self._asking.pop(run.number, None)
        if run.finished is None:
            return
        if run.status is _SUCCEEDED:
            if not run.clearing:
                self._problems.resolve(ProblemKind.FAILING, rule=run.rule)
            return
        if run.reason == Reason.PREFLIGHT:
            self.readiness.mark(run.rule)
        if not run.one_time and (run.failure or run.reason in (Reason.PREFLIGHT, Reason.EXPIRED)):
            ending = "failed" if run.failure else "was blocked"
            message = gist(run.message)
            text = f"{run.id} {ending}, and no run has succeeded since: {message}"
            self._problems.report(ProblemKind.FAILING, text, run.finished, rule=run.rule)

    def _rule_changed(self, name: str) -> None:
        live = self._registry.rules.get(name)
        state = live and self._registry.state(live)
        if state in (RuleState.UNCONFIRMED, RuleState.SUGGESTED) or (
            state is RuleState.PAUSED and live and self._registry.listens(live)
        ):
            self._waiting_rules[name] = state
        else:
            self._waiting_rules.pop(name, None)

    def _health_changed(self, feed: RunningFeed) -> None:
        if feed.failures:
            self._failing_feeds[feed] = None
        else:
            self._failing_feeds.pop(feed, None)


def _of_problem(problem: Problem) -> Need:
    commands = _commands(problem.rule or "--daemon", "dismiss")
    rule, count = problem.rule or None, problem.count
    return Need(problem.kind, problem.text, rule, count=count, commands=commands, dismissible=True)


def _commands(target: str, *verbs: str) -> tuple[str, ...]:
    word = shlex.quote(target)
    return tuple(f"reactor {verb} {word}" for verb in verbs)
