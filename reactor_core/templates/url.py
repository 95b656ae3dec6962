"""Puts values into a URL, where event text may fill a place but not change the address."""

import re
from urllib.parse import quote

from reactor_core.errors import InvalidInput, Repairable
from reactor_core.templates.parsing import is_plain, parse
from reactor_core.templates.render import pieces_of
from reactor_core.templates.values import HOLE, Scope, Value, ValueOrigin, text_of

_AS_WRITTEN = (ValueOrigin.AUTHOR, ValueOrigin.ADDRESS)
_PARTS = re.compile(r"(?P<scheme>[^/?#]*//)?(?P<authority>[^/?#]*)(?P<path>[^?#]*)")
# As in https://example.com{{ x }}, where ".other.net" would make it another host.
_EXTENDS_HOST = re.compile(rf"[\w\]]{HOLE}[^.@]*$")
_DOT_SEGMENT = re.compile(r"/(?:\.|%2e){1,2}(?=/|$)", re.IGNORECASE)
_WHOLE_ADDRESS = (
    "event text in a URL is percent-encoded, so it cannot be the address itself; "
    "if the event may choose where the request goes, write {{ ... | as_url }}"
)


def render_url(template: str, scope: Scope) -> str:
    if is_plain(template):
        return template.strip()
    shape, values = "", []
    for piece in pieces_of(template, scope):
        if isinstance(piece, str):
            shape += piece
        elif piece.origin in _AS_WRITTEN:
            shape += text_of(piece.data).replace(HOLE, "%00")
        else:
            shape += HOLE
            values.append(piece)
    return _filled(shape.strip(), values) if values else shape.strip()


def check_url(template: str) -> str:
    template = template.strip()
    if not template.lower().startswith(("http://", "https://", "{")):
        raise InvalidInput("a url must begin with https:// or http://")
    if not is_plain(template):
        for first, *_ in filter(None, parse(template).shapes()):
            if isinstance(first, Value) and first.origin not in _AS_WRITTEN:
                raise InvalidInput(_WHOLE_ADDRESS)
    return template


def _filled(shape: str, values: list[Value]) -> str:
    parts = _PARTS.match(shape)
    assert parts is not None
    if shape.startswith(HOLE) or HOLE in (parts["scheme"] or ""):
        raise Repairable(_WHOLE_ADDRESS)
    if _EXTENDS_HOST.search(parts["authority"]):
        raise Repairable('event text right after the host could change the host; put a "/" before it')
    in_authority = parts["authority"].count(HOLE)
    first, *rest = shape.split(HOLE)
    url = first + "".join(
        _encoded(value, keep_slashes=index >= in_authority) + after
        for index, (value, after) in enumerate(zip(values, rest, strict=True))
    )
    # Servers read %2E%2E as ".." too, so there is no safe way to send it.
    filled = _PARTS.match(url)
    assert filled is not None
    if len(_DOT_SEGMENT.findall(filled["path"])) > len(_DOT_SEGMENT.findall(parts["path"])):
        raise Repairable('a value of "." or ".." would lead out of the URL\'s path; send it in the query')
    return url


def _encoded(value: Value, *, keep_slashes: bool) -> str:
    text = text_of(value.data)
    if value.origin is ValueOrigin.ENCODED:
        return text if keep_slashes else text.replace("/", "%2F")
    return quote(text, safe="", errors="replace")
