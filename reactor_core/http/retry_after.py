"""How long a server asks to be left alone."""

import re
from collections.abc import Mapping
from datetime import UTC

_MAX_WAIT = 86400.0
_NUMBER = re.compile(r"[0-9]{1,13}(\.[0-9]+)?")
# Some services give the end of a rate limit in seconds from now, and others as a Unix time.
_MIN_UNIX_TIME = 1e9


def parse_retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """The seconds, up to a day, that `Retry-After` or a used-up rate limit asks for. Names are lower-case."""
    value = headers.get("retry-after", "")
    if (seconds := _number(value)) is not None:
        return min(seconds, _MAX_WAIT)
    if (moment := parse_http_date(value)) is None:
        if (moment := _rate_limit_reset(headers)) is None:
            return None
        if moment < _MIN_UNIX_TIME:
            return min(moment, _MAX_WAIT)
    # The server's own time is used where it is given, since the two clocks may differ.
    server_now = parse_http_date(headers.get("date", "")) or now
    return min(max(0.0, moment - server_now), _MAX_WAIT)


def _rate_limit_reset(headers: Mapping[str, str]) -> float | None:
    for prefix in ("x-ratelimit", "ratelimit"):
        if _number(headers.get(f"{prefix}-remaining", "")) == 0:
            return _number(headers.get(f"{prefix}-reset", ""))
    return None


def _number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text.strip()) else None


def parse_http_date(text: str) -> float | None:
    if not text:
        return None
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
