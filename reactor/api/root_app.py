"""The ASGI app that receives every request."""

from collections.abc import Callable
from functools import cached_property

from reactor.api.bodies import BodyReader
from reactor.api.replies import (
    App,
    ChallengeReply,
    Receive,
    Scope,
    Send,
    WebhookReply,
    reply,
    reply_with_error,
)
from reactor.engine.events.webhooks import WebhookReceiver
from reactor.runtime import Runtime
from reactor.settings import Settings
from reactor.store.journal import Journal
from reactor_core.errors import Forbidden, ReactorError
from sources.webhook import Delivery

_HOOKS = "/hooks/"


class RootApp:
    """Answers webhooks and `/healthz` itself, because a router would slow them. It passes on the rest."""

    def __init__(
        self,
        *,
        webhooks: WebhookReceiver,
        journal: Journal,
        settings: Settings,
        build_app: Callable[[BodyReader], App],
    ) -> None:
        self._webhooks = webhooks
        self._journal = journal
        self._allowed_origins = settings.allowed_origins
        self._build_app = build_app
        self._body_reader = BodyReader(settings.limits.body_size)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if path.startswith(_HOOKS):
            try:
                await self._hook(path[len(_HOOKS) :], scope, receive, send)
            except ReactorError as error:
                await reply_with_error(send, error)
        elif path == "/healthz":
            problem = self._journal.problem
            await reply(send, 503 if problem else 200, {"ok": not problem})
        else:
            await self._app(scope, receive, send)

    @cached_property
    def _app(self) -> App:
        # Built on first use, so that the daemon starts sooner.
        return self._build_app(self._body_reader)

    async def _hook(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        self._webhooks.listeners(path)
        if scope["method"] not in ("POST", "PUT"):
            await reply(send, 405, {"error": "a webhook takes POST"}, ((b"allow", b"POST, PUT"),))
            return
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        # Any web page that the owner visits could otherwise post to a hook with `auth: none`.
        origin = headers.get("origin", "")
        if origin.startswith(("http", "null")) and origin not in self._allowed_origins:
            raise Forbidden("a web page may call a webhook only from one of the allowed_origins")
        body = await self._body_reader.read(receive, headers.get("content-length"))
        receipt = await self._webhooks.receive(path, Delivery(headers, scope["query_string"], body))
        answer: WebhookReply | ChallengeReply
        if receipt.runs is not None:
            status, answer = 202, {"event_id": receipt.event_id, "runs": receipt.runs}
        elif receipt.challenge is not None:
            status, answer = 200, {"challenge": receipt.challenge}
        else:
            status, answer = 200, {"event_id": receipt.event_id, "runs": [], "duplicate": True}
        await reply(send, status, answer)


def root_app(runtime: Runtime) -> RootApp:
    def build_routed_app(body_reader: BodyReader) -> App:
        from reactor.api.app import build_app

        return build_app(runtime, body_reader)

    return RootApp(
        webhooks=runtime.webhooks,
        journal=runtime.journal,
        settings=runtime.settings,
        build_app=build_routed_app,
    )
