"""Splits what follows `/cron` into the words that a shell would give `reactor cron`."""

import re
from collections.abc import Callable, Sequence

_WORD = re.compile(r"""(?:"([^"]*)"|'([^']*)'|“([^”]*)”)(?=\s|$)|(\S+)""")


def task_arguments(line: str, parse: Callable[[Sequence[str]], dict[str, str]]) -> dict[str, str]:
    """Unlike in a shell, a prompt keeps its quotes, apostrophes and line breaks."""
    found = list(_WORD.finditer(line))
    words = [each[each.lastindex or 0] for each in found]
    arguments = parse(words)
    size = -1
    for first in reversed(range(len(words))):
        size += len(words[first]) + 1
        if size >= len(arguments["prompt"]):
            break
    if first < len(words) - 1:
        arguments["prompt"] = line[found[first].start() :].strip()
    return arguments
