"""What the daemon and the workers share: the connection, the names, the time-outs and the workflow."""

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
RPC_TIMEOUT = timedelta(seconds=4)
PICKUP_TIMEOUT = timedelta(seconds=15)
"""A job that no worker takes in this time comes back, and frees what it holds."""
HEARTBEAT_TIMEOUT = timedelta(seconds=12)
CONTACT_TIMEOUT = timedelta(seconds=8)
"""A worker without contact stops its run before the daemon gives the worker up and tries again."""
_MAX_RUN_TIME = timedelta(days=365)  # Temporal wants a limit; the rule's own time-outs are the real ones.


def task_queue(queue: str) -> str:
    """The queue's name in Temporal. The prefix keeps it apart from the queues of other programs."""
    return f"reactor:{queue}"


@workflow.defn(name="reactor-attempt")
class AttemptWorkflow:
    """The workflow of one attempt. The daemon hosts it, so that it ends even when no worker is left."""

    @workflow.run
    async def run(self, queue: str, job: bytes) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            job,
            task_queue=task_queue(queue),
            schedule_to_start_timeout=PICKUP_TIMEOUT,
            start_to_close_timeout=_MAX_RUN_TIME,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(maximum_attempts=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    @workflow.signal(name=SIGNAL)
    def report(self, report: bytes) -> None:
        """Does nothing, because the daemon reads the reports from the workflow's history."""


class TemporalUnreachable(Transient):
    """The Temporal server does not answer, or refuses the settings."""

    def __init__(self, settings: Settings, cause: object) -> None:
        super().__init__(f"Temporal at {settings.temporal} cannot be used ({str(cause)[:300]})")


class TemporalConnector:
    """Makes clients for the server in the settings. Temporal's own logs go to Python's logging."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        forwarding = LogForwardingConfig(logging.getLogger("temporalio"))
        logs = LoggingConfig(LoggingConfig.default.filter, forwarding)
        self._runtime = Runtime(telemetry=TelemetryConfig(logging=logs))

    async def connect(self) -> Client:
        """A new client, which reconnects by itself after that."""
        settings = self._settings
        try:
            client = await Client.connect(
                settings.temporal or "",
                namespace=settings.temporal_namespace,
                tls=settings.temporal_tls,
                api_key=settings.temporal_api_key,
                connect_timeout=RPC_TIMEOUT,
                runtime=self._runtime,
            )
            await client.workflow_service.describe_namespace(
                DescribeNamespaceRequest(namespace=client.namespace), timeout=RPC_TIMEOUT
            )
        except (RuntimeError, ValueError, RPCError) as error:
            raise TemporalUnreachable(settings, error) from None
        return client


async def run_until_cancelled(worker: Worker, shutdown_timeout: float) -> None:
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
            running.deadline = anyio.current_time() + shutdown_timeout
            with anyio.move_on_after(shutdown_timeout, shield=True):
                await worker.shutdown()
