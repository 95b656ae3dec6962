"""Reads numbers from text, as programs write them (`1499.5`) and as people do (`$1,499.50`)."""

import math
import re
from functools import cache

from reactor_core.event import Json

DECIMAL_MARKS = (".", ",")

_PLAIN = re.compile(r"\s*(?:([+-]?\d+)(?:\.0*)?|[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)\s*", re.ASCII)
_MAX_PLAIN_LENGTH = 4000  # int() refuses more than 4,300 digits
_MAX_WRITTEN_LENGTH = 64
_CURRENCY = (
    r"(?:[A-Z]{0,2}[$¥￥]|[£฿\u20a0-\u20c0元円원]|zł|Kč|kr\.?|Rs\.?"
    r"|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|KRW|HKD|SGD)"
)
_SIGN = "[-+\u2212]"
_GROUP_MARKS = "'\u2019\u00a0\u2009\u202f "
_DIGIT = re.compile("[0-9]")
# A price with three decimals is rare, so "1.299 €" and "1,299 €" are as likely to be the other number.
_THREE_DECIMALS = re.compile(r"\D*[1-9][0-9]{0,2}(?:\.[0-9]{3}\D*|,[0-9]{3}\s*€\s*)")


class NotANumber(str):
    """Text that is no number under its condition's `decimal`, whatever it would be without."""

    __slots__ = ()


def is_number(value: Json) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def is_plain_numeral(text: str) -> bool:
    """Whether it is a number as programs write them."""
    return _PLAIN.fullmatch(text) is not None


def number_of(value: Json) -> float | None:
    """A number, or the one that text spells. Whole numbers stay exact however large they are."""
    if not isinstance(value, str):
        return value if is_number(value) else None
    if len(value) > _MAX_PLAIN_LENGTH or type(value) is NotANumber:
        return None
    if not (numeral := _PLAIN.fullmatch(value)):
        return _written_number(value, None) if _DIGIT.search(value, 0, 12) else None
    if numeral[1]:
        return int(numeral[1])
    return number if math.isfinite(number := float(value)) else None


def with_decimal(value: Json, decimal: str) -> Json:
    """Text as the number that it spells with this decimal mark. Other values stay as they are."""
    if not isinstance(value, str):
        return value
    number = _written_number(value, decimal)
    if number is None and decimal == ".":
        number = number_of(value)
    return NotANumber(value) if number is None else number


def why_not_a_number(value: Json) -> str:
    """The reason and the fix, for a value that `number_of` refuses."""
    if not isinstance(value, str) or not _DIGIT.search(value):
        return "it is not a number"
    readings = {
        mark: number for mark in DECIMAL_MARKS if (number := _written_number(value, mark)) is not None
    }
    if len(readings) == 2:
        either = " or ".join(f'{number} (`decimal: "{mark}"`)' for mark, number in readings.items())
        return f"it could be {either}; say which in the condition"
    for mark, number in readings.items():
        return f'it is not read as a number; with `decimal: "{mark}"` in the condition it is {number}'
    return "it is not a number; `extract` can pick one out"


def _written_number(text: str, decimal: str | None) -> float | None:
    """With `decimal` left out, the mark is a point, and text that could mean something else is refused."""
    if len(text) > _MAX_WRITTEN_LENGTH or not (parts := _written(decimal or ".").fullmatch(text)):
        return None
    if (parts["before"] and parts["after"]) or (parts["sign"] and parts["inner_sign"]):
        return None
    if decimal is None:
        is_price = parts["before"] or parts["after"]
        if _THREE_DECIMALS.fullmatch(text) if is_price else parts["group"] == " ":  # "200 404" may be two
            return None
    whole, fraction = "".join(_DIGIT.findall(parts["whole"])), parts["fraction"]
    number = float(f"{whole}.{fraction}") if fraction and int(fraction) else int(whole or "0")
    return number if (parts["sign"] or parts["inner_sign"] or "+") == "+" else -number


@cache
def _written(decimal: str) -> re.Pattern[str]:
    group = f"(?P<group>[{',' if decimal == '.' else '.'}{_GROUP_MARKS}])"
    # Groups have three digits. In India, all but the last have two.
    grouped = (
        rf"[1-9][0-9]{{0,2}}{group}(?:(?:[0-9]{{3}}(?P=group))*|(?:[0-9]{{2}},)+(?<=(?P=group)))[0-9]{{3}}"
    )
    return re.compile(
        rf"\s*(?P<sign>{_SIGN})?(?:(?P<before>{_CURRENCY})\s*(?P<inner_sign>{_SIGN})?)?"
        rf"(?P<whole>{grouped}|[0-9]+|(?=[{decimal}][0-9]))(?:[{decimal}](?:(?P<fraction>[0-9]+)|[-\u2013]))?"
        rf"\s*(?:(?P<after>{_CURRENCY})\s*)?"
    )
