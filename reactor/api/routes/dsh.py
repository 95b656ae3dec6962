"""`/api/dsh/letters`: the DSH plugin waits here for what is due in its open conversations."""

import anyio
from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from reactor.api.auth import Authenticator
from reactor.api.handlers import JsonReply, read_body
from reactor.dsh.messages import message_view
from reactor.engine.runs.outbox import OutboxMessage
from reactor.operations.base import wait_until_stored
from reactor.permissions.ownership import Role
from reactor.runtime import Runtime
from reactor_core.errors import Forbidden, InvalidInput

_LONG_POLL_TIMEOUT = 60.0


def routes(runtime: Runtime, auth: Authenticator) -> list[BaseRoute]:
    async def collect(request: Request) -> Response:
        if auth.identify(request).role is Role.VIEWER:
            raise Forbidden("a read-only key does not collect prompts")
        idle = _conversations(await read_body(request))
        messages: list[OutboxMessage] = []

        async def cancel_on_disconnect(waiting: anyio.CancelScope) -> None:
            await request.receive()
            waiting.cancel()

        with runtime.outbox.mark_open(list(idle)), anyio.move_on_after(_LONG_POLL_TIMEOUT):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(cancel_on_disconnect, tasks.cancel_scope)
                messages = await runtime.outbox.offer([session for session in idle if idle[session]])
                tasks.cancel_scope.cancel()
        if messages:
            await wait_until_stored(runtime)
        return JsonReply(
            [message_view(message) for message in messages], 503 if runtime.outbox.closed else 200
        )

    return [Route("/api/dsh/letters", collect, methods=["POST"])]


def _conversations(body: bytes) -> dict[str, bool]:
    try:
        return TypeAdapter(dict[str, bool]).validate_json(body)
    except ValidationError:
        raise InvalidInput("send an object that says of each open session whether it is idle") from None
