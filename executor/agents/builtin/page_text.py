"""Turns an HTML page into the text that a model reads: its words, headings, lists, tables and links."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser

_NOT_TEXT = ["script", "style", "template", "svg", "iframe", "select"]
_BLOCKS = (
    "title, p, div, section, article, header, footer, nav, aside, main, form, blockquote, figure, "
    "ul, ol, li, dl, dt, dd, table, tr, br, hr, h1, h2, h3, h4, h5, h6, pre, details, summary"
)
_MARKS = {"li": "- ", **{f"h{level}": f"{'#' * level} " for level in range(1, 7)}}
# The parser leaves no NUL in a page, so these stand for white space that must stay.
_LINE, _SPACE, _KEPT_LINE = "\0l", "\0s", "\0k"


def page_text(html: str, url: str) -> str:
    tree = LexborHTMLParser(html)
    tree.strip_tags(_NOT_TEXT)
    if base := tree.css_first("base[href]"):
        url = _absolute(base.attributes["href"], url) or url
    for node in tree.css("pre"):
        for line_break in node.css("br"):
            line_break.insert_after("\n")
    for node in reversed(tree.css("pre")):
        code = node.text().strip("\n").expandtabs(4).replace(" ", _SPACE).replace("\n", _KEPT_LINE)
        node.insert_after(f"{_LINE}```{_LINE}{code}{_LINE}```{_LINE}")
        node.decompose(recursive=False)
    for node in tree.css("a[href]"):
        if (target := _absolute(node.attributes["href"], url)) and node.text(strip=True):
            node.insert_after(f" <{target}>")
    for node in tree.css("td:not(:last-child), th:not(:last-child)"):
        node.insert_after(" | ")
    for node in tree.css(_BLOCKS):
        node.insert_before(_LINE + _MARKS.get(node.tag or "", ""))
        node.insert_after(_LINE)
    lines = (" ".join(line.split()) for line in (tree.root.text() if tree.root else "").split(_LINE))
    text = re.sub(r"(?m)^(-|#+)\n", r"\1 ", "\n".join(filter(None, lines)))
    return text.replace(_SPACE, " ").replace(_KEPT_LINE, "\n")


def _absolute(href: str | None, url: str) -> str | None:
    """None for a link that `fetch_page` could not follow to another page."""
    with suppress(ValueError):
        if href and not href.startswith("#"):
            target = urljoin(url, href.strip())
            return target if target.startswith(("http://", "https://")) else None
    return None
