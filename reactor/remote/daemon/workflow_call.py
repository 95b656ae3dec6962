"""The daemon's side of one workflow: sending the job, taking in its reports, and calling it back."""

import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

import anyio
from anyio.to_thread import run_sync
from temporalio.api.enums.v1 import TimeoutType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from executor.agents.base import BACKENDS
from executor.agents.options import ModelDefaults
from executor.guards.ledger import Ledger
from executor.outcome import Outcome
from executor.spec.request import RunRequest
from executor.spend import BudgetSpent, Reservation, Usage
from reactor.engine.runs.attempt_host import AttemptHost, Interrupted, Postponed
from reactor.engine.runs.manager import Stop
from reactor.remote.allowance import Allowance, limits_cost, set_aside
from reactor.remote.daemon.assignments import Assignment, Assignments, Phase
from reactor.remote.daemon.connection import Link, no_worker
from reactor.remote.messages import Job, Report, pack, unpack
from reactor.remote.temporal import CALL_TIME, DEAD_AFTER, Attempt
from reactor_core.errors import Repairable
from reactor_core.services import Services

_LONG_POLL = timedelta(seconds=30)
_RECALL_TIME = (DEAD_AFTER + CALL_TIME).total_seconds()


class WorkflowCall:
    def __init__(
        self, request: RunRequest, host: AttemptHost, errand: Assignment, errands: Assignments, link: Link
    ):
        self._request = request
        self._host = host
        self._errand = errand
        self._keep = partial(errands.keep, host.run, errand)
        self._link = link
        self._checkpoint = request.checkpoint
        self._outcome: Outcome | None = None
        self._end = "its workflow was ended from outside"
        self._untaken = self._cancelled = False

    async def prepare(self, ledger: Ledger, models: ModelDefaults) -> None:
        """Sets the allowance aside, and names the workflow."""
        errand, request = self._errand, self._request
        errand.allowance, errand.reservation = await self._allowance(ledger, models)
        errand.trips += 1
        errand.workflow = f"reactor-{request.key}-{errand.attempt}"
        errand.workflow += f".{errand.trips}" if errand.trips > 1 else ""
        errand.leg, errand.reports, errand.spent = Phase.LEAVING, 0, Usage()
        self._keep()

    async def make(self, services: Services) -> Outcome:
        """Raises `RPCError` when the server is lost. The errand is then still out, to be taken up again."""
        errand, heard = self._errand, self._link.heard[self._errand.queue]
        try:
            if errand.leg is Phase.LEAVING:
                await self._leave(services)
            if not errand.reports:
                self._host.set_message(no_worker(errand.queue))
            await self._follow()
        except anyio.get_cancelled_exc_class():
            if self._host.stop:
                with anyio.move_on_after(_RECALL_TIME, shield=True), suppress(RPCError):
                    await self._recall()
            raise
        if self._outcome:
            return replace(self._outcome, checkpoint=self._checkpoint)
        if self._cancelled:
            self._host.interrupt(Stop("its workflow was cancelled in Temporal"))
        elif self._untaken:
            self._link.nobody_came(errand.queue, heard)
            raise Postponed(no_worker(errand.queue))
        raise Interrupted(f"the worker stopped during this attempt: {self._end}")

    async def _allowance(self, ledger: Ledger, models: ModelDefaults) -> tuple[Allowance, Reservation | None]:
        host, options = self._host, self._request.plan.work.agent
        if not host.policy.runs_agent or not (backend := BACKENDS[options.backend]()).meters_spend:
            return Allowance(), None
        priced = limits_cost(ledger, host.policy)
        price = await run_sync(backend.price_bound, options, models) if priced else None
        spend, per_run = host.run.spend, host.policy.budget.tokens_per_run
        before = spend.tokens
        host.set_message("waits for other runs to give back the budget that they hold")
        try:
            held = await host.acquire(lambda: set_aside(ledger, host.policy, spend, price, time.time()))
        except BudgetSpent as spent:
            # What remains of the work may need no model.
            return Allowance(0, None, per_run, before, str(spent)), None
        return Allowance(held.tokens, held.cost if priced else None, per_run, before), held

    async def _leave(self, services: Services) -> None:
        job = Job(self._request, self._errand.allowance, services.home, tuple(services.rule_paths))
        try:
            packed = await run_sync(pack, job)
            await self._host.stored()
            await self._start(packed)
        except Repairable:
            self._come_back(Usage())
            raise
        self._errand.leg = Phase.AWAY
        self._keep()

    async def _start(self, packed: bytes) -> None:
        try:
            # Shielded, so that a recall cannot overtake the start.
            with anyio.CancelScope(shield=True), suppress(WorkflowAlreadyStartedError):
                await self._link.client.start_workflow(
                    Attempt.run,
                    args=(self._errand.queue, packed),
                    id=self._errand.workflow,
                    task_queue=self._link.workflow_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    task_timeout=CALL_TIME,
                    rpc_timeout=CALL_TIME,
                )
        except RPCError as error:
            if error.status in (RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.PERMISSION_DENIED):
                raise Repairable(f"Temporal refuses the run ({error}); check its limits and key") from None
            raise

    @property
    def _handle(self) -> WorkflowHandle[Attempt, None]:
        return self._link.client.get_workflow_handle(self._errand.workflow)

    async def _follow(self) -> None:
        """Reads until the workflow has closed, after which no worker can report or spend anything more."""
        try:
            async for event in self._handle.fetch_history_events(wait_new_event=True, rpc_timeout=_LONG_POLL):
                await self._hear(event)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
            self._end = "Temporal no longer knows its workflow"
            self._come_back(None if self._errand.leg is Phase.AWAY else Usage())
        else:
            self._come_back(self._errand.spent)

    async def _recall(self) -> None:
        try:
            await self._handle.cancel(rpc_timeout=CALL_TIME)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
        await self._follow()

    async def _hear(self, event: HistoryEvent) -> None:
        match event.WhichOneof("attributes"):
            case "workflow_execution_signaled_event_attributes":
                await self._take(event.workflow_execution_signaled_event_attributes.input.payloads[0].data)
            case "activity_task_completed_event_attributes":
                await self._take(event.activity_task_completed_event_attributes.result.payloads[0].data)
            case "activity_task_timed_out_event_attributes":
                timeout = event.activity_task_timed_out_event_attributes.failure.timeout_failure_info
                unheard = timeout.timeout_type == TimeoutType.TIMEOUT_TYPE_SCHEDULE_TO_START
                self._untaken = unheard or not self._errand.reports
                self._end = f"nothing was heard from it for {DEAD_AFTER.seconds}s"
            case "activity_task_failed_event_attributes":
                self._end = event.activity_task_failed_event_attributes.failure.message
            case "workflow_execution_terminated_event_attributes":
                reason = event.workflow_execution_terminated_event_attributes.reason
                self._end = f"Temporal ended its workflow ({reason})"
            case "workflow_execution_cancel_requested_event_attributes":
                self._cancelled = True

    async def _take(self, packed: bytes) -> None:
        report, errand, host = await run_sync(unpack, Report, packed), self._errand, self._host
        self._outcome = report.outcome or self._outcome
        if report.number <= errand.reports:
            return
        self._untaken = False
        errand.reports, errand.spent = report.number, report.spent
        self._keep()
        host.close_question()
        host.set_message("")
        for step in report.steps:
            host.step(step)
        if report.verifying:
            host.verifying()
        if report.advance:
            self._checkpoint = report.advance.after(self._checkpoint)
            host.save_soon(self._checkpoint)

    def _come_back(self, spent: Usage | None) -> None:
        if self._errand.reservation:
            self._host.settle(self._errand.reservation, spent)
        self._errand.leg, self._errand.reservation = Phase.BACK, None
        self._keep()
