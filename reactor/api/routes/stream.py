"""`/api/events`: what changes, as server-sent events."""

from collections.abc import AsyncIterator

import anyio
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from reactor.api.access import Access
from reactor.engine.runtime import Runtime
from reactor.operations.base import Role
from reactor_core.errors import Forbidden
from reactor_core.jsontext import dump

_HEARTBEAT = 15.0
_PACE = 0.05  # A busy daemon sends its notices in lots.


def routes(runtime: Runtime, access: Access) -> list[BaseRoute]:
    async def notices(run: str | None) -> AsyncIterator[bytes]:
        with runtime.bus.subscribe() as subscription:
            # A commit that is under way carries no notices for this reader, who must be able to read it.
            with anyio.move_on_after(_HEARTBEAT):
                await runtime.journal.stored()
            yield b'retry: 1000\ndata: {"type":"ready"}\n\n'
            while not runtime.bus.closed:
                lot = []
                with anyio.move_on_after(_HEARTBEAT):
                    lot = await subscription.take()
                wanted = (
                    each for each in lot if run is None or each.get("id") == run or each["type"] == "resync"
                )
                yield b"".join(b"data: %b\n\n" % dump(each) for each in wanted) or b":\n\n"
                await anyio.sleep(_PACE)

    async def stream(request: Request) -> Response:
        if access.identify(request).role is Role.AGENT:
            raise Forbidden("an agent's token does not open the event stream")
        headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
        return StreamingResponse(notices(request.query_params.get("run")), 200, headers, "text/event-stream")

    return [Route("/api/events", stream)]
