"""What the two ways of reading files, whole and by the line, have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from reactor_core.event import Json, Reading
from reactor_core.services import Services
from sources.file_watch.absences import Absences
from sources.file_watch.access import FileAccess, printable
from sources.file_watch.tree import FileTree

CANNOT_READ = "the file cannot be read"


class FileChange(StrEnum):
    """What happened to a file."""

    CREATED = "created"
    MODIFIED = "modified"
    DELETED = "deleted"


@dataclass(slots=True)
class ScanResult:
    """What one round of looking found. It is stored in one transaction."""

    readings: list[Reading] = field(default_factory=list)
    state: dict[str, Json] = field(default_factory=dict)
    """None forgets a key."""
    again: dict[str, float] = field(default_factory=dict)
    """The files to look at again, and after how many seconds."""
    losses: list[str] = field(default_factory=list)
    """What can no longer be read, in words for the owner."""
    size: int = 0

    def look_again(self, name: str, delay: float) -> None:
        self.again[name] = min(delay, self.again.get(name, delay))


class FileTracker(ABC):
    """Turns files into readings, and keeps what it has seen. Its methods block: call them in a thread."""

    def __init__(
        self, tree: FileTree, access: FileAccess, services: Services, state: Mapping[str, Json]
    ) -> None:
        self.absences = Absences(tree, state)
        self._tree = tree
        self._access = access
        self._services = services

    @abstractmethod
    def known(self) -> Collection[str]:
        """The names in the saved state."""

    @abstractmethod
    def look(self, name: str, result: ScanResult, *, baseline: bool) -> None:
        """With `baseline`, a file that is not yet known is only learnt."""

    @abstractmethod
    def sample(self, name: str) -> Reading:
        """The file as it is now."""

    def close(self) -> None:  # noqa: B027
        """Closes the files that it keeps open."""

    def failure(self, name: str, error: str) -> Reading:
        meta = self._meta(name, None, FileChange.MODIFIED, error)
        return Reading(None, meta, meta["path"])

    def _meta(
        self, name: str, size: int | None, change: FileChange | None, error: str | None = None
    ) -> dict[str, Json]:
        path = printable(self._tree.path(name))
        return {
            "ok": error is None,
            "path": path,
            "name": printable(name or self._tree.root.name),
            "size": size,
            "change": change and change.value,
            "error": self._services.environment.redact(error),
        }


def cannot_read(error: OSError) -> str:
    return f"{CANNOT_READ}: {error.strerror}"
