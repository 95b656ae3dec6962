"""Keeps the marker of a secret out of the files that an agent writes.

The model sees the marker where a file has a secret. When it writes such a line back, the secret returns to
its place. A secret never moves to another file, and a place that is in doubt is refused.
"""

import re
from collections import defaultdict
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from reactor_core.errors import Repairable
from reactor_core.redaction import REDACTED, Redactor

_CONTEXT_LENGTH = 400
_WORD = re.compile(r"\w+")
_MEANING = f"{REDACTED} stands for a secret that you cannot see"


class _Marker(NamedTuple):
    place: int
    words: list[str]
    """The words before it, the nearest first."""


def shown(data: bytes, redactor: Redactor) -> bytes:
    """The file as the model sees it."""
    return _encoded(REDACTED.join(redactor.split(_decoded(data))[::2]))


def restored(new: bytes, old: bytes, redactor: Redactor) -> bytes:
    """`new`, with each marker replaced by what stands after the same word in `old`. Raises `Repairable`."""
    pieces, texts = redactor.split(_decoded(old)), _decoded(new).split(REDACTED)
    hidden, known, result = pieces[1::2], _markers(pieces[::2]), list(texts)
    for label, markers in _markers(texts).items():
        candidates = known.get(label, [])
        if len({hidden[each.place] for each in candidates}) == 1:
            candidates = candidates[:1] * len(markers)
        elif len(candidates) != len(markers) or not all(
            hidden[best.place] == hidden[candidate.place]
            for marker, candidate in zip(markers, candidates, strict=True)
            for best in _most_alike(marker, candidates)
        ):
            raise Repairable(
                f"nothing was written: {_MEANING}, and it is not clear which one is meant "
                f'after "{label}". Use edit_file on the text beside a secret, and leave the marker out'
            )
        for marker, candidate in zip(markers, candidates, strict=True):
            result[marker.place] += hidden[candidate.place]
    return _encoded("".join(result))


def reject_marker(command: str) -> None:
    if REDACTED in command:
        raise Repairable(
            f"the command was not run: {_MEANING}, and it would take the secret's place. "
            "Use edit_file, or a command that leaves that text as it is"
        )


def _markers(texts: list[str]) -> dict[str, list[_Marker]]:
    """The markers between these texts, by the word before them."""
    found, before = defaultdict(list), ""
    for index, text in enumerate(texts[:-1]):
        before = f"{before} {text[-_CONTEXT_LENGTH:]}"[-_CONTEXT_LENGTH:]
        words = _WORD.findall(before)[::-1]
        found[words[0] if words else ""].append(_Marker(index, words))
    return found


def _most_alike(marker: _Marker, candidates: list[_Marker]) -> list[_Marker]:
    scores = [sum(takewhile(bool, map(eq, marker.words, each.words))) for each in candidates]
    best = max(scores)
    return [each for each, score in zip(candidates, scores, strict=True) if score == best]


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
