"""`/api/dsh/letters`: the DSH plugin waits here for what is due in its open conversations."""

import anyio
from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from reactor.api.access import Access
from reactor.api.app import JsonReply, read_body
from reactor.dsh.messages import letter_view
from reactor.engine.runs.outbox import OutboxMessage
from reactor.operations.base import Role, stored
from reactor.runtime import Runtime
from reactor_core.errors import Forbidden, InvalidInput

_LONGEST_WAIT = 60.0


def routes(runtime: Runtime, access: Access) -> list[BaseRoute]:
    async def collect(request: Request) -> Response:
        if access.identify(request).role is Role.VIEWER:
            raise Forbidden("a read-only key does not collect prompts")
        idle = _conversations(await read_body(request))
        letters: list[OutboxMessage] = []

        async def notice_hang_up(waiting: anyio.CancelScope) -> None:
            await request.receive()
            waiting.cancel()

        with runtime.outbox.mark_open(list(idle)), anyio.move_on_after(_LONGEST_WAIT):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(notice_hang_up, tasks.cancel_scope)
                letters = await runtime.outbox.offer([session for session in idle if idle[session]])
                tasks.cancel_scope.cancel()
        if letters:
            await stored(runtime)
        return JsonReply([letter_view(letter) for letter in letters], 503 if runtime.outbox.closed else 200)

    return [Route("/api/dsh/letters", collect, methods=["POST"])]


def _conversations(body: bytes) -> dict[str, bool]:
    try:
        return TypeAdapter(dict[str, bool]).validate_json(body)
    except ValidationError:
        raise InvalidInput("send an object that says of each open session whether it is idle") from None
