"""`/api/events`: what changes, as server-sent events."""

from collections.abc import AsyncIterator

import anyio
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from reactor.api.access import Access
from reactor.engine.events.webhooks import Unauthorised
from reactor.engine.updates import Notice
from reactor.operations.base import Role
from reactor.runtime import Runtime
from reactor.store.records import Status
from reactor_core.errors import Forbidden
from reactor_core.parsing.json_text import dump

_HEARTBEAT = 15.0
_PACE = 0.05  # A busy daemon sends its notices in lots.
_BRIEF_PACE = 0.2
_BRIEF_LOT = 10
_URGENT = (Status.FAILED, Status.AWAITING_APPROVAL)


def routes(runtime: Runtime, access: Access) -> list[BaseRoute]:
    async def notices(request: Request) -> AsyncIterator[bytes]:
        run, brief = request.query_params.get("run"), request.query_params.get("brief") == "true"
        with runtime.bus.subscribe() as subscription:
            # A commit that is under way carries no notices for this reader, who must be able to read it.
            with anyio.move_on_after(_HEARTBEAT):
                await runtime.journal.stored()
            yield b'retry: 1000\ndata: {"type":"ready"}\n\n'
            while not runtime.bus.closed:
                lot = []
                with anyio.move_on_after(_HEARTBEAT):
                    lot = await subscription.take()
                try:
                    access.identify(request)
                except Unauthorised:  # the browser has signed out
                    return
                if run is not None:
                    lot = [each for each in lot if each.get("id") == run or each["type"] == "resync"]
                wanted = _thinned(lot) if brief else lot
                yield b"".join(b"data: %b\n\n" % dump(each) for each in wanted) or b":\n\n"
                await anyio.sleep(_BRIEF_PACE if brief else _PACE)

    async def stream(request: Request) -> Response:
        if access.identify(request).role is Role.AGENT:
            raise Forbidden("an agent's token does not open the event stream")
        headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
        return StreamingResponse(notices(request), 200, headers, "text/event-stream")

    return [Route("/api/events", stream)]


def _thinned(lot: list[Notice]) -> list[Notice]:
    """For a reader that is a person: of a large lot, the last few that matter most, after a `resync`."""
    if len(lot) <= _BRIEF_LOT:
        return lot
    urgent = [each for each in lot if each.get("status") in _URGENT]
    return [{"type": "resync"}, *(urgent or lot)[-_BRIEF_LOT:]]
