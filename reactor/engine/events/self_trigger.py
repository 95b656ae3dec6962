"""Tells when a file change was probably made by the rule that watches the file."""

from pathlib import Path

from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.run import Run
from reactor_core.event import Reading

_MAX_DELAY = 5.0  # A reading that comes later than this after a run's end is not blamed on the run.
_COARSE_CLOCK = 0.01  # A file's time may lag the clock by a kernel tick.


def self_trigger_depth(live: LiveRule, run: Run | None, reading: Reading, now: float) -> int:
    """One more than the depth of the rule's latest run, if the file was written during it. Otherwise 0."""
    rule = live.definition.rule
    if run is None or not rule.source.can_self_trigger(with_agent=live.policy.starts_agent):
        return 0
    if run.started is None or (run.finished or now) < now - _MAX_DELAY:
        return 0
    path = Path(reading.entity)
    if live.policy.starts_agent:
        reachable = run.subject == reading.entity or path.is_relative_to(live.plan.workspace or path)
    else:
        writes = any(action.kind in ("shell", "workflow") for action in rule.all_actions())
        reachable = writes and run.subject == reading.entity
    try:
        written = (live.plan.base / path).stat().st_mtime
    except OSError:
        return 0
    during = run.started - _COARSE_CLOCK <= written <= (run.finished or now)
    return run.depth + 1 if reachable and during else 0
