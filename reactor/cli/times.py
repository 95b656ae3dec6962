"""The daemon's RFC 3339 times as people read them."""

import time
from collections.abc import Callable
from datetime import datetime

from reactor.cli.output import columns
from reactor_core.clock import format_duration


def seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def relative(moment: str | None) -> str:
    """Such as `3m ago` or `in 2h5m`; empty without a moment."""
    if moment is None:
        return ""
    ahead = seconds(moment) - time.time()
    if abs(ahead) < 1:
        return "now"
    span = format_duration(round(abs(ahead)) if abs(ahead) < 60 else abs(ahead) // 60 * 60)
    return f"in {span}" if ahead > 0 else f"{span} ago"


def local(moment: str | None) -> str:
    """Such as `2026-03-01 09:00:00`, in this machine's zone; empty without a moment."""
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S}" if moment else ""


def in_full(moment: str | None) -> str:
    return f"{local(moment)} ({relative(moment)})" if moment else ""


def table_time() -> Callable[[str | None], str]:
    """Output in a pipe may be read much later, when `3m ago` would be wrong."""
    return relative if columns() else local
