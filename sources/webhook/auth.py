"""Each way in which a sender proves itself. All work on the raw bytes and compare in constant time."""

import binascii
import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal
from urllib.parse import unquote_to_bytes

from pydantic import AfterValidator, BeforeValidator

from reactor_core.config import Config, Registry, by_kind
from reactor_core.errors import InvalidInput, Repairable
from reactor_core.event import Json, Reading
from reactor_core.fields import PlainText, PositiveDuration
from reactor_core.templates import Template
from sources.templating import ENV_ONLY
from sources.webhook.delivery import Delivery, WebhookSecrets

_ACCESS_TOKEN = re.compile(rb"(?:^|&)access_token=([^&]*)")


def _not_blank(secret: str) -> str:
    if not secret.strip():
        raise InvalidInput('the secret is empty; write "{{ env.NAME }}", or "auth: none" to let anyone in')
    return secret


def _header_name(typed: str) -> str:
    if not re.fullmatch(r"[a-z0-9_.-]+", name := typed.strip().lower()):
        raise InvalidInput(f'"{typed}" is not the name of a header; write one like X-Signature')
    return name


Secret = Annotated[Template, ENV_ONLY, AfterValidator(_not_blank)]
HeaderName = Annotated[str, AfterValidator(_header_name)]


class Auth(Config):
    """One way to check who sent a request. Its fields are the keys under `auth`."""

    kind: str

    sender: ClassVar[str] = ""

    def accepts(self, delivery: Delivery, keys: WebhookSecrets, now: float) -> bool:
        """Raises Repairable if the secret is not set."""
        raise NotImplementedError

    def signed_id(self, delivery: Delivery, payload: Json) -> Json:
        """The id that the sender's signature covers, which a replay therefore cannot change."""
        return None

    def challenge(self, reading: Reading) -> str | None:
        """The answer, if the request only tests the address."""
        return None

    def is_unsigned_test(self, delivery: Delivery) -> bool:
        """Whether the sender only checks that the address answers, and signs nothing for that."""
        return False

    def why_refused(self) -> str:
        """For the owner: what is wrong with a request that it does not accept, and what to do."""
        return "its token or signature is missing or wrong. Give the sender the secret of the rule's `auth`."

    def private_header(self) -> str | None:
        """A header of the rule's choosing that must stay out of the event."""
        return None

    def describe(self) -> str:
        return f"from {self.sender}" if self.sender else "with a valid signature"


class Open(Auth):
    """Lets anyone in who can reach the port."""

    kind: Literal["none"] = "none"
    sender = "anyone"

    def accepts(self, delivery: Delivery, keys: WebhookSecrets, now: float) -> bool:
        return True


class Token(Auth):
    """A token in `Authorization: Bearer`, `X-Reactor-Token`, `?access_token=` or `header`."""

    kind: Literal["token"] = "token"
    secret: Secret | None = None
    header: HeaderName | None = None

    def accepts(self, delivery: Delivery, keys: WebhookSecrets, now: float) -> bool:
        secret = keys.secret(self.secret)
        if self.header is not None:
            return hmac.compare_digest(delivery.raw(self.header), secret)
        scheme, _, bearer = delivery.raw("authorization").partition(b" ")
        if scheme.lower() == b"bearer" and hmac.compare_digest(bearer.strip(), secret):
            return True
        if hmac.compare_digest(delivery.raw("x-reactor-token"), secret):
            return True
        in_query = _ACCESS_TOKEN.search(delivery.query)
        return in_query is not None and hmac.compare_digest(unquote_to_bytes(in_query[1]), secret)

    def why_refused(self) -> str:
        if self.secret is not None:
            return super().why_refused()
        return "its token is missing or wrong. Give the sender the one from `reactor token --webhook`."

    def private_header(self) -> str | None:
        return self.header

    def describe(self) -> str:
        return "with the token"


class GitHub(Auth):
    """`X-Hub-Signature-256`, as GitHub, Gitea and Forgejo send it."""

    kind: Literal["github"] = "github"
    secret: Secret
    sender = "GitHub"

    def accepts(self, delivery: Delivery, keys: WebhookSecrets, now: float) -> bool:
        expected = b"sha256=" + binascii.hexlify(_sign(keys.secret(self.secret), b"", delivery))
        return hmac.compare_digest(delivery.raw("x-hub-signature-256"), expected)


class Hmac(Auth):
    """An HMAC of the body, in hex or base64, with or without a prefix such as `sha256=`."""

    kind: Literal["hmac"] = "hmac"
    secret: Secret
    header: HeaderName = "x-signature"
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    prefix: PlainText | None = None

    def accepts(self, delivery: Delivery, keys: WebhookSecrets, now: float) -> bool:
        digest = hmac.digest(keys.secret(self.secret), delivery.body, self.algorithm)
        prefix = f"{self.algorithm}=" if self.prefix is None else self.prefix
        given = delivery.raw(self.header).removeprefix(prefix.encode()).strip()
        as_hex = hmac.compare_digest(given.lower(), binascii.hexlify(digest))
        return as_hex or hmac.compare_digest(given, b64encode(digest))

    def private_header(self) -> str | None:
        return self.header


class _Timestamped(Auth):
    secret: Secret
    tolerance: PositiveDuration = 300

    def why_refused(self) -> str:
        return f"{super().why_refused()} If it has that, check this machine's clock."

    def _is_fresh(self, timestamp: bytes, now: float) -> bool:
        return len(timestamp) < 16 and timestamp.isdigit() and abs(now - int(timestamp)) <= self.tolerance


class Stripe(_Timestamped):
    """`Stripe-Signature`."""

    kind: Literal["stripe"] = "stripe"
    sender = "Stripe"

    def accepts(self, delivery: Delivery, keys: WebhookSecrets, now: float) -> bool:
        secret = keys.secret(self.secret)
        items = [item.strip().partition(b"=") for item in delivery.raw("stripe-signature").split(b",")]
        timestamp = next((value for name, _, value in items if name == b"t"), b"")
        return self._is_fresh(timestamp, now) and _is_among(
            binascii.hexlify(_sign(secret, timestamp + b".", delivery)),
            (value for name, _, value in items if name == b"v1"),
        )

    def signed_id(self, delivery: Delivery, payload: Json) -> Json:
        return _member(payload, "id") if "stripe-signature" in delivery.headers else None


class Slack(_Timestamped):
    """`X-Slack-Signature`, made with the app's signing secret."""

    kind: Literal["slack"] = "slack"
    sender = "Slack"

    def accepts(self, delivery: Delivery, keys: WebhookSecrets, now: float) -> bool:
        secret, timestamp = keys.secret(self.secret), delivery.raw("x-slack-request-timestamp")
        return self._is_fresh(timestamp, now) and hmac.compare_digest(
            delivery.raw("x-slack-signature"),
            b"v0=" + binascii.hexlify(_sign(secret, b"v0:%b:" % timestamp, delivery)),
        )

    def signed_id(self, delivery: Delivery, payload: Json) -> Json:
        if "x-slack-signature" not in delivery.headers:
            return None
        return _member(payload, "event_id") or _member(payload, "trigger_id")

    def is_unsigned_test(self, delivery: Delivery) -> bool:
        return len(delivery.body) < 200 and b"ssl_check=1" in delivery.body.split(b"&")

    def challenge(self, reading: Reading) -> str | None:
        challenge = _member(reading.payload, "challenge")
        is_test = _member(reading.payload, "type") == "url_verification"
        return challenge if is_test and isinstance(challenge, str) else None


class Standard(_Timestamped):
    """Standard Webhooks, also under Svix's header names."""

    kind: Literal["standard"] = "standard"

    # The reference library reads the clock itself, and takes no tolerance.
    def accepts(self, delivery: Delivery, keys: WebhookSecrets, now: float) -> bool:
        return self._is_signed(delivery, keys.secret(self.secret), now)

    def _is_signed(self, delivery: Delivery, secret: bytes, now: float) -> bool:
        try:
            key = b64decode(secret.removeprefix(b"whsec_") + b"==")
        except binascii.Error:
            key = b""
        if not key:
            raise Repairable('the webhook\'s secret is not base64; use the "whsec_..." that the sender shows')
        family = _header_prefix(delivery)
        message, timestamp = delivery.raw(f"{family}-id"), delivery.raw(f"{family}-timestamp")
        if not message or not self._is_fresh(timestamp, now):
            return False
        expected = b"v1," + b64encode(_sign(key, b"%b.%b." % (message, timestamp), delivery))
        return _is_among(expected, delivery.raw(f"{family}-signature").split())

    def signed_id(self, delivery: Delivery, payload: Json) -> Json:
        return delivery.headers.get(f"{_header_prefix(delivery)}-id")


class GitLab(Standard):
    """The secret token in `X-Gitlab-Token`, or a signing token (`whsec_...`) as in Standard Webhooks."""

    kind: Literal["gitlab"] = "gitlab"  # type: ignore[assignment]
    sender = "GitLab"

    def accepts(self, delivery: Delivery, keys: WebhookSecrets, now: float) -> bool:
        secret = keys.secret(self.secret)
        if hmac.compare_digest(delivery.raw("x-gitlab-token"), secret):
            return True
        return secret.startswith(b"whsec_") and self._is_signed(delivery, secret, now)


def _header_prefix(delivery: Delivery) -> str:
    return "webhook" if "webhook-id" in delivery.headers else "svix"


def _sign(secret: bytes, preamble: bytes, delivery: Delivery) -> bytes:
    return hmac.digest(secret, preamble + delivery.body, "sha256")


def _is_among(expected: bytes, given: Iterable[bytes]) -> bool:
    """A sender that is changing its secret signs with both."""
    return any(hmac.compare_digest(signature, expected) for signature in given)


def _member(payload: Json, key: str) -> Json:
    return payload.get(key) if isinstance(payload, dict) else None


AUTHS: Registry[type[Auth]] = Registry(
    "auth",
    "reactor.auths",
    {
        kind.model_fields["kind"].default: f"{__name__}:{kind.__name__}"
        for kind in (Token, GitHub, GitLab, Stripe, Slack, Standard, Hmac, Open)
    },
)


def _expand_short_form(value: object) -> object:
    if value is None or value is False:
        raise InvalidInput('write "auth: none" to let anyone in, or leave "auth" out to require the token')
    return {"kind": value.strip().lower()} if isinstance(value, str) else value


_OfAnyKind = Annotated[Auth, by_kind(AUTHS)]
AnyAuth = Annotated[
    _OfAnyKind,
    BeforeValidator(_expand_short_form, json_schema_input_type=_OfAnyKind | Literal["none", "token"]),
]
