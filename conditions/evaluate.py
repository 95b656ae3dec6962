"""Evaluates every condition on one reading. A result is True, False, or None for "unknown"."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from conditions.nodes import Join, Leaf, Node, leaves
from conditions.operators.base import BaselineOperator, Comparison
from conditions.verdict import Verdict
from reactor_core.event import Json

_FAILED = "the read failed"


class Evaluation:
    """The verdicts on one reading. No leaf is skipped, so baselines move whatever the others say."""

    __slots__ = ("_known", "_nodes", "_ok", "added", "baselines", "matched", "verdicts")

    def __init__(
        self,
        nodes: Sequence[Node],
        payload: Json,
        meta: Json,
        known: Mapping[str, Json],
        *,
        trusted: bool = False,
    ) -> None:
        """With `trusted`, a failed read in `meta` says nothing about the payload."""
        self._nodes = nodes
        self._known = known
        self._ok = trusted or meta.get("ok") is not False
        self.baselines: dict[str, Json] = {}
        self.added: list[Json] = []
        self.verdicts = tuple([self._evaluate(leaf, payload, meta) for leaf in leaves(nodes)])
        self.matched: bool | None = None
        if nodes or self._ok:
            self.matched = join_results(nodes, iter([verdict.result for verdict in self.verdicts]))

    def would_repeat(self) -> bool:
        """Whether the same reading would match again, when nothing in it is new any more."""
        again = (
            verdict.result and not isinstance(verdict.leaf.operator, BaselineOperator)
            for verdict in self.verdicts
        )
        return join_results(self._nodes, again) is True

    def _evaluate(self, leaf: Leaf, payload: Json, meta: Json) -> Verdict:
        selector, operator = leaf.selector, leaf.operator
        trusted = self._ok or selector.in_meta
        if isinstance(operator, BaselineOperator):
            return self._track(leaf, operator, selector.select_in_order(payload, meta), trusted)
        found = selector.find(payload, meta)
        values = selector.pick(found)
        if not trusted and not (found and isinstance(payload, (dict, list))):
            return Verdict(leaf, values, None, _FAILED)
        if found and not values:
            return Verdict(leaf, found, operator.negated, "`extract` found nothing in it")
        return _compare(leaf, operator, values)

    def _track(self, leaf: Leaf, tracker: BaselineOperator, values: list[Json], trusted: bool) -> Verdict:
        slot = _slot(leaf)
        baseline = self._known.get(slot)
        if not trusted:
            if baseline is not None:
                self.baselines[slot] = baseline
            return Verdict(leaf, values, None, f"{_FAILED}, so the baseline stays")
        seen = tracker.observe(leaf.selector, leaf.by, values, baseline)
        if slot not in self.baselines:
            self.baselines[slot] = seen.baseline
            self.added += seen.added
        return Verdict(leaf, values, seen.holds, seen.reason, seen.before)


@lru_cache(maxsize=4096)
def _slot(leaf: Leaf) -> str:
    """A baseline's name in memory. It outlasts any edit but one of the leaf itself."""
    return f"{leaf.op} {leaf.selector.describe()}" + (f" by {leaf.by.text}" if leaf.by else "")


def _compare(leaf: Leaf, comparison: Comparison, values: list[Json]) -> Verdict:
    test, reason = leaf.test(), ""
    for value in values:
        outcome = test(value)
        if outcome is True:
            return Verdict(leaf, values, not comparison.negated)
        reason = reason or outcome or ""
    return Verdict(leaf, values, comparison.negated, reason)


def join_results(nodes: Sequence[Node], results: Iterator[bool | None], join: Join = Join.ALL) -> bool | None:
    """The result of all the conditions, from those of their leaves in order."""
    own = [
        next(results) if isinstance(node, Leaf) else join_results(node.members, results, node.join)
        for node in nodes
    ]
    if (join is Join.ANY) in own:
        return join is not Join.ALL
    return None if None in own else join is Join.ALL
