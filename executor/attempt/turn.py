"""One turn of an agent, for a goal or a prompt: its time limit, its budget, and how it stops and goes on."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import anyio

from executor.actions.session import stored_name
from executor.agents.base import (
    BACKENDS,
    AgentAnswer,
    AgentTask,
    ApprovalNeeded,
    Backend,
    ConversationFailed,
    SavedConversation,
)
from executor.attempt.agent_access import with_access
from executor.attempt.agent_host import AgentHost
from executor.attempt.checkpoints import Pause
from executor.attempt.event_file import event_file
from executor.attempt.preflight import Preflight
from executor.attempt.prompts import date_sentence, goal_prompt, repair_prompt, reply_prompt, requirements
from executor.attempt.request_context import RequestContext
from executor.attempt.state import AttemptState
from executor.errors import Halt, cause_of
from executor.host import RUN_SESSION_PREFIX, Conversation
from executor.outcome import Ending, Result
from executor.output.answer import SplitAnswer, WrongResult, correction_request, split_answer
from executor.output.shape import Shape
from executor.reply import Reply, RunConversation
from executor.spend import BudgetSpent
from executor.transcript import EntryKind, TranscriptEntry
from reactor_core import clock
from reactor_core.clock import format_duration
from reactor_core.errors import Dangerous, Failure, Transient
from reactor_core.event import Json
from reactor_core.timeouts import Timeout
from reactor_core.trace import StepKind

_MAX_CORRECTIONS = 2


@dataclass(slots=True)
class AgentTurn:
    """Builds the task for a back end, runs it, and judges its answer."""

    state: AttemptState
    context: RequestContext
    position: str
    digest: str
    output: Shape | None = None
    repairs: int = 0
    corrections: int = 0
    has_worked: bool = True
    """False while the saved conversation holds nothing but its prompt."""

    async def run(self, text: str, session: str | None = None) -> Result:
        """`text` is a goal's template, or a prompt that is rendered already."""
        state, is_goal = self.state, self.position == "goal"
        if not is_goal and (problems := await Preflight(state.compiled, state.models).agent_problems()):
            raise Halt(Ending.PREFLIGHT, "; ".join(problems))
        plan = state.request.plan
        if session := plan.work.session if is_goal else session:
            owner, environment = [plan.folder_name, plan.session], state.compiled.services.environment
            session = stored_name(session, self.context.scope, owner, environment)
        await self._begin()
        if self._reply:
            opening = reply_prompt(self._reply.text, state.workspace.earlier_change, self.context)
        else:
            opening = goal_prompt(text, self.context, state.setup_steps) if is_goal else text
        prompt = "\n\n".join([opening, *requirements(self.context, self.output, checked=self._is_checked)])
        if session is None:
            return await self._run(prompt)
        async with state.host.conversation(session) as conversation:
            result = await self._run(prompt, session, conversation)
            # The history goes to disk with this checkpoint, before the session's next turn can build on it.
            await state.progress.save()
        return result

    @property
    def _reply(self) -> Reply | None:
        reply = self.state.request.reply
        return reply if reply and reply.turn.position == self.position else None

    @property
    def _is_checked(self) -> bool:
        """Whether the turn ends the work, so that the checks come next."""
        return self.position in ("goal", f"actions.{len(self.state.request.plan.work.actions) - 1}")

    async def _begin(self) -> None:
        """Drops a saved conversation unless it was about this very goal or prompt."""
        progress, request = self.state.progress, self.state.request
        if pause := progress.pause:
            can_go_on = request.conversation if pause.saved else request.approved
            if not can_go_on or (pause.position, pause.digest) != (self.position, self.digest):
                progress.pause = None
        await self.state.workspace.begin_step(self.position, agent=True)

    async def _run(self, prompt: str, session: str | None = None, held: Conversation | None = None) -> Result:
        state, compiled = self.state, self.state.compiled
        options, redact = compiled.plan.work.agent, compiled.services.environment.redact
        env, sandbox = self.context.agent_env(), state.workspace.agent_sandbox()
        resume, saved = await self._earlier_state()
        reply, request = self._reply, state.request
        # An external agent may have lost the session, so it always gets the earlier turn to fall back on.
        is_in_session = (
            self._backend.writes_transcript and reply and reply.turn.answered and held and held.history
        )
        if not saved:
            self._note(turn=self.position)
        if held is None and not self._backend.writes_transcript:
            first_run = reply.keys[-1] if reply else request.key or request.run_id
            session = f"{RUN_SESSION_PREFIX}{first_run} {self.position}"
            held = RunConversation(options.backend, reply and reply.turn.agent_session, self._note)
        # It is paused while the agent waits for its checks, its owner, or a model that refuses.
        timeout = Timeout(options.timeout)

        async def sleep(seconds: float) -> None:
            with timeout.paused():
                await anyio.sleep(seconds)

        try:
            await state.workspace.hold_copy()
            async with event_file(self.context) as event:
                task = AgentTask(
                    prompt=prompt,
                    options=options,
                    workspace=state.workspace.path,
                    sandbox=sandbox and replace(sandbox, read=(*sandbox.read, event.parent)),
                    env=env | {"REACTOR_EVENT": str(event)},
                    services=compiled.services,
                    models=state.models,
                    host=AgentHost(state, timeout),
                    review=self._reviewer(timeout),
                    save=self._save,
                    save_work=state.workspace.save_work,
                    sleep=sleep,
                    run_id=state.request.run_id,
                    today="" if self.position == "goal" else date_sentence(self.context, with_time=False),
                    session=session,
                    conversation=held,
                    resume=resume,
                    saved=saved,
                    wants_result=self.output is not None,
                    earlier=reply.turn if reply and not is_in_session else None,
                )
                answer = await self._ask(task, timeout)
        except BaseException as error:
            self._stop(cause_of(error))
            raise
        else:
            state.workspace.free_copy()
        finally:
            await self._end_step()
        if isinstance(answer, ApprovalNeeded):
            self._pause(answer.state)
            raise Halt(Ending.AWAITING_APPROVAL, asks=tuple(map(redact, answer.asks)))
        self._record(EntryKind.REPLY, answer.text)
        result = state.storable(self._result_of(answer))
        self._note(answer=result.summary)
        state.progress.pause = None
        state.progress.finish(self.position, self.digest, result)
        return result

    def _result_of(self, answer: AgentAnswer) -> Result:
        prose, given = self._split(answer)
        if given is not None:
            tracer = self.state.tracer
            tracer.step(StepKind.CHECK, "the result fits `output`", True, tracer.details({"output": given}))
        summary = prose or ("Nothing to report." if answer.quiet else "")
        return Result(given if self.output else prose, summary, summary, answer.quiet, agent_output=given)

    def _split(self, answer: AgentAnswer) -> SplitAnswer:
        """An agent that has nothing to report needs no result."""
        try:
            if self.output:
                return split_answer(answer.text, self.output, self.state.compiled.services.environment)
        except WrongResult:
            if not answer.quiet:
                raise
        return SplitAnswer(answer.text, None)

    async def _end_step(self) -> None:
        try:
            await self.state.workspace.end_step()
        except Failure:  # What the agent wrote is lost, so it must not go on as if that were there.
            self.state.progress.pause = None
            raise

    async def _earlier_state(self) -> tuple[Json, SavedConversation | None]:
        """The state whose calls the owner has approved, and the conversation that was saved."""
        progress, request = self.state.progress, self.state.request
        pause, saved = progress.pause, None
        if pause and pause.saved:
            saved = SavedConversation(
                entries=request.conversation,
                state=pause.state,
                same_attempt=request.approved or pause.attempt == request.attempt,
                same_copy=not self.state.workspace.is_new_copy,
            )
        else:
            # An approval is good once: after a crash from here on, the calls are not made again unasked.
            progress.pause = None
        if (pause and not saved) or progress.unsaved:
            await progress.save()
        if pause is None:
            return None, None
        self.repairs = pause.repairs if saved is None or saved.same_attempt else 0
        self.state.asked_model = True
        return (pause.state if request.approved and pause.waits else None), saved

    async def _save(self, agent_state: Json, has_worked: bool) -> None:
        self.has_worked = has_worked
        self._pause(agent_state, waits=False)
        await self.state.progress.save()

    def _pause(self, agent_state: Json, *, waits: bool = True) -> None:
        self.state.progress.pause = Pause(
            self.position,
            self.digest,
            self.state.compiled.services.environment.redact(agent_state),
            self.repairs,
            waits=waits,
            saved=self._backend.writes_transcript,
            attempt=self.state.request.attempt,
        )

    def _stop(self, cause: BaseException) -> None:
        """Decides what a later attempt keeps."""
        state, is_cancelled = self.state, not isinstance(cause, Exception)
        if is_cancelled and state.host.is_restarting and state.progress.pause:
            return
        # A prompt alone is better written anew, with the date and the output of `setup` as they then are.
        if isinstance(cause, ConversationFailed) or not self.has_worked:
            state.progress.pause = None
        if is_cancelled:
            state.workspace.free_copy()
        elif not isinstance(cause, Transient) or state.request.last_attempt or not state.progress.pause:
            # The owner's fix may be in the folder or in `setup`, so a retry then copies again.
            state.workspace.free_copy(outdated=not isinstance(cause, Transient | Halt))

    @property
    def _backend(self) -> type[Backend]:
        return BACKENDS[self.state.request.plan.work.agent.backend]

    def _record(self, kind: EntryKind, text: str) -> None:
        if not self._backend.writes_transcript:
            self.state.tracer.record(TranscriptEntry(time=clock.now(), kind=kind, text=text))

    def _note(self, **facts: Json) -> None:
        """Marks the turn in the transcript, where a reply will look for it."""
        self.state.tracer.record(TranscriptEntry(time=clock.now(), kind=EntryKind.STATE, data=facts))

    async def _ask(self, task: AgentTask, timeout: Timeout) -> AgentAnswer | ApprovalNeeded:
        try:
            async with with_access(task, self.state) as task, timeout:
                self._record(EntryKind.PROMPT, task.prompt)
                return await self._backend().run(task)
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
        async def review(answer: AgentAnswer) -> str | None:
            feedback = self._correction(answer) or await self._repair(timeout)
            if feedback:
                self._record(EntryKind.REPLY, answer.text)
                self._record(EntryKind.PROMPT, feedback)
            return feedback

        return review

    def _correction(self, answer: AgentAnswer) -> str | None:
        """What to tell an agent whose result does not fit `output`."""
        if self.output is None:
            return None
        try:
            self._split(answer)
        except WrongResult as wrong:
            self.state.tracer.step(StepKind.CHECK, f"the answer does not fit `output`: {wrong}", False, {})
            self.corrections += 1
            if self.corrections <= _MAX_CORRECTIONS:
                return correction_request(wrong, self.output)
            self._record(EntryKind.REPLY, answer.text)
            raise ConversationFailed(
                f"the agent's answer did not fit `output` {self.corrections} times in a row: {wrong}. "
                "Make the shape simpler, say what its fields mean, or use a stronger model"
            ) from None
        self.corrections = 0
        return None

    async def _repair(self, timeout: Timeout) -> str | None:
        """What to tell an agent whose work fails the checks."""
        state = self.state
        if (
            not (state.failed_checks and self._is_checked)
            or self.repairs >= state.request.plan.work.agent.repair
        ):
            return None
        with timeout.paused():
            failed = await state.failed_checks()
        if not failed:
            return None
        self.repairs += 1
        state.progress.begin(self.position)
        await state.workspace.begin_step(self.position, agent=True)
        await state.workspace.hold_copy()
        return repair_prompt(failed, self.context)
