"""Replaces known secrets in text and data by a marker."""

import json
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from pydantic_core import PydanticSerializationError, to_json

from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

REDACTED = "[redacted]"
# Hiding every "1" or "main" would wreck the traces, and give the value away by its gaps.
_MIN_SECRET_LENGTH = 6


class Redactor:
    """Hides a set of texts."""

    def __init__(self) -> None:
        self._spellings: tuple[str, ...] = ()
        self._spellings_in_json: tuple[bytes, ...] = ()

    def hide_only(self, spellings: Iterable[str]) -> None:
        # Longest first, so that a secret which holds another one goes as a whole.
        self._spellings = tuple(sorted(set(spellings), key=len, reverse=True))
        self._spellings_in_json = tuple(dump(spelling)[1:-1] for spelling in self._spellings)

    def split(self, text: str) -> list[str]:
        """The text in pieces. Every second one is what a reader of the redacted text sees as a marker."""
        pieces = [text]
        for spelling in filter(text.__contains__, (REDACTED, *self._spellings)):
            finer: list[str] = []
            for index, piece in enumerate(pieces):
                first, *others = [piece] if index % 2 else piece.split(spelling)
                finer += [first, *(each for other in others for each in (spelling, other))]
            pieces = finer
        return pieces

    def without_unfinished(self, text: str) -> str:
        """For a text that goes on: drops an end that may turn out to be the start of a secret."""
        # That end may belong to a whole secret too, of which no part must stay.
        while (end := self._start_of_unfinished(text)) < len(text):
            text = text[:end]
        return text

    def _start_of_unfinished(self, text: str) -> int:
        end = len(text)
        for spelling in self._spellings:
            at = text.find(spelling[0], max(len(text) - len(spelling) + 1, 0), end)
            while at >= 0 and not spelling.startswith(text[at:]):
                at = text.find(spelling[0], at + 1, end)
            end = end if at < 0 else at
        return end

    def redact(self, value: Json) -> Json:
        """A copy without secrets, or the very same object if it holds none."""
        if isinstance(value, str):
            for spelling in self._spellings:
                if spelling in value:
                    value = value.replace(spelling, REDACTED)
            return value
        if not self._spellings or (isinstance(value, dict | list) and self._is_clean(value)):
            return value
        return self._redact(value)

    def _is_clean(self, value: Json) -> bool:
        """Searching a structure's JSON is far quicker than walking it."""
        try:
            data = to_json(value, fallback=lambda _: None)
        except PydanticSerializationError:
            return False
        return not any(map(data.__contains__, self._spellings_in_json))

    def _redact(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.redact(value) if len(value) >= _MIN_SECRET_LENGTH else value
        if isinstance(value, dict):
            members = {self._redact(key): self._redact(member) for key, member in value.items()}
            return value if members == value else members
        if isinstance(value, list | tuple):
            items = [self._redact(item) for item in value]
            return value if items == list(value) else items
        return value


def spellings_of(secret: str) -> set[str]:
    """The secret as it is, and as a URL, JSON or an error message would spell it."""
    secret = secret.strip()
    if len(secret) < _MIN_SECRET_LENGTH:
        return set()
    raw = secret.encode(errors="replace")
    as_json = json.dumps(secret)[1:-1]
    return {
        secret,
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        as_json,
        as_json.replace("/", "\\/"),
        json.dumps(secret, ensure_ascii=False)[1:-1],
        repr(secret)[1:-1],
    }
