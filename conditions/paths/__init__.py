"""JSONPath, parsed once for each text."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

from conditions.paths.plain import BLANK, EVERY, MISSING, Step, getter, read_steps, walk, write_steps
from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.event import Json

LONGEST_PATH = 2000


@dataclass(frozen=True, slots=True)
class Path:
    text: str
    """With its `$`; a plain path has one spelling here, however it was written."""
    steps: tuple[Step, ...] = field(compare=False)
    """The plain steps that it starts with."""
    select: Callable[[Json], list[Json]] = field(compare=False)
    get: Callable[[Json], Json] | None = field(default=None, compare=False)
    """Set where there can be only one value: gives that, or MISSING."""
    plain: bool = field(default=True, compare=False)
    needs: "tuple[Path, Json] | None" = field(default=None, compare=False)
    """From a filter's `==`: nothing is selected unless this plain path selects this value."""


@lru_cache(maxsize=4096)
def parse_path(written: str) -> Path:
    text = written.strip(BLANK)
    if not text:
        raise InvalidInput("the path is empty; write one like $.status, or $ for the whole value")
    if len(text) > LONGEST_PATH:
        raise TooLarge(f"a path may have up to {LONGEST_PATH} characters")
    if text.startswith("{{"):
        raise InvalidInput("a path is not a template; write it like $.status")
    if text[0] != "$":
        text = ("$" if text[0] in ".[" else "$.") + text
    steps, rest = read_steps(text)
    if rest in ("", ".") and not (rest and steps):
        return plain_path(steps)

    from conditions.paths.query import parse_query

    return parse_query(text, steps)


def plain_path(steps: tuple[Step, ...]) -> Path:
    if EVERY in steps:
        return Path(write_steps(steps), steps, partial(walk, steps))
    get = getter(steps)
    return Path(
        write_steps(steps), steps, lambda data: [] if (value := get(data)) is MISSING else [value], get
    )
