"""The messages between the daemon and a worker, and their encoding.

The two sides may have different versions, so the names of the fields must not change.
"""

import zlib
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from executor.outcome import Checkpoint, Outcome
from executor.spec.request import RunRequest
from executor.spend import Usage
from executor.transcript import TranscriptEntry
from reactor.remote.allowance import Allowance
from reactor_core.errors import Repairable
from reactor_core.parsing.json_text import dump, undump
from reactor_core.trace import Step

T = TypeVar("T")
_MAX_PAYLOAD_SIZE = 2_000_000  # Temporal refuses a payload of 2 MiB.


@dataclass(frozen=True, slots=True)
class Job:
    """What the daemon sends to a worker for one attempt."""

    request: RunRequest
    allowance: Allowance
    daemon_home: Path
    rule_paths: tuple[Path, ...]
    """A worker that shares the daemon's disk hides these and the daemon's home from agents."""


@dataclass(frozen=True, slots=True)
class CheckpointDelta:
    """How a checkpoint differs from the last one, so that a long run's history grows only with its work."""

    changed: Checkpoint
    dropped: tuple[str, ...]

    @classmethod
    def between(cls, old: Checkpoint, new: Checkpoint) -> Self:
        changed = {
            position: done for position, done in new.finished.items() if old.finished.get(position) != done
        }
        return cls(replace(new, finished=changed), tuple(old.finished.keys() - new.finished.keys()))

    def after(self, old: Checkpoint) -> Checkpoint:
        kept = {position: done for position, done in old.finished.items() if position not in self.dropped}
        return replace(self.changed, finished=kept | self.changed.finished)


@dataclass(frozen=True, slots=True)
class Report:
    """What a worker tells the daemon about its progress since the last report."""

    number: int
    """Counts from 1, so that one which is sent or read twice is applied once."""
    spent: Usage = field(default_factory=Usage)
    """The most that the job can have used until the next report: a model request is reported beforehand."""
    steps: tuple[Step, ...] = ()
    verifying: bool = False
    advance: CheckpointDelta | None = None
    outcome: Outcome | None = None
    """Only the last report has one. Its checkpoint travels as `advance`."""
    transcript: tuple[TranscriptEntry, ...] = ()


def pack(message: Job | Report) -> bytes:
    data = zlib.compress(dump(_adapters()[type(message)].dump_python(message, mode="json")))
    if len(data) > _MAX_PAYLOAD_SIZE:
        what = "event and progress" if isinstance(message, Job) else "progress"
        raise Repairable(
            f"the run's {what} come to {len(data):,} bytes compressed, and Temporal carries at most "
            f"{_MAX_PAYLOAD_SIZE:,}; pass large data by a URL or a file, or remove `worker` from the rule"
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
