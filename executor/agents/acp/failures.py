"""Tells an outage from a fault that needs the owner, by what an ACP agent reports."""

import re

import acp

from executor.excerpt import one_line
from reactor_core.clock import format_duration
from reactor_core.environment import Environment
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.http import failure_for_status
from reactor_core.parsing.json_text import dump

AUTH_REQUIRED = acp.RequestError.auth_required().code
OVERLOADED = acp.RequestError.overloaded().code
_INTERNAL = acp.RequestError.internal_error().code
_REFUSED_LOGIN = (401, 403)
_MAX_LENGTH = 500
# Claude Code's `errorKind` and opencode's `errorName`, which both come with an internal error.
_LOGIN_KINDS = ("authentication_failed", "oauth_org_not_allowed", "ProviderAuthError")
_LASTING_KINDS = (
    "billing_error",
    "invalid_request",
    "max_output_tokens",
    "model_not_found",
    "ContextOverflowError",
)
_STATUS = re.compile(r"(?:\bstatus|API Error):? ([45]\d\d)\b")
_NO_CREDIT = re.compile(r"credit balance|insufficient[ _](balance|credit|quota)", re.I)
# opencode passes on only the provider's words, without the HTTP status.
_BAD_LOGIN = re.compile(
    r"authentication fail|\bunauthorized\b|no auth credentials"
    r"|(invalid|incorrect) (x-api-key|api key|bearer token)|(key|token) (not valid|has expired|is expired)",
    re.I,
)
_OUTAGE = re.compile(r"high demand|at capacity|overloaded|stream disconnected|connection|timed out", re.I)


class FailureReader:
    """Makes failures of one agent's errors. `sign_in` says what to do about a refused login."""

    def __init__(self, name: str, sign_in: str, environment: Environment) -> None:
        self._name = name
        self._sign_in = sign_in
        self._environment = environment

    def of_error(self, error: acp.RequestError) -> Failure:
        message = self._message(f"{error} {'' if error.data is None else dump(error.data).decode()}")
        data = error.data if isinstance(error.data, dict) else {}
        kind = data.get("errorKind") or data.get("errorName")
        if error.code == AUTH_REQUIRED or kind in _LOGIN_KINDS:
            return Repairable(f"{message}; {self._sign_in}")
        if kind in _LASTING_KINDS or _NO_CREDIT.search(message):
            return Repairable(message)
        if 400 <= error.code < 600:  # Gemini CLI passes the HTTP status on.
            return self._of_status(error.code, message)
        if error.code == _INTERNAL and (found := _STATUS.search(str(error))):
            return self._of_status(int(found[1]), message)
        if _BAD_LOGIN.search(message):
            return Repairable(f"{message}; {self._sign_in}")
        # An internal error is the protocol's 500: agents report their model's outages with it.
        return Transient(message) if error.code in (_INTERNAL, OVERLOADED) else Repairable(message)

    def of_failed_turn(self, text: str) -> Failure:
        """Codex ends such a turn as usual, with the error as its last message."""
        message = self._message(text or "it gave no reason")
        if found := _STATUS.search(text):
            return self._of_status(int(found[1]), message)
        is_servers_refusal = text.startswith("{")  # It shows the body of a 400 as it came.
        return Transient(message) if _OUTAGE.search(text) and not is_servers_refusal else Repairable(message)

    def of_slow_start(self, seconds: float) -> Failure:
        problem = f"{self._name} had not started after {format_duration(seconds)}"
        return Transient(
            f"{problem}; it may be waiting for a sign-in, so if this happens again, {self._sign_in}"
        )

    def _of_status(self, status: int, message: str) -> Failure:
        advice = f"; {self._sign_in}" if status in _REFUSED_LOGIN else ""
        return failure_for_status(status, message + advice)

    def _message(self, words: str) -> str:
        return f"{self._name} failed: {one_line(words, self._environment, _MAX_LENGTH)}"
