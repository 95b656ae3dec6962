"""Receives what the owner does in the chat, and calls the operations for it."""

from contextlib import suppress

import anyio
import structlog

from reactor.alerts.chat import Chat, Direction
from reactor.chat.approvals import ApprovalMessages
from reactor.chat.questions import APPROVE, Questions
from reactor.messengers.base import Outgoing, Press, TextReply
from reactor.operations.base import Call
from reactor.operations.replies import reply_to_run
from reactor.operations.runs import approve_run, reject_run
from reactor.permissions.ownership import Caller, Role
from reactor.runtime import Runtime
from reactor.store.records import Status, run_id
from reactor.words import sentence
from reactor_core.clock import rfc3339
from reactor_core.errors import Failure, ReactorError, Repairable

log = structlog.get_logger()
_MIN_POLL_TIME = 1.0


class Listener:
    """Handles the owner's presses and replies one by one, so the first of two presses wins."""

    def __init__(
        self, runtime: Runtime, chat: Chat, questions: Questions, messages: ApprovalMessages
    ) -> None:
        self._runtime, self._chat, self._questions, self._messages = runtime, chat, questions, messages
        self._position = chat.state_map("position")
        self._is_checked = self._is_connected = False

    async def advance(self) -> None:
        """Waits a while for something to arrive, and handles it."""
        messenger = self._chat.messenger
        # After a failure it does not wait, so that the end of the problem shows at once.
        wait, self._is_connected = self._is_connected, False
        earliest_end = anyio.current_time() + _MIN_POLL_TIME
        try:
            with self._chat.watching(Direction.RECEIVING):
                if not self._is_checked:
                    await messenger.check()
                    self._is_checked = True
                arrived = await messenger.receive(self._position.get("cursor"), wait=wait)
        except Repairable:
            self._is_checked = False
            raise
        self._is_connected = True
        if wait and not arrived:  # A proxy may end each request at once.
            await anyio.sleep_until(earliest_end)
        for incoming in arrived:
            if isinstance(incoming.content, Press):
                await self._pressed(incoming.content)
            elif incoming.content:
                # Stored with the new run at the latest, so that a crash cannot start a second one.
                self._position.put("cursor", incoming.cursor)
                await self._replied(incoming.content)
            else:
                log.info("chat.ignored", reason="it is not from the owner")
            self._position.put("cursor", incoming.cursor)

    async def _pressed(self, press: Press) -> None:
        if (found := self._questions.with_code(press.code)) is None:
            await self._acknowledge(press, "This button is too old. `reactor status` shows what waits.")
            return
        question, label = found
        if question.last_press == press.id:  # It was delivered again, after a crash.
            return
        id, outcome = run_id(question.run), await self._messages.outcome(question)
        self._questions.update(question, last_press=press.id)
        if outcome:
            await self._acknowledge(press, f"This request of {id} has ended: {sentence(outcome)}")
            return
        call = Call(self._runtime, Caller(Role.OWNER, via=press.via))
        answer = approve_run if label == APPROVE else reject_run
        try:
            await answer(call, id, expires_at=rfc3339(question.expires))
        except ReactorError as error:
            await self._acknowledge(press, self._runtime.services.environment.redact(f"{error}."))
        else:
            done = "approved" if label == APPROVE else "rejected"
            await self._acknowledge(press, f"{id} is {done}.", refused=False)

    async def _replied(self, reply: TextReply) -> None:
        run = reply.to and self._chat.run_of(reply.to)
        title, text = "Reactor: nothing was started", "To answer an agent, reply to a message about its run."
        if run:
            try:
                new = await reply_to_run(
                    Call(self._runtime, Caller(Role.OWNER, via=reply.via)), run, reply.text
                )
            except ReactorError as error:
                text = sentence(str(error))
            else:
                if new["status"] is Status.BLOCKED:
                    text = f"{new['id']} is blocked: {sentence(new['message'])}"
                else:
                    title, text = f"Reactor: {new['id']} has your reply", f"It goes on from {run}."
                    run = new["id"]
        with suppress(Failure):  # The chat has reported it.
            await self._chat.send(Outgoing(title, self._runtime.services.environment.redact(text)), run)

    async def _acknowledge(self, press: Press, text: str, *, refused: bool = True) -> None:
        with suppress(Failure):  # No retry: the message itself shows the outcome.
            await self._chat.messenger.acknowledge(press, text, refused=refused)
