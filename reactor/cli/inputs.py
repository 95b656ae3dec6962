"""Files that commands read. A dash means standard input."""

import sys
from pathlib import Path

from reactor_core.errors import InvalidInput, NotFound, TooLarge
from reactor_core.event import Json
from reactor_core.parsing.documents import decode
from reactor_core.parsing.json_text import parse, payload_of

STDIO = "-"
_MAX_INPUT_SIZE = 100 * 1024 * 1024


def read_input(name: str) -> bytes:
    if name == STDIO:
        data = sys.stdin.buffer.read(_MAX_INPUT_SIZE + 1)
    else:
        with Path(name).expanduser().open("rb") as file:
            data = file.read(_MAX_INPUT_SIZE + 1)
    if len(data) > _MAX_INPUT_SIZE:
        raise TooLarge(f"the input is larger than the limit of {_MAX_INPUT_SIZE:,} bytes")
    return data


def read_payload(given: str) -> Json:
    """JSON written out, or a file's content as a source would read it."""
    inline = given.lstrip().startswith(("{", "[", '"'))
    try:
        if inline:
            return parse(given)
        text = decode(read_input(given), _MAX_INPUT_SIZE).replace("\r\n", "\n")
        if given.lower().endswith((".yaml", ".yml", ".toml")):
            # Only these are worth the time that a source takes to import.
            from reactor_core.limits import Limits
            from sources.file_watch.formats import FileFormat, parse_file

            return parse_file(given, text, FileFormat(), Limits())
        return parse(text) if given.lower().endswith(".json") else payload_of(text)
    except FileNotFoundError:
        raise NotFound(
            f"there is no file {given}; give a file, or JSON such as '{{\"a\": 1}}' or '\"some text\"'"
        ) from None
    except InvalidInput as error:
        raise InvalidInput(f"{'the payload' if inline else given}: {error}") from None
