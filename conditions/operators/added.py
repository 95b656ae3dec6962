"""`added`: some selected item has never been seen before."""

from conditions.nodes import Leaf
from conditions.operators.base import FIRST_READING, Observation, Tracker
from conditions.values import fingerprint
from reactor_core.event import Json

DEPARTED_KEPT = 10_000
"""How many items are remembered besides those in the reading itself."""


def _observe(leaf: Leaf, values: list[Json], seen: Json) -> Observation:
    if leaf.selector.path.get and values and isinstance(values[0], list):
        values = values[0]  # `$.items` for `$.items[*]`
    present: dict[str, Json] = {}
    lacking = 0
    for item in values:
        identity = leaf.by.select(item) if leaf.by else None
        lacking += identity == []
        present.setdefault(fingerprint(identity or item), item)
    if seen is None:
        return Observation(False, list(present), reason=FIRST_READING)
    known = set(seen)
    new = tuple(item for mark, item in present.items() if mark not in known)
    reason = f"{len(new) or 'none'} new"
    if lacking and leaf.by:
        reason += f"; {lacking} without {leaf.by.text}, compared whole"
    if not new:
        return Observation(False, seen, reason=reason)
    departed = [mark for mark in seen if mark not in present]
    return Observation(True, [*departed[-DEPARTED_KEPT:], *present], reason=reason, added=new)


ADDED = Tracker("has new items", _observe)
