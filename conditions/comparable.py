"""Finds the conditions that meet values which they cannot compare, such as text where a number is needed."""

from collections.abc import Sequence
from typing import NamedTuple

from conditions.evaluate import Evaluation, join_results
from conditions.nodes import Leaf, Node, leaves
from conditions.numbers import is_number, number_of
from conditions.operators.base import GT, BaselineOperator
from conditions.selector import Selector
from conditions.verdict import Verdict
from reactor_core.event import Json

_ORDERINGS = frozenset({"gt", "gte", "lt", "lte", "increased", "decreased"})


class OrderedField(NamedTuple):
    """A field that a condition puts in order."""

    selector: Selector
    like: int | str
    """A bound of the same kind as the condition's, so that rules with different bounds share a field."""

    def can_compare(self, payload: Json, meta: Json) -> bool | None:
        """None if the field is missing, null or empty, which is no fault of the condition."""
        values = [value for value in self.selector.select(payload, meta) if value not in (None, "")]
        test = GT.prepare(self.like)
        return any(isinstance(test(value), bool) for value in values) if values else None


def ordered_fields(nodes: Sequence[Node]) -> tuple[OrderedField, ...]:
    return tuple({_field_of(leaf): None for leaf in leaves(nodes) if leaf.op in _ORDERINGS})


def failed_comparison(nodes: Sequence[Node], payload: Json, meta: Json) -> Verdict | None:
    """A comparison that cannot be made on this reading, unless the other conditions decide without it."""
    verdicts = Evaluation(nodes, payload, meta, {}).verdicts
    failed = [
        each.leaf.op in _ORDERINGS and _field_of(each.leaf).can_compare(payload, meta) is False
        for each in verdicts
    ]
    # No baselines are at hand, so a condition that has one is taken to hold.
    results = [isinstance(each.leaf.operator, BaselineOperator) or each.result for each in verdicts]

    def outcome(assumed: bool) -> bool | None:
        return join_results(
            nodes, (assumed if lost else own for lost, own in zip(failed, results, strict=True))
        )

    return verdicts[failed.index(True)] if outcome(True) != outcome(False) else None


def _field_of(leaf: Leaf) -> OrderedField:
    bound = leaf.operand
    if bound is None or is_number(bound):
        return OrderedField(leaf.selector, 0)
    return OrderedField(leaf.selector, "text" if number_of(bound) is None else "0")
