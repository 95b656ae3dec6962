"""How the daemon tells of itself: notices to its owner, and the counts behind its metrics."""

from typing import TYPE_CHECKING

from reactor.alerts.auto_pause import AutoPause
from reactor.alerts.counts import RunCounts
from reactor.alerts.queue import Notifier

if TYPE_CHECKING:
    from reactor.runtime import Runtime


def install_alerts(runtime: "Runtime") -> RunCounts:
    """Subscribes to the engine, before it starts."""
    counts, notifier = RunCounts(), Notifier(runtime.state_store, len(runtime.settings.notify))
    runtime.runs.observers.append(counts)
    if runtime.settings.notify:
        from reactor.alerts.monitors import keep_lookout

        keep_lookout(runtime, notifier)
    AutoPause(runtime, notifier)
    return counts
