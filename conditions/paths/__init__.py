"""Parses JSONPath. Each text is parsed only once."""

from functools import lru_cache

from conditions.paths.compiled import CompiledPath, plain_path
from conditions.paths.plain import BLANK, read_steps
from reactor_core.errors import InvalidInput, TooLarge

__all__ = ["CompiledPath", "parse_path", "plain_path"]

_MAX_PATH_LENGTH = 2000


@lru_cache(maxsize=4096)
def parse_path(written: str) -> CompiledPath:
    text = written.strip(BLANK)
    if not text:
        raise InvalidInput("the path is empty; write one like $.status, or $ for the whole value")
    if len(text) > _MAX_PATH_LENGTH:
        raise TooLarge(f"a path may have up to {_MAX_PATH_LENGTH} characters")
    if text.startswith("{{"):
        raise InvalidInput("a path is not a template; write it like $.status")
    if text[0] != "$":
        text = ("$" if text[0] in ".[" else "$.") + text
    steps, rest = read_steps(text)
    if rest in ("", ".") and not (rest and steps):
        return plain_path(steps)

    from conditions.paths.query import parse_query  # jsonpath-ng is slow to import

    return parse_query(text, steps)
