"""A request as it arrived, and the secrets that it is checked against."""

from dataclasses import dataclass

from reactor_core.environment import Environment
from reactor_core.errors import Failure, Repairable
from reactor_core.media import media_of
from reactor_core.templates import render_text
from sources.templating import source_scope
from sources.webhook import cloudevents


@dataclass(slots=True)  # not frozen: that would triple the cost of making one, on the hottest path
class Delivery:
    """One HTTP request to a hook, before it is checked or parsed."""

    headers: dict[str, str]
    """Names in lower case; values decoded as Latin-1."""
    query: bytes
    body: bytes
    method: str = "POST"

    def raw(self, header: str) -> bytes:
        return self.headers.get(header, "").encode("latin-1", "replace")

    @property
    def is_batch(self) -> bool:
        return media_of(self.headers.get("content-type", "")).type == cloudevents.BATCH

    @property
    def is_slack_interaction(self) -> bool:
        """A slash command, or a click on a button. Slack's other events are JSON."""
        return "x-slack-signature" in self.headers and "json" not in self.headers.get("content-type", "")


class WebhookSecrets:
    """Gives an auth its secret: the rule's own, or the daemon's webhook token."""

    def __init__(self, environment: Environment, webhook_token: str) -> None:
        self._scope = source_scope(environment)
        self._webhook_token = webhook_token.encode()
        self._used: list[bytes] = []

    def secret(self, template: str | None) -> bytes:
        """The rule's secret as it is now, or without one the daemon's webhook token. Never empty."""
        if template is None:
            secret = self._webhook_token
        else:
            try:
                secret = render_text(template, self._scope).strip().encode(errors="surrogateescape")
            except Failure as error:
                raise Repairable(f"the webhook's secret is not set: {error}") from None
        if not secret:
            raise Repairable("the webhook's secret is empty, so nothing is let in; give it a value")
        if template is not None:
            self._used.append(secret)
        return secret

    def take_used(self) -> tuple[bytes, ...]:
        """The rules' own secrets that were asked for since the last call."""
        used = tuple(self._used)
        self._used.clear()
        return used
