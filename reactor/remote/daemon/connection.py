"""The daemon's connection to Temporal: it hosts the workflows, and knows which queues have a free worker."""

from collections import defaultdict
from datetime import timedelta

import anyio
import structlog
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from reactor.remote.temporal import (
    RPC_TIMEOUT,
    AttemptWorkflow,
    TemporalConnector,
    TemporalUnreachable,
    run_until_cancelled,
    task_queue,
)
from reactor.settings import Settings

log = structlog.get_logger()
ANY_QUEUE = ""
"""Stands for the queue of a run that needs only the server."""
_RETRY_DELAY = 1.0


class TemporalConnection:
    """Stays connected to the server, and says why a run cannot be sent to a queue just now."""

    def __init__(self, settings: Settings, daemon_id: str) -> None:
        self.workflow_queue = f"reactor-daemon:{daemon_id}"
        self.last_poll: defaultdict[str, int] = defaultdict(int)
        """When a worker last asked each queue for work, by the server's clock."""
        self._dead_poll: defaultdict[str, int] = defaultdict(int)
        """For each queue, the last poll that is known to have come from a dead worker."""
        self._settings = settings
        self._client: Client | None = None
        self._problem = ""
        self._first_try_done = anyio.Event()

    @property
    def client(self) -> Client:
        assert self._client is not None, "call `wait_reason` first"
        return self._client

    async def run(self) -> None:
        connector = TemporalConnector(self._settings)
        while True:
            try:
                self._client = await connector.connect()
                self._first_try_done.set()
                log.info("temporal.connected", address=self._settings.temporal)
                await run_until_cancelled(self._workflow_host(), _RETRY_DELAY)
            except* Exception as errors:
                error = errors.exceptions[0]
                problem = str(
                    error
                    if isinstance(error, TemporalUnreachable)
                    else TemporalUnreachable(self._settings, error)
                )
                if problem != self._problem:
                    log.warning("temporal.unreachable", message=problem)
                self._problem = problem
                self._first_try_done.set()
            await anyio.sleep(_RETRY_DELAY)

    async def wait_reason(self, queue: str) -> str | None:
        """Why a run for the queue must wait, or None if it can be sent."""
        await self._first_try_done.wait()
        if self._client is None:
            return f"waits for the server: {self._problem}"
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=task_queue(queue)),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        try:
            found = await self._client.workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)
        except RPCError as error:
            return self.server_lost_message(error)
        self.last_poll[queue] = max(
            (each.last_access_time.ToNanoseconds() for each in found.pollers), default=0
        )
        return (
            None
            if queue == ANY_QUEUE or self.last_poll[queue] > self._dead_poll[queue]
            else no_worker_message(queue)
        )

    def server_lost_message(self, error: RPCError) -> str:
        return f"waits for the server: {TemporalUnreachable(self._settings, error)}"

    def mark_no_worker(self, queue: str, last_poll: int) -> None:
        """Treats the queue as empty until a worker polls again. Temporal lists dead workers for minutes."""
        self._dead_poll[queue] = max(self._dead_poll[queue], last_poll)

    def _workflow_host(self) -> Worker:
        return Worker(
            self.client,
            task_queue=self.workflow_queue,
            workflows=[AttemptWorkflow],
            # The sandbox would import Reactor again for every workflow, to guard a single call.
            workflow_runner=UnsandboxedWorkflowRunner(),
            # After a restart, this is how long a workflow waits for the daemon that is gone.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=_RETRY_DELAY),
        )


def no_worker_message(queue: str) -> str:
    return f'waits for a free worker on the queue "{queue}"; start one with `reactor worker --queue {queue}`'
