"""Starts the two tasks of the chat, and keeps them going through failures."""

from collections.abc import Awaitable, Callable
from traceback import format_exc

import anyio
import anyio.lowlevel
import structlog

from reactor.alerts.chat import Chat
from reactor.chat.approvals import ApprovalMessages
from reactor.chat.listener import Listener
from reactor.chat.questions import Questions
from reactor.runtime import Runtime
from reactor_core.errors import Failure

log = structlog.get_logger()
_FIRST_RETRY_DELAY, _MAX_RETRY_DELAY = 1.0, 60.0


def start_chat(runtime: Runtime, chat: Chat) -> anyio.CancelScope:
    """Returns the listener's scope. Cancel it before the engine stops, so that no press is lost."""
    questions = Questions(chat.state_map("questions"))
    messages = ApprovalMessages(runtime, chat, questions)
    listener, scope = Listener(runtime, chat, questions, messages), anyio.CancelScope()

    async def listen() -> None:
        with scope:
            await _repeat(listener.advance)

    runtime.tasks.start_soon(_repeat, messages.advance, name="chat messages")
    runtime.tasks.start_soon(listen, name="chat listener")
    return scope


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    delay = _FIRST_RETRY_DELAY
    while True:
        try:
            await step()
        except Failure as failure:  # The chat has reported it.
            await anyio.sleep(max(delay, failure.retry_after or 0))
        except Exception:  # A fault here must not end the daemon.
            log.error("chat.crashed", exception=format_exc())
            await anyio.sleep(delay)
        else:
            delay = _FIRST_RETRY_DELAY
            await anyio.lowlevel.checkpoint()
            continue
        delay = min(2 * delay, _MAX_RETRY_DELAY)
