"""Reads the words after `cron add` and `cron add-at` into the arguments of a task."""

import re
from collections.abc import Collection, Sequence

from reactor_core.errors import InvalidInput

_FIELDS = 5
_DAY = r"(?:[0-7]|SUN|MON|TUE|WED|THU|FRI|SAT)"
_ONE_DAY = re.compile(_DAY)
_DAYS = re.compile(rf"[*?](?:/\d)?|{_DAY}(?:[-,/#]{_DAY})+", re.IGNORECASE)
_CLOCK = re.compile(r"\d\d:\d\d(?::\d\d)?(?:Z|[+-]\d\d:?\d\d)?")
_EXAMPLE = 'as in: cron add "0 9 * * 1-5" Summarize the project status'


def add_arguments(words: Sequence[str], files: Collection[str] = ()) -> dict[str, str]:
    """`files` are the names that a shell would have put in place of a `*`."""
    zone, words = _zone(words)
    if not words:
        raise InvalidInput(f"give a cron expression and a prompt, {_EXAMPLE}")
    if words[0].startswith("@") or len(words[0].split()) > 1:
        return _with_prompt({**zone, "cron": words[0]}, words[1:])
    require_unexpanded(words, files, _EXAMPLE)
    sixth = words[_FIELDS] if len(words) > _FIELDS else ""
    if _ONE_DAY.fullmatch(sixth):
        raise InvalidInput(
            f'"{sixth}" could be a sixth field or begin the prompt; put the expression in quotes, {_EXAMPLE}'
        )
    fields = _FIELDS + bool(_DAYS.fullmatch(sixth))
    return _with_prompt({**zone, "cron": " ".join(words[:fields])}, words[fields:])


def require_unexpanded(words: Sequence[str], files: Collection[str], example: str) -> None:
    if files and any(set(words[at : at + len(files)]) == set(files) for at in range(_FIELDS + 1)):
        raise InvalidInput(f"the shell replaced * with file names; put the expression in quotes, {example}")


def add_at_arguments(words: Sequence[str]) -> dict[str, str]:
    zone, words = _zone(words)
    if not words:
        raise InvalidInput("give a time and a prompt, as in: cron add-at 2030-06-01T09:00:00+02:00 Check it")
    parts = 2 if len(words) > 1 and ":" not in words[0] and _CLOCK.fullmatch(words[1]) else 1
    return _with_prompt({**zone, "at": " ".join(words[:parts])}, words[parts:])


def _zone(words: Sequence[str]) -> tuple[dict[str, str], Sequence[str]]:
    if words and words[0].lower().startswith("tz="):
        return {"time_zone": words[0][3:]}, words[1:]
    return {}, words


def _with_prompt(arguments: dict[str, str], words: Sequence[str]) -> dict[str, str]:
    if not (prompt := " ".join(words).strip()):
        raise InvalidInput(f"the prompt is missing; it follows the time, {_EXAMPLE}")
    return {**arguments, "prompt": prompt}
