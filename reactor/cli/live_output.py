"""Picks from the output of running commands what a follower has not yet seen."""

from collections.abc import Iterator

from reactor.cli.formatting import View
from reactor.words import counted

_MIN_ELAPSED = 1.0  # A quicker command's output is shown with its finished step.


class LiveOutput:
    """Remembers how many lines of each command's streams were given out."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, str], int] = {}

    def new_lines(self, run: View, *, with_command: bool) -> Iterator[str]:
        """Only whole lines. With `with_command`, each command is named before its first."""
        for command in run["running_commands"]:
            if command["elapsed"] < _MIN_ELAPSED:
                continue
            if with_command and (command["number"], "stdout") not in self._seen:
                yield f"$ {command['command']}"
            for name in ("stdout", "stderr"):
                key, stream = (command["number"], name), command[name]
                seen, before = self._seen.get(key, 0), stream["first_line"] - 1
                lines = stream["text"].split("\n")[:-1]
                if before > seen:
                    yield f"… {counted(before - seen, 'line')} left out"
                yield from lines[max(seen - before, 0) :]
                self._seen[key] = max(seen, before + len(lines))
