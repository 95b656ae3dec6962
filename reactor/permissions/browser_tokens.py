"""The secrets that a browser holds in place of the owner's token: sign-in codes, session keys, widget key."""

import hmac
import secrets
from dataclasses import dataclass
from hashlib import sha256

from reactor.store.state import Namespace, StateStore

_MAX_TOKENS = 100


@dataclass(frozen=True, slots=True)
class BrowserTokenKind:
    """A kind of browser token. Its name is stored, and its lifetime is in seconds."""

    name: str
    lifetime: float


LINK = BrowserTokenKind("sign-in links", 120)
SESSION = BrowserTokenKind("browser sessions", 30 * 86400)


class BrowserTokens:
    """Random secrets that expire. Only their digests are stored, and a new owner's token ends them all."""

    def __init__(self, state_store: StateStore, owner_token: str, kind: BrowserTokenKind) -> None:
        self._lifetime = kind.lifetime
        self._expiries = state_store.state_map(Namespace.DAEMON, kind.name, _derive(owner_token, kind.name))

    def issue(self, now: float) -> str:
        for digest in sorted(self._expiries, key=self._expiries.__getitem__)[: 1 - _MAX_TOKENS]:
            self._expiries.remove(digest)
        secret = secrets.token_urlsafe(24)
        self._expiries.put(_digest(secret), now + self._lifetime)
        return secret

    def is_valid(self, secret: str, now: float) -> bool:
        return bool(now < self._expiries.get(_digest(secret), 0))

    def revoke(self, secret: str) -> None:
        self._expiries.remove(_digest(secret))


def widget_key(owner_token: str) -> str:
    """The widget's read-only key. It is the same after a restart, so that it can be written into a page."""
    return _derive(owner_token, "widget")


def _derive(owner_token: str, purpose: str) -> str:
    return hmac.new(owner_token.encode(), purpose.encode(), sha256).hexdigest()[:32]


def _digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()
