"""Follows `Link: rel=next`, and joins the lists of pages and of several URLs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from reactor_core.errors import InvalidInput
from reactor_core.event import Json, Reading
from sources.encoding import ENCODING_WARNING

# The parsers of httpx and requests cut an address at ";", and miss rel="next last".
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^<"])*)')
_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^\s;,]*))')


class PageRequest(NamedTuple):
    """Where a page is, and the headers that may be sent there."""

    url: str
    headers: Mapping[str, str]


def next_link(header: str) -> str | None:
    for target, parameters in _LINK.findall(header):
        for name, quoted, bare in _PARAMETER.findall(parameters):
            if name.lower() == "rel" and "next" in (quoted or bare).lower().split():
                return str(target.strip())
    return None


def follow(request: PageRequest, redirected_to: str | None, link: str) -> PageRequest:
    """A link must stay on the server that gave it. After a redirect to another, it gets no headers."""
    from reactor_core.http.address import Address

    asked = Address.parse(request.url)
    answering = Address.parse(redirected_to) if redirected_to else asked
    target = answering.redirected(link)
    if asked.may_share_with(target):
        login = {"authorization": asked.authorization} if asked.authorization else {}
        return PageRequest(str(target.url), {**login, **request.headers})
    if not answering.may_share_with(target):
        raise InvalidInput(
            f"its link leads from {answering.name} to another server, {target.name}; "
            'put that server in "url", or remove "pages"'
        )
    return PageRequest(str(target.url), {})


def joined(payloads: Sequence[Json]) -> Json:
    """Of objects, the first, with each of its lists made longer by those of the others."""
    first, *rest = payloads
    rest = [each for each in rest if each not in ("", [])]
    if not rest:
        return first
    if all(isinstance(each, list) for each in (first, *rest)):
        return list(chain(first, *rest))
    if all(isinstance(each, dict) for each in (first, *rest)):
        lists: dict[str, list[Json]] = {}
        for page in (first, *rest):
            for key, value in page.items():
                if isinstance(value, list):
                    lists.setdefault(key, []).extend(value)
        if lists:
            return first | lists
    raise InvalidInput(
        'the pages cannot be joined: each must be a list, or an object with a list at its top; remove "pages"'
    )


def joined_readings(readings: Sequence[Reading], elapsed: float) -> Reading:
    """The good readings of several URLs as one. Its status and headers are those of the first."""
    first, metas = readings[0], [each.meta for each in readings]
    try:
        payload = joined([each.payload for each in readings if each.payload != []] or [[]])
    except InvalidInput:
        kinds = (f"URL {number} gives {_kind_of(each.payload)}" for number, each in enumerate(readings, 1))
        return failed(
            first,
            f"the URLs cannot be joined: {', '.join(kinds)}. All must give lists, or all must give news "
            "feeds or objects that hold a list; make one rule for each kind",
        )
    meta = first.meta | {"elapsed": round(elapsed, 3)}
    if warned := next((each for each in metas if ENCODING_WARNING in each), None):
        meta[ENCODING_WARNING] = warned[ENCODING_WARNING]
    if "pages" in meta:
        meta["pages"] = sum(each["pages"] for each in metas)
        meta["truncated"] = any(each["truncated"] for each in metas)
    return replace(first, payload=payload, meta=meta)


def failed(reading: Reading, error: str) -> Reading:
    """It has no payload, since a part would look like the whole."""
    return replace(reading, payload=None, meta=reading.meta | {"ok": False, "error": error})


def _kind_of(payload: Json) -> str:
    if isinstance(payload, dict):
        return "a news feed or an object"
    return "a list" if isinstance(payload, list) else "text"
