"""What it means for JSON values to be numbers, to be equal, and to be the same."""

import json
import re
from hashlib import blake2b

from conditions.numbers import is_number, is_plain_numeral, number_of
from reactor_core.event import Json
from reactor_core.fields import SpeltFloat, SpeltInt, spelling

TRUTH_WORDS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}

_POINT_ZERO = re.compile(r"\.0(?:[,\]}]|$)")
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False, default=str).encode
_readable = json.JSONEncoder(ensure_ascii=False, default=str).encode


def text_of(value: Json) -> str | None:
    """Text, or a number or boolean as it is written."""
    if isinstance(value, str):
        return value
    return spelling(value) if isinstance(value, (int, float)) else None


def equal(actual: Json, expected: Json) -> bool:
    """The `eq` of rules: `expected` is the side that a rule wrote."""
    if isinstance(expected, str):
        return bool(actual == expected or (is_number(actual) and actual == number_of(expected)))
    if isinstance(expected, bool):
        return actual is expected or (isinstance(actual, str) and TRUTH_WORDS.get(actual) is expected)
    if isinstance(expected, (int, float)):
        if isinstance(actual, str) and _has_own_spelling(expected):
            is_written_out = not is_plain_numeral(actual) and number_of(actual) == expected  # such as $19.90
            return actual == spelling(expected) or is_written_out
        return number_of(actual) == expected
    if isinstance(expected, list):
        return isinstance(actual, list) and len(actual) == len(expected) and all(map(equal, actual, expected))
    if isinstance(expected, dict):
        return (
            isinstance(actual, dict)
            and actual.keys() == expected.keys()
            and all(equal(actual[key], member) for key, member in expected.items())
        )
    return actual is expected


def _has_own_spelling(number: float) -> bool:
    return isinstance(number, (SpeltInt, SpeltFloat)) and number.spelling != repr(number)


def fingerprint(value: Json) -> str:
    """Short text that is equal just when two values are the same JSON: 1 is 1.0, but not "1" or true."""
    text = _canonical(value)
    if "e+" in text or _POINT_ZERO.search(text):  # how Python writes a whole float
        text = _canonical(json.loads(text, parse_float=_whole_if_possible))
    return text if len(text) <= 24 else "#" + blake2b(text.encode(), digest_size=12).hexdigest()


def with_sorted_keys(value: Json) -> Json:
    return json.loads(_canonical(value))


def _whole_if_possible(numeral: str) -> float:
    number = float(numeral)
    return int(number) if number.is_integer() else number


def same(one: Json, other: Json) -> bool:
    if one != other:
        return False
    if isinstance(one, (dict, list)):
        return fingerprint(one) == fingerprint(other)  # Python holds [1] equal to [True]
    return isinstance(one, bool) == isinstance(other, bool)


def literal(value: Json) -> str:
    """A value on one line, with numbers as the rule spelt them."""
    if isinstance(value, (int, float)):
        return spelling(value)
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(member)}" for key, member in value.items()) + "}"
    return _readable(value)
