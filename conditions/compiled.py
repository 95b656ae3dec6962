"""Compiles conditions to closures. Most events match nothing, so that answer must be very cheap."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from conditions.nodes import Join, Leaf, Node
from conditions.operators.base import Comparison
from conditions.paths.plain import MISSING
from reactor_core.event import Json

QuickTest: TypeAlias = Callable[[Json, Json], bool]
"""Takes the payload and meta of a reading that did not fail."""


def quick_test(nodes: Sequence[Node], join: Join = Join.ALL) -> QuickTest:
    """For conditions that remember nothing."""
    if not nodes:
        return _always
    tests = tuple(
        _leaf(node) if isinstance(node, Leaf) else quick_test(node.members, node.join) for node in nodes
    )
    if len(tests) == 1 and join is not Join.NOT:
        return tests[0]
    decisive, answer = join is Join.ANY, join is not Join.ALL

    def joined(payload: Json, meta: Json) -> bool:
        for test in tests:
            if test(payload, meta) is decisive:
                return answer
        return not answer

    return joined


def _always(payload: Json, meta: Json) -> bool:
    return True


def _leaf(leaf: Leaf) -> QuickTest:
    assert isinstance(leaf.operator, Comparison)
    selector, test, negated = leaf.selector, leaf.test(), leaf.operator.negated
    get, in_meta = selector.path.get, selector.in_meta
    if get is None or selector.extract is not None or selector.decimal is not None:
        return lambda payload, meta: (True in map(test, selector.select(payload, meta))) is not negated

    def one_value(payload: Json, meta: Json) -> bool:
        value = get(meta if in_meta else payload)
        return (value is not MISSING and test(value) is True) is not negated

    return one_value
