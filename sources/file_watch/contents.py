"""Reads files whole, once a change of content has settled."""

import os
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import NamedTuple

from reactor_core.errors import InvalidInput
from reactor_core.event import Json, Reading
from reactor_core.services import Services
from sources.encoding import encoding_warning
from sources.file_watch.access import FileAccess, is_absent, loaded_name, printable, saved_name
from sources.file_watch.formats import FileFormat, decode_file, parse_file
from sources.file_watch.tracker import CANNOT_READ, FileChange, FileTracker, ScanResult, cannot_read
from sources.file_watch.tree import FileTree

_KEY = "file:"
_ABSENT = "absent"
_UNFINISHED_TIMEOUT = 1.0
"""Seconds that an empty or unparsable file gets, since its writer is most likely not done."""


class _Seen(NamedTuple):
    signature: str
    """Changes whenever the content may have. Empty if the file was too fresh for that to hold.

    `_ABSENT` for a file that left with a git branch: it is no news if it comes back as it was.
    """
    digest: str
    """Of the content, or else the error of reading it."""

    @property
    def was_read(self) -> bool:
        return not self.digest.startswith(CANNOT_READ)


@dataclass(frozen=True, slots=True)
class _Content:
    digest: str
    size: int | None
    data: bytes | None = None
    error: str | None = None


class ContentTracker(FileTracker):
    """Gives a reading for each file whose content differs from what was last seen."""

    def __init__(
        self,
        tree: FileTree,
        access: FileAccess,
        services: Services,
        state: Mapping[str, Json],
        changes: Collection[str],
        settle: float,
        file_format: FileFormat,
    ) -> None:
        super().__init__(tree, access, services, state)
        self._changes = changes
        self._settle = settle
        self._format = file_format
        self._seen = {
            loaded_name(key[len(_KEY) :]): _Seen(*value)
            for key, value in state.items()
            if key.startswith(_KEY)
        }
        self._unsettled: dict[str, tuple[str, float]] = {}
        self._away: set[str] = set()
        """Missing for longer than a save takes, but not yet for so long that they count as deleted."""

    def known(self) -> Collection[str]:
        return self._seen

    def sample(self, name: str) -> Reading:
        content = self._read(name, ScanResult()) or _Content("", None, error="there is no such file")
        return self._reading(name, content, FileChange.MODIFIED)

    def look(self, name: str, result: ScanResult, *, baseline: bool) -> None:
        seen = self._seen.get(name)
        learning = baseline and seen is None
        signature, age = self._signature(name)
        if signature == (seen.signature if seen else _ABSENT):
            self._settled(name)
            if not name and learning:  # so that its first content counts as a change
                result.readings.append(replace(self._absence(name, None), baseline=True))
            return
        if seen and signature == _ABSENT:
            self._missing(name, seen, result)
            return
        quiet = self._quiet_time(name, signature, age)
        if learning:
            self._learn(name, signature if quiet >= self._settle else "", result)
        elif quiet < self._settle:
            result.again[name] = self._settle - quiet
        else:
            self._compare(name, signature, quiet, result)

    def _learn(self, name: str, signature: str, result: ScanResult) -> None:
        if content := self._read(name, result):
            # A path that cannot be opened at all must show in the source's health.
            refused = not name and content.error is not None
            result.readings.append(self._reading(name, content, FileChange.CREATED, baseline=not refused))
        self._record(name, _seen_as(signature, content), result)

    def _missing(self, name: str, seen: _Seen, result: ScanResult) -> None:
        waited, grace = self.absences.missing_for(name), max(self.absences.grace, self._settle)
        if waited >= grace:
            is_told = FileChange.DELETED in self._changes
            if is_told:
                result.readings.append(self._absence(name, FileChange.DELETED))
            may_return = not is_told and self.absences.left_with_branch(name)
            self._record(name, _Seen(_ABSENT, seen.digest) if may_return else None, result)
        elif waited >= self._settle:
            self._away.add(name)
            result.again[name] = grace - waited
        elif waited >= 0:
            result.again[name] = self._settle - waited

    def _compare(self, name: str, signature: str, quiet: float, result: ScanResult) -> None:
        seen, content = self._seen.get(name), self._read(name, result)
        if self._signature(name)[0] != signature:
            result.again[name] = 0
            return
        if content is None:  # A folder has taken its place.
            if seen and seen.was_read and seen.signature != _ABSENT and FileChange.DELETED in self._changes:
                result.readings.append(self._absence(name, FileChange.DELETED))
        elif content.error and seen and seen.was_read:
            self.absences.hold(name, f"{printable(self._tree.path(name))}: {content.error}")
            return
        elif not seen or content.digest != seen.digest or self._is_new_flag(name, seen, signature, content):
            is_new = not seen or name in self._away or seen.signature == _ABSENT
            change = FileChange.CREATED if is_new else FileChange.MODIFIED
            if seen and not seen.was_read and FileChange.MODIFIED not in self._changes:
                change = FileChange.CREATED  # The rule has not had its content yet.
            reading = self._reading(name, content, change, baseline=change not in self._changes)
            looks_unfinished = content.data == b"" or (content.data and not reading.meta["ok"])
            if looks_unfinished and quiet < _UNFINISHED_TIMEOUT:
                result.again[name] = _UNFINISHED_TIMEOUT - quiet
                return
            if name in self._away and FileChange.DELETED in self._changes:
                result.readings.append(self._absence(name, FileChange.DELETED))
            result.readings.append(reading)
        self._record(name, _seen_as(signature, content), result)

    def _is_new_flag(self, name: str, seen: _Seen, signature: str, content: _Content) -> bool:
        """An empty file says something only by being made, as with `touch restart`."""
        if content.size != 0 or name not in self._away or self.absences.left_with_branch(name):
            return False
        return signature.split()[:3] != seen.signature.split()[:3]  # A move changes only the last part.

    def _signature(self, name: str) -> tuple[str, float]:
        """And the time since the file's last change."""
        try:
            status = os.stat(self._tree.path(name))  # noqa: PTH116  (a sweep does little else)
        except (FileNotFoundError, NotADirectoryError):
            return _ABSENT, 0
        except OSError as error:
            return f"error {error.errno}", 0
        signature = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return signature, time.time() - status.st_ctime

    def _quiet_time(self, name: str, signature: str, age: float) -> float:
        """The file's own time says so soonest; one from a clock that runs ahead is outwaited."""
        before = self._unsettled.get(name)
        if before is None or before[0] != signature:
            before = self._unsettled[name] = signature, time.monotonic()
        return max(age, time.monotonic() - before[1])

    def _read(self, name: str, result: ScanResult) -> _Content | None:
        path, limit = self._tree.path(name), self._services.limits.body_size
        try:
            with self._access.open(path) as file:
                status = os.fstat(file.fileno())
                data = file.read(status.st_size + 1) if status.st_size <= limit else None
                if data is not None and len(data) > status.st_size:  # as in /proc
                    data += file.read(limit + 1 - len(data))
        except OSError as error:
            if is_absent(error, path):
                return None
            return _Content(cannot_read(error), None, error=cannot_read(error))
        if data is None or len(data) > limit:
            # Too large to read, so its size and time stand for its content.
            return _Content(f"{status.st_size} {status.st_mtime_ns}", status.st_size)
        result.size += len(data)
        return _Content(blake2b(data, digest_size=12).hexdigest(), len(data), data)

    def _reading(self, name: str, content: _Content, change: FileChange, baseline: bool = False) -> Reading:
        payload, error, warning, file_name = None, content.error, {}, name or self._tree.root.name
        if content.data is not None and (decoded := decode_file(file_name, content.data, self._format)):
            warning = encoding_warning(decoded, self._format.encoding)
            try:
                payload = parse_file(file_name, decoded.text, self._format, self._services.limits)
            except InvalidInput as problem:
                error = str(problem)
        meta = self._meta(name, content.size, change, error) | warning
        return Reading(self._services.environment.redact(payload), meta, meta["path"], baseline=baseline)

    def _absence(self, name: str, change: FileChange | None) -> Reading:
        meta = self._meta(name, None, change)
        return Reading(None, meta, meta["path"])

    def _settled(self, name: str) -> None:
        self._unsettled.pop(name, None)
        self._away.discard(name)
        self.absences.clear(name)

    def _record(self, name: str, seen: _Seen | None, result: ScanResult) -> None:
        self._settled(name)
        if seen is None:
            if self._seen.pop(name, None):
                result.state[_KEY + saved_name(name)] = None
        elif seen != self._seen.get(name):
            self._seen[name] = seen
            result.state[_KEY + saved_name(name)] = list(seen)


def _seen_as(signature: str, content: _Content | None) -> _Seen | None:
    # Without a signature, each sweep tries again: the error may have been the daemon's, and not the file's.
    return _Seen("" if content.error else signature, content.digest) if content else None
