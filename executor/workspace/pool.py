"""What all workspaces of one home share: turns on folders, copies, and the kept changes."""

import asyncio
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from executor.workspace.base import EVENTS_FOLDER, KEPT_SESSIONS, SESSION_FOLDERS
from executor.workspace.files import remove_tree
from executor.workspace.mirror import prune_mirrors
from executor.workspace.slots import Slots
from executor.workspace.store import ChangeStore
from executor.workspace.transaction import recover
from reactor_core import clock
from reactor_core.services import Services

_IDLE_COPY_TIME = 8 * 86400  # A weekly rule finds its copy again.
_SESSION_GRACE_TIME = 6 * 3600
_HOLD_TIME = 3600  # A worker cannot tell whether a run will come back.


class Turn(asyncio.Lock):
    """The right to work on one folder."""

    holder = ""
    """The run that has it."""


class WorkspacePool:
    """The turns, copies and changes of one daemon or worker."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self.store = ChangeStore(services.home)
        self.slots = Slots(services.home)
        self._turns: WeakValueDictionary[Path, Turn] = WeakValueDictionary()

    def turn(self, folder: Path) -> Turn:
        return self._turns.setdefault(folder, Turn())

    def recover(self) -> None:
        """Ends each apply that an earlier process left half done, and removes its spare copies. It blocks."""
        recover(self.store)
        self.slots.prune(before=clock.cautious_now() - _IDLE_COPY_TIME)

    def prune(self, keep: Callable[[str], bool], last: Container[str] = ()) -> list[str]:
        """Removes what is past its limit. Returns the runs whose changes did not fit. It blocks."""
        limits, now = self._services.limits, clock.cautious_now()
        before = now - limits.history_time
        self.slots.end_holds(
            lambda user: not keep(user.rpartition(" ")[0]), before=now - _HOLD_TIME, unsaved_before=before
        )
        self.slots.prune(before=now - _IDLE_COPY_TIME)
        for folder in (self._services.home / EVENTS_FOLDER).glob("*"):  # A crash leaves them.
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < before and not keep(folder.name):
                    remove_tree(folder)
        for prefix, count in KEPT_SESSIONS.items():
            self._prune_sessions(prefix, count, before=before)
        prune_mirrors(self._services.home, before=now - max(limits.history_time, _IDLE_COPY_TIME))

        def is_unfinished(key: str) -> bool:
            # A worker knows no runs, and may share its home with a daemon.
            return keep(key) or any(user.rpartition(" ")[0] == key for user in self.slots.current_users())

        return self.store.prune(before=before, max_size=limits.changes_size, keep=is_unfinished, last=last)

    def _prune_sessions(self, prefix: str, count: int, *, before: float) -> None:
        folders = self._services.home.glob(f"{SESSION_FOLDERS}/{prefix}*")
        newest_first = sorted(((folder.stat().st_mtime, folder) for folder in folders), reverse=True)
        for rank, (used, folder) in enumerate(newest_first):
            # One that was opened of late may be in use.
            if used < before or (rank >= count and used < clock.cautious_now() - _SESSION_GRACE_TIME):
                remove_tree(folder)
