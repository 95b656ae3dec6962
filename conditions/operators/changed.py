"""`changed`: the selected values differ from those of the last good reading."""

from conditions.operators.base import FIRST_READING, BaselineOperator, Observation
from conditions.paths import CompiledPath
from conditions.selector import Selector
from conditions.values import fingerprint
from reactor_core.event import Json
from reactor_core.parsing.json_text import clip


def _observe(selector: Selector, by: CompiledPath | None, values: list[Json], baseline: Json) -> Observation:
    digest = fingerprint(values)
    if baseline is not None and baseline["fingerprint"] == digest:
        return Observation(False, baseline, baseline["value"], "as before")
    # The fingerprint decides. The clipped copy is only there to be shown.
    moved = {"fingerprint": digest, "value": clip(selector.collapse(values))}
    if baseline is None:
        return Observation(False, moved, reason=FIRST_READING)
    if baseline["fingerprint"] == "[]":
        return Observation(True, moved, reason="there was nothing before")
    return Observation(True, moved, baseline["value"], "it was null" if baseline["value"] is None else "")


CHANGED = BaselineOperator("changed", _observe)
