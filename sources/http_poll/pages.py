"""News feeds and HTML pages as data. Their parsers are imported on first use."""

import calendar
import io
import re
from typing import Any
from urllib.parse import urljoin

from reactor_core.clock import rfc3339
from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.event import Json

_HEAD = 4096
_MAX_ELEMENTS = 10_000
_FIRST_TAG = re.compile(rb"<(?:\w+:)?(\w+)")
_XML_COMMENT = re.compile(rb"<!--.*?(?:-->|$)", re.DOTALL)
_BLOCKS = "br, p, div, li, dt, dd, td, th, h1, h2, h3, h4, h5, h6, pre, section, option"


def is_news_feed(body: bytes) -> bool:
    """By its root element, since servers declare feeds as anything from text/xml to text/html."""
    head = body[:_HEAD].replace(b"\0", b"")  # so that UTF-16 reads as ASCII
    head = _XML_COMMENT.sub(b"", head).lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    root = _FIRST_TAG.search(head) if head.startswith(b"<") else None
    return root is not None and root[1].lower() in (b"rss", b"feed", b"rdf")


def read_news_feed(text: str, url: str, size_limit: int) -> Json:
    import feedparser

    # Entities are declared before the root element, so none is longer than the head.
    if "<!ENTITY" in text[:_HEAD] and text.count("&") * _HEAD > size_limit:
        raise TooLarge("the feed's own entities could expand past limits.body_size")

    # The charset of the header overrides the feed's own declaration, which is no longer true.
    headers = {"content-type": "application/xml; charset=utf-8", "content-location": url}
    try:
        # Given bytes or text, feedparser would try them as a file name or a URL.
        parsed = feedparser.parse(io.BytesIO(text.encode()), response_headers=headers)
    except Exception as error:  # its lenient parser fails in many ways on broken input
        raise InvalidInput(f"the feed does not parse: {error}") from error
    if not parsed.entries and hasattr(problem := parsed.get("bozo_exception"), "getLineNumber"):
        raise InvalidInput(f"the feed does not parse: {problem}")
    items = [_item(entry) for entry in parsed.entries]
    return {"title": parsed.feed.get("title"), "link": parsed.feed.get("link"), "items": items}


def _item(entry: Any) -> dict[str, Json]:
    dates = dict(entry)  # the entry itself warns when it stands one date in for the other
    published = dates.get("published_parsed") or dates.get("updated_parsed")
    return {
        "id": entry.get("id") or entry.get("link") or entry.get("title") or entry.get("summary"),
        "title": entry.get("title"),
        "link": entry.get("link"),
        "published": rfc3339(calendar.timegm(published))
        if published and 1000 < published[0] < 9999
        else None,
        "summary": entry.get("summary"),
    }


def checked_selector(selector: str) -> str:
    from selectolax.lexbor import LexborHTMLParser, SelectolaxError

    try:
        LexborHTMLParser("<p>").css(selector)
    except SelectolaxError:
        raise InvalidInput(f'"{selector}" is not a CSS selector; write one like "#price" or "h2 a"') from None
    return selector


def select_elements(page: str, selector: str, url: str | None, size_limit: int) -> list[dict[str, Json]]:
    """The text and the link of each element that matches, with white space evened out.

    Links are made absolute from the page's `url`. Without one, they stay as they are written.
    """
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(page)
    if url and (base := tree.css_first("base[href]")):
        url = _absolute(base.attributes["href"], url)
    chosen = {node.mem_id: node for node in tree.css(selector)}
    if len(chosen) > _MAX_ELEMENTS:
        raise TooLarge(f'"{selector}" matches more than {_MAX_ELEMENTS:,} elements; narrow it')
    # Scripts hold nonces that change on each load. One that is itself selected stays.
    for node in tree.css("script, style"):
        if node.mem_id not in chosen:
            node.decompose(recursive=False)
    for node in tree.css(_BLOCKS):
        node.insert_after(" ")
    elements = []
    for node in chosen.values():
        text = _text(node)
        size_limit -= len(text)  # matches within matches repeat their text
        if size_limit < 0:
            raise TooLarge(f'"{selector}" selects more text than limits.body_size; narrow it')
        elements.append({"text": text, "href": _href(node, url)})
    return elements


def _text(node: Any) -> str:
    return " ".join((node.text() or node.attributes.get("content") or "").split())


def _href(node: Any, url: str | None) -> str | None:
    link = node if "href" in node.attributes else node.css_first("a[href]")
    href: str | None = None if link is None else link.attributes["href"]
    return _absolute(href, url) if url and link is not None else href


def _absolute(href: str | None, url: str) -> str:
    href = (href or "").strip()
    try:
        return urljoin(url, href)
    except ValueError:  # it is no URL, such as "http://[host"
        return href
