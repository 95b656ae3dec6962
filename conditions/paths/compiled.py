"""A JSONPath that is ready to select values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from conditions.paths.plain import EVERY, MISSING, Step, getter, walk, write_steps
from reactor_core.event import Json


@dataclass(frozen=True, slots=True)
class CompiledPath:
    """A parsed JSONPath. It is `plain` if it has only names, positions and `*`."""

    text: str
    """With its `$`; a plain path has one spelling here, however it was written."""
    steps: tuple[Step, ...] = field(compare=False)
    """The plain steps that it starts with."""
    select: Callable[[Json], list[Json]] = field(compare=False)
    get: Callable[[Json], Json] | None = field(default=None, compare=False)
    """Set where there can be only one value: gives that, or MISSING."""
    plain: bool = field(default=True, compare=False)
    needs: "tuple[CompiledPath, Json] | None" = field(default=None, compare=False)
    """From a filter's `==`: nothing is selected unless this plain path selects this value."""


def plain_path(steps: tuple[Step, ...]) -> CompiledPath:
    if EVERY in steps:
        return CompiledPath(write_steps(steps), steps, partial(walk, steps))
    get = getter(steps)
    return CompiledPath(
        write_steps(steps), steps, lambda data: [] if (value := get(data)) is MISSING else [value], get
    )
