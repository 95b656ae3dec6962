"""`added`: some selected item has never been seen before."""

from conditions.operators.base import FIRST_READING, BaselineOperator, Observation
from conditions.paths import CompiledPath
from conditions.selector import Selector
from conditions.values import fingerprint
from reactor_core.event import Json

MAX_ABSENT_ITEMS = 10_000
"""How many items are remembered besides those in the reading itself."""


def items_by_identity(
    selector: Selector, by: CompiledPath | None, values: list[Json]
) -> tuple[dict[str, Json], int]:
    """The selected items by their fingerprints, and how many of them lack `by`."""
    if selector.path.get and values and isinstance(values[0], list):
        values = values[0]  # `$.items` for `$.items[*]`
    present: dict[str, Json] = {}
    lacking = 0
    for item in values:
        identity = by.select(item) if by else None
        lacking += identity == []
        present.setdefault(fingerprint(identity or item), item)
    return present, lacking


def _observe(selector: Selector, by: CompiledPath | None, values: list[Json], seen: Json) -> Observation:
    present, lacking = items_by_identity(selector, by, values)
    if seen is None:
        return Observation(False, list(present), reason=FIRST_READING)
    known = set(seen)
    new = tuple(item for digest, item in present.items() if digest not in known)
    reason = f"{len(new) or 'none'} new"
    if lacking and by:
        reason += f"; {lacking} without {by.text}, compared whole"
    if not new:
        return Observation(False, seen, reason=reason)
    absent = [digest for digest in seen if digest not in present]
    return Observation(True, [*absent[-MAX_ABSENT_ITEMS:], *present], reason=reason, added=new)


ADDED = BaselineOperator("has new items", _observe)
