"""`/api/events`: what changes, as server-sent events."""

from collections.abc import AsyncIterator

import anyio
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from reactor.api.auth import Authenticator
from reactor.engine.events.webhooks import Unauthorised
from reactor.engine.updates import Update
from reactor.operations.running_commands import running_commands
from reactor.permissions.ownership import Role
from reactor.runtime import Runtime
from reactor.store.records import Status, run_id, run_number
from reactor_core.errors import Forbidden
from reactor_core.parsing.json_text import dump

_HEARTBEAT_INTERVAL = 15.0
_OUTPUT_INTERVAL = 0.5
_SEND_INTERVAL = 0.05  # A busy daemon sends its updates in batches.
_BRIEF_SEND_INTERVAL = 0.2
_MAX_BRIEF_BATCH = 10
_URGENT = (Status.FAILED, Status.AWAITING_APPROVAL)
_FOR_EVERYONE = ("resync", "stopping")


def routes(runtime: Runtime, auth: Authenticator) -> list[BaseRoute]:
    async def updates(
        request: Request, run: int | None, *, brief: bool, output: bool
    ) -> AsyncIterator[bytes]:
        with runtime.updates.subscribe() as subscription:
            closed = runtime.updates.closed
            # This reader gets no updates of a commit that is under way, so it is ready only after that.
            with anyio.move_on_after(_HEARTBEAT_INTERVAL):
                await runtime.journal.stored()
            yield b'retry: 1000\ndata: {"type":"ready"}\n\n'
            while not closed:
                batch: list[Update] = []
                with anyio.move_on_after(_OUTPUT_INTERVAL if output else _HEARTBEAT_INTERVAL):
                    batch = await subscription.next_batch()
                closed = runtime.updates.closed  # If so, this batch ends with `stopping`.
                try:
                    auth.identify(request)
                except Unauthorised:  # The browser has signed out.
                    return
                if run is not None:
                    id = run_id(run)
                    batch = [each for each in batch if each.get("id") == id or each["type"] in _FOR_EVERYONE]
                    if output and not batch and running_commands(runtime, run):
                        batch = [{"type": "output", "id": id}]
                wanted = _brief(batch) if brief else batch
                yield b"".join(b"data: %b\n\n" % dump(each) for each in wanted) or b":\n\n"
                await anyio.sleep(_BRIEF_SEND_INTERVAL if brief else _SEND_INTERVAL)

    async def stream(request: Request) -> Response:
        if auth.identify(request).role is Role.AGENT:
            raise Forbidden("an agent's token does not open the event stream")
        headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
        query = request.query_params
        brief, output = (query.get(name) == "true" for name in ("brief", "output"))
        run = run_number(query.get("run", "")) if output or "run" in query else None
        return StreamingResponse(
            updates(request, run, brief=brief, output=output), 200, headers, "text/event-stream"
        )

    return [Route("/api/events", stream)]


def _brief(batch: list[Update]) -> list[Update]:
    """Shortens a large batch for a person: a `resync`, and then the last few updates that matter most."""
    if len(batch) <= _MAX_BRIEF_BATCH:
        return batch
    urgent = [each for each in batch if each.get("status") in _URGENT or each["type"] == "stopping"]
    return [{"type": "resync"}, *(urgent or batch)[-_MAX_BRIEF_BATCH:]]
