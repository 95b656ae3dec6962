"""What a browser holds in place of the owner's token: a one-time link, a session's key, a widget's key."""

import hmac
import secrets
from dataclasses import dataclass
from hashlib import sha256

from reactor.home import TokenKind
from reactor.runtime import Runtime
from reactor.store.state import Namespace

_MOST_KEPT = 100


@dataclass(frozen=True, slots=True)
class PassKind:
    name: str
    lifetime: float


LINK = PassKind("sign-in links", 120)
SESSION = PassKind("browser sessions", 30 * 86400)


class BrowserTokens:
    """Random secrets that expire. Only their digests are stored, and a new owner's token ends them all."""

    def __init__(self, runtime: Runtime, kind: PassKind) -> None:
        self._lifetime = kind.lifetime
        self._expiries = runtime.state_store.state_map(
            Namespace.DAEMON, kind.name, _derived(runtime, kind.name)
        )

    def issue(self, now: float) -> str:
        for digest in sorted(self._expiries, key=self._expiries.__getitem__)[: 1 - _MOST_KEPT]:
            self._expiries.remove(digest)
        secret = secrets.token_urlsafe(24)
        self._expiries.put(_digest(secret), now + self._lifetime)
        return secret

    def holds(self, secret: str, now: float) -> bool:
        return bool(now < self._expiries.get(_digest(secret), 0))

    def revoke(self, secret: str) -> None:
        self._expiries.remove(_digest(secret))


def widget_key(runtime: Runtime) -> str:
    """Read-only, and the same after a restart, so that it can stand in a page."""
    return _derived(runtime, "widget")


def _derived(runtime: Runtime, purpose: str) -> str:
    return hmac.new(runtime.tokens[TokenKind.OWNER].encode(), purpose.encode(), sha256).hexdigest()[:32]


def _digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()
