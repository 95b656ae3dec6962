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

from reactor.remote.temporal import CALL_TIME, Attempt, Connector, Unreachable, poll, task_queue
from reactor.settings import Settings

log = structlog.get_logger()
ANY_QUEUE = ""
"""For a run that needs only the server."""
_PAUSE = 1.0


class Link:
    def __init__(self, settings: Settings, daemon_id: str) -> None:
        self.workflow_queue = f"reactor-daemon:{daemon_id}"
        self.heard: defaultdict[str, int] = defaultdict(int)
        """When a worker last asked each queue for work, by the server's clock."""
        self._unanswered: defaultdict[str, int] = defaultdict(int)
        self._settings = settings
        self._client: Client | None = None
        self._problem = ""
        self._tried = anyio.Event()

    @property
    def client(self) -> Client:
        assert self._client is not None, "`obstacle` comes first"
        return self._client

    async def run(self) -> None:
        connector = Connector(self._settings)
        while True:
            try:
                self._client = await connector.connect()
                self._tried.set()
                log.info("temporal.connected", address=self._settings.temporal)
                await poll(self._workflow_host(), _PAUSE)
            except* Exception as errors:
                error = errors.exceptions[0]
                problem = str(error if isinstance(error, Unreachable) else Unreachable(self._settings, error))
                if problem != self._problem:
                    log.warning("temporal.unreachable", message=problem)
                self._problem = problem
                self._tried.set()
            await anyio.sleep(_PAUSE)

    async def obstacle(self, queue: str) -> str | None:
        """Why a run for the queue must wait."""
        await self._tried.wait()
        if self._client is None:
            return f"waits for the server: {self._problem}"
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=task_queue(queue)),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        try:
            found = await self._client.workflow_service.describe_task_queue(request, timeout=CALL_TIME)
        except RPCError as error:
            return self.lost(error)
        self.heard[queue] = max((each.last_access_time.ToNanoseconds() for each in found.pollers), default=0)
        return None if queue == ANY_QUEUE or self.heard[queue] > self._unanswered[queue] else no_worker(queue)

    def lost(self, error: RPCError) -> str:
        return f"waits for the server: {Unreachable(self._settings, error)}"

    def nobody_came(self, queue: str, heard: int) -> None:
        """Temporal lists a dead worker for minutes, so the queue stays shut until one is heard anew."""
        self._unanswered[queue] = max(self._unanswered[queue], heard)

    def _workflow_host(self) -> Worker:
        return Worker(
            self.client,
            task_queue=self.workflow_queue,
            workflows=[Attempt],
            # The sandbox would import Reactor again for every workflow, to guard a single call.
            workflow_runner=UnsandboxedWorkflowRunner(),
            # After a restart, this is how long a workflow waits for the daemon that is gone.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=_PAUSE),
        )


def no_worker(queue: str) -> str:
    return f'waits for a free worker on the queue "{queue}"; start one with `reactor worker --queue {queue}`'
