"""The places in Reactor's home where private copies lie.

Each workspace keeps one copy between runs, so that the next run copies only what has changed. Runs that go
side by side get more, which are removed when they end. A copy that is held waits for an agent that will go on
in it, and no other run takes it.
"""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from secrets import token_hex

from executor.workspace.files import locked, remove_tree, try_lock, unlock
from executor.workspace.store import short_digest

_LAST_USER, _CURRENT_USER, _HOLDER, _STEP = "user", "current-user", "holder", "step"
_HELD_LOCK_TRIES, _HELD_LOCK_INTERVAL = 100, 0.05


class Slot:
    """The folder of one copy. Whoever holds the object holds its lock, also against other processes."""

    def __init__(self, folder: Path, lock: int, user: str) -> None:
        self.folder = folder
        self.root = folder / "root"
        """The copy of the path `/a/b` is `root/a/b`."""
        self.originals = folder / "originals"
        self.checkout = folder / "checkout"
        """For a `repo`: Reactor's own checkout, which the copy is made from."""
        self.exchange = folder / "exchange"
        """For packs of commits on their way into and out of the sandbox."""
        self.step_file = folder / _STEP
        """It exists while the copy may hold an agent's writes that are in no stored change."""
        self.last_user = _read(folder / _LAST_USER)
        """The run that left the copy as its stored changes describe it."""
        self.is_held = _read(folder / _HOLDER) == user
        self._user = user
        self._lock = lock
        try:
            (folder / _LAST_USER).unlink(missing_ok=True)
            (folder / _CURRENT_USER).write_text(user)
            os.utime(folder)
        except OSError:
            self.discard()
            raise

    def hold(self) -> None:
        (self.folder / _HOLDER).write_text(self._user)
        self.is_held = True

    def end_hold(self) -> None:
        (self.folder / _HOLDER).unlink(missing_ok=True)
        self.is_held = False

    def release(self, *, keep: bool = False, hold: bool = False) -> None:
        """Leaves it for the next run, and removes any other copy that is not in use or held.

        With `keep`, the same user may go on in it as it is. With `hold`, nobody else takes it meanwhile.
        """
        with ExitStack() as group_lock:
            try:
                with suppress(OSError):
                    # Two runs that end together would each pass over the other's copy, as one in use.
                    group_lock.enter_context(locked(self.folder.parent))
                    if not hold:
                        self.end_hold()
                    (self.folder / _CURRENT_USER).unlink()
                    os.utime(self.folder.parents[1])  # So the daemon looks for something to prune.
                    _remove_idle(each for each in self.folder.parent.iterdir() if each != self.folder)
                    if keep:
                        (self.folder / _LAST_USER).write_text(self._user)
            finally:
                unlock(self._lock)

    def discard(self) -> None:
        _remove(self.folder, self._lock)


class Slots:
    """The folder `copies` of a home."""

    def __init__(self, home: Path) -> None:
        self.folder = home.resolve() / "copies"

    def take(self, workspace: str | Path, user: str) -> Slot:
        """A copy that is not in use: the one that `user` left, if it is still there."""
        group = self.folder / short_digest(workspace)
        free = (folder for folder in group.glob("*") if _read(folder / _HOLDER) in ("", user))
        folders = sorted(
            free, key=lambda folder: user not in (_read(folder / _HOLDER), _read(folder / _LAST_USER))
        )
        while True:
            if not folders:
                group.mkdir(mode=0o700, parents=True, exist_ok=True)
                (new := group / token_hex(4)).mkdir(mode=0o700, parents=True)
                folders.append(new)
            # Another run may remove an idle copy at any moment before it is locked.
            with suppress(FileNotFoundError):
                if (lock := _lock_for(user, folder := folders.pop(0))) is not None:
                    if folder.exists() and _read(folder / _HOLDER) in ("", user):
                        return Slot(folder, lock, user)
                    unlock(lock)

    def current_users(self) -> set[str]:
        """The runs that work in a copy, in any process, or that did when their process was killed."""
        return {_read(file) for file in self.folder.glob(f"*/*/{_CURRENT_USER}")}

    def end_holds(self, is_over: Callable[[str], bool], *, before: float, unsaved_before: float) -> None:
        """Removes the held copies that were last used before then, if `is_over` says so of their holder.

        The second time is for a copy with writes that are in no stored change.
        """
        for file in self.folder.glob(f"*/*/{_HOLDER}"):
            with suppress(OSError):
                limit = unsaved_before if file.with_name(_STEP).exists() else before
                unwanted = file.parent.stat().st_mtime < limit and is_over(_read(file))
                if unwanted and (lock := try_lock(file.parent)) is not None:
                    _remove(file.parent, lock)

    def prune(self, *, before: float) -> None:
        """Removes the copies that have not been used since then, and all but one of each workspace."""
        for group in self.folder.glob("*"):
            with suppress(OSError):
                newest_first = sorted(group.iterdir(), key=lambda folder: -folder.stat().st_mtime)
                kept = [folder for folder in newest_first[:1] if folder.stat().st_mtime >= before]
                _remove_idle(newest_first[len(kept) :])
                if not kept:
                    group.rmdir()


def _read(file: Path) -> str:
    with suppress(OSError):
        return file.read_text()
    return ""


def _lock_for(user: str, folder: Path) -> int | None:
    """A run waits for the copy that it holds, which a child of a killed daemon may lock for a moment."""
    for _ in range(_HELD_LOCK_TRIES):
        if (lock := try_lock(folder)) is not None or _read(folder / _HOLDER) != user:
            break
        time.sleep(_HELD_LOCK_INTERVAL)
    return lock


def _remove(folder: Path, lock: int) -> None:
    try:
        # After a crash, half a copy must not pass for the one that a run left.
        (folder / _LAST_USER).unlink(missing_ok=True)
        (folder / _HOLDER).unlink(missing_ok=True)
        remove_tree(folder)
    finally:
        unlock(lock)


def _remove_idle(folders: Iterable[Path]) -> None:
    for folder in list(folders):
        with suppress(OSError):
            if not (folder / _HOLDER).exists() and (lock := try_lock(folder)) is not None:
                _remove(folder, lock)
