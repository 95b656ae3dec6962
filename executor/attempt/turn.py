"""One turn of an agent, for a goal or a prompt: its time limit, its budget, and stops for approval."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from executor.agents.base import BACKENDS, AgentAnswer, AgentTask, ApprovalNeeded
from executor.attempt.checkpoints import Pause
from executor.attempt.preflight import Preflight
from executor.attempt.prompts import goal_prompt, repair_prompt
from executor.attempt.request_context import RequestContext
from executor.attempt.state import AttemptState
from executor.checks.base import Finding
from executor.errors import Halt, cause_of
from executor.host import Conversation
from executor.outcome import Checkpoint, Ending, Result
from executor.spend import BudgetSpent, Price, Reservation, Usage
from reactor_core.clock import format_duration
from reactor_core.errors import Dangerous, Transient
from reactor_core.event import Json
from reactor_core.timeouts import Timeout
from reactor_core.trace import Step


class _AgentHost:
    """The host as a back end sees it. A third party's back end cannot put a secret in the trace."""

    def __init__(self, state: AttemptState, timeout: Timeout) -> None:
        self._state = state
        self._host = state.host
        self._timeout = timeout

    def step(self, step: Step) -> None:
        tracer = self._state.tracer
        self._host.step(step._replace(text=tracer.line(step.text), data=tracer.details(step.data)))

    async def reserve(self, input_bound: int, max_output: int, price: Price | None) -> Reservation:
        reservation = await self._host.reserve(input_bound, max_output, price)
        self._state.asked_model = True
        return reservation

    async def ask(self, call: dict[str, Json]) -> None:
        self._state.workspace.give_up_turn()
        with self._timeout.paused():
            await self._host.ask(self._state.compiled.services.environment.redact(call))

    def settle(self, reservation: Reservation, usage: Usage | None) -> None:
        self._host.settle(reservation, usage)

    def verifying(self) -> None:
        self._host.verifying()

    async def save(self, checkpoint: Checkpoint) -> None:
        await self._host.save(checkpoint)

    def conversation(self, session: str) -> AbstractAsyncContextManager[Conversation]:
        return self._host.conversation(session)

    async def hand_over(self, session: str, key: str, work: dict[str, Json]) -> str | None:
        return await self._host.hand_over(session, key, work)


@dataclass(slots=True)
class AgentTurn:
    """One turn of an agent, for a goal or a prompt."""

    state: AttemptState
    context: RequestContext
    position: str
    digest: str
    failed_checks: Callable[[], Awaitable[Sequence[Finding]]] | None = None
    """Runs the checks, so that the agent can repair what fails."""
    repairs: int = 0

    async def run_goal(self, goal: str) -> Result:
        await self.state.workspace.begin_step(self.position, agent=True)
        return await self._run(goal_prompt(goal, self.context, self.state.setup_steps))

    async def run_prompt(self, prompt: str, session: str | None) -> Result:
        state = self.state
        if problems := await Preflight(state.compiled, state.models).agent_problems():
            raise Halt(Ending.PREFLIGHT, "; ".join(problems))
        await state.workspace.begin_step(self.position, agent=True)
        if session is None:
            return await self._run(prompt)
        async with state.host.conversation(session) as conversation:
            result = await self._run(prompt, session, conversation)
            # The history goes to disk with this checkpoint, before the session's next turn can build on it.
            await state.progress.save()
        return result

    async def _run(self, prompt: str, session: str | None = None, held: Conversation | None = None) -> Result:
        state, compiled = self.state, self.state.compiled
        options = compiled.plan.work.agent
        env = self.context.agent_env()
        resume = await self._approved_state()
        timeout = Timeout(options.timeout)  # It is paused while the agent waits for its checks or its owner.
        task = AgentTask(
            prompt=prompt,
            options=options,
            workspace=state.workspace.path,
            sandbox=state.workspace.agent_sandbox(),
            env=env,
            services=compiled.services,
            models=state.models,
            host=_AgentHost(state, timeout),
            review=self._reviewer(timeout),
            session=session,
            conversation=held,
            resume=resume,
        )
        try:
            answer = await self._ask(task, timeout)
        finally:
            await state.workspace.end_step()
        if isinstance(answer, ApprovalNeeded):
            redact = compiled.services.environment.redact
            state.progress.pause = Pause(self.position, self.digest, redact(answer.state), self.repairs)
            raise Halt(Ending.AWAITING_APPROVAL, asks=tuple(map(redact, answer.asks)))
        summary = answer.text or ("Nothing to report." if answer.quiet else "")
        result = state.storable(Result(answer.text, summary, summary, answer.quiet))
        state.progress.finish(self.position, self.digest, result)
        return result

    async def _approved_state(self) -> Json:
        """The saved conversation to go on with. Without an approval of this very work, it starts afresh."""
        progress = self.state.progress
        pause, progress.pause = progress.pause, None
        if pause or progress.unsaved:
            # An approval is good once: after a crash from here on, the calls are not made again unasked.
            await progress.save()
        if not (pause and self.state.request.approved):
            return None
        if (pause.position, pause.digest) != (self.position, self.digest):
            return None
        self.repairs = pause.repairs
        self.state.asked_model = True
        return pause.state

    async def _ask(self, task: AgentTask, timeout: Timeout) -> AgentAnswer | ApprovalNeeded:
        try:
            async with timeout:
                return await BACKENDS[task.options.backend]().run(task)
        except Exception as error:
            cause = cause_of(error)
            if isinstance(cause, BudgetSpent):
                if cause.per_run and self.state.asked_model:
                    raise Dangerous(str(cause)) from error
                raise Halt(Ending.BUDGET, str(cause)) from error
            if timeout.expired():
                limit = format_duration(task.options.timeout)
                raise Transient(
                    f"the agent had not finished after agent.timeout ({limit}); raise it, or narrow the goal"
                ) from error
            raise

    def _reviewer(self, timeout: Timeout) -> Callable[[AgentAnswer], Awaitable[str | None]]:
        async def review(_answer: AgentAnswer) -> str | None:
            if self.failed_checks is None or self.repairs >= self.state.request.plan.work.agent.repair:
                return None
            with timeout.paused():
                failed = await self.failed_checks()
            if not failed:
                return None
            self.repairs += 1
            await self.state.workspace.begin_step(self.position, agent=True)
            return repair_prompt(failed, self.context)

        return review
