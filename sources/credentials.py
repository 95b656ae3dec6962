"""Keeps credentials out of the headers and query that an event carries."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")

_CREDENTIAL = re.compile(
    r"authorization|cookie|token|secret|passw(?:or)?d|signature|credential|hmac|jwt"
    r"|(?:api|access|auth|private|functions|subscription)[-_]?key|(?<![a-z])(?:auth|sig|session)(?![a-z])",
    re.IGNORECASE,
)


@lru_cache(maxsize=1024)
def _is_credential(name: str) -> bool:
    # Counters such as x-ratelimit-remaining-tokens are worth a condition.
    return _CREDENTIAL.search(name) is not None and "ratelimit" not in name


def without_credentials(fields: Mapping[str, T]) -> dict[str, T]:
    return {name: value for name, value in fields.items() if len(name) < 200 and not _is_credential(name)}
