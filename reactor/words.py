"""Helpers that write counts, times and errors as English text."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from reactor_core.clock import format_duration

QUOTE_MARK = "│ "
"""In a message, it begins each line that comes from an event, an agent or a rule."""
_JOINERS = "\u200c\u200d"  # Persian and emoji need them, and they move nothing.


def safe(text: str) -> str:
    """One line, in which control, direction and invisible characters are spelled out."""
    if text.isprintable():
        return text
    return "".join(each if _is_harmless(each) else ascii(each)[1:-1] for each in text)


def _is_harmless(character: str) -> bool:
    return character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs"


def times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def gist(message: str, length: int = 300) -> str:
    """The first and the last line. A command's error stands at the end of its output."""
    first, *rest = message.strip().split("\n")
    lines = [first, *rest[-1:]]
    room = length // len(lines)
    return (" … " if len(rest) > 1 else " ").join(line[:room] + "…" * (len(line) > room) for line in lines)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def ago(moment: float, now: float) -> str:
    return "just now" if now - moment < 1 else f"{format_duration(round(now - moment))} ago"


def ahead(moment: float, now: float) -> str:
    return f"in {format_duration(max(1, round(moment - now)))}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def refusal(detail: Mapping[str, Any]) -> str:
    """One of pydantic's errors, after the path of the value that caused it."""
    return f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}"


def review_in_words(review: Mapping[str, Any]) -> str:
    """Such as "2 files (+3 -1), because the rule has review: true"."""
    asked = review["arguments"]
    return f"{asked['change']}, because {'; '.join(asked['reasons'])}"


def with_sandbox_in_words(step: Mapping[str, Any]) -> dict[str, Any]:
    """A step of a preview, with its `sandbox` as words in place of true or false."""
    if not isinstance(sandbox := step.get("sandbox"), bool):
        return dict(step)
    return {**step, "sandbox": "on" if sandbox else "off: the command can do all that you can"}


def change_subject(step: str) -> str:
    return "the change" if step == "work" else f"what {step} wrote"
