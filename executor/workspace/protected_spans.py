"""What the restorers of partly protected files share: the names of checks, and the exchange of text spans.

A restorer takes a file's bytes from before and after the agent's work (empty for a missing file). It returns
`after` with the protected parts put back, and raises ValueError if it cannot.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_CHECK_WORDS = frozenset(
    {"test", "tests", "unittest", "check", "checks", "lint", "typecheck", "verify", "validate", "ci"}
    | {"e2e", "cov", "coverage", "vet", "pytest", "jest", "vitest", "mypy", "ruff", "eslint", "clippy"}
)


class Span(NamedTuple):
    """A named range of bytes in a file."""

    name: bytes
    start: int
    end: int


class Edit(NamedTuple):
    """The text that replaces a range of bytes."""

    start: int
    end: int
    text: bytes


def is_check_name(name: str) -> bool:
    """Whether a script or recipe is named like a check: `test`, `test:unit`, `type-check`."""
    return not _CHECK_WORDS.isdisjoint(re.split(r"[:_-]", name.lower()))


def reachable(names: Iterable[str], calls: Callable[[str], Iterable[str]]) -> set[str]:
    """These names, and all that they call, directly or not."""
    found: set[str] = set()
    pending = list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending.extend(calls(name))
    return found


def edits_to_restore(before: bytes, old: Sequence[Span], new: Sequence[Span], *, end: int) -> list[Edit]:
    """Edits that give each new span the text of the old one of its name, or remove it if there is none.

    Old spans that are gone come back at the offset `end`.
    """
    unmatched: defaultdict[bytes, deque[Span]] = defaultdict(deque)
    for span in old:
        unmatched[span.name].append(span)
    edits = []
    for span in new:
        match = unmatched[span.name].popleft() if unmatched[span.name] else None
        edits.append(Edit(span.start, span.end, before[match.start : match.end] if match else b""))
    gone = sorted((span.start, span.end) for spans in unmatched.values() for span in spans)
    if gone:
        edits.append(Edit(end, end, b"".join(before[start:stop] for start, stop in gone)))
    return edits


def apply_edits(text: bytes, edits: Iterable[Edit]) -> bytes:
    pieces, position = [], 0
    for edit in sorted(edits):
        pieces += [text[position : edit.start], edit.text]
        position = edit.end
    return b"".join([*pieces, text[position:]])
