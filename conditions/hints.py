"""For a path that selects nothing, finds the path that its author probably meant."""

from collections import deque
from difflib import get_close_matches
from itertools import islice

from conditions.paths.plain import EVERY, Step, walk, write_steps
from conditions.selector import Selector
from reactor_core.event import Json

_MAX_VALUES_SEARCHED = 2000
_MAX_TEXT_SEARCHED = 10_000


def suggest_path(selector: Selector, payload: Json, meta: Json) -> str | None:
    data, steps = meta if selector.in_meta else payload, selector.path.steps
    if selector.find(payload, meta) or walk(steps, data):
        return None
    if isinstance(data, str) and _looks_like_csv(data):
        return "the payload is text; for rows, give an http-poll, command or file-watch source `format: csv`"
    if not isinstance(data, (dict, list)):
        return "the payload is not a JSON object or list; `$` selects all of it"
    if any(walk(steps[:depth], data) == [[]] for depth in range(len(steps))):
        return None  # an empty list on the way, and nothing wrong with the path
    if meant := _corrected(steps, data) or _find_by_name(steps[-1], data):
        rest = "" if selector.path.plain else "…"
        return f"did you mean `{write_steps(meant)}{rest}`?"
    if selector.path.plain and walk(steps, payload if selector.in_meta else meta):
        return f"did you mean `{'field' if selector.in_meta else 'meta'}: {selector.path.text}`?"
    return None


def _looks_like_csv(text: str) -> bool:
    header, _, rest = text[:_MAX_TEXT_SEARCHED].partition("\n")
    row = rest.partition("\n")[0]
    return any(0 < header.count(separator) <= row.count(separator) for separator in ",;\t|")


def _corrected(steps: tuple[Step, ...], data: Json) -> list[Step] | None:
    """The path with misspelt names put right, and a forgotten `[*]` put in."""
    corrected: list[Step] = []
    values = [data]
    for step in steps:
        if isinstance(step, str) and not walk((EVERY, step), values):
            if all(isinstance(value, list) for value in values):
                corrected.append(EVERY)
                values = walk((EVERY, EVERY), values)[:_MAX_VALUES_SEARCHED]
            step = _nearest_key(step, values)
        corrected.append(step)
        if not (values := walk((EVERY, step), values)[:_MAX_VALUES_SEARCHED]):
            return None
    return corrected


def _nearest_key(name: str, values: list[Json]) -> str:
    every_key = (key for value in values if isinstance(value, dict) for key in value)
    keys = {str(key).lower(): str(key) for key in islice(every_key, _MAX_VALUES_SEARCHED)}
    near = get_close_matches(name.lower(), keys, n=1, cutoff=0.7)
    return keys[near[0]] if near else name


def _find_by_name(name: Step, data: Json) -> list[Step] | None:
    """The shallowest place that has the path's last name."""
    waiting: deque[tuple[list[Step], Json]] = deque([([], data)])
    room = _MAX_VALUES_SEARCHED
    while waiting:
        steps, value = waiting.popleft()
        if isinstance(value, dict):
            if name in value:
                return [*steps, name]
            inner = [([*steps, str(key)], member) for key, member in islice(value.items(), room)]
            waiting += inner
            room -= len(inner)
        elif isinstance(value, list) and value:
            waiting.append(([*steps, EVERY], value[0]))
    return None
