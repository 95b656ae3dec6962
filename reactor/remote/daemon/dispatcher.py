"""Takes runs to workers. While there is no server or no free worker, they wait here and hold nothing."""

import heapq
import time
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
from reactor.remote.daemon.assignments import Assignment, Assignments, Phase
from reactor.remote.daemon.connection import ANY_QUEUE, Link
from reactor.remote.daemon.workflow_call import WorkflowCall
from reactor.remote.temporal import CALL_TIME
from reactor.settings import Settings
from reactor.store.records import OPEN
from reactor.store.state import Namespace, StateStore
from reactor_core.services import Services

_LOOK_EVERY = 1.0
_WOKEN_AT_ONCE = 32


class RemoteDispatcher:
    def __init__(
        self, runs: RunManager, state_store: StateStore, services: Services, settings: Settings
    ) -> None:
        self._runs = runs
        self._services = services
        self._models = settings.models
        self._link = Link(settings, state_store.state_map(Namespace.DAEMON)["id"])
        self._errands = Assignments(state_store)
        self._lines: defaultdict[str, set[Run]] = defaultdict(set)
        self._obstacles: dict[str, str] = {}
        runs.observers.append(self._forget_if_ended)

    def accept(self, run: Run, queue: str | None) -> bool:
        self._leave_line(run)
        errand = self._errands.of(run)
        if errand and errand.out:
            return True
        if queue is None:
            self._errands.forget(run)
            return False
        trips = errand.trips if errand and errand.attempt == run.attempts else 0
        self._errands.keep(run, Assignment(queue.strip() or "default", run.attempts, trips))
        return True

    def carries(self, run: Run) -> bool:
        errand = self._errands.of(run)
        return errand is not None and errand.leg is not Phase.BACK

    async def execute(self, request: RunRequest, host: AttemptHost) -> Outcome:
        errand = self._errands.of(host.run)
        assert errand is not None
        try:
            line = _line_of(errand)
            if obstacle := self._obstacles.get(line) or await self._look(line):
                raise Postponed(obstacle)
            trip = WorkflowCall(request, host, errand, self._errands, self._link)
            if not errand.out:
                await trip.prepare(self._runs.ledger, self._models)
            elif errand.reservation:
                host.hold(errand.reservation)
            try:
                return await trip.make(self._services)
            except RPCError as error:
                raise Postponed(self._link.lost(error)) from None
        except Postponed:
            if not errand.out:
                errand.leg = Phase.WAITING
                self._errands.keep(host.run, errand)
            self._lines[_line_of(errand)].add(host.run)
            raise

    async def run(self) -> None:
        """Call it once the stored runs are restored."""
        for run in self._runs.open.values():
            if (
                run.stage is Stage.POSTPONED
                and (errand := self._errands.of(run))
                and errand.leg is not Phase.BACK
            ):
                self._lines[_line_of(errand)].add(run)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._link.run)
            while True:
                for line in {*self._lines, *self._obstacles}:
                    await self._serve_line(line)
                await self._end_abandoned()
                await anyio.sleep(_LOOK_EVERY)

    async def _look(self, line: str) -> str | None:
        if obstacle := await self._link.obstacle(line):
            self._obstacles[line] = obstacle
        else:
            self._obstacles.pop(line, None)
        return obstacle

    async def _serve_line(self, line: str) -> None:
        obstacle = await self._look(line)
        waiting = self._lines[line]
        for run in heapq.nsmallest(_WOKEN_AT_ONCE, waiting, key=attrgetter("number")):
            if obstacle is None:
                waiting.remove(run)
                self._runs.end_postponement(run, time.time())
            elif run.message != obstacle:
                self._runs.set_message(run, obstacle)
        if not waiting:
            del self._lines[line]
            self._obstacles.pop(line, None)

    async def _end_abandoned(self) -> None:
        abandoned = self._errands.abandoned
        if not abandoned or await self._link.obstacle(ANY_QUEUE):
            return
        for workflow in list(abandoned):
            try:
                handle = self._link.client.get_workflow_handle(workflow)
                await handle.terminate(reason="its run has ended", rpc_timeout=CALL_TIME)
            except RPCError as error:
                if error.status is not RPCStatusCode.NOT_FOUND:
                    return
            abandoned.remove(workflow)

    def _forget_if_ended(self, run: Run, is_new: bool) -> None:
        if is_new and run.status not in OPEN:
            self._leave_line(run)
            self._errands.forget(run)

    def _leave_line(self, run: Run) -> None:
        for waiting in self._lines.values():
            waiting.discard(run)


def _line_of(errand: Assignment) -> str:
    return ANY_QUEUE if errand.out else errand.queue
