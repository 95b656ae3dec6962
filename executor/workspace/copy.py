"""A private copy of a workspace: brought up to date with the original, and then watched for writes."""

import marshal
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from executor.workspace.change import is_git_path
from executor.workspace.files import (
    CACHE_FOLDERS,
    MAX_TEXT_SIZE,
    UNKNOWN,
    Blobs,
    FileState,
    depth_of,
    plain_mode,
    remove_tree,
    state_at,
    write_atomically,
)
from executor.workspace.git import Git, GitError, join_names, split_names
from executor.workspace.listing import LARGE_TREE, TICK, Listing
from executor.workspace.refs import RepoState
from executor.workspace.repository import Repository
from executor.workspace.scanner import STAGING_PREFIX
from executor.workspace.slots import Slot
from executor.workspace.store import short_digest
from reactor_core.errors import TooLarge
from reactor_core.limits import Limits

# Files in these are large in sum and seldom edited by hand, so their originals are not kept a second time.
_GENERATED = CACHE_FOLDERS | {".git", "node_modules", "site-packages", "target"}
# Copied files have other inodes. Without this, git would read each of them again to see that it is the same.
_GIT_SETTINGS = (
    "\n[core]\n\tcheckStat = minimal\n\ttrustctime = false\n\tfsmonitor = false\n"
    "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n"
)
_NO_LIMIT = 1 << 62
_MAX_UPDATES = 3


class PrivateCopy:
    """The copy of `folder` in a slot. Every method blocks. Paths are those of the original, and absolute."""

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
        self.slot = slot
        self.folder = folder
        self.repository = repository
        self.mounted = mounted
        """Commands see the copy at the original's own path."""
        self.git_is_data = git_is_data
        """Nothing but the sandbox uses the folder, so a `.git` in it is copied like any other file."""
        self.repos: dict[str, RepoState | str] = {}
        """By top folder: the refs of each repository when it was copied, or why git could not read them."""
        self.unreadable: list[str] = []
        self._git_files_vanished = False
        self._keeps_originals = keeps_originals
        self._prefix = str(slot.root)
        self._git_folders = sorted({repository.common_dir, repository.git_dir}) if repository else []
        self._roots = [str(folder)]
        for each in self._git_folders:
            if not any(each.is_relative_to(root) for root in self._roots):
                self._roots.append(str(each))
        self._skip = frozenset(str(path) for path in skip if path.is_relative_to(folder) and path != folder)
        self._source, self._current = Listing(), Listing()
        self._before_drafts: Listing | None = None
        """What `written` compares with, once `written_for_draft` has looked since."""
        self.interrupted_step: str | None = None
        """The step whose writes the reopened copy holds, though no stored change has them."""
        self._is_as_updated = False
        """The listing that `update` stored is still the last look."""
        # Copies are not synced to disk, so one from before a power cut cannot be trusted.
        self._settings = (1, self._roots, sorted(self._skip), mounted, _boot_id())

    @property
    def file_count(self) -> int:
        return self._source.count

    def copied_paths(self) -> list[Path]:
        """What is mounted over its original."""
        pointer = self._git_pointer()
        outside = [pointer] if pointer and not pointer.is_relative_to(self.folder) else []
        return [*map(Path, self._roots), *outside]

    def in_slot(self, path: Path | str) -> Path:
        return Path(self._prefix + str(path))

    def as_seen(self, path: Path | str) -> Path:
        """The path under which a command finds the copy of this one."""
        return Path(path) if self.mounted else self.in_slot(path)

    def is_git(self, path: str) -> bool:
        if self.git_is_data:
            return False
        in_git_folder = any(f"{path}/".startswith(f"{folder}/") for folder in self._git_folders)
        return in_git_folder or is_git_path(path.removeprefix(str(self.folder)))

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
            self._current = self._scan(self._prefix)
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
            self._git_files_vanished = False
            copied += self._update_once(limits, check_cancelled)
            if not self._git_files_vanished:  # If they have, as in a `git gc`, their objects are in new ones.
                break
        self._is_as_updated = True
        return copied

    def _update_once(self, limits: Limits, check_cancelled: Callable[[], None]) -> int:
        known = self._load()
        if known is None:
            remove_tree(self.slot.root)
            remove_tree(self.slot.originals)
        for folder in (*map(self.in_slot, self._roots), self.slot.originals):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ThreadPoolExecutor(1) as pool:
            scanning = pool.submit(self._scan, self._prefix) if self._source.count >= LARGE_TREE else None
            source = self._scan("", limits.workspace_files, LARGE_TREE if known is None else None)
            self._current = scanning.result() if scanning else self._scan(self._prefix)
        _require_within(limits, source, self.folder)
        stale = source.differences(self._source) | self._current.differences(known or Listing())
        stale.update(self._source.recent)
        self._source, self.unreadable = source, list(source.unreadable)
        git_is_stale = known is None or any(map(self.is_git, stale))
        if git_is_stale:
            stale.update(map(str, self._adapted_git_files()))
        if stale or known is None:
            self._copy(stale, check_cancelled, keep_originals=self._keeps_originals)
            if git_is_stale:
                self._adapt_git()
            self._refresh(stale)
            stored = (self._settings, source.stored(), self._current.stored(), self._stored_repos())
            write_atomically(self.slot.folder / "state", marshal.dumps(stored), durable=False)
        return len(stale)

    def written(self) -> set[str]:
        """The paths that were written since the last call, or since the copy was made."""
        earlier, self._before_drafts = self._before_drafts or self._current, None
        return self._differences_from(earlier)

    def written_for_draft(self) -> set[str]:
        """The paths that were written since the last look of either kind. `written` still finds them."""
        self._before_drafts = self._before_drafts or self._current
        return self._differences_from(self._current)

    def has(self, path: str) -> bool:
        """Whether the copy had this path at the last look."""
        return self._current.get(path) is not None

    def has_folder(self, path: str) -> bool:
        return path in self._current.folders

    def was_touched(self, path: str) -> bool:
        """Whether this one file was written, made or removed since the last look."""
        row = self._current.get(path)
        try:
            status = self.in_slot(path).lstat()
        except OSError:
            return row is not None
        return row is None or (row[3], row[4]) != (status.st_ctime_ns, status.st_ino)

    def wait_for_clock(self) -> None:
        """After this, a write changes the time of any file, so `written` will see it."""
        if self._current.recent:
            whole_seconds = any(
                (row := self._current.get(p)) and row[3] and not row[3] % 10**9 for p in self._current.recent
            )
            time.sleep(2 if whole_seconds else TICK)
            self._current.recent = []

    def restore_caches(self, paths: Iterable[str]) -> None:
        """Makes those of the paths that are caches as in the original. A forged one then passes no check."""
        # Only those that the copy still has: the folder of another may have become a symlink.
        caches = {path for path in paths if is_cache(self.relative(path)) and self._current.get(path)}
        self._copy(caches, lambda: None, keep_originals=False)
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
        if row is None:
            return None
        mode, size, mtime_ns = plain_mode(row[0]), row[1], row[2]
        if stat.S_ISDIR(mode):
            return FileState(mode)
        kept = state_at(self.slot.originals, short_digest(path), blobs)
        if kept is None:
            with suppress(OSError):
                kept = state_at(self.folder, self.relative(path), blobs)
                now = os.lstat(path)
                if (now.st_size, now.st_mtime_ns, now.st_ino) != (size, mtime_ns, row[4]):
                    kept = None
        return FileState(mode, kept.digest if kept else UNKNOWN, size, mtime_ns)

    def relative(self, path: str) -> str:
        return path[len(str(self.folder)) + 1 :]

    def _differences_from(self, earlier: Listing) -> set[str]:
        self._current, self._is_as_updated = self._scan(self._prefix), False
        return self._current.differences(earlier)

    def _scan(self, prefix: str, max_files: int = _NO_LIMIT, expected: int | None = None) -> Listing:
        expected = max(self._source.count, self._current.count) if expected is None else expected
        return Listing.scan(prefix, self._roots, self._skip, expected=expected, max_files=max_files)

    def _load(self) -> Listing | None:
        """Reads how the original stood at the last update. Returns how the copy stood then."""
        try:
            settings, source, copy, repos = marshal.loads((self.slot.folder / "state").read_bytes())
        except (OSError, EOFError, ValueError, TypeError):
            return None
        if settings != self._settings:
            return None
        self._source = Listing(*source)
        self.repos = {
            top: state if isinstance(state, str) else RepoState(*state) for top, state in repos.items()
        }
        return Listing(*copy)

    def _stored_repos(self) -> dict[str, object]:
        return {top: s if isinstance(s, str) else (s.head, s.refs) for top, s in self.repos.items()}

    def _copy(self, paths: set[str], check_cancelled: Callable[[], None], *, keep_originals: bool) -> None:
        """All removals come first, so that nothing is written through a symlink that an agent left."""
        ordered = sorted(paths, key=depth_of)
        for path in reversed(ordered):
            check_cancelled()
            row, wanted = self._current.get(path), self._source.get(path)
            if row and not (wanted and stat.S_ISDIR(row[0]) and stat.S_ISDIR(wanted[0])):
                remove_tree(self.in_slot(path))
            if keep_originals and (row or not wanted):
                (self.slot.originals / short_digest(path)).unlink(missing_ok=True)
        for path in ordered:
            check_cancelled()
            # The lock of a git that is at work in the original would stop every git in the copy.
            if (row := self._source.get(path)) and not (path.endswith(".lock") and self.is_git(path)):
                try:
                    self._copy_one(path, row[0], keep_original=keep_originals and row[1] <= MAX_TEXT_SIZE)
                except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
                    self._source.recent.append(path)  # It is tried again by the next run.
                    self._git_files_vanished |= isinstance(error, FileNotFoundError) and self.is_git(path)
                    self.unreadable += [path] * isinstance(error, PermissionError)

    def _copy_one(self, path: str, mode: int, *, keep_original: bool) -> None:
        target = self._prefix + path
        if stat.S_ISDIR(mode):
            Path(target).mkdir(exist_ok=True)
            Path(target).chmod(stat.S_IMODE(mode) | 0o700)
        elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            shutil.copy2(path, target, follow_symlinks=False)
            if (
                keep_original
                and _GENERATED.isdisjoint(self.relative(path).split("/"))
                and not self.is_git(path)
            ):
                (original := self.slot.originals / short_digest(path)).unlink(missing_ok=True)
                shutil.copyfile(target, original, follow_symlinks=False)

    def _refresh(self, paths: Collection[str]) -> None:
        parents = {path.rpartition("/")[0] for path in paths}
        folders = {path for path in paths if path in self._current.folders or path in self._source.folders}
        self._current.refresh(self._prefix, self._roots, {*self._roots, *parents, *folders}, self._skip)

    def _git_pointer(self) -> Path | None:
        """The `.git` file that leads to a git folder elsewhere."""
        repository = self.repository
        return (
            repository.top / ".git" if repository and repository.git_dir != repository.top / ".git" else None
        )

    def _adapted_git_files(self) -> list[Path]:
        """The files that `_adapt_git` changes. They are copied afresh before it does."""
        if self.repository is None:
            return []
        git_dir = self.repository.git_dir
        sparse = [git_dir / "index", git_dir / "info", git_dir / "info/sparse-checkout"]
        pointer = [self.folder / ".git"] if self._git_pointer() == self.folder / ".git" else []
        return [
            self.repository.common_dir / "config",
            *pointer,
            *(sparse * (self.repository.top != self.folder)),
        ]

    def _adapt_git(self) -> None:
        """Makes git work in the copy, and notes where the original's refs stand."""
        self.repos = {}
        nested = (
            Repository.at(Path(top)) for top in self._source.folders_with(".git") if not self.is_git(top)
        )
        seen = set()
        for each in () if self.git_is_data else filter(None, [self.repository, *nested]):
            # A second worktree of one repository has the same refs.
            if each.common_dir not in seen and any(each.common_dir.is_relative_to(r) for r in self._roots):
                seen.add(each.common_dir)
                try:
                    self.repos[str(each.top)] = RepoState.read(Git(each.top))
                except GitError as error:
                    self.repos[str(each.top)] = str(error)
        if (repository := self.repository) is None:
            return
        settings = _GIT_SETTINGS
        if pointer := self._git_pointer():
            self.in_slot(pointer).unlink(missing_ok=True)
            self.in_slot(pointer).write_bytes(b"gitdir: %s\n" % bytes(self.as_seen(repository.git_dir)))
        if repository.top != self.folder:
            self._make_sparse(repository)
            settings += "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n"
        config = self.in_slot(repository.common_dir / "config")
        with open(config, "a", opener=_open_no_link) as file:
            file.write(settings)

    def _make_sparse(self, repository: Repository) -> None:
        """Only a subfolder is copied. Git must not take the rest of the repository for deleted."""
        inside = os.fsdecode(self.folder.relative_to(repository.top))
        git_dir = self.in_slot(repository.git_dir)
        (git_dir / "info").mkdir(exist_ok=True)
        pattern = re.sub(r"[\\*?\[ ]", r"\\\g<0>", inside)
        write_atomically(git_dir / "info/sparse-checkout", os.fsencode(f"/{pattern}/\n"), durable=False)
        git = Git(repository.top).with_env(GIT_INDEX_FILE=git_dir / "index")
        outside = (
            path for path in split_names(git.run("ls-files", "-z")) if not path.startswith(f"{inside}/")
        )
        git.run(
            "update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin", stdin=join_names(outside)
        )


@cache
def _boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    import psutil

    return str(psutil.boot_time())


def is_cache(path: str) -> bool:
    """Whether the path is one that never leaves the copy, and that the checks must do without."""
    return STAGING_PREFIX in path or not CACHE_FOLDERS.isdisjoint(path.split("/"))


def _open_no_link(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o644)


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
