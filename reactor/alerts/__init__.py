"""The daemon's own notices."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reactor.engine.runtime import Runtime


def watch_over(runtime: "Runtime") -> None:
    """Subscribes to the engine, before it starts."""
