"""Every relative link in the README, the changelog and the docs leads to a file, and to a heading in it."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

from tests.support.daemon import ROOT

FENCED_CODE = re.compile(r"^ *(`{3,}).*?^ *\1", re.MULTILINE | re.DOTALL)
INLINE_CODE = re.compile(r"(`+).+?\1")
HEADING = re.compile(r"^#+ +(.+)", re.MULTILINE)
TARGET = re.compile(r"""(?:\]\(|^\[[^]]+\]: +|\b(?:src|href)=")([^)"\s]+)""", re.MULTILINE)


def prose(page):
    return FENCED_CODE.sub("", page.read_text("utf-8"))


def anchors(page):
    """The ids that GitHub gives to the page's headings."""
    names = Counter(
        re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in HEADING.findall(prose(page))
    )
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def broken_links(page):
    for target in TARGET.findall(INLINE_CODE.sub("", prose(page))):
        link = urlsplit(target)
        if link.scheme:
            continue
        path = page.parent / unquote(link.path) if link.path else page
        if not path.exists() or (link.fragment and link.fragment not in anchors(path)):
            yield target


def test_no_link_is_broken():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
    assert [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in broken_links(page)] == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# The `agent` keys\n```sh\n# a comment\n```\n")
    (page := tmp_path / "page.md").write_text(
        "# Top\n[a](#top) [b](other.md#the-agent-keys) [c](https://example.com/#x) `[d](code.md)`\n"
        "[e](#bottom) [f](other.md#a-comment) ![g](gone.png)\n"
    )
    assert list(broken_links(page)) == ["#bottom", "other.md#a-comment", "gone.png"]
