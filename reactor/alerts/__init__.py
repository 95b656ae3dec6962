"""How the daemon tells of itself: notices to its owner, and the counts behind its metrics."""

from typing import TYPE_CHECKING

from reactor.alerts.counts import RunCounts
from reactor.alerts.mailboxes import Notifier
from reactor.alerts.streaks import Streaks

if TYPE_CHECKING:
    from reactor.engine.runtime import Runtime


def watch_over(runtime: "Runtime") -> RunCounts:
    """Subscribes to the engine, before it starts."""
    counts, notifier = RunCounts(), Notifier(runtime.shelves, len(runtime.settings.notify))
    runtime.core.recorder.observers.append(counts)
    if runtime.settings.notify:
        from reactor.alerts.lookout import keep_lookout

        keep_lookout(runtime, notifier)
    Streaks(runtime, notifier)
    return counts
