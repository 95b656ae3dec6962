"""The secrets that a browser holds in place of the owner's token: sign-in codes, session keys, widget key."""

import hmac
import secrets
from dataclasses import dataclass
from enum import StrEnum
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


class Purpose(StrEnum):
    """What a limited key of a session is for."""

    WIDGET = "widget"
    SIGN_OUT = "sign-out"
    """A browser keeps this one when it signs out, until the daemon has heard of that."""


class Sessions(BrowserTokens):
    """The browsers that are signed in. Each session has limited keys, which end with it."""

    def __init__(self, state_store: StateStore, owner_token: str) -> None:
        super().__init__(state_store, owner_token, SESSION)
        self._owner_token = owner_token

    def lesser_key(self, secret: str, purpose: Purpose) -> str:
        return self._signed(_digest(secret), purpose)

    def opens_widget(self, key: str, now: float) -> bool:
        return bool(now < self._expiries.get(self._session_of(key, Purpose.WIDGET), 0))

    def end(self, key: str) -> bool:
        """Takes a session's own key, or its key for signing out. False if there was no such session."""
        session = self._session_of(key, Purpose.SIGN_OUT) or _digest(key)
        existed = session in self._expiries
        self._expiries.remove(session)
        return existed

    def _session_of(self, key: str, purpose: Purpose) -> str:
        digest = key.partition(".")[0]
        return digest if hmac.compare_digest(key.encode(), self._signed(digest, purpose).encode()) else ""

    def _signed(self, digest: str, purpose: Purpose) -> str:
        return f"{digest}.{_derive(self._owner_token, f'{purpose} {digest}')}"


def widget_key(owner_token: str) -> str:
    """The read-only key for the widget's tag. It belongs to no session, and is the same after a restart."""
    return _derive(owner_token, "widget")


def _derive(owner_token: str, purpose: str) -> str:
    return hmac.new(owner_token.encode(), purpose.encode(), sha256).hexdigest()[:32]


def _digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()
