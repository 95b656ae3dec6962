"""Works out what an event must have for conditions to hold, in terms that a table can look up."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from conditions.index.exclusions import exclusion_table
from conditions.index.tables import (
    BandTable,
    LookupTable,
    MemberTable,
    PresenceTable,
    RangeTable,
    ValueTable,
    keys_for,
)
from conditions.index.texts import TextTable, pattern_for
from conditions.nodes import Join, Leaf, Node
from conditions.numbers import is_number
from conditions.operators.base import BaselineOperator
from conditions.selector import Selector
from conditions.values import text_of


class Probe(NamedTuple):
    """One lookup: the key that the selected values must give in a table of this kind."""

    kind: type[LookupTable[Any]]
    selector: Selector
    key: Hashable

    @property
    def table(self) -> object:
        selector = self.selector
        return self.kind, selector.in_meta, selector.path.text, selector.extract, selector.decimal

    @property
    def cost(self) -> tuple[bool, int]:
        return not self.selector.path.plain, self.kind.rank


Need: TypeAlias = Sequence[Probe]
"""An event that matches passes at least one of these probes."""
_IMPOSSIBLE: list[Need] = [()]


def needs_of(nodes: Sequence[Node], join: Join = Join.ALL, *, holds: bool = True) -> list[Need]:
    """For the conditions to hold, or to fail, on an event that moves no baseline."""
    if join is Join.NOT:
        join, holds = Join.ALL, not holds
    members = [
        _of_leaf(node, holds) if isinstance(node, Leaf) else needs_of(node.members, node.join, holds=holds)
        for node in nodes
    ]
    if len(members) == 1:
        return members[0]
    if (join is Join.ALL) is holds:
        return _with_bands([need for needs in members for need in needs])
    return list(_of_any(members)) if members else _IMPOSSIBLE


def filter_needs(selector: Selector) -> list[Need]:
    """For a path with a filter to select anything."""
    if selector.path.needs is None:
        return []
    path, wanted = selector.path.needs
    return [_probes(ValueTable, Selector(selector.in_meta, path), keys_for(wanted))]


def _of_any(branches: list[list[Need]]) -> Iterable[Need]:
    """Each need takes one from every branch: their first ones, their second ones, and so on."""
    for place in range(max(map(len, branches)) if all(branches) else 0):
        yield [probe for branch in branches for probe in branch[place % len(branch)]]


def _of_leaf(leaf: Leaf, holds: bool) -> list[Need]:
    if isinstance(leaf.operator, BaselineOperator):
        return _IMPOSSIBLE if holds else []
    if holds is not leaf.operator.negated:
        return [*filter_needs(leaf.selector), _of_operator(leaf)]
    kind = exclusion_table(leaf)
    return [[Probe(kind, leaf.selector, leaf)]] if kind else []


def _of_operator(leaf: Leaf) -> Need:
    selector, value = leaf.selector, leaf.operand
    match leaf.op:
        case "eq" | "ne":
            return _probes(ValueTable, selector, keys_for(value))
        case "in" if value:
            return _probes(ValueTable, selector, {key for choice in value for key in keys_for(choice)})
        case "contains":
            text = text_of(value)
            parts = [] if text is None else [Probe(TextTable, selector, pattern_for(text))]
            return parts + _probes(MemberTable, selector, keys_for(value))
        case "matches":
            return [Probe(TextTable, selector, text_of(value))]
        case "gt" | "gte" | "lt" | "lte" if is_number(value) and value == value:  # NaN has no order
            return [
                Probe(RangeTable, selector, (value, math.inf) if leaf.op[0] == "g" else (-math.inf, value))
            ]
    return [Probe(PresenceTable, selector, None)]


def _probes(kind: type[LookupTable[Any]], selector: Selector, keys: Iterable[Hashable]) -> list[Probe]:
    return [Probe(kind, selector, key) for key in keys]


def _with_bands(needs: list[Need]) -> list[Need]:
    """Bounds on one value become one band. Among several values, each bound may be met by another."""
    bounds: dict[Selector, list[Need]] = {}
    for need in needs:
        if len(need) == 1 and need[0].kind is RangeTable and need[0].selector.path.get:
            bounds.setdefault(need[0].selector, []).append(need)
    for selector, own in bounds.items():
        if len(own) > 1:
            lows, highs = zip(*(need[0].key for need in own), strict=True)
            needs = [need for need in needs if need not in own]
            needs.append([Probe(BandTable, selector, (max(lows), min(highs)))])
    return needs
