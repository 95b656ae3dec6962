"""Keeps the chat's messages in step with the runs that await approval.

There is no queue: what is missing follows from the runs themselves, so no outage or crash can lose a message.
"""

import asyncio
from collections import defaultdict

import anyio

from reactor.alerts.chat import Chat
from reactor.alerts.notice import link
from reactor.chat.questions import LIMIT_WINDOW, Question, Questions
from reactor.engine.runs.run import Run
from reactor.messengers.base import Outgoing
from reactor.runtime import Runtime
from reactor.store.records import Status, run_id
from reactor.words import safe, sentence
from reactor_core import clock
from reactor_core.parsing.json_text import clip
from reactor_core.trace import StepKind

_AWAITING_APPROVAL = Status.AWAITING_APPROVAL  # Reading a member of an enum is slow.
_MAX_OUTCOME_LENGTH = 100
_OUTCOME_ROOM = 4 * _MAX_OUTCOME_LENGTH  # A character takes up to four bytes.
_HELD_POLL_INTERVAL = 60.0
_HELD_TEXT = (
    "They are not sent yet, since many messages have had no answer. Each answer makes room for the next.\n"
    "List them: reactor history --status awaiting-approval"
)


class ApprovalMessages:
    """Sends a message with buttons for each request, and puts the outcome into it when the request ends."""

    def __init__(self, runtime: Runtime, chat: Chat, questions: Questions) -> None:
        self._runtime, self._chat, self._questions = runtime, chat, questions
        self._held = chat.state_map("held")
        self._changed = asyncio.Event()
        self._unsent: defaultdict[str, dict[int, None]] = defaultdict(dict)
        """For each rule, the runs that may need a message, oldest first."""
        self._asking: dict[int, str] = {}
        """The runs that await approval, each with the name under which `_unsent` has it."""
        for run in runtime.runs.open.values():
            self._run_changed(run, True)
        runtime.runs.observers.append(self._run_changed)

    async def advance(self) -> None:
        """Sends or changes the messages that are due, or else waits until there may be some."""
        self._changed.clear()
        await self._runtime.journal.stored()
        closed = [await self._close_if_ended(each) for each in self._questions if each.body]
        asked = [await self._ask_next(rule) for rule in list(self._unsent)]
        if not any(closed + asked):
            with anyio.move_on_after(_HELD_POLL_INTERVAL if self._unsent else None):
                await self._changed.wait()

    async def outcome(self, question: Question) -> str | None:
        """How the request has ended, in the words of the trace. It is None while the request is open."""
        if question.outcome or question.is_asked_by(self._runtime.runs.open.get(question.run)):
            return question.outcome
        await self._runtime.journal.stored()
        outcome, answered = "withdrawn", False
        for step in (await self._runtime.reads.trace(question.run))[question.trace_length :]:
            if step["kind"] in (StepKind.APPROVAL, StepKind.RESULT):
                if step["ok"] is not None:
                    outcome, answered = step["text"], step["kind"] == StepKind.APPROVAL
                break
        outcome = safe(self._runtime.services.environment.redact(outcome))
        outcome = str(clip(outcome, _MAX_OUTCOME_LENGTH))
        self._questions.update(question, outcome=outcome, answered=answered)
        return outcome

    def _run_changed(self, run: Run, _is_new: bool) -> None:
        if run.status is _AWAITING_APPROVAL:
            self._unsent[self._asking.setdefault(run.number, run.rule)][run.number] = None
            self._changed.set()
        elif run.number in self._asking:
            self._unsent[self._asking.pop(run.number)].pop(run.number, None)
            self._changed.set()

    async def _close_if_ended(self, question: Question) -> bool:
        if (outcome := await self.outcome(question)) is None:
            return False
        if question.message:
            title = f"Reactor: {run_id(question.run)} of {question.rule} no longer waits"
            text = f"{sentence(outcome)}\n\nThis was the request:\n{question.body}"
            await self._chat.replace(question.message, Outgoing(title, text))
        self._questions.update(question, body="")
        return True

    async def _ask_next(self, rule: str) -> bool:
        """Sends one message of the rule, so that rules take turns. False if it has none to send now."""
        unsent = self._unsent[rule]
        if not unsent:
            del self._unsent[rule]
            return False
        run = self._runtime.runs.open.get(number := next(iter(unsent)))
        if run and run.status is _AWAITING_APPROVAL:
            question, expires = self._questions.of_run(run), run.due
            if not (question or self._questions.has_room(run.rule, clock.now())):
                await self._tell_of_held(run.rule)
                return False
            if not (question and question.message):
                await self._ask(run, question)
            if run.due != expires:  # It has asked again meanwhile.
                return True
        unsent.pop(number, None)
        return True

    async def _ask(self, run: Run, question: Question | None) -> None:
        runtime, expires = self._runtime, run.due
        page = link(runtime.settings.site(runtime.url), f"runs/{run.id}")
        size = self._chat.messenger.max_text_size - _OUTCOME_ROOM - len(page.encode())
        await runtime.journal.stored()
        words = await runtime.approval_writer().describe(run, size, with_diff=True)
        if run.status is not _AWAITING_APPROVAL or run.due != expires:
            return
        if question is None:
            self._questions.add(question := Question.of(run, words.body, words.trace_length, clock.now()))
            await runtime.journal.stored()  # Or a crash could leave buttons that nobody knows.
        message = Outgoing(f"Reactor: {words.title}", f"{words.text}\n{page}".rstrip(), question.buttons)
        self._questions.update(question, message=await self._chat.send(message, run.id))

    async def _tell_of_held(self, rule: str) -> None:
        """Says that more runs wait: at most once an hour, and only if new ones have come since."""
        now, newest = clock.now(), next(reversed(self._asking), None)
        if abs(now - self._held.get("told", 0)) >= LIMIT_WINDOW and self._held.get("newest") != newest:
            await self._chat.send(Outgoing(f"Reactor: more runs of {rule} wait for approval", _HELD_TEXT))
            self._held.put("told", now)
            self._held.put("newest", newest)
