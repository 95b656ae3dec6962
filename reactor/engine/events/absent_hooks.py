"""The webhook paths whose rules have left the served files, and may be back in a moment."""

import time

import anyio

from reactor_core.errors import NotFound

_MAX_WAIT = 3.0  # Seconds from when the rule left. Slack gives up on an answer after that long.
_POLL_INTERVAL = 0.02


class HookAbsent(NotFound):
    """The rule of a webhook is gone, and may return. The sender should try again."""


class AbsentHooks:
    """Lets a delivery wait for a rule that has just left, since many senders never send it again."""

    def __init__(self, expected_for: float) -> None:
        self._expected_for = expected_for
        self._by_path: dict[str, dict[str, float]] = {}
        """For each path, when each of its absent rules left."""

    def __contains__(self, path: object) -> bool:
        return path in self._by_path

    def add(self, path: str, rule: str, absent_for: float) -> None:
        self._by_path.setdefault(path, {})[rule] = time.monotonic() - absent_for

    def remove(self, path: str, rule: str) -> None:
        if (rules := self._by_path.get(path)) and rules.pop(rule, None) is not None and not rules:
            del self._by_path[path]

    async def wait(self, path: str) -> None:
        """Returns when the path's rules are back, or have been gone for more than a moment."""
        with anyio.move_on_after(_MAX_WAIT):
            while self._absent_for(path) < _MAX_WAIT:
                await anyio.sleep(_POLL_INTERVAL)

    def refusal(self, path: str) -> NotFound:
        """For a path on which no rule listens."""
        if self._absent_for(path) < self._expected_for:
            return HookAbsent("the rule of this webhook path is not served just now; send it again later")
        return NotFound("no enabled rule has this webhook path; `reactor list` shows the rules")

    def _absent_for(self, path: str) -> float:
        rules = self._by_path.get(path)
        return time.monotonic() - max(rules.values()) if rules else float("inf")
