"""The `webhook` source. The daemon's server takes each request through `auth.accepts` and `read_delivery`."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator

from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.fields import PlainText, some_of
from sources.base import SilenceReason, Source, SourceAccess
from sources.encoding import Encoding
from sources.webhook.auth import AUTHS, AnyAuth, Auth, Token
from sources.webhook.delivery import Delivery, WebhookSecrets
from sources.webhook.reading import read_delivery, split_batch

__all__ = ["Auth", "Delivery", "Webhook", "WebhookSecrets", "read_delivery", "split_batch"]

_METHODS = ("POST", "PUT")


def _normalised(path: str) -> str:
    parts = [part for part in path.strip().split("/") if part]
    if path.strip().startswith("/hooks/") and len(parts) > 1:
        del parts[0]
    if not parts or {".", ".."} & set(parts) or any(mark in path for mark in ("?", "#", "%", "{", "://")):
        raise InvalidInput(f'"{path}" is not a hook path; write the part after /hooks/, such as github/push')
    return "/".join(parts)


class Webhook(Source):
    """Fires on a request to /hooks/<path>."""

    kind: Literal["webhook"] = "webhook"
    path: Annotated[PlainText, AfterValidator(_normalised)] | None = None
    auth: AnyAuth = Token.model_construct()
    methods: Annotated[tuple[str, ...], some_of("method", ("GET", "HEAD", "POST", "PUT", "PATCH"))] = _METHODS
    encoding: Encoding = None

    managed = False
    is_passive = True
    uses_folder = False
    usual_meta: ClassVar = {"headers": {}, "query": {}}

    def describe(self) -> str:
        place = f"/hooks/{self.path}" if self.path else "the rule's hook"
        return f"a request {self.auth.describe()} arrives at {place}"

    def why_silent(self, rule: str, site: str) -> SilenceReason:
        url = f"{site}/hooks{self.hook_path(rule)}"
        return SilenceReason("No delivery has been accepted yet.", self._how_to_send(url))

    def identity(self, rule: str, base: Path, workspace: Path | None) -> bytes:
        left_out = {"path", "methods"} if set(self.methods) == set(_METHODS) else {"path"}
        if self.encoding is None:
            left_out.add("encoding")
        return (self.hook_path(rule)[1:] + self.model_dump_json(exclude=left_out)).encode()

    def watched(self) -> Json:
        return self.kind  # The path is compared separately, through `hook_path`.

    def senders(self) -> Json:
        return self.model_dump(mode="json", include={"auth"})

    def reads_same_as(self, other: Source) -> bool:
        return False  # Equal keys may be two hooks, since the default path is the rule's name.

    def hook_path(self, rule: str) -> str:
        return f"/{self.path or rule}"

    def required_access(self, base: Path) -> SourceAccess:
        if self.auth.kind == "none":
            needs = ["a webhook that anyone may call (auth: none)"]
            if not {"GET", "HEAD"}.isdisjoint(self.methods):
                needs.append("a webhook that a mere link can call (methods: GET or HEAD)")
            return SourceAccess(needs=tuple(needs))
        if self.auth.kind not in AUTHS.built_in:
            return SourceAccess(needs=(f"the {self.auth.kind} auth, which a plugin adds",))
        return SourceAccess()

    def _how_to_send(self, url: str) -> str:
        method = "POST" if "POST" in self.methods else self.methods[0]
        request = {"POST": "--json '{}'", "HEAD": "--head"}.get(method, f"-X {method}")
        if self.auth.kind == "none":
            return f"send one: curl {url} {request}"
        if self.auth.model_dump(exclude_none=True) == {"kind": "token"}:
            header = '"Authorization: Bearer $(reactor token --webhook)"'
            return f"send one: curl {url} -H {header} {request}"
        sender = self.auth.describe()
        return f"{method} to {url} {sender}; a wrong secret gets 401, and leaves no event"
