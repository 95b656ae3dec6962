"""One attempt at a run: preflight, the work, its checks, and what follows them."""

import time
from collections.abc import Awaitable, Callable, Container
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, cast

import anyio
import structlog
from anyio.to_thread import run_sync

from executor.agents.base import BACKENDS
from executor.agents.options import ModelDefaults
from executor.attempt.checkpoints import FailureContext
from executor.attempt.inline import InlineHost
from executor.attempt.preflight import Preflight
from executor.attempt.preview import preview
from executor.attempt.state import AttemptState
from executor.attempt.steps import StepContext, run_actions, step_of
from executor.attempt.turn import AgentTurn
from executor.attempt.verification import Verification
from executor.errors import CRASHES, ActionFailed, Halt, WorkMustBeRedone, failure_of
from executor.host import Host
from executor.outcome import Checkpoint, Ending, FailureInfo, Outcome, Result
from executor.spec.compiled_plan import CompiledPlan, goal_digest
from executor.spec.request import Plan, RunRequest
from executor.workspace.base import SESSION_FOLDERS, AttemptSteps, Workspace
from reactor_core.errors import FailureClass, Repairable, StorageError
from reactor_core.event import Json
from reactor_core.services import Services
from reactor_core.trace import StepKind

if TYPE_CHECKING:
    from executor.attempt.kept_changes import KeptChanges
    from executor.workspace.pool import WorkspacePool

log = structlog.get_logger()

_MAX_COMPILED_PLANS = 20_000
_PRUNE_INTERVAL = 10.0
_PRUNE_AGE_INTERVAL = 3600.0


class Executor:
    """Runs attempts. It also says what a plan needs and would do, without running it."""

    def __init__(self, services: Services, models: ModelDefaults) -> None:
        self.limits = services.limits
        self._services = services
        self._models = models
        self._compiled_plans: dict[str, CompiledPlan] = {}

    async def execute(self, request: RunRequest, host: Host) -> Outcome:
        """Raises nothing but cancellation. Whether to try again is the caller's decision."""
        state = AttemptState(request, self._compile(request.plan), self._models, host)
        if state.compiled.has_own_workspace:
            state.workspace = self._own_workspace(state)
        try:
            outcome = await _Attempt(state).run()
            changes = state.run["changes"]
            return (
                replace(outcome, changes=tuple(self._services.environment.redact(changes)))
                if changes
                else outcome
            )
        except Halt as halt:
            message = state.tracer.message(str(halt))
            progress = state.progress
            checkpoint = progress.checkpoint() if halt.continues else progress.for_manual_retry()
            summary, output = state.run["summary"], state.run["output"]
            return Outcome(halt.ending, checkpoint, summary, message, asks=halt.asks, output=output)
        finally:
            await state.workspace.tear_down()

    def execute_inline(self, request: RunRequest, host: InlineHost) -> Outcome | None:
        """Does work for which `can_run_inline` holds, at once. None means that it needs `execute`."""
        state = AttemptState(request, self._compile(request.plan), self._models, cast(Host, host))
        state.when_stored = host.when_stored
        work = _Attempt(state).run_inline()
        try:
            work.send(None)
        except StopIteration:
            return Outcome(Ending.SUCCEEDED, request.checkpoint, state.run["summary"])
        except CRASHES:  # `execute` will meet it again, after its preflight, and report it.
            return None
        work.close()
        return None

    async def preflight(self, plan: Plan, *, network: bool = True) -> list[str]:
        """All that stands in the way of any part of the plan. Without `network`, no connection is tried."""
        compiled = self._compile(plan)
        try:
            preflight = Preflight(compiled, self._models)
            problems = await preflight.problems(compiled.all_needs(), requires=True, network=network)
        except CRASHES as error:
            problems = [failure_of(error).message]
        return list(self._services.environment.redact(problems))

    def lacks_price(self, plan: Plan) -> bool:
        """Whether a cost budget would refuse each request of its agent. Call it after a clean preflight."""
        if not self._compile(plan).all_needs().agent:
            return False
        backend = BACKENDS[plan.work.agent.backend]()
        return backend.meters_spend and backend.price_bound(plan.work.agent, self._models) is None

    def starts_agent(self, plan: Plan) -> bool:
        return self._compile(plan).starts_agent

    def preview(self, request: RunRequest) -> list[dict[str, Json]]:
        return preview(request, self._compile(request.plan))

    @cached_property
    def workspaces(self) -> "WorkspacePool":
        """It is imported on first use, since a daemon without agents never needs it."""
        from executor.workspace.pool import WorkspacePool

        return WorkspacePool(self._services)

    async def recover(self) -> None:
        """Call it at the start, before any attempt: an earlier process may have died during an apply."""
        if self._stored_state():
            await run_sync(self.workspaces.recover)

    async def prune_forever(
        self, keep: Callable[[str], bool], find_last: Callable[[], Awaitable[Container[str]]] | None = None
    ) -> None:
        """Keeps stored changes and copies within their limits.

        `keep` tells the keys of unfinished runs. `find_last` gives those of the runs that wait for a retry.
        """
        pruned, last_time = None, 0.0
        while True:
            state, now = self._stored_state(), time.monotonic()
            if state and (state != pruned or now - last_time > _PRUNE_AGE_INTERVAL):
                pruned, last_time = state, now
                try:
                    last = await find_last() if find_last else ()
                    for key in await run_sync(self.workspaces.prune, keep, last):
                        log.warning("change.pruned", key=key, hint="raise limits.changes_size to keep more")
                except (OSError, ValueError, StorageError) as error:
                    log.warning("change.prune_failed", error=str(error))
            await anyio.sleep(min(_PRUNE_INTERVAL, self._services.limits.history_time))

    async def kept_changes(self, key: str) -> "KeptChanges":
        """The stored changes of the run whose requests have this `key`."""
        from executor.attempt.kept_changes import KeptChanges

        pool = self.workspaces
        return KeptChanges(await run_sync(pool.store.of_run, key), pool, self._services, self._compile)

    def _stored_state(self) -> list[int]:
        """Changes whenever a run's changes are stored. It is empty in a home where no agent has worked."""
        home = self._services.home
        folders = (home / "changes", home / "copies", *home.glob(SESSION_FOLDERS))
        return [folder.stat().st_mtime_ns for folder in folders if folder.exists()]

    def _own_workspace(self, state: AttemptState) -> Workspace:
        from executor.attempt.agent_workspace import AgentWorkspace, AttemptParts
        from executor.attempt.copied_workspace import CopiedWorkspace

        parts = AttemptParts(
            request=state.request,
            compiled=state.compiled,
            progress=state.progress,
            tracer=state.tracer,
            scope=state.scope,
            pool=self.workspaces,
        )
        return AgentWorkspace(parts) if state.request.plan.work.in_place else CopiedWorkspace(parts)

    def _compile(self, plan: Plan) -> CompiledPlan:
        compiled = self._compiled_plans.get(plan.rule)
        if compiled is None or compiled.plan is not plan:
            if len(self._compiled_plans) >= _MAX_COMPILED_PLANS:  # removed rules are never reported here
                self._compiled_plans.clear()
            compiled = self._compiled_plans[plan.rule] = CompiledPlan(plan, self._services)
        return compiled


class _Attempt:
    """The steps of an attempt, in their order."""

    __slots__ = ("_progress", "_request", "_state", "_verification", "_work")

    def __init__(self, state: AttemptState) -> None:
        self._state = state
        self._progress = state.progress
        self._request = state.request
        self._work = state.request.plan.work
        self._verification = Verification(state) if self._work.verify else None

    async def run(self) -> Outcome:
        state, progress = self._state, self._progress
        if progress.problem is not None:
            return await self._resume_failure(progress.problem)
        try:
            await self._preflight()
            await state.workspace.set_up(self._steps)
            if self._request.clearing:
                await run_actions(state, self._work.on_clear, "on_clear", state.scope)
            else:
                await self._do_work()
        except Halt:
            raise
        except CRASHES as error:
            return await self._fail(failure_of(error), failed_check=isinstance(error, WorkMustBeRedone))
        summary, output = state.run["summary"], state.run["output"]
        return Outcome(Ending.SUCCEEDED, progress.after_success(), summary, quiet=state.quiet, output=output)

    async def run_inline(self) -> None:
        if self._work.workspace:  # All else that preflight would find makes an action fail.
            await self._preflight()
        await run_actions(self._state, self._work.actions, "actions", self._state.scope)

    async def _preflight(self) -> None:
        state, compiled = self._state, self._state.compiled
        clearing = self._request.clearing
        needs = compiled.needs_to_clear if clearing else compiled.needs_to_run
        requires = not clearing and bool(self._work.requires.model_fields_set)
        if not (needs.workspace or needs.env or needs.vars or requires):
            return
        # Work that has begun may have used up the files that it required.
        files = not self._progress.has_work
        if problems := await Preflight(compiled, state.models).problems(
            needs, requires=requires, files=files
        ):
            for problem in problems:
                state.tracer.step(StepKind.PREFLIGHT, problem, False, {})
            raise Halt(Ending.PREFLIGHT, "; ".join(problems))
        if needs.sandbox or requires:
            state.tracer.step(StepKind.PREFLIGHT, "all that the work needs is in place", True, {})

    async def _do_work(self) -> None:
        state, work, verification = self._state, self._work, self._verification
        if (reply := self._request.reply) and not self._request.plan.takes_turn_at(reply.turn.position):
            raise Repairable(f"the rule no longer has an agent at {reply.turn.position} to take the reply")
        if verification:
            await verification.prepare()
            state.failed_checks = verification.failures
        if work.goal is None:
            await run_actions(state, work.actions, "actions", state.scope)
        else:
            await self._run_goal(work.goal)
        if verification:
            await verification.require()
        await state.workspace.deliver_work(verification.passed_texts if verification else [])
        if verification:
            await verification.require_outside()
        if work.on_success:
            state.run["status"] = "succeeded"
            await run_actions(state, work.on_success, "on_success", state.scope)

    @property
    def _steps(self) -> AttemptSteps:
        return AttemptSteps(self._run_setup, self._verify_again)

    async def _run_setup(self) -> None:
        """Its actions read each other's outputs as `steps`, and leave the run's own `steps` alone."""
        state = self._state
        state.setup_steps.clear()
        await run_actions(state, self._work.setup, "setup", {**state.scope, "steps": state.setup_steps})

    async def _verify_again(self) -> None:
        if self._verification:
            await self._verification.require(again=True)

    async def _run_goal(self, goal: str) -> None:
        state, digest = self._state, goal_digest(goal, self._work.output)
        result = self._progress.result_at("goal", digest)
        if result is None:
            self._progress.begin("goal")
            turn = AgentTurn(state, StepContext(state, "goal"), "goal", digest, self._work.output)
            result = await turn.run(goal)
        state.update_summary(result, "goal")

    async def _fail(self, found: FailureInfo, *, failed_check: bool) -> Outcome:
        state, request = self._state, self._request
        problem = replace(found, message=state.tracer.message(found.message))
        failure_context = FailureContext(
            f"{request.run_id}-{request.attempt}", state.run["summary"], failed_check, state.run["output"]
        )
        final = request.last_attempt or problem.failure is not FailureClass.TRANSIENT
        if not final:
            return self._failed(problem, self._progress.checkpoint())
        return await self._fail_finally(problem, failure_context)

    async def _resume_failure(self, problem: FailureInfo) -> Outcome:
        state = self._state
        for place, actions in (("actions", self._work.actions), ("on_success", self._work.on_success)):
            for index, action in enumerate(actions):
                if result := self._progress.result_at(f"{place}.{index}", state.compiled.digest(action)):
                    state.steps.append(step_of(result))
                elif action.when:
                    state.steps.append(step_of(Result()))
        failure_context = self._progress.failure_context or FailureContext(
            self._request.run_id, "", failed_check=False
        )
        state.run.update(summary=failure_context.summary, output=failure_context.output)
        return await self._fail_finally(problem, failure_context)

    async def _fail_finally(self, problem: FailureInfo, failure_context: FailureContext) -> Outcome:
        progress = self._progress
        if self._work.on_failure and not self._request.clearing:
            progress.fail(problem, failure_context)
            await self._run_on_failure(problem, failure_context)
        return self._failed(
            problem, progress.next_round() if failure_context.failed_check else progress.for_manual_retry()
        )

    async def _run_on_failure(self, problem: FailureInfo, failure_context: FailureContext) -> None:
        """Whatever goes wrong here is traced, and the run still reports its first failure."""
        state = self._state
        state.key, state.quiet = failure_context.key, False
        state.run.update(status="failed", error=problem.message, failure=problem.failure.value)
        try:
            await self._progress.save()
            await state.workspace.set_up(self._steps)
            with suppress(ActionFailed):
                await run_actions(state, self._work.on_failure, "on_failure", state.scope)
        except CRASHES as error:
            if isinstance(error, Halt) and error.continues:
                raise
            state.tracer.step(StepKind.ACTION, f"on_failure: {failure_of(error).message}", False, {})

    def _failed(self, problem: FailureInfo, checkpoint: Checkpoint) -> Outcome:
        summary, wait = self._state.run["summary"], problem.retry_after
        return Outcome(
            Ending.FAILED,
            checkpoint,
            summary,
            problem.message,
            problem.failure,
            retry_after=wait,
            output=self._state.run["output"],
        )
