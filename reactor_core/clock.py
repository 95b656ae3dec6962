"""Writes times and durations as text."""

from datetime import UTC, datetime
from functools import lru_cache

UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}


def rfc3339(t: float) -> str:
    """UTC, with milliseconds only when there are some."""
    seconds, milliseconds = divmod(round(t * 1000), 1000)
    whole = _to_the_second(seconds)
    return f"{whole}.{milliseconds:03}Z" if milliseconds else f"{whole}Z"


@lru_cache(maxsize=4)
def _to_the_second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("+00:00")


def format_duration(seconds: float) -> str:
    """The two largest units, such as `1h30m`."""
    if seconds < 1:
        return f"{round(seconds * 1000)}ms"
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    rest, parts = round(seconds), []
    for unit in "dhms":
        count, rest = divmod(rest, int(UNITS[unit]))
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts[:2])
