"""What a source saw, before and after the daemon gives it an id."""

from dataclasses import field
from typing import Any, TypeAlias

from reactor_core.records import record

Json: TypeAlias = Any


@record
class Reading:
    """What a source saw. The daemon turns it into an `Event`."""

    payload: Json
    meta: dict[str, Json] = field(default_factory=dict)
    entity: str = ""
    """What the reading is about, when one source covers many things, such as a folder's files."""
    recurs: bool = False
    """The source will read again by itself, so a match that cannot run may be skipped."""
    baseline: bool = False
    """Conditions learn from it, and nothing fires."""
    delivery_id: str | None = None
    """A second reading with this id starts nothing."""
    depth: int = 0
    """How many runs in a row led to it; loops are stopped by this."""
    encoded: bytes | None = None
    """The payload as JSON, where the source has that already."""


@record
class Event:
    """A reading with its id and time, as conditions and templates see it."""

    id: str
    time: float
    """Seconds since the epoch."""
    payload: Json
    meta: dict[str, Json]
    entity: str = ""

    @property
    def ok(self) -> bool:
        """False for a failed read."""
        return self.meta.get("ok") is not False
