"""The Temporal activity that executes one job on a worker."""

import asyncio
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import anyio
import structlog
from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from executor.attempt.executor import Executor
from executor.outcome import Outcome
from executor.spec.request import Plan
from reactor.permissions.rule_files import RuleFileDetector
from reactor.remote.messages import Job, Report, pack, unpack
from reactor.remote.temporal import ACTIVITY, CONTACT_TIMEOUT, RPC_TIMEOUT, SIGNAL
from reactor.remote.worker.reporter import ReportingHost, failed_outcome
from reactor_core.errors import Repairable
from reactor_core.services import Services
from reactor_core.trace import Step, StepKind

log = structlog.get_logger()
HEARTBEAT_INTERVAL = 1.0


class WorkerServices(Services):
    """A worker's services. Its sandboxes also hide the files of a daemon on the same machine."""

    def hide_from_agents(self, daemon_home: Path, rule_paths: Iterable[Path]) -> None:
        self.hidden.add(daemon_home)
        self.rule_paths.update(rule_paths)
        # Before missing paths are dropped: an agent must not create a served path unasked either.
        self.is_rule_file = RuleFileDetector(self.rule_paths, self.limits)
        self.hidden, self.rule_paths = _existing(self.hidden) | {self.home}, _existing(self.rule_paths)


class JobActivity:
    """Passes each job to the executor. It stops the job if the contact with Temporal is lost."""

    def __init__(self, executor: Executor, services: WorkerServices) -> None:
        self._executor = executor
        self._services = services
        self._active: list[str] = []

    def is_active(self, key: str) -> bool:
        """Whether the run with this key is at work here, so that its changes must not be pruned."""
        return key in self._active

    @activity.defn(name=ACTIVITY)
    async def run(self, packed: bytes) -> bytes:
        try:
            job = await anyio.to_thread.run_sync(unpack, Job, packed)
        except Repairable as error:
            return pack(Report(1, outcome=failed_outcome(error)))
        reporter = ReportingHost(job, _signal)
        names = {"rule": job.request.plan.rule, "run": job.request.run_id}
        log.info("run.taken", **names)
        self._active.append(job.request.key)
        try:
            with anyio.move_on_after(CONTACT_TIMEOUT.total_seconds()) as contact:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(_send_heartbeats, contact)
                    outcome = await self._execute(job, reporter)
                    last_report = await reporter.final_report(outcome)
                    tasks.cancel_scope.cancel()
        except asyncio.CancelledError:
            log.warning("run.stopped", **names)
            with anyio.move_on_after(HEARTBEAT_INTERVAL, shield=True):
                await reporter.report()
            raise
        finally:
            self._active.remove(job.request.key)
        if contact.cancelled_caught:
            log.warning("run.abandoned", **names, message="the contact with Temporal is lost")
            raise ApplicationError("it lost contact with Temporal", category=ApplicationErrorCategory.BENIGN)
        log.info("run.ended", **names, ending=outcome.ending.value)
        return last_report

    async def _execute(self, job: Job, reporter: ReportingHost) -> Outcome:
        self._services.hide_from_agents(job.daemon_home, job.rule_paths)
        plan = _on_this_machine(job.request.plan, self._services)
        where = {"worker": activity.client().identity}
        text = f"the worker {where['worker']} takes it"
        if not plan.work.clones:
            private = self._services.private_folder(plan.folder_name, "workspaces")
            where["workspace"] = str(plan.workspace or private)
            text += f", in {where['workspace']}"
        reporter.step(Step(time.time(), StepKind.PREFLIGHT, text, None, where))
        # With this on record before any work, a job without reports is one that never began.
        await reporter.report()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(reporter.keep_reporting)
            outcome = await self._executor.execute(replace(job.request, plan=plan), reporter)
            tasks.cancel_scope.cancel()
        return outcome


def _on_this_machine(plan: Plan, services: WorkerServices) -> Plan:
    """Uses the rule's private folder if its own folder is missing here. A stated workspace must exist."""
    if os.path.isdir(plan.base):  # noqa: PTH112  Path.is_dir raises for a folder of another user
        return plan
    workspace = None if plan.workspace == plan.base and plan.work.workspace is None else plan.workspace
    return replace(plan, base=services.private_folder(plan.folder_name, "workspaces"), workspace=workspace)


async def _signal(report: bytes) -> None:
    """Sends a report, and tries again until that works. The loss of contact cancels it with the run."""
    info = activity.info()
    handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
    while True:
        with suppress(RPCError):
            await handle.signal(SIGNAL, report, rpc_timeout=RPC_TIMEOUT)
            return
        await anyio.sleep(HEARTBEAT_INTERVAL)


async def _send_heartbeats(contact: anyio.CancelScope) -> None:
    handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
    while True:
        await anyio.sleep(HEARTBEAT_INTERVAL)
        # Both are needed: this call receives a cancellation, and only the next shows that the server heard.
        activity.heartbeat()
        sent = anyio.current_time()
        with suppress(RPCError, AsyncActivityCancelledError):
            await handle.heartbeat(rpc_timeout=RPC_TIMEOUT)
            contact.deadline = sent + CONTACT_TIMEOUT.total_seconds()


def _existing(paths: set[Path]) -> set[Path]:
    return set(filter(os.path.exists, paths))
