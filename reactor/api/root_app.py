"""The first stop of every request. Webhooks are answered here, as a router would slow them."""

from collections.abc import Awaitable, Callable
from functools import cached_property

from reactor.api.bodies import Bodies
from reactor.api.replies import Receive, Scope, Send, refuse, reply
from reactor.runtime import Runtime
from reactor_core.errors import Forbidden, ReactorError
from sources.webhook import Delivery

_HOOKS = "/hooks/"


class RootApp:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._intake = runtime.intake
        self._bodies = Bodies(runtime.settings.limits.body_size)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if path.startswith(_HOOKS):
            try:
                await self._hook(path[len(_HOOKS) :], scope, receive, send)
            except ReactorError as error:
                await refuse(send, error)
        elif path == "/healthz":
            problem = self._runtime.journal.problem
            await reply(send, 503 if problem else 200, {"ok": not problem})
        else:
            await self._app(scope, receive, send)

    @cached_property
    def _app(self) -> Callable[[Scope, Receive, Send], Awaitable[None]]:
        # Built on first use, so that it is no part of the start.
        from reactor.api.app import build_app

        return build_app(self._runtime, self._bodies)

    async def _hook(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        self._intake.listeners(path)
        if scope["method"] not in ("POST", "PUT"):
            await reply(send, 405, {"error": "a webhook takes POST"}, ((b"allow", b"POST, PUT"),))
            return
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        # Any web page that the owner visits could otherwise post to a hook with `auth: none`.
        origin = headers.get("origin", "")
        if origin.startswith(("http", "null")) and origin not in self._runtime.settings.allowed_origins:
            raise Forbidden("a web page may call a webhook only from one of the allowed_origins")
        body = await self._bodies.read(receive, headers.get("content-length"))
        receipt = await self._intake.receive(path, Delivery(headers, scope["query_string"], body))
        if receipt.runs is not None:
            await reply(send, 202, {"event_id": receipt.event_id, "runs": receipt.runs})
        elif receipt.challenge is not None:
            await reply(send, 200, {"challenge": receipt.challenge})
        else:
            await reply(send, 200, {"event_id": receipt.event_id, "runs": [], "duplicate": True})
