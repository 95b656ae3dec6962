"""What one rendering may spend, so that a template which loops or multiplies is refused quickly."""

import time

from pydantic_core import to_json

from reactor_core.errors import Repairable

_MAX_STEPS = 100_000
_MAX_CHARACTERS = 64 * 1024 * 1024
_CPU_SECONDS = 1.0
ITEM_SIZE = 64
"""About the memory that one item of a list takes, counted as characters."""


class RenderBudget:
    """The steps, characters and CPU time that one rendering has left."""

    def __init__(self) -> None:
        self._steps = _MAX_STEPS
        self._characters = _MAX_CHARACTERS
        self._deadline = time.thread_time() + _CPU_SECONDS
        # The wall clock is far cheaper to read, and CPU time cannot run ahead of it.
        self._earliest_deadline = time.monotonic() + _CPU_SECONDS

    def step(self, count: int = 1) -> None:
        self._steps -= count
        if self._steps < 0:
            raise _over_budget(f"takes more than {_MAX_STEPS:,} steps")
        # Steps are few when each compares or searches a huge value.
        if time.monotonic() > self._earliest_deadline and time.thread_time() > self._deadline:
            raise _over_budget(f"computes for more than {_CPU_SECONDS:g}s")

    def expect(self, characters: float) -> None:
        """Refuses a result before it is built."""
        if characters > self._characters:
            raise _too_much_text()

    def spend(self, value: object) -> None:
        self._characters -= size_of(value)
        if self._characters < 0:
            raise _too_much_text()


def size_of(value: object) -> int:
    """The length as text. A list that holds one value many times counts it each time."""
    if isinstance(value, str):
        return len(value)
    if isinstance(value, (dict, list, tuple)):
        return len(to_json(value, fallback=lambda _: None))
    return 8


def _too_much_text() -> Repairable:
    return _over_budget(f"builds more than {_MAX_CHARACTERS >> 20} MB of text")


def _over_budget(limit: str) -> Repairable:
    return Repairable(f"the template {limit}; do this work in a command, which gets the event on stdin")
