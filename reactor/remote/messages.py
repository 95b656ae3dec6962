"""What travels between the daemon and a worker, and its form on the way."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from executor.outcome import Checkpoint, Outcome
from executor.spec.request import RunRequest
from executor.spend import Usage
from reactor.remote.allowance import Allowance
from reactor_core.errors import Repairable
from reactor_core.parsing.json_text import dump, undump
from reactor_core.trace import Step

T = TypeVar("T")
LARGEST = 2_000_000  # Temporal refuses a payload of 2 MiB.


@dataclass(frozen=True, slots=True)
class Job:
    request: RunRequest
    allowance: Allowance
    daemon_home: Path
    rule_paths: tuple[Path, ...]
    """With the home, what a worker that shares the daemon's disk must keep from agents."""


@dataclass(frozen=True, slots=True)
class Advance:
    """A checkpoint as its difference from the last, so that a long run's history grows only with its work."""

    changed: Checkpoint
    dropped: tuple[str, ...]

    @classmethod
    def between(cls, old: Checkpoint, new: Checkpoint) -> Self:
        changed = {place: done for place, done in new.finished.items() if old.finished.get(place) != done}
        return cls(replace(new, finished=changed), tuple(old.finished.keys() - new.finished.keys()))

    def after(self, old: Checkpoint) -> Checkpoint:
        kept = {place: done for place, done in old.finished.items() if place not in self.dropped}
        return replace(self.changed, finished=kept | self.changed.finished)


@dataclass(frozen=True, slots=True)
class Report:
    number: int
    """Counts from 1, so that one which is sent or read twice is taken once."""
    spent: Usage = field(default_factory=Usage)
    """The most that the job can have used until the next report: a model request is reported beforehand."""
    steps: tuple[Step, ...] = ()
    verifying: bool = False
    advance: Advance | None = None
    outcome: Outcome | None = None
    """In the last report. Its checkpoint travels as `advance`."""


def pack(message: Job | Report) -> bytes:
    data = zlib.compress(dump(_adapters()[type(message)].dump_python(message, mode="json")))
    if len(data) > LARGEST:
        what = "event and progress" if isinstance(message, Job) else "progress"
        raise Repairable(
            f"the run's {what} come to {len(data):,} bytes compressed, and Temporal carries at most "
            f"{LARGEST:,}; pass large data by a URL or a file, or remove `worker` from the rule"
        )
    return data


def unpack(kind: type[T], data: bytes) -> T:
    try:
        message: T = _adapters()[kind].validate_python(undump(zlib.decompress(data)))
    except ValidationError as error:
        raise Repairable(
            f"the daemon and the worker do not understand each other ({error.errors()[0]['msg']}); "
            "install the same version of Reactor, and the same plugins, on both"
        ) from None
    return message


@cache
def _adapters() -> dict[type, TypeAdapter[Any]]:
    return {Job: TypeAdapter(Job), Report: TypeAdapter(Report)}
