"""A file's bytes as a payload."""

import math
import tomllib
from datetime import date, time
from typing import NamedTuple

from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.event import Json
from reactor_core.limits import Limits
from reactor_core.parsing import json_text
from reactor_core.parsing.text import Decoded, decode_text
from sources.text_format import csv_rows

_ALWAYS_TEXT = ("json", "yaml", "yml", "toml", "csv", "tsv", "txt", "md")
_MARKUP = ("html", "htm", "xhtml", "xml", "rss", "atom", "svg")
_BINARY_TEST_SIZE = 8192


class FileFormat(NamedTuple):
    """The keys of a source that say how its files are read."""

    encoding: str | None = None
    is_csv: bool = False
    separator: str | None = None


def encoding_of(head: bytes, default: str | None = None) -> str | None:
    """The codec of a file that begins with these bytes, or None for a binary file."""
    decoded = decode_text(head[:_BINARY_TEST_SIZE], default=default)
    return None if "\0" in decoded.text else decoded.encoding


def decode_file(name: str, data: bytes, file_format: FileFormat) -> Decoded | None:
    """None for a binary file."""
    extension, default = "csv" if file_format.is_csv else _extension(name), file_format.encoding
    # Many PDFs have no NUL near their start.
    if extension not in _ALWAYS_TEXT and (data.startswith(b"%PDF-") or encoding_of(data, default) is None):
        return None
    return decode_text(data, markup=extension in _MARKUP, default=default)


def parse_file(name: str, text: str, file_format: FileFormat, limits: Limits) -> Json:
    """Raises InvalidInput if the text is not what the file's extension or format says."""
    if file_format.is_csv:
        return csv_rows(text, file_format.separator, limits)
    extension, text = _extension(name), text.replace("\r\n", "\n")
    if "\n" not in text:  # some spreadsheets on macOS end their lines with CR alone
        text = text.replace("\r", "\n")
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


def _extension(name: str) -> str:
    return name.rpartition(".")[2].lower()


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
