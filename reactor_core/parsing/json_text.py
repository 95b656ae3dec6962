"""Reads and writes JSON. Whatever `parse` accepts, `dump` writes back as valid JSON."""

import json
import re

from pydantic_core import PydanticSerializationError, from_json, to_json

from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.event import Json
from reactor_core.parsing.text import decode_text

_PARSER_DEPTH = 200
_OPENS_CONTAINER = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
# Whole pairs and escaped backslashes are skipped, so that the group holds only half a pair.
_LONE_SURROGATE = re.compile(
    r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE
)
_STRING_OR_NON_FINITE = re.compile(rb'"(?:[^"\\]++|\\.)*+"|Infinity|NaN')
# JSON has no infinity, but 1e999 is valid and reads back as one.
_NON_FINITE = {b"Infinity": b"1e999", b"NaN": b"null"}


def parse(data: bytes | str, max_depth: int = _PARSER_DEPTH) -> Json:
    """Broken characters, such as half an emoji left by a sender that cut a text, become U+FFFD."""
    raw = _utf8(data)
    try:
        value = from_json(raw, allow_inf_nan=False)
    except ValueError:
        value = _parse_lenient(raw, max_depth)
    if max_depth < _PARSER_DEPTH and _deeper_than(value, max_depth):
        raise _too_deep(max_depth)
    return value


def dump(value: Json) -> bytes:
    try:
        data = to_json(value)
    except PydanticSerializationError:
        # File names that are not UTF-8 hold surrogates; a deep payload in an envelope passes its depth.
        return _finite(_utf8(json.dumps(value, ensure_ascii=False, separators=(",", ":"))))
    if (b"Infinity" in data or b"NaN" in data) and data != to_json(value, inf_nan_mode="null"):
        return _finite(data)
    return data


def undump(data: bytes) -> Json:
    """Reads back what `dump` wrote, which may hold a deepest payload inside an envelope."""
    try:
        return from_json(data)
    except ValueError:
        return json.loads(data)


def payload_of(text: bytes | str, max_depth: int = _PARSER_DEPTH) -> Json:
    """A JSON object or array is parsed. All else stays text, so that `1.10` never becomes `1.1`."""
    raw = _utf8(text)
    if _OPENS_CONTAINER.match(raw):
        try:
            return parse(raw, max_depth)
        except TooLarge:
            raise
        except InvalidInput:
            pass
    return decode_text(raw).text.strip()


def clip(value: Json, limit: int = 2000) -> Json:
    """A copy of about `limit` characters at most, with `…` where something was left out."""
    if isinstance(value, str):
        return value if len(value) <= limit else _clip_text(value, limit)
    if isinstance(value, dict | list | tuple):
        return _clip(value, limit, 0)[0]
    return value


def _clip(value: Json, room: int, depth: int) -> tuple[Json, int]:
    """The copy, and the room left after it."""
    if isinstance(value, str):
        return _clip_text(value, max(room, 0)), room - len(value) - 3
    if not isinstance(value, dict | list | tuple):
        return value, room - len(str(value)) - 1
    if depth == _PARSER_DEPTH // 4:
        return "…", room - 3
    room -= 2
    if isinstance(value, dict):
        members: dict[str, Json] = {}
        for key, member in value.items():
            if room <= 0:
                members["…"] = f"{len(value) - len(members)} more"
                break
            short_key, room = _clip(key, room, depth)
            members[short_key], room = _clip(member, room, depth + 1)
        return members, room
    items: list[Json] = []
    for item in value:
        if room <= 0:
            items.append(f"… {len(value) - len(items)} more")
            break
        copy, room = _clip(item, room, depth + 1)
        items.append(copy)
    return items, room


def _clip_text(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room]}…"


def _finite(data: bytes) -> bytes:
    return _STRING_OR_NON_FINITE.sub(lambda found: _NON_FINITE.get(found[0], found[0]), data)


def _utf8(data: bytes | str) -> bytes:
    return data.encode(errors="replace") if isinstance(data, str) else data


def _parse_lenient(raw: bytes, max_depth: int) -> Json:
    text = _LONE_SURROGATE.sub(lambda found: "\ufffd" if found[1] else found[0], decode_text(raw).text)
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError as error:
        if str(error).startswith("recursion limit"):
            raise _too_deep(max_depth) from None
        raise InvalidInput(f"not valid JSON: {error}") from None


def _deeper_than(value: Json, max_depth: int) -> bool:
    level = [value]
    for _ in range(max_depth):
        containers = [each for each in level if isinstance(each, dict | list)]
        level = [
            inner for each in containers for inner in (each.values() if isinstance(each, dict) else each)
        ]
        if not level:
            return False
    return any(isinstance(each, dict | list) for each in level)


def _too_deep(max_depth: int) -> TooLarge:
    return TooLarge(f"the JSON is nested more than {max_depth} deep (limits.json_depth)")
