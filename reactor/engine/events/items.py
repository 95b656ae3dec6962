"""Splits a match of a rule with `for_each` into the template variables of its runs."""

from conditions.items import ADDED, items_of
from reactor_core.errors import TooLarge
from reactor_core.event import Json
from reactor_core.limits import Limits
from reactor_core.parsing.json_text import dump


def item_variables(
    for_each: str, payload: Json, variables: dict[str, Json], limits: Limits
) -> list[dict[str, Json]]:
    """One mapping for each item. Raises `InvalidInput` if there is no list, or one that is too large."""
    items = items_of(for_each, payload, variables)
    if len(items) > limits.items:
        raise TooLarge(
            f"for_each found {len(items):,} items, and limits.items is {limits.items:,}, so none was run; "
            "raise that limit, or select fewer"
        )
    if for_each == ADDED:
        variables = {name: value for name, value in variables.items() if name != ADDED}
    if variables and len(dump(variables)) * len(items) > limits.body_size:
        raise TooLarge(
            f"each of {len(items):,} runs would keep its own copy of {' and '.join(variables)}, and together "
            "these pass limits.body_size, so none was run; use `for_each: added`, and do without `previous`"
        )
    if for_each == ADDED:
        return [{**variables, ADDED: [item], "item": item} for item in items]
    return [{**variables, "item": item} for item in items]
