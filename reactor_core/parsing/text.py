"""Turns a document's bytes into text. Encodings have the names and the letters that browsers give them."""

from typing import NamedTuple

from reactor_core.errors import InvalidInput

REPLACEMENT = "\ufffd"
"""Stands for bytes that are not valid in the encoding."""


class Decoded(NamedTuple):
    """A document's text, without its byte order mark."""

    text: str
    encoding: str
    """The name of the Python codec for the encoding that was used."""
    is_broken: bool
    """Some bytes were not valid in that encoding."""


def decode_text(
    data: bytes, *, declared: str | None = None, markup: bool = False, default: str | None = None
) -> Decoded:
    """The encoding comes from the first of: a byte order mark, `declared`, the markup, `default`, UTF-8.

    `markup` says that the document is HTML or XML, which can name its own encoding. Nothing is guessed,
    because a wrong guess gives wrong letters that nobody notices.
    """
    from w3lib.encoding import html_body_declared_encoding, html_to_unicode

    label = declared or (markup and html_body_declared_encoding(data)) or default or "utf-8"
    encoding, text = html_to_unicode(f"charset={label}", data)
    is_broken = REPLACEMENT in text and text.count(REPLACEMENT) > _own_replacements(data, encoding)
    return Decoded(text, encoding, is_broken)


def _own_replacements(data: bytes, encoding: str) -> int:
    spelling = REPLACEMENT.encode(encoding, "ignore")
    return data.count(spelling) if spelling else 0


def codec_named(label: str) -> str:
    """The name of the Python codec for an encoding that a person wrote."""
    from w3lib.encoding import resolve_encoding

    codec = resolve_encoding(label)
    if codec in (None, "replacement"):  # browsers give that name to the encodings that they refuse
        raise InvalidInput(
            f'"{label}" is not a known encoding; use one that browsers know, '
            "such as utf-8, utf-16, windows-1252, shift_jis or gbk"
        )
    return codec
