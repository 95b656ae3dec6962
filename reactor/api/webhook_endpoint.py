"""The HTTP side of `/hooks/...`: methods, origins, and the answer that each sender expects."""

from collections.abc import Collection, Sequence

from reactor.api.bodies import BodyReader
from reactor.api.replies import (
    BatchReply,
    ChallengeReply,
    Headers,
    Receive,
    Scope,
    Send,
    WebhookReply,
    reply,
    reply_without_body,
)
from reactor.engine.events.intake import DeliveryReceipt
from reactor.engine.events.webhooks import AddressTest, WebhookReceiver
from reactor_core.errors import Forbidden, TooLarge
from sources.webhook import Delivery
from sources.webhook.cloudevents import consent_headers

_NO_STORE: Headers = ((b"cache-control", b"no-store"),)


class WebhookEndpoint:
    """Answers one request to a hook. It raises the errors that `reply_with_error` knows."""

    def __init__(
        self, webhooks: WebhookReceiver, body_reader: BodyReader, allowed_origins: Collection[str]
    ) -> None:
        self._webhooks = webhooks
        self._body_reader = body_reader
        self._allowed_origins = allowed_origins

    async def answer(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        if self._webhooks.awaits_rules(path):
            await self._webhooks.wait_for_rules(path)
        method, allowed = scope["method"], self._webhooks.methods(path)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if method not in allowed:
            await _answer_other_method(method, allowed, headers, send)
            return
        if "origin" in headers or "sec-fetch-site" in headers:
            self._refuse_web_page(headers)
        try:
            body = await self._body_reader.read(receive, headers.get("content-length"))
        except TooLarge as error:
            self._webhooks.count_refusal(self._webhooks.listeners(path), error)
            raise
        delivery = Delivery(headers, scope["query_string"], body, method)
        result = await self._webhooks.receive(path, delivery)
        if isinstance(result, AddressTest):
            echo: ChallengeReply = {} if result.challenge is None else {"challenge": result.challenge}
            await reply(send, 200, echo)
        elif isinstance(result, list):
            await reply(send, 202, BatchReply(events=[_view(receipt) for receipt in result]))
        elif delivery.is_slack_interaction:  # Slack takes only 200, and shows its body to the user.
            await reply_without_body(send)
        elif method in ("GET", "HEAD"):  # Monitors expect 200, and a cache must not answer the next one.
            await reply(send, 200, _view(result), _NO_STORE)
        else:
            await reply(send, 200 if result.runs is None else 202, _view(result))

    def _refuse_web_page(self, headers: dict[str, str]) -> None:
        """Any page that the owner visits could otherwise call a hook with `auth: none`."""
        origin = headers.get("origin", "")
        # The GET for an image or a link has no Origin. "none" means that a person typed the address.
        from_page = origin.startswith(("http", "null")) or headers.get("sec-fetch-site", "none") != "none"
        if from_page and origin not in self._allowed_origins:
            raise Forbidden("a web page may call a webhook only from one of the allowed_origins")


async def _answer_other_method(
    method: str, allowed: Sequence[str], headers: dict[str, str], send: Send
) -> None:
    allow = (b"allow", ", ".join(allowed).encode())
    if method == "OPTIONS" and (consent := consent_headers(headers)):
        await reply_without_body(
            send, (allow, *((name.encode(), value.encode()) for name, value in consent.items()))
        )
    else:
        error = f"this webhook takes {' or '.join(allowed)}; the rule's source can name others in `methods`"
        await reply(send, 405, {"error": error}, (allow,))


def _view(receipt: DeliveryReceipt) -> WebhookReply:
    if receipt.runs is None:
        return {"event_id": receipt.event_id, "runs": [], "duplicate": True}
    return {"event_id": receipt.event_id, "runs": receipt.runs}
