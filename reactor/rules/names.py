"""Names of rules and workflows. Each is also a folder's name and a segment of a URL."""

import re
import unicodedata
from itertools import groupby
from typing import Annotated

from pydantic import AfterValidator, WithJsonSchema

from reactor_core.errors import InvalidInput
from reactor_core.fields import Text

MAX_BYTES = 200
_USUAL = re.compile(r"\w[\w.-]*")


def check_name(name: str) -> str:
    if not _USUAL.fullmatch(name) and (nearest := name_from(name)) != name:
        fix = f'; try "{nearest}"' if nearest else ""
        raise InvalidInput(
            f'the name "{name[:MAX_BYTES]}" must start with a letter or digit, '
            f'and hold only those and "-", "_" or "."{fix}'
        )
    if not 0 < len(name.encode()) <= MAX_BYTES:
        raise InvalidInput(f"a name must be 1 to {MAX_BYTES} bytes long")
    return name


def name_from(text: str) -> str:
    """The nearest valid name, or "" if the text has no letter or digit."""
    words = ("".join(run) for allowed, run in groupby(text[:MAX_BYTES], _allowed) if allowed)
    name = re.sub(r"^\W+", "", "-".join(words))
    return name.encode()[:MAX_BYTES].decode(errors="ignore")


def _allowed(character: str) -> bool:
    # Marks are the vowels of scripts such as Hindi and Thai, which `\w` leaves out.
    return character in "-_." or unicodedata.category(character)[0] in "LNM"


Name = Annotated[
    Text,
    AfterValidator(check_name),
    WithJsonSchema({"type": "string", "pattern": r"^[^\s./\\-][^\s/\\]*$", "maxLength": MAX_BYTES}),
]
