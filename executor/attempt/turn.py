"""One turn of an agent, for a goal or a prompt: its time limit, its budget, and parking."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass

from executor.actions.base import Result
from executor.agents.base import BACKENDS, Answer, Parked, Task
from executor.attempt.checkpoints import Pause
from executor.attempt.preflight import Preflight
from executor.attempt.prompts import goal_prompt, repair_prompt
from executor.attempt.state import AttemptState
from executor.attempt.verification import Verification, failures
from executor.context import Context
from executor.errors import Halt, cause_of
from executor.host import Conversation
from executor.outcome import Checkpoint, Ending
from executor.spec.compiled_plan import digest_of
from executor.spend import BudgetSpent, Price, Reservation, Usage
from reactor_core.clock import format_duration
from reactor_core.errors import Dangerous, Transient
from reactor_core.event import Json
from reactor_core.trace import Step


class _Stopwatch:
    """`agent.timeout`. It stands still while the agent waits for its checks or its owner."""

    def __init__(self, seconds: float) -> None:
        self.timeout = asyncio.timeout(seconds)
        self._waits = 0
        self._left = seconds

    @contextmanager
    def stopped(self) -> Iterator[None]:
        clock = asyncio.get_running_loop().time
        if (deadline := self.timeout.when()) is not None and not self.timeout.expired():
            self._left = deadline - clock()
            self.timeout.reschedule(None)
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            if not self._waits and not self.timeout.expired():
                self.timeout.reschedule(clock() + self._left)


class _AgentHost:
    """The host as a back end sees it. A third party's back end cannot put a secret in the trace."""

    def __init__(self, performance: AttemptState, stopwatch: _Stopwatch) -> None:
        self._performance = performance
        self._host = performance.host
        self._stopwatch = stopwatch

    def step(self, step: Step) -> None:
        tracer = self._performance.tracer
        self._host.step(step._replace(text=tracer.line(step.text), data=tracer.details(step.data)))

    async def reserve(self, input_bound: int, max_output: int, price: Price | None) -> Reservation:
        reservation = await self._host.reserve(input_bound, max_output, price)
        self._performance.asked_model = True
        return reservation

    async def ask(self, call: dict[str, Json]) -> None:
        with self._stopwatch.stopped():
            await self._host.ask(self._performance.outline.services.environment.redact(call))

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
class _Turn:
    performance: AttemptState
    context: Context
    digest: str
    verification: Verification | None = None
    repairs: int = 0

    async def take(self, prompt: str, session: str | None = None, held: Conversation | None = None) -> Result:
        performance, outline = self.performance, self.performance.outline
        options = outline.plan.work.agent
        env = self.context.agent_env()
        resume = await self._approved_state()
        stopwatch = _Stopwatch(options.timeout)
        task = Task(
            prompt=prompt,
            options=options,
            workspace=outline.workspace,
            sandbox=outline.agent_sandbox(),
            env=env,
            services=outline.services,
            models=performance.models,
            host=_AgentHost(performance, stopwatch),
            review=self._reviewer(stopwatch),
            session=session,
            conversation=held,
            resume=resume,
        )
        answer = await self._ask(task, stopwatch)
        if isinstance(answer, Parked):
            redact = outline.services.environment.redact
            performance.progress.pause = Pause(
                self.context.position, self.digest, redact(answer.state), self.repairs
            )
            raise Halt(Ending.AWAITING_APPROVAL, asks=tuple(map(redact, answer.asks)))
        summary = answer.text or ("Nothing to report." if answer.quiet else "")
        result = performance.fit_to_keep(Result(answer.text, summary, summary, answer.quiet))
        performance.progress.finish(self.context.position, self.digest, result)
        return result

    async def _approved_state(self) -> Json:
        """The parked conversation to go on with. Without an approval of this very work, it starts afresh."""
        progress = self.performance.progress
        pause, progress.pause = progress.pause, None
        if pause or progress.unsaved:
            # An approval is good once: after a crash from here on, the calls are not made again unasked.
            await progress.save()
        if not (pause and self.performance.request.approved):
            return None
        if (pause.position, pause.digest) != (self.context.position, self.digest):
            return None
        self.repairs = pause.repairs
        self.performance.asked_model = True
        return pause.state

    async def _ask(self, task: Task, stopwatch: _Stopwatch) -> Answer | Parked:
        try:
            async with stopwatch.timeout:
                return await BACKENDS[task.options.backend]().run(task)
        except Exception as error:
            cause = cause_of(error)
            if isinstance(cause, BudgetSpent):
                if cause.per_run and self.performance.asked_model:
                    raise Dangerous(str(cause)) from error
                raise Halt(Ending.BUDGET, str(cause)) from error
            if stopwatch.timeout.expired():
                limit = format_duration(task.options.timeout)
                raise Transient(
                    f"the agent had not finished after agent.timeout ({limit}); raise it, or narrow the goal"
                ) from error
            raise

    def _reviewer(self, stopwatch: _Stopwatch) -> Callable[[Answer], Awaitable[str | None]]:
        async def review(_answer: Answer) -> str | None:
            if self.verification is None or self.repairs >= self.context.request.plan.work.agent.repair:
                return None
            with stopwatch.stopped():
                failed = failures(await self.verification.run())
            if not failed:
                return None
            self.repairs += 1
            self.verification.findings = None
            return repair_prompt(failed, self.context)

        return review


async def pursue(goal: str, performance: AttemptState, verification: Verification | None) -> None:
    digest = digest_of(goal)
    result = performance.progress.recall("goal", digest)
    if result is None:
        performance.progress.begin("goal")
        context = performance.context("goal")
        result = await _Turn(performance, context, digest, verification).take(goal_prompt(goal, context))
    performance.take(result, "goal")


async def converse(prompt: str, session: str | None, digest: str, context: Context) -> Result:
    performance = context.performance
    if problems := await Preflight(performance.outline, performance.models).of_agent():
        raise Halt(Ending.PREFLIGHT, "; ".join(problems))
    turn = _Turn(performance, context, digest)
    if session is None:
        return await turn.take(prompt)
    async with performance.host.conversation(session) as held:
        result = await turn.take(prompt, session, held)
        # The history goes to disk with this checkpoint, before the session's next turn can build on it.
        await performance.progress.save()
    return result
