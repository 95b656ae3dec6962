"""Sends runs to workers. Without a server or a free worker, a run waits here and holds no slot or budget."""

import heapq
from collections import defaultdict
from operator import attrgetter

import anyio
from temporalio.service import RPCError, RPCStatusCode

from executor.guards.policy import Stage
from executor.outcome import Outcome
from executor.spec.request import RunRequest
from reactor.engine.runs.attempt_host import AttemptHost, Postponed
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.run import Run
from reactor.remote.daemon.assignments import Assignment, AssignmentStore, Phase
from reactor.remote.daemon.connection import ANY_QUEUE, TemporalConnection
from reactor.remote.daemon.workflow_call import WorkflowCall
from reactor.remote.temporal import RPC_TIMEOUT
from reactor.settings import Settings
from reactor.store.records import OPEN
from reactor.store.state import Namespace, StateStore
from reactor_core import clock
from reactor_core.services import Services

_CHECK_INTERVAL = 1.0
_RESUME_BATCH_SIZE = 32


class RemoteDispatcher:
    """The runner's `RemoteExecutor`. It starts a workflow for each attempt, or postpones the attempt."""

    def __init__(
        self, runs: RunManager, state_store: StateStore, services: Services, settings: Settings
    ) -> None:
        self._runs = runs
        self._services = services
        self._models = settings.models
        self._connection = TemporalConnection(settings, state_store.state_map(Namespace.DAEMON)["id"])
        self._assignments = AssignmentStore(state_store)
        self._waiting: defaultdict[str, set[Run]] = defaultdict(set)
        """The postponed runs, by the queue that they wait for."""
        self._wait_reasons: dict[str, str] = {}
        runs.observers.append(self._forget_if_ended)

    def accept(self, run: Run, queue: str | None) -> bool:
        self._stop_waiting(run)
        assignment = self._assignments.of(run)
        if assignment and assignment.is_dispatched:
            return True
        if queue is None:
            self._assignments.forget(run)
            return False
        trips = assignment.trips if assignment and assignment.attempt == run.attempts else 0
        self._assignments.save(run, Assignment(queue.strip() or "default", run.attempts, trips))
        return True

    def carries(self, run: Run) -> bool:
        assignment = self._assignments.of(run)
        return assignment is not None and assignment.leg is not Phase.FINISHED

    async def execute(self, request: RunRequest, host: AttemptHost) -> Outcome:
        assignment = self._assignments.of(host.run)
        assert assignment is not None
        try:
            queue = _queue_of(assignment)
            if wait_reason := self._wait_reasons.get(queue) or await self._check_queue(queue):
                raise Postponed(wait_reason)
            call = WorkflowCall(
                request=request,
                host=host,
                assignment=assignment,
                assignments=self._assignments,
                connection=self._connection,
            )
            if not assignment.is_dispatched:
                await call.prepare(self._runs.ledger, self._models)
            elif assignment.reservation:
                host.hold(assignment.reservation)
            try:
                return await call.execute(self._services)
            except RPCError as error:
                raise Postponed(self._connection.server_lost_message(error)) from None
        except Postponed:
            if not assignment.is_dispatched:
                assignment.leg = Phase.WAITING
                self._assignments.save(host.run, assignment)
            self._waiting[_queue_of(assignment)].add(host.run)
            raise

    async def run(self) -> None:
        """Keeps the connection, and resumes waiting runs. Call it once the stored runs are restored."""
        for run in self._runs.open.values():
            if (
                run.stage is Stage.POSTPONED
                and (assignment := self._assignments.of(run))
                and assignment.leg is not Phase.FINISHED
            ):
                self._waiting[_queue_of(assignment)].add(run)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._connection.run)
            while True:
                for queue in {*self._waiting, *self._wait_reasons}:
                    await self._resume_waiting(queue)
                await self._end_abandoned()
                await anyio.sleep(_CHECK_INTERVAL)

    async def _check_queue(self, queue: str) -> str | None:
        if wait_reason := await self._connection.wait_reason(queue):
            self._wait_reasons[queue] = wait_reason
        else:
            self._wait_reasons.pop(queue, None)
        return wait_reason

    async def _resume_waiting(self, queue: str) -> None:
        wait_reason = await self._check_queue(queue)
        waiting = self._waiting[queue]
        for run in heapq.nsmallest(_RESUME_BATCH_SIZE, waiting, key=attrgetter("number")):
            if wait_reason is None:
                waiting.remove(run)
                self._runs.end_postponement(run, clock.now())
            elif run.message != wait_reason:
                self._runs.set_message(run, wait_reason)
        if not waiting:
            del self._waiting[queue]
            self._wait_reasons.pop(queue, None)

    async def _end_abandoned(self) -> None:
        abandoned = self._assignments.abandoned
        if not abandoned or await self._connection.wait_reason(ANY_QUEUE):
            return
        for workflow in list(abandoned):
            try:
                handle = self._connection.client.get_workflow_handle(workflow)
                await handle.terminate(reason="its run has ended", rpc_timeout=RPC_TIMEOUT)
            except RPCError as error:
                if error.status is not RPCStatusCode.NOT_FOUND:
                    return
            abandoned.remove(workflow)

    def _forget_if_ended(self, run: Run, is_new: bool) -> None:
        if is_new and run.status not in OPEN:
            self._stop_waiting(run)
            self._assignments.forget(run)

    def _stop_waiting(self, run: Run) -> None:
        for waiting in self._waiting.values():
            waiting.discard(run)


def _queue_of(assignment: Assignment) -> str:
    """A run that is dispatched already needs only the server, and no free worker."""
    return ANY_QUEUE if assignment.is_dispatched else assignment.queue
