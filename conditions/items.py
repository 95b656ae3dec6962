"""`for_each`: the items of a match, each of which gets a run."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator

from conditions.evaluate import join_results
from conditions.hints import suggest_path
from conditions.nodes import Node, leaves
from conditions.paths import parse_path
from conditions.selector import selector_for
from reactor_core.errors import InvalidInput
from reactor_core.event import Event, Json

ADDED = "added"


def _checked(text: str) -> str:
    if text != ADDED:
        if not text.startswith("$"):
            raise InvalidInput(
                'write "added", or a path into the payload that begins with $, such as $.items'
            )
        parse_path(text)
    return text


ForEach = Annotated[str, AfterValidator(_checked)]


def items_of(for_each: str, payload: Json, variables: dict[str, Json]) -> list[Json]:
    """A list that is missing or null has no items. Raises `InvalidInput` for a value that is no list."""
    if for_each == ADDED:
        return list(variables[ADDED])
    path = selector_for(False, for_each, None, None).path
    found = path.select(payload)
    if path.get is None:
        return found
    if not found or found[0] in (None, ""):
        return []
    if isinstance(value := found[0], list):
        return value
    if isinstance(value, dict):
        raise InvalidInput(
            f"for_each needs a list, and {path.text} is an object; {path.text}[*] gives its values"
        )
    raise InvalidInput(f"for_each needs a list, and {path.text} is a single value; correct the path")


def needs_new_items(nodes: Sequence[Node]) -> bool:
    """Whether these conditions can hold only if the payload has a new item, which no failed read has."""
    results = (False if leaf.op == ADDED and not leaf.selector.in_meta else None for leaf in leaves(nodes))
    return join_results(nodes, results) is False


def why_no_items(for_each: str, event: Event) -> str:
    if for_each == ADDED:
        return "for_each has no item, since none is new"
    selector = selector_for(False, for_each, None, None)
    hint = not selector.find(event.payload, {}) and suggest_path(selector, event.payload, event.meta)
    return f"for_each finds no item at {selector.path.text}" + (f" ({hint})" if hint else "")
