"""What the two ways of reading files, whole and by the line, have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum
from urllib.parse import quote, unquote

from reactor_core.event import Json, Reading
from reactor_core.services import Services
from sources.file_watch.access import FileAccess, printable
from sources.file_watch.tree import FileTree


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
    size: int = 0


class FileTracker(ABC):
    """Turns files into readings, and keeps what it has seen. Its methods block: call them in a thread."""

    def __init__(self, tree: FileTree, access: FileAccess, services: Services) -> None:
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
    return f"the file cannot be read: {error.strerror}"


def saved_name(name: str) -> str:
    """A name that is not UTF-8 must come back from the store as it was."""
    return quote(name, errors="surrogateescape")


def loaded_name(saved: str) -> str:
    return unquote(saved, errors="surrogateescape")
