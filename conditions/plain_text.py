"""Finds the paths that keep a rule from firing when its payload is plain text, which has no fields."""

from collections.abc import Sequence

from conditions.evaluate import Evaluation, join_results
from conditions.items import ADDED
from conditions.nodes import Node, leaves
from conditions.operators.base import BaselineOperator
from conditions.selector import Selector, selector_for
from reactor_core.event import Json


def has_inner_paths(nodes: Sequence[Node], for_each: str | None) -> bool:
    return _items_selector(for_each) is not None or any(_is_inner(leaf.selector) for leaf in leaves(nodes))


def blocked_path(nodes: Sequence[Node], for_each: str | None, text: Json, meta: Json) -> Selector | None:
    """A path because of which no text can start a run.

    None if the rule has its own use for text, or if its other conditions turn this reading down anyway.
    """
    verdicts = Evaluation(nodes, text, meta, {}).verdicts
    of_paths: list[bool | None] = []
    of_others: list[bool | None] = []
    for verdict in verdicts:
        is_inner = _is_inner(verdict.leaf.selector)
        has_baseline = isinstance(verdict.leaf.operator, BaselineOperator)
        of_paths.append(verdict.result if is_inner else None)
        of_others.append(None if is_inner or has_baseline else verdict.result)
    if join_results(nodes, iter(of_others)) is False:
        return None
    if join_results(nodes, iter(of_paths)) is False:
        return next(leaf.selector for leaf in leaves(nodes) if _is_inner(leaf.selector))
    return _items_selector(for_each)


def _is_inner(selector: Selector) -> bool:
    return not selector.in_meta and selector.path.text != "$"


def _items_selector(for_each: str | None) -> Selector | None:
    selector = selector_for(False, for_each, None, None) if for_each and for_each != ADDED else None
    return selector if selector and _is_inner(selector) else None
