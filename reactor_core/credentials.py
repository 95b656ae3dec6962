"""Tells credentials from the other values of `env`, and removes them from what a sender delivers.

A delivery is what conditions read, so `production` or `acme/widget` must stay in it, though a rule has read
the same text from `env`.
"""

import re
from collections.abc import Set
from dataclasses import replace

from pydantic_core import SchemaValidator, core_schema

from reactor_core.event import Json, Reading
from reactor_core.parsing.json_text import dump

_CREDENTIAL_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIAL|APIKEY|_KEY|_PWD|(?:^|_)(?:PASS|PW|PAT|DSN))(?:_\d+)?$",
    re.IGNORECASE,
)
_IDENTIFIER_NAME = re.compile(r"(?:^|_)(?:ID|UUID|SHA|HASH|DIGEST|COMMIT|REF|VERSION)S?$", re.IGNORECASE)
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,14}|[A-Z]{1,15}")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s@]+@")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SECRET_HINT = re.compile(
    r"TOKEN|SECRET|PASS|PW|KEY|AUTH|CRED|PIN|SALT|PRIV|SIGN|PHRASE|TOPIC|HOOK|CODE|LOGIN|USER|ACCOUNT", re.I
)
_SETTING_NAME = re.compile(
    r"(?:^|_)(?:STAGE|ENV|ENVIRONMENT|MODE|LEVEL|REGION|ZONE|TZ|TIMEZONE|LANG|LANGUAGE|LOCALE"
    r"|BRANCH|REPO|REPOSITORY|PROJECT|CLUSTER|NAMESPACE|DIR|FOLDER)(?:_NAME)?$",
    re.IGNORECASE,
)
_STAGES = frozenset({"production", "staging", "development", "testing", "preview"})
_WORD = r"(?:[A-Za-z][a-z]{0,14}|[A-Z]{1,15})"
_FEW_WORDS = re.compile(rf"{_WORD}(?:[-_./ ]{_WORD})?(?:[-_][0-9])?")
_PATH = re.compile(rf"(?:/\.?{_WORD}(?:[-_.]{_WORD})?){{2,}}/?")
_ENDING_LENGTH = 16


def is_plain_word(value: str) -> bool:
    """Such as `postgres`. Even as a password, it cannot be told from the same word in a payload."""
    return _PLAIN_WORD.fullmatch(value.strip()) is not None


def is_plain_value(variable: str, value: str) -> bool:
    """Whether a model may see it. Any word can be a password, so a word needs a name that says otherwise."""
    if has_credential_name(variable) or _SECRET_HINT.search(variable):
        return False
    is_setting = _SETTING_NAME.search(variable) and _FEW_WORDS.fullmatch(value)
    return bool(is_setting or value in _STAGES or _PATH.fullmatch(value))


def has_credential_name(variable: str) -> bool:
    return _CREDENTIAL_NAME.search(variable) is not None


def looks_like_credential(variable: str, value: str) -> bool:
    """By its name, or since the value holds a password or generated text, as a chat's webhook URL does."""
    if has_credential_name(variable) or _URL_PASSWORD.search(value):
        return True
    is_generated = any(not (run.isalpha() or run.isdigit()) for run in _LONG_RUN.findall(value))
    return is_generated and not _IDENTIFIER_NAME.search(variable)


class ReadingRedactor:
    """Replaces some texts in readings. One quick search finds that a reading has none of them."""

    def __init__(self, spellings: Set[str], marker: str) -> None:
        self._marker = marker
        self.spellings = spellings
        # In this order, a secret that holds another one goes as a whole.
        self._longest_first = sorted(spellings, key=len, reverse=True)
        endings = {dump(spelling[-_ENDING_LENGTH:])[1:-1].decode() for spelling in spellings}
        pattern = "|".join("".join(f"\\x{{{ord(letter):x}}}" for letter in ending) for ending in endings)
        # This is Rust's regex crate, which looks for many texts at once some ten times faster than RE2.
        self._may_hold_one = SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python

    def redact(self, reading: Reading) -> Reading:
        """A copy without the texts, or the very same object if it holds none."""
        if not self.spellings:
            return reading
        encoded = reading.encoded
        # A sender's JSON may spell any letter as an escape.
        if encoded is None or (b"\\" in encoded and (b"\\u" in encoded or b"\\/" in encoded)):
            encoded = dump(reading.payload)
        if self._may_hold_one(encoded):
            reading = replace(reading, payload=self._redact(reading.payload), encoded=None)
        if self._may_hold_one(dump(reading.meta)):
            reading = replace(reading, meta=self._redact(reading.meta))
        return reading

    def _redact(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self._redact(key): self._redact(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self._redact(item) for item in value]
        if isinstance(value, str):
            for spelling in self._longest_first:
                value = value.replace(spelling, self._marker)
        elif isinstance(value, int) and str(value) in self.spellings:
            return self._marker
        return value
