"""A file's bytes as a payload."""

import codecs
import math
import tomllib
from datetime import date, time

from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.event import Json
from reactor_core.limits import Limits
from reactor_core.parsing import json_text

_STRUCTURED = ("json", "yaml", "yml", "toml")


def encoding_of(head: bytes) -> str | None:
    """By the BOM, else UTF-8. None for a binary file."""
    if head.startswith(codecs.BOM_UTF16_LE):
        return "utf-16-le"
    if head.startswith(codecs.BOM_UTF16_BE):
        return "utf-16-be"
    return None if b"\0" in head[:8192] else "utf-8"


def parse_file(name: str, data: bytes, limits: Limits) -> Json:
    """Raises InvalidInput if the file is not what its extension says."""
    extension = name.rpartition(".")[2].lower()
    encoding = encoding_of(data)
    if encoding is None and extension not in _STRUCTURED:
        return None
    text = data.decode(encoding or "utf-8", "replace").removeprefix("\ufeff").replace("\r\n", "\n")
    if extension == "json":
        return json_text.parse(text, limits.json_depth)
    if extension in ("yaml", "yml"):
        from reactor_core.parsing.yaml_text import parse_yaml

        return parse_yaml(text, limits.body_size)
    if extension == "toml":
        try:
            return _plain(tomllib.loads(text), limits.json_depth)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"not valid TOML: {error}") from None
    return json_text.payload_of(text, limits.json_depth)


def _plain(value: Json, depth: int) -> Json:
    """TOML's dates, `inf` and `nan` become text."""
    if depth < 0:
        raise TooLarge("it is nested too deeply (limits.json_depth)")
    if isinstance(value, dict):
        return {key: _plain(member, depth - 1) for key, member in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth - 1) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
