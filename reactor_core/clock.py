"""The daemon's time, and times and durations as text."""

import time
from datetime import UTC, datetime
from functools import lru_cache

UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
MIN_JUMP = 1.0
"""Seconds by which the wall clock must move at once for that to count as a jump."""

# On Linux the monotonic clock leaves out the time in which the machine sleeps. On macOS it counts it.
_STEADY_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_offset: float | None = None
_doubt = 0.0


def steady() -> float:
    """Seconds since the machine started, with its sleep. Nobody can set this clock."""
    return time.clock_gettime(_STEADY_CLOCK)


def now() -> float:
    """Seconds since 1970. In a daemon, it leaves out a jump of the wall clock until the jump has lasted."""
    wall = time.time()
    if _offset is None:
        return wall
    expected = time.clock_gettime(_STEADY_CLOCK) + _offset
    return wall if -MIN_JUMP < wall - expected < MIN_JUMP else expected


def cautious_now() -> float:
    """The time by which to delete old things. It leaves out a large jump ahead that may yet prove wrong."""
    return now() - _doubt


def wall_offset() -> float:
    """How far the wall clock is ahead of the steady one."""
    while True:
        before, wall = steady(), time.time()
        if steady() - before < MIN_JUMP / 10:  # Or the process stood still between the two readings.
            return wall - before


def set_offset(offset: float | None, doubt: float = 0) -> None:
    """Ties `now` to the steady clock plus `offset`. With None, `now` is the wall clock."""
    global _offset, _doubt
    _offset, _doubt = offset, doubt


def rfc3339(t: float) -> str:
    """UTC, with milliseconds only when there are some."""
    return _to_the_millisecond(round(t * 1000))


@lru_cache(maxsize=16)
def _to_the_millisecond(moment: int) -> str:
    seconds, milliseconds = divmod(moment, 1000)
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
