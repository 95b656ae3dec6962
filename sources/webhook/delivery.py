"""A request as it arrived, and the secrets that it is checked against."""

from dataclasses import dataclass

from reactor_core.environment import Environment
from reactor_core.errors import Failure, Repairable
from reactor_core.templates import render_text
from sources.templating import source_scope


@dataclass(slots=True)  # not frozen: that would triple the cost of making one, on the hottest path
class Delivery:
    """One HTTP request to a hook, before it is checked or parsed."""

    headers: dict[str, str]
    """Names in lower case; values decoded as Latin-1."""
    query: bytes
    body: bytes

    def raw(self, header: str) -> bytes:
        return self.headers.get(header, "").encode("latin-1", "replace")


class WebhookSecrets:
    """Gives an auth its secret: the rule's own, or the daemon's webhook token."""

    def __init__(self, environment: Environment, webhook_token: str) -> None:
        self._scope = source_scope(environment)
        self._webhook_token = webhook_token.encode()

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
        return secret
