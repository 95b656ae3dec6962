"""The `webhook` source. The daemon's server takes each request through `auth.accepts` and `read_delivery`."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from reactor_core.errors import InvalidInput
from reactor_core.fields import Text
from sources.base import Source
from sources.webhook.auth import AnyAuth, Auth, Token
from sources.webhook.delivery import Delivery, Keys
from sources.webhook.reading import read_delivery

__all__ = ["Auth", "Delivery", "Keys", "Webhook", "read_delivery"]


def _normalised(path: str) -> str:
    parts = [part for part in path.strip().split("/") if part]
    if path.strip().startswith("/hooks/") and len(parts) > 1:
        del parts[0]
    if not parts or {".", ".."} & set(parts) or any(mark in path for mark in ("?", "#", "%", "{", "://")):
        raise InvalidInput(f'"{path}" is not a hook path; write the part after /hooks/, such as github/push')
    return "/".join(parts)


class Webhook(Source):
    """Fires on a POST to /hooks/<path>."""

    kind: Literal["webhook"] = "webhook"
    path: Annotated[Text, AfterValidator(_normalised)] | None = None
    auth: AnyAuth = Token.model_construct()

    def describe(self) -> str:
        place = f"/hooks/{self.path}" if self.path else "the rule's hook"
        return f"a request {self.auth.describe()} arrives at {place}"
