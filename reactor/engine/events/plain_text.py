"""Tells the owner of rules that look for fields, while their source gives plain text."""

from collections.abc import Iterable

from conditions.hints import suggest_path
from conditions.index import RuleIndex
from conditions.plain_text import blocked_path, has_inner_paths
from conditions.values import literal
from reactor.engine.live_rule import LiveRule
from reactor.engine.problems import ProblemKind, Problems
from reactor_core.event import Reading
from reactor_core.parsing.json_text import clip

_SHOWN_LENGTH = 80


class PlainTextMonitor:
    """Looks at the readings of one feed. It goes through all rules only after a change of either."""

    __slots__ = ("_index", "_problems", "_seen", "_with_paths")

    def __init__(self, problems: Problems, index: RuleIndex[LiveRule]) -> None:
        self._problems = problems
        self._index = index
        self._seen: tuple[bool, int] | None = None
        """Whether the last reading had fields, and the index's version at that time."""
        self._with_paths: list[LiveRule] = []

    def observe(self, rules: Iterable[LiveRule], reading: Reading, now: float) -> None:
        """A failed or empty reading says nothing of what the source gives."""
        payload = reading.payload
        if payload is None or payload == "" or reading.meta.get("ok") is False:
            return
        has_fields = isinstance(payload, dict | list)
        if (seen := (has_fields, self._index.version)) != self._seen:
            self._seen, self._with_paths = seen, []
            for live in rules:
                if has_fields:
                    self._problems.resolve(ProblemKind.PLAIN_TEXT, rule=live.name)
                elif live in self._index and has_inner_paths(live.matcher.conditions, live.for_each):
                    self._with_paths.append(live)
        for live in self._with_paths:
            if not self._problems.has(ProblemKind.PLAIN_TEXT, rule=live.name):
                self._check(live, reading, now)

    def _check(self, live: LiveRule, reading: Reading, now: float) -> None:
        payload, meta = reading.payload, reading.meta
        if selector := blocked_path(live.matcher.conditions, live.for_each, payload, meta):
            text = (
                f"it cannot fire, since {selector.path.text} finds nothing in "
                f"{literal(clip(payload, _SHOWN_LENGTH))}: {suggest_path(selector, payload, meta)}"
            )
            self._problems.report(ProblemKind.PLAIN_TEXT, text, now, rule=live.name)
