"""The ASGI app that receives every request."""

from collections.abc import Callable
from functools import cached_property

from reactor.api.bodies import BodyReader
from reactor.api.replies import App, Receive, Scope, Send, reply, reply_with_error
from reactor.api.webhook_endpoint import WebhookEndpoint
from reactor.engine.events.webhooks import WebhookReceiver
from reactor.runtime import Runtime
from reactor.settings import Settings
from reactor.store.journal import Journal
from reactor_core.errors import ReactorError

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
        self._journal = journal
        self._build_app = build_app
        self._body_reader = BodyReader(settings.limits.body_size)
        self._hooks = WebhookEndpoint(webhooks, self._body_reader, settings.allowed_origins)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if path.startswith(_HOOKS):
            try:
                await self._hooks.answer(path[len(_HOOKS) :], scope, receive, send)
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
