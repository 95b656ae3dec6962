"""`increased` and `decreased`: numbers against those of the last good reading, place by place."""

import math
import operator
from collections.abc import Callable
from functools import partial

from conditions.numbers import number_of, why_not_a_number
from conditions.operators.base import FIRST_READING, BaselineOperator, Observation
from conditions.paths import CompiledPath
from conditions.selector import Selector
from reactor_core.event import Json


def _storable_number(value: Json) -> float | None:
    number = number_of(value)
    return None if isinstance(number, float) and not math.isfinite(number) else number


def _observe(
    moved: Callable[[float, float], bool],
    selector: Selector,
    by: CompiledPath | None,
    values: list[Json],
    baseline: Json,
) -> Observation:
    numbers = [_storable_number(value) for value in values]
    unreadable = ""
    if values and numbers.count(None) == len(numbers):
        unreadable = why_not_a_number(values[0])
    if baseline is None:
        return Observation(False, numbers, reason=unreadable or FIRST_READING)
    kept = baseline if numbers == baseline else numbers
    pairs = [pair for pair in zip(numbers, baseline, strict=False) if None not in pair]
    if pairs:
        holds = any(moved(*pair) for pair in pairs)  # type: ignore[arg-type]
        return Observation(holds, kept, selector.collapse(baseline))
    if any(number is not None for number in numbers):
        return Observation(False, kept, reason="the last reading had no number")
    return Observation(False, kept, reason=unreadable)


INCREASED = BaselineOperator("increased", partial(_observe, operator.gt))
DECREASED = BaselineOperator("decreased", partial(_observe, operator.lt))
