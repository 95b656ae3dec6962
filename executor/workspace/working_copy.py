"""A private copy while an attempt uses it: the step that writes in it, and what becomes of it afterwards."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from functools import partial

import anyio
from anyio.to_thread import run_sync

from executor.workspace.change import WORK, Change
from executor.workspace.copy import PrivateCopy
from executor.workspace.files import FileChange
from executor.workspace.recorder import ChangeRecorder
from executor.workspace.store import RunChanges
from executor.workspace.transaction import explained
from reactor_core.errors import Failure


class WorkingCopy:
    """Stores what each step writes in one copy. Its owner must call `release` in the end."""

    def __init__(
        self, copy: PrivateCopy, recorder: ChangeRecorder, run: RunChanges, *, is_new: bool, held: bool
    ) -> None:
        self.copy = copy
        self.recorder = recorder
        self.is_new = is_new
        """This attempt has made it, and so has not got it as an earlier one left it."""
        self.is_reusable = not is_new
        """It is just as the stored changes describe it."""
        self.has_other_writes = False
        """Set-up or a check has run since the last look. What they wrote belongs to no change."""
        self._run = run
        self._held = held
        """An agent will go on in it, so it is kept for this run."""
        self._outdated = False
        self._open: Change | None = None
        """The change of the step that is under way."""
        self._earlier: Sequence[Change] = ()
        self._draft: Change | None = None
        """That change as it stood after the last tool call. It is used only if the copy is lost."""

    async def begin_step(self, *, saves_drafts: bool) -> None:
        """From here on, the next look finds all that the step writes, and nothing else."""
        if self.has_other_writes:
            await run_sync(self.recorder.ignore_writes)
            self.has_other_writes = False
        if saves_drafts:
            await run_sync(self.copy.start_watching)
        await run_sync(self.copy.wait_for_clock)
        self.is_reusable = False

    def record_into(self, change: Change, earlier: Sequence[Change]) -> None:
        """What the step writes will be added to `change`. `earlier` are the changes before it."""
        self._open, self._earlier = change, earlier

    def files_named(self, parts: Collection[str]) -> list[str] | None:
        """As `PrivateCopy.files_named`, when a step begins. None if the last look is out of date."""
        return self.copy.files_named(parts) if self._open and not self.copy.interrupted_step else None

    async def hold(self) -> None:
        if self._open and not self.recorder.is_rewound:
            with explained("keep the copy"):
                await run_sync(self.copy.open_step, self._open.step)
                await run_sync(self.copy.slot.hold)
            self._held = True

    def free(self, *, outdated: bool = False) -> None:
        self._held, self._outdated = False, outdated

    async def save_draft(self) -> None:
        if change := self._open:
            # The agent may yet mend what cannot be recorded now. If it does not, `end_step` says so.
            with anyio.CancelScope(shield=True), suppress(Failure, OSError):
                self._draft = draft = self._draft or await run_sync(lambda: deepcopy(change))
                await self.recorder.record_draft(draft, self._earlier)

    async def end_step(self) -> Change | None:
        """Returns the step's change, if one was being recorded."""
        change, self._open, self._draft = self._open, None, None
        with anyio.CancelScope(shield=True), explained("keep the change"):
            if change:
                await self.recorder.record(change, self._earlier)
                change.due = change.step != WORK
                if not change.is_empty or change.rewritten or change in self._run.changes:
                    await run_sync(self._run.add, change)
                self._run.drop_draft()
                self.copy.close_step()
                self.is_reusable = not change.step.startswith("on_failure")
            # After a crash from here on, the run may never come back for the copy.
            if self.copy.slot.is_held and not (self._held or self.copy.interrupted_step):
                self.copy.slot.end_hold()
        return change

    @asynccontextmanager
    async def restored(self, protected: Sequence[FileChange]) -> AsyncIterator[None]:
        """Within the block, the copy has the `after` of each of these files."""
        self.is_reusable = False
        with explained("restore the protected files"):
            way_back = await run_sync(self.recorder.overwrite, protected)
        yield
        with explained("put the agent's files back"):
            await run_sync(self.recorder.overwrite, way_back)
            await run_sync(self.recorder.reset_caches)
        self.is_reusable = True

    async def release(self) -> None:
        self.copy.stop_watching()
        keep = self.is_reusable and not (self.recorder.is_rewound or self._outdated)
        await run_sync(partial(self.copy.slot.release, keep=keep, hold=keep and self._held))
