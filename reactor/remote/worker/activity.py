"""One job on a worker: done by the executor for as long as Temporal can be heard."""

import asyncio
import os
import time
from contextlib import suppress
from dataclasses import replace

import anyio
import structlog
from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from executor.attempt.executor import Executor
from executor.outcome import Outcome
from executor.spec.request import Plan
from reactor.remote.messages import Job, Report, pack, unpack
from reactor.remote.temporal import ACTIVITY, ALONE_AFTER, CALL_TIME, SIGNAL
from reactor.remote.worker.reporter import Reporter, failed
from reactor.remote.worker.services import WorkerServices
from reactor_core.errors import Repairable
from reactor_core.trace import Step, StepKind

log = structlog.get_logger()
PULSE = 1.0


class Performer:
    def __init__(self, executor: Executor, services: WorkerServices) -> None:
        self._executor = executor
        self._services = services

    @activity.defn(name=ACTIVITY)
    async def perform(self, packed: bytes) -> bytes:
        try:
            job = await anyio.to_thread.run_sync(unpack, Job, packed)
        except Repairable as error:
            return pack(Report(1, outcome=failed(error)))
        reporter = Reporter(job, _signal)
        names = {"rule": job.request.plan.rule, "run": job.request.run_id}
        log.info("run.taken", **names)
        try:
            with anyio.move_on_after(ALONE_AFTER.total_seconds()) as contact:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(_keep_contact, contact)
                    outcome = await self._execute(job, reporter)
                    last_report = await reporter.conclude(outcome)
                    tasks.cancel_scope.cancel()
        except asyncio.CancelledError:
            log.warning("run.stopped", **names)
            with anyio.move_on_after(PULSE, shield=True):
                await reporter.report()
            raise
        if contact.cancelled_caught:
            log.warning("run.abandoned", **names, message="the contact with Temporal is lost")
            raise ApplicationError("it lost contact with Temporal", category=ApplicationErrorCategory.BENIGN)
        log.info("run.ended", **names, ending=outcome.ending.value)
        return last_report

    async def _execute(self, job: Job, reporter: Reporter) -> Outcome:
        self._services.keep_from_agents(job.daemon_home, job.rule_paths)
        plan = _on_this_machine(job.request.plan, self._services)
        workspace = plan.workspace or self._services.private_folder(plan.rule, "workspaces")
        where = {"worker": activity.client().identity, "workspace": str(workspace)}
        text = f"the worker {where['worker']} takes it, in {workspace}"
        reporter.step(Step(time.time(), StepKind.PREFLIGHT, text, None, where))
        # With this on record before any work, a job without reports is one that never began.
        await reporter.report()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(reporter.keep_reporting)
            outcome = await self._executor.execute(replace(job.request, plan=plan), reporter)
            tasks.cancel_scope.cancel()
        return outcome


def _on_this_machine(plan: Plan, services: WorkerServices) -> Plan:
    """Where the rule's own folder is missing, its private folder stands in. A stated workspace must exist."""
    if os.path.isdir(plan.base):  # noqa: PTH112  Path.is_dir raises for a folder of another user
        return plan
    workspace = None if plan.workspace == plan.base else plan.workspace
    return replace(plan, base=services.private_folder(plan.rule, "workspaces"), workspace=workspace)


async def _signal(report: bytes) -> None:
    """It tries for as long as the run goes on, which the loss of contact ends."""
    info = activity.info()
    handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
    while True:
        with suppress(RPCError):
            await handle.signal(SIGNAL, report, rpc_timeout=CALL_TIME)
            return
        await anyio.sleep(PULSE)


async def _keep_contact(contact: anyio.CancelScope) -> None:
    handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
    while True:
        await anyio.sleep(PULSE)
        # The first heartbeat brings a cancellation back; only the second tells whether the server heard.
        activity.heartbeat()
        sent = anyio.current_time()
        with suppress(RPCError, AsyncActivityCancelledError):
            await handle.heartbeat(rpc_timeout=CALL_TIME)
            contact.deadline = sent + ALONE_AFTER.total_seconds()
