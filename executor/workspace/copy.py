"""A private copy of a workspace: brought up to date with the original, and then watched for writes."""

import marshal
import stat
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from executor.workspace.copier import copy_paths, original_state
from executor.workspace.copy_git import adapt_git, adapted_git_files, read_repos
from executor.workspace.copy_layout import CopyLayout
from executor.workspace.files import (
    CACHE_FOLDERS,
    Blobs,
    FileState,
    plain_mode,
    remove_tree,
    state_at,
    write_atomically,
)
from executor.workspace.folder_watch import FolderWatch
from executor.workspace.listing import LARGE_TREE, Listing, time_to_settle
from executor.workspace.refs import RepoState
from executor.workspace.repository import Repository
from executor.workspace.scanner import STAGING_PREFIX
from executor.workspace.slots import Slot
from reactor_core.errors import Repairable, TooLarge
from reactor_core.limits import Limits

_NO_LIMIT = 1 << 62
_MAX_UPDATES = 3


class PrivateCopy(CopyLayout):
    """The files of a copy. Every method blocks. A *look* lists them, to find what was written."""

    def __init__(
        self,
        slot: Slot,
        folder: Path,
        *,
        repository: Repository | None,
        skip: Collection[Path],
        mounted: bool,
        git_is_data: bool = False,
        keeps_originals: bool = True,
    ) -> None:
        super().__init__(
            slot, folder, repository=repository, skip=skip, mounted=mounted, git_is_data=git_is_data
        )
        self.repos: dict[str, RepoState | str] = {}
        """By top folder: the refs of each repository when it was copied, or why git could not read them."""
        self.unreadable: list[str] = []
        self._keeps_originals = keeps_originals
        self._source, self._current = Listing(), Listing()
        self._before_drafts: Listing | None = None
        """What `written` compares with, once `written_for_draft` has looked since."""
        self._watch: FolderWatch | None = None
        self._state_file = slot.folder / "state"
        self.interrupted_step: str | None = None
        """Until the first look: the step whose writes the reopened copy holds, and no stored change."""
        self._is_as_updated = False
        """The listing that `update` stored is still the last look."""
        # Copies are not synced to disk, so one from before a power cut cannot be trusted.
        self._settings = (1, self.roots, sorted(self.skip), mounted, _boot_id())

    @property
    def file_count(self) -> int:
        return self._source.count

    def repository_tops(self) -> list[str]:
        """The folders of the copy that now hold a `.git`."""
        tops = (folder for folder in self._current.folders_with(".git") if not self.is_git(folder))
        return [] if self.git_is_data else sorted(tops)

    def reopen(self) -> bool:
        """Takes the copy as the last run left it. False if it has to be made again."""
        if (updated := self._load()) is None:
            return False
        if self.slot.step_file.exists():  # `written` must still find what the step wrote before the crash.
            self.interrupted_step, stored = marshal.loads(self.slot.step_file.read_bytes())
            self._current = Listing(*stored) if stored else updated
        else:
            self._current = self._scan(self.prefix)
        return True

    def open_step(self, step: str) -> None:
        """Stores the last look, so that the writes after it can be told from the rest after a crash."""
        if not self.slot.step_file.exists():
            stored = None if self._is_as_updated else self._current.stored()
            write_atomically(self.slot.step_file, marshal.dumps((step, stored)), durable=False)

    def close_step(self) -> None:
        self.slot.step_file.unlink(missing_ok=True)

    def update(self, limits: Limits, check_cancelled: Callable[[], None]) -> int:
        """Makes the copy equal to the original. Returns how many paths that took."""
        copied = 0
        self.close_step()
        for _ in range(_MAX_UPDATES):
            stale = self._find_stale(limits)
            failed = self._copy(stale, check_cancelled) if stale or not self._state_file.exists() else {}
            copied += len(stale)
            # If files of git have vanished, as in a `git gc`, their objects are in new ones.
            if not any(error is FileNotFoundError and self.is_git(path) for path, error in failed.items()):
                break
        self._is_as_updated = True
        return copied

    def written(self) -> set[str]:
        """The paths that were written since the last call, or since the copy was made."""
        earlier, self._before_drafts = self._before_drafts or self._current, None
        self.stop_watching()
        self._look(self._scan(self.prefix))
        return self._current.differences(earlier)

    def written_for_draft(self) -> set[str]:
        """The paths that were written since the last look of either kind. `written` still finds them."""
        earlier = self._current
        self._before_drafts = self._before_drafts or earlier
        self._look(self._listing_from_watch() or self._scan(self.prefix))
        self.start_watching()
        return self._current.differences(earlier)

    def start_watching(self) -> None:
        """From here on, a draft of a large copy lists only the folders that were written in."""
        if self._current.count >= LARGE_TREE and not (self._watch or self.interrupted_step):
            try:
                self._watch = FolderWatch(self.prefix)
                self._watch.add(self._current.folders)
            except OSError:
                self.stop_watching()

    def stop_watching(self) -> None:
        if self._watch:
            self._watch.close()
            self._watch = None

    def files_named(self, parts: Collection[str]) -> list[str]:
        """At the last look: the files whose name, in lower case, holds one of the texts, relative."""
        found = self._current.files_named(parts)
        return [self.relative(path) for path in found if path.startswith(f"{self.folder}/")]

    def has(self, path: str) -> bool:
        """Whether the copy had this path at the last look."""
        return self._current.get(path) is not None

    def has_folder(self, path: str) -> bool:
        return path in self._current.folders

    def original_has(self, path: str) -> bool:
        return self._source.get(path) is not None

    def original_has_entries(self, folder: str) -> bool:
        return bool(self._source.rows(folder))

    def require_whole(self) -> None:
        """The files of a copy that someone has removed must not pass for files that the step deleted."""
        if not (self._state_file.exists() and self.in_slot(self.folder).is_dir()):
            raise Repairable(
                f"the private copy was removed from {self.slot.folder} while the run used it; retry the run"
            )

    def wait_for_clock(self) -> None:
        """After this, a write changes the time of any file, so `written` will see it."""
        rows = filter(None, map(self._current.get, self._current.recent))
        time.sleep(max((time_to_settle(row[3]) for row in rows), default=0))
        self._current.recent = []

    def restore_caches(self, paths: Iterable[str]) -> None:
        """Makes those of the paths that are caches as in the original. A forged one then passes no check."""
        # Only those that the copy still has: the folder of another may have become a symlink.
        caches = {path for path in paths if is_cache(self.relative(path)) and self._current.get(path)}
        copy_paths(self, caches, source=self._source, current=self._current, keep_originals=False)
        self._refresh(caches)

    def state(self, path: str, blobs: Blobs) -> FileState | None:
        """What the copy has at the path. Its content is stored."""
        root, relative = self.in_slot(self.folder), self.relative(path)
        try:
            return state_at(root, relative, blobs)
        except PermissionError:
            mode = (file := root / relative).lstat().st_mode
            file.chmod(stat.S_IMODE(mode) | 0o400)
            found = state_at(root, relative, blobs)
            file.chmod(stat.S_IMODE(mode))
            return found and FileState(plain_mode(mode), found.digest, found.size, found.mtime_ns)

    def original(self, path: str, blobs: Blobs) -> FileState | None:
        """What was at the path when the copy was made. Its content is stored."""
        row = self._source.get(path)
        return row and original_state(self, path, row, blobs)

    def _look(self, listing: Listing) -> None:
        self.require_whole()
        self._current, self._is_as_updated, self.interrupted_step = listing, False, None

    def _listing_from_watch(self) -> Listing | None:
        if self._watch is None:
            return None
        self._make_roots_usable()
        try:
            written, replaced = self._watch.changes()
            listing = self._current.without(replaced)
            watched = set(listing.folders)
            listing.recent = listing.refresh(self.prefix, self.roots, written, self.skip)
            self._watch.add(listing.folders.keys() - watched)
        except OSError:
            self.stop_watching()
            return None
        return listing

    def _scan(self, prefix: str, max_files: int = _NO_LIMIT, expected: int | None = None) -> Listing:
        if prefix:
            self._make_roots_usable()
        expected = max(self._source.count, self._current.count) if expected is None else expected
        return Listing.scan(prefix, self.roots, self.skip, expected=expected, max_files=max_files)

    def _make_roots_usable(self) -> None:
        """An agent may have taken away the access to one. The scanner mends the folders below them."""
        for root in map(self.in_slot, self.roots):
            with suppress(OSError):
                if stat.S_ISDIR(mode := root.lstat().st_mode) and mode & 0o700 != 0o700:
                    root.chmod(0o700)

    def _load(self) -> Listing | None:
        """Reads how the original stood at the last update. Returns how the copy stood then."""
        try:
            settings, source, copy, repos = marshal.loads(self._state_file.read_bytes())
        except (OSError, EOFError, ValueError, TypeError):
            return None
        if settings != self._settings:
            return None
        self._source = Listing(*source)
        self.repos = {
            top: state if isinstance(state, str) else RepoState(*state) for top, state in repos.items()
        }
        return Listing(*copy)

    def _find_stale(self, limits: Limits) -> set[str]:
        """Lists both trees. Returns the paths that either has changed since the last update."""
        known = self._load()
        if known is None:
            self._state_file.unlink(missing_ok=True)
            remove_tree(self.slot.root)
            remove_tree(self.slot.originals)
        for folder in (*map(self.in_slot, self.roots), self.slot.originals):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ThreadPoolExecutor(1) as pool:
            scanning = pool.submit(self._scan, self.prefix) if self._source.count >= LARGE_TREE else None
            source = self._scan("", limits.workspace_files, LARGE_TREE if known is None else None)
            self._current = scanning.result() if scanning else self._scan(self.prefix)
        _require_within(limits, source, self.folder)
        stale = source.differences(self._source) | self._current.differences(known or Listing())
        stale.update(self._source.recent)
        self._source, self.unreadable = source, list(source.unreadable)
        return stale

    def _copy(self, stale: set[str], check_cancelled: Callable[[], None]) -> dict[str, type[OSError]]:
        """Copies the paths, and stores how both trees then stand. Returns the errors by path."""
        source = self._source
        if git_is_stale := not self._state_file.exists() or any(map(self.is_git, stale)):
            stale = stale.union(map(str, adapted_git_files(self)))
        failed = copy_paths(
            self,
            stale,
            source=source,
            current=self._current,
            keep_originals=self._keeps_originals,
            check_cancelled=check_cancelled,
        )
        source.recent += failed  # So the next run tries them again.
        self.unreadable += [path for path, error in failed.items() if error is PermissionError]
        if git_is_stale:
            self.repos = read_repos(self, source)
            adapt_git(self)
        self._refresh(stale)
        repos = {top: s if isinstance(s, str) else (s.head, s.refs) for top, s in self.repos.items()}
        stored = (self._settings, source.stored(), self._current.stored(), repos)
        write_atomically(self._state_file, marshal.dumps(stored), durable=False)
        return failed

    def _refresh(self, paths: Collection[str]) -> None:
        parents = {path.rpartition("/")[0] for path in paths}
        folders = {path for path in paths if path in self._current.folders or path in self._source.folders}
        self._current.refresh(self.prefix, self.roots, {*self.roots, *parents, *folders}, self.skip)


@cache
def _boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    import psutil

    return str(psutil.boot_time())


def is_cache(path: str) -> bool:
    """Whether the path is one that never leaves the copy, and that the checks must do without."""
    return STAGING_PREFIX in path or not CACHE_FOLDERS.isdisjoint(path.split("/"))


def _require_within(limits: Limits, source: Listing, folder: Path) -> None:
    if source.count > limits.workspace_files:
        excess = f"more than {limits.workspace_files:,} files (limits.workspace_files)"
    elif source.size > limits.workspace_size:
        excess = f"more than {limits.workspace_size.human_readable()} (limits.workspace_size)"
    else:
        return
    raise TooLarge(
        f"the workspace {folder} holds {excess}, which is too much to copy; choose a smaller folder, "
        "raise the limit, or let the agent work in the folder itself "
        "with workspace: {path: ..., in_place: true}"
    )
