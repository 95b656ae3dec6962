"""Notices about runs: approvals, answers, failing rules and spent budgets."""

import shlex

from executor.guards.ledger import DAEMON, DAEMON_BUDGET
from executor.guards.policy import Reason
from reactor.alerts.answers import has_answers
from reactor.alerts.approval_text import approval_title
from reactor.alerts.incidents import Incidents
from reactor.alerts.notice import Notice, Topic, rule_page
from reactor.alerts.queue import Notifier
from reactor.engine.rules.registry import RuleRegistry
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.run import Run
from reactor.store.records import Status
from reactor.store.state import Namespace, StateStore
from reactor.words import counted
from reactor_core import clock
from reactor_core.parsing.json_text import clip

# Reading a member of an enum is slow.
_SUCCEEDED, _AWAITING_APPROVAL, _BUDGET = Status.SUCCEEDED, Status.AWAITING_APPROVAL, Reason.BUDGET
_MAX_MESSAGE_LENGTH = 1000


class RunMonitor:
    """Observes every change of a run, and posts a notice if the owner should know of it."""

    def __init__(
        self,
        *,
        runs: RunManager,
        registry: RuleRegistry,
        state_store: StateStore,
        notifier: Notifier,
        with_approvals: bool,
    ) -> None:
        self._registry, self._notifier, self._with_approvals = registry, notifier, with_approvals
        self._failing = Incidents(state_store.state_map(Namespace.INCIDENTS, "rules"), notifier)
        self._spent = Incidents(state_store.state_map(Namespace.INCIDENTS, "budgets"), notifier)
        self._answering: set[str] = set()
        runs.observers.append(self._run_changed)
        registry.observers.append(self._rule_changed)

    def poll(self, now: float) -> None:
        for incidents in (self._failing, self._spent):
            incidents.end_stable(now)
            for name in [name for name in incidents.open if name not in self._registry.rules]:
                if name != DAEMON:
                    incidents.forget(name)

    def _rule_changed(self, name: str) -> None:
        if (live := self._registry.rules.get(name)) and has_answers(live):
            self._answering.add(name)
        else:
            self._answering.discard(name)

    def _run_changed(self, run: Run, is_new: bool) -> None:
        if run.finished is None:
            if run.status is _AWAITING_APPROVAL and is_new and self._with_approvals:
                self._post_approval(run)
            return
        if run.reason == _BUDGET:  # A repeated block counts too: it may be the first of a new day.
            self._budget_spent(run)
            return
        if not is_new:
            return
        if self._spent.open:
            self._check_budget_recovery(run)
        if run.status is not _SUCCEEDED:
            if run.failure or run.reason in (Reason.PREFLIGHT, Reason.LOOP):
                self._failed(run)
        elif not run.clearing:
            if run.rule in self._failing.open:
                self._recovered(run)
            if run.rule in self._answering or run.reply_to:
                self._post_answer(run)

    def _post_approval(self, run: Run) -> None:
        notice = Notice(approval_title(run), "", f"runs/{run.id}", run.number)
        self._notifier.post(Topic.APPROVALS, notice, clock.now())

    def _post_answer(self, run: Run) -> None:
        if run.summary and not run.quiet and not run.handed_over:
            self._notifier.post(Topic.ANSWERS, Notice(run.rule, run.summary, f"runs/{run.id}"), clock.now())

    def _failed(self, run: Run) -> None:
        if run.rule not in self._failing.open:
            ending = "failed" if run.failure else "was blocked"
            text = (
                f"{run.id} {ending} ({run.failure or run.reason}): {clip(run.message, _MAX_MESSAGE_LENGTH)}"
            )
            self._failing.begin(
                run.rule, Notice(f"{run.rule} is failing", text, f"runs/{run.id}"), clock.now()
            )
        self._failing.count(run.rule)

    def _recovered(self, run: Run) -> None:
        text = f"{run.id} succeeded."
        if count := self._failing.open[run.rule].count:
            text += f" Before that, {counted(count, 'run')} failed or could not start."
            if run.one_time:
                text += f"\nRun those that still wait: reactor retry {shlex.quote(run.rule)}"
        self._failing.end(run.rule, Notice(f"{run.rule} works again", text, f"runs/{run.id}"), clock.now())

    def _budget_spent(self, run: Run) -> None:
        account = DAEMON if run.message.startswith(DAEMON_BUDGET) else run.rule
        if account not in self._spent.open:
            text = f"{run.id} of {run.rule} was blocked: {clip(run.message, _MAX_MESSAGE_LENGTH)}"
            notice = Notice(f"{_budget_of(account)} is spent", text, rule_page(run.rule))
            self._spent.begin(account, notice, clock.now(), about=run.message.partition(" is ")[0])

    def _check_budget_recovery(self, run: Run) -> None:
        for account in (run.rule, DAEMON):
            incident = self._spent.open.get(account)
            if incident is None or run.reason or run.attempt_started <= incident.since:
                continue
            # A run without a model goes ahead whether tokens are left or not.
            if run.spend.tokens or incident.about.endswith("runs_per_day"):
                text = f"{run.id} of {run.rule} ran. Runs that were blocked wait for `reactor retry`."
                notice = Notice(f"{_budget_of(account)} has room again", text, rule_page(run.rule))
                self._spent.end(account, notice, clock.now())


def _budget_of(account: str) -> str:
    return DAEMON_BUDGET if account == DAEMON else f"the budget of {account}"
