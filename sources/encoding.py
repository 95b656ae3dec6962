"""The `encoding` key of a source, and the warning for text that needs it."""

from typing import Annotated

from pydantic import AfterValidator, Field

from reactor_core.event import Json
from reactor_core.fields import PlainText
from reactor_core.parsing.text import Decoded, codec_named

ENCODING_WARNING = "encoding_warning"
"""A key of `meta`. Only a reading with letters that could not be read has it."""


def _checked(label: str) -> str:
    codec_named(label)
    return label


Encoding = Annotated[
    Annotated[PlainText, AfterValidator(_checked)] | None,
    Field(description="For text that declares none, such as windows-1252 or shift_jis; UTF-8 by default"),
]


def encoding_warning(decoded: Decoded, encoding: str | None) -> dict[str, Json]:
    """What to add to a reading's `meta`. `encoding` is the source's key."""
    if not decoded.is_broken or "\0" in decoded.text:  # binary data has no letters to lose
        return {}
    used = decoded.encoding
    if encoding is None:
        fix = 'if it declares no encoding, name one in the source, such as "encoding: windows-1252"'
        fix += f'; or accept it as it is with "encoding: {used}"'
    elif codec_named(encoding) != used:
        fix = f'it declares that encoding, so "encoding: {encoding}" is not used; correct the declaration'
        fix += f', or accept it as it is with "encoding: {used}"'
    else:
        return {}
    return {ENCODING_WARNING: f"the text is not valid {used}, so some letters became \ufffd; {fix}"}
