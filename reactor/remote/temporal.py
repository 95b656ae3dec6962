"""What both sides agree on with Temporal: the connection, the names, the times and the workflow."""

import logging
from datetime import timedelta

import anyio
from temporalio import workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError
from temporalio.worker import Worker

from reactor.settings import Settings
from reactor_core.errors import Transient

ACTIVITY = "reactor-work"
SIGNAL = "report"
CALL_TIME = timedelta(seconds=4)
OFFER_TIME = timedelta(seconds=15)
"""A job that no worker takes in this time comes back, and frees what it holds."""
DEAD_AFTER = timedelta(seconds=12)
ALONE_AFTER = timedelta(seconds=8)
"""A worker without contact stops its run before the daemon takes it for dead and tries again."""
_LONGEST_RUN = timedelta(days=365)  # Temporal wants a limit; the rule's own time-outs are the real ones.


def task_queue(queue: str) -> str:
    """Apart from the queues of other programs in the namespace."""
    return f"reactor:{queue}"


@workflow.defn(name="reactor-attempt")
class Attempt:
    """The daemon hosts it, so that it ends even when no worker is left."""

    @workflow.run
    async def run(self, queue: str, job: bytes) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            job,
            task_queue=task_queue(queue),
            schedule_to_start_timeout=OFFER_TIME,
            start_to_close_timeout=_LONGEST_RUN,
            heartbeat_timeout=DEAD_AFTER,
            retry_policy=RetryPolicy(maximum_attempts=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    @workflow.signal(name=SIGNAL)
    def report(self, report: bytes) -> None:
        """A report is read from the history."""


class Unreachable(Transient):
    def __init__(self, settings: Settings, cause: object) -> None:
        super().__init__(f"Temporal at {settings.temporal} cannot be used ({str(cause)[:300]})")


class Connector:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        forwarding = LogForwardingConfig(logging.getLogger("temporalio"))
        logs = LoggingConfig(LoggingConfig.default.filter, forwarding)
        self._runtime = Runtime(telemetry=TelemetryConfig(logging=logs))

    async def connect(self) -> Client:
        """Once made, a client finds its server again by itself."""
        settings = self._settings
        try:
            client = await Client.connect(
                settings.temporal or "",
                namespace=settings.temporal_namespace,
                tls=settings.temporal_tls,
                api_key=settings.temporal_api_key,
                connect_timeout=CALL_TIME,
                runtime=self._runtime,
            )
            await client.workflow_service.describe_namespace(
                DescribeNamespaceRequest(namespace=client.namespace), timeout=CALL_TIME
            )
        except (RuntimeError, ValueError, RPCError) as error:
            raise Unreachable(settings, error) from None
        return client


async def poll(worker: Worker, patience: float) -> None:
    """Runs Temporal's worker until cancelled, and then gives it some time to end in order."""
    running = anyio.CancelScope(shield=True)

    async def run() -> None:
        with running:
            await worker.run()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run)
        try:
            await anyio.sleep_forever()
        finally:
            running.deadline = anyio.current_time() + patience
            with anyio.move_on_after(patience, shield=True):
                await worker.shutdown()
