"""Makes, applies and undoes changes with the real copy, recorder and store, but without an agent."""

import asyncio
import sys
from contextlib import contextmanager
from unittest.mock import patch

from executor.workspace.change import WORK, Change
from executor.workspace.copy import PrivateCopy
from executor.workspace.recorder import ChangeRecorder
from executor.workspace.repository import Repository
from executor.workspace.sandboxed_git import SandboxedGit
from executor.workspace.slots import Slots
from executor.workspace.store import ChangeStore
from executor.workspace.transaction import apply_change, undo_changes
from reactor_core.limits import Limits
from reactor_core.services import Services
from tests.support.trees import write_files


class Project:
    """An owner's `folder`, a `home`, and a folder `outside` that nothing may write to."""

    def __init__(self, root):
        self.root = root
        self.folder, self.home, self.outside = (root / name for name in ("work", "home", "outside"))
        for each in (self.folder, self.home):
            each.mkdir(parents=True, exist_ok=True)
        write_files(self.outside, {"a": "outside", "src/a": "outside"})
        self.store = ChangeStore(self.home)

    @contextmanager
    def copy(self):
        slot = Slots(self.home).take(self.folder, "test 1")
        try:
            repository = Repository.at(self.folder)
            copy = PrivateCopy(slot, self.folder, repository=repository, skip=(), mounted=False)
            # A first copy starts Python to list the files, which is slow, and which another user may not run.
            with patch("executor.workspace.listing.LARGE_TREE", sys.maxsize):
                copy.update(Limits(), lambda: None)
            copy.wait_for_clock()
            yield copy
            copy.stop_watching()
        finally:
            slot.release()

    def record(self, *edits, key="run"):
        """Each edit is called with the copy's folder, and then recorded. Together they are one change."""
        run, change = self.store.of_run(key), Change(step=WORK, round=1, folder=str(self.folder))

        async def record(copy):
            services = Services(self.home, Limits())
            git = SandboxedGit(copy, services.processes, lambda: None)
            recorder = ChangeRecorder(
                copy, git, run, spare_branch="refs/heads/spare", checked_paths=(), note=lambda _: None
            )
            try:
                for edit in edits:
                    copy.wait_for_clock()
                    edit(copy.in_slot(self.folder))
                    await recorder.record(change, [])
            finally:
                await services.close()

        with self.copy() as copy:
            asyncio.run(record(copy))
        run.changes.append(change)
        run.save()
        return change

    def apply(self, key="run"):
        run = self.store.of_run(key)
        apply_change(self.store, run, run.changes[-1])

    def undo(self, key="run"):
        run = self.store.of_run(key)
        undo_changes(self.store, run, run.changes)

    def state(self, key="run"):
        return self.store.of_run(key).changes[-1].state

    def leftovers(self):
        locks = (self.folder / ".git").rglob("*.lock")
        return [*self.folder.glob(".reactor-*"), *self.store.journal.glob("*.json"), *locks]
