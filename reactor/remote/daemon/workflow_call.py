"""The daemon's side of one workflow: it sends the job, applies the reports, and can cancel the job."""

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
from executor.spend import FREE, BudgetSpent, Reservation, Usage
from reactor.engine.runs.attempt_host import AttemptHost, Interrupted, Postponed
from reactor.engine.runs.attempts import Stop
from reactor.remote.allowance import Allowance, reserve_allowance
from reactor.remote.daemon.assignments import Assignment, AssignmentStore, Phase
from reactor.remote.daemon.connection import TemporalConnection, no_worker_message
from reactor.remote.messages import Job, Report, pack, unpack
from reactor.remote.temporal import HEARTBEAT_TIMEOUT, RPC_TIMEOUT, AttemptWorkflow
from reactor_core import clock
from reactor_core.errors import Repairable
from reactor_core.services import Services

_LONG_POLL = timedelta(seconds=30)
_CANCEL_TIMEOUT = (HEARTBEAT_TIMEOUT + RPC_TIMEOUT).total_seconds()


class WorkflowCall:
    """Follows one workflow from its start to its end, and passes the worker's reports to the run's host."""

    def __init__(
        self,
        *,
        request: RunRequest,
        host: AttemptHost,
        assignment: Assignment,
        assignments: AssignmentStore,
        connection: TemporalConnection,
    ) -> None:
        self._request = request
        self._host = host
        self._assignment = assignment
        self._save = partial(assignments.save, host.run, assignment)
        self._connection = connection
        self._checkpoint = request.checkpoint
        self._outcome: Outcome | None = None
        self._end_reason = "its workflow was ended from outside"
        self._no_worker = self._cancelled = False

    async def prepare(self, ledger: Ledger, models: ModelDefaults) -> None:
        """Reserves the allowance, and names the workflow."""
        assignment, request = self._assignment, self._request
        assignment.allowance, assignment.reservation = await self._allowance(ledger, models)
        assignment.trips += 1
        assignment.workflow = f"reactor-{request.key}-{assignment.attempt}"
        assignment.workflow += f".{assignment.trips}" if assignment.trips > 1 else ""
        assignment.leg, assignment.reports, assignment.spent = Phase.STARTING, 0, Usage()
        self._save()

    async def execute(self, services: Services) -> Outcome:
        """Raises `RPCError` if the server is lost. The assignment stays dispatched, and is followed later."""
        assignment, last_poll = self._assignment, self._connection.last_poll[self._assignment.queue]
        try:
            if assignment.leg is Phase.STARTING:
                await self._send_job(services)
            if not assignment.reports:
                self._host.set_message(no_worker_message(assignment.queue))
            await self._follow()
        except anyio.get_cancelled_exc_class():
            if self._host.stop:
                with anyio.move_on_after(_CANCEL_TIMEOUT, shield=True), suppress(RPCError):
                    await self._cancel()
            raise
        if self._outcome:
            return replace(self._outcome, checkpoint=self._checkpoint)
        if self._cancelled:
            self._host.interrupt(Stop("its workflow was cancelled in Temporal"))
        elif self._no_worker:
            self._connection.mark_no_worker(assignment.queue, last_poll)
            raise Postponed(no_worker_message(assignment.queue))
        raise Interrupted(f"the worker stopped during this attempt: {self._end_reason}")

    async def _allowance(self, ledger: Ledger, models: ModelDefaults) -> tuple[Allowance, Reservation | None]:
        host, options = self._host, self._request.plan.work.agent
        if not host.policy.runs_agent:
            return Allowance(), None
        if not (backend := BACKENDS[options.backend]()).meters_spend:
            with suppress(BudgetSpent):  # The empty reservation takes the usage that the agent reports.
                return Allowance(), await host.reserve(0, 0, FREE)
            return Allowance(), None
        priced = ledger.limits_cost(host.policy)
        price = await run_sync(backend.price_bound, options, models) if priced else None
        spend, per_run = host.run.spend, host.policy.budget.tokens_per_run
        before = spend.tokens
        host.set_message("waits for other runs to give back the budget that they hold")
        try:
            held = await host.acquire(
                lambda: reserve_allowance(ledger, host.policy, spend, price, clock.now())
            )
        except BudgetSpent as spent:
            # What remains of the work may need no model.
            return Allowance(tokens_per_run=per_run, tokens_before=before, refusal=str(spent)), None
        cost = held.cost if priced else None
        return Allowance(tokens=held.tokens, cost=cost, tokens_per_run=per_run, tokens_before=before), held

    async def _send_job(self, services: Services) -> None:
        plan = replace(self._request.plan, vars=dict(services.environment.vars))
        job = Job(
            replace(self._request, plan=plan),
            self._assignment.allowance,
            services.home,
            tuple(services.rule_paths),
        )
        try:
            packed = await run_sync(pack, job)
            await self._host.stored()
            await self._start(packed)
        except Repairable:
            self._finish(Usage())
            raise
        self._assignment.leg = Phase.STARTED
        self._save()

    async def _start(self, packed: bytes) -> None:
        try:
            # Shielded, so that a cancellation cannot overtake the start.
            with anyio.CancelScope(shield=True), suppress(WorkflowAlreadyStartedError):
                await self._connection.client.start_workflow(
                    AttemptWorkflow.run,
                    args=(self._assignment.queue, packed),
                    id=self._assignment.workflow,
                    task_queue=self._connection.workflow_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    task_timeout=RPC_TIMEOUT,
                    rpc_timeout=RPC_TIMEOUT,
                )
        except RPCError as error:
            if error.status in (RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.PERMISSION_DENIED):
                raise Repairable(f"Temporal refuses the run ({error}); check its limits and key") from None
            raise

    @property
    def _handle(self) -> WorkflowHandle[AttemptWorkflow, None]:
        return self._connection.client.get_workflow_handle(self._assignment.workflow)

    async def _follow(self) -> None:
        """Reads until the workflow has closed, after which no worker can report or spend anything more."""
        try:
            async for event in self._handle.fetch_history_events(wait_new_event=True, rpc_timeout=_LONG_POLL):
                await self._handle_event(event)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
            self._end_reason = "Temporal no longer knows its workflow"
            self._finish(None if self._assignment.leg is Phase.STARTED else Usage())
        else:
            self._finish(self._assignment.spent)

    async def _cancel(self) -> None:
        try:
            await self._handle.cancel(rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
        await self._follow()

    async def _handle_event(self, event: HistoryEvent) -> None:
        match event.WhichOneof("attributes"):
            case "workflow_execution_signaled_event_attributes":
                await self._apply_report(
                    event.workflow_execution_signaled_event_attributes.input.payloads[0].data
                )
            case "activity_task_completed_event_attributes":
                await self._apply_report(
                    event.activity_task_completed_event_attributes.result.payloads[0].data
                )
            case "activity_task_timed_out_event_attributes":
                timeout = event.activity_task_timed_out_event_attributes.failure.timeout_failure_info
                not_picked_up = timeout.timeout_type == TimeoutType.TIMEOUT_TYPE_SCHEDULE_TO_START
                self._no_worker = not_picked_up or not self._assignment.reports
                self._end_reason = f"nothing was heard from it for {HEARTBEAT_TIMEOUT.seconds}s"
            case "activity_task_failed_event_attributes":
                self._end_reason = event.activity_task_failed_event_attributes.failure.message
            case "workflow_execution_terminated_event_attributes":
                reason = event.workflow_execution_terminated_event_attributes.reason
                self._end_reason = f"Temporal ended its workflow ({reason})"
            case "workflow_execution_cancel_requested_event_attributes":
                self._cancelled = True

    async def _apply_report(self, packed: bytes) -> None:
        report, assignment, host = await run_sync(unpack, Report, packed), self._assignment, self._host
        self._outcome = report.outcome or self._outcome
        if report.number <= assignment.reports:
            return
        self._no_worker = False
        assignment.reports, assignment.spent = report.number, report.spent
        self._save()
        host.close_question()
        host.set_message("")
        for step in report.steps:
            host.step(step)
        for entry in report.transcript:
            host.record(entry)
        if report.verifying:
            host.verifying()
        if report.advance:
            self._checkpoint = report.advance.after(self._checkpoint)
            host.save_soon(self._checkpoint)

    def _finish(self, spent: Usage | None) -> None:
        if self._assignment.reservation:
            self._host.settle(self._assignment.reservation, spent)
        self._assignment.leg, self._assignment.reservation = Phase.FINISHED, None
        self._save()
