"""The changes that the private copy of an attempt holds."""

from dataclasses import replace
from os.path import lexists
from pathlib import Path

from executor.attempt.agent_workspace import AttemptParts
from executor.workspace.change import WORK, Change, ChangeState, is_git_path
from executor.workspace.copy import PrivateCopy
from executor.workspace.earlier_change import EarlierChange
from executor.workspace.files import FileChange
from executor.workspace.mirror import Mirror
from executor.workspace.store import RunChanges
from executor.workspace.transaction import explained


class ChangeStack:
    """The changes of a run that an attempt goes on from, and those of its own steps."""

    def __init__(self, parts: AttemptParts, run: RunChanges, folder: Path, mirror: Mirror | None) -> None:
        """A reply takes over the change that it answers, unless that was delivered. It blocks."""
        self._parts = parts
        self._progress = progress = parts.progress
        self._run = run
        self._folder = folder
        self._mirror = mirror
        reply = parts.request.reply
        self.earlier = earlier = EarlierChange.find(parts.pool.store, reply) if reply else None
        if earlier and earlier.is_pending and not (progress.has_work or run.work(progress.round)):
            with explained("take over the earlier change"):
                earlier.take_over(run, self._blank(WORK, folder))
        self.all: list[Change] = []
        """Oldest first. One that has stayed empty is not stored."""
        self.was_applied_unfinished = False
        """The owner has applied the change of an agent that had not finished."""
        self.reload()

    @property
    def stored(self) -> list[Change]:
        return [change for change in self.all if change in self._run.changes]

    @property
    def work(self) -> Change | None:
        return next((change for change in reversed(self.stored) if change.step == WORK), None)

    def before(self, change: Change) -> list[Change]:
        return self.all[: self.all.index(change)]

    def open(self, step: str, copy: PrivateCopy, *, agent: bool) -> Change:
        """The change that this step adds to. What was verified or approved of it no longer is."""
        if change := self._unfinished(step):
            change.verified = change.approved = change.sealed = False
            change.state = ChangeState.KEPT
        else:
            change = self._blank(step, copy.folder)
            change.unread_git = next((state for state in copy.repos.values() if isinstance(state, str)), "")
            self.all.append(change)
        change.by_agent |= agent or step == WORK
        return change

    def reload(self) -> None:
        """A retry keeps what the last attempt did, since a file that it moved in may exist nowhere else."""
        progress = self._progress
        changes = [change for change in self._run.changes if change.round == progress.round]
        if work := self._run.work(progress.round):
            changes = changes[changes.index(work) :]
        if work and work.has_arrived and not (progress.has_work or progress.problem):
            self.was_applied_unfinished = True
            changes = []  # It now comes with the folder.
        failing = progress.problem is not None
        self.all = [
            each
            for each in changes
            if not each.step.startswith("on_failure") or (failing and not each.has_arrived)
        ]

    def find_draft(self) -> Change | None:
        """Work that a new copy must get, though no stored change of this round has it. It blocks."""
        if (draft := self._run.draft()) and draft.round == self._progress.round:
            return draft
        # A file that the agent has moved in from outside exists nowhere else.
        files = self._new_files_of_failed_work() if self._parts.request.plan.work.agent.write else []
        return replace(self._blank(WORK, self._folder), files=files, by_agent=True) if files else None

    def store_draft(self, draft: Change) -> None:
        """The copy is lost, so the draft takes the place of its step's change. It blocks."""
        if older := self._unfinished(draft.step):
            self._run.changes.remove(older)
        self._run.add(draft)
        self._run.drop_draft()
        self.reload()

    def _unfinished(self, step: str) -> Change | None:
        return next((last for last in self.all[-1:] if last.step == step and not last.has_arrived), None)

    def _new_files_of_failed_work(self) -> list[FileChange]:
        """For work that is done again: what the last round added, and the folder still lacks. It blocks."""
        failed = self._run.work(self._progress.round - 1)
        if self.all or self._progress.has_work or not (failed and failed.undoable) or failed.has_arrived:
            return []
        added = (file for file in failed.files if file.before is None and not is_git_path(file.path))
        # What was moved within the folder is still the owner's, and may have grown since.
        moved = {file.before.digest for file in failed.moved_files() if file.before}
        from_outside = (file for file in added if not (file.after and file.after.digest in moved))
        return [file for file in from_outside if not lexists(f"{failed.folder}/{file.path}")]

    def _blank(self, step: str, folder: Path) -> Change:
        request, compiled, earlier = self._parts.request, self._parts.compiled, self.earlier
        return Change(
            step=step,
            round=self._progress.round,
            folder=str(folder),
            mirror=str(self._mirror.folder) if self._mirror else "",
            private=compiled.agent_folder_is_private,
            actions_began=None if compiled.confined_from_start else self._progress.started,
            origin=f"Made by the Reactor rule {request.plan.rule}, in {request.run_id}.",
            earlier_branch=earlier.branch if earlier else "",
            earlier_pull_request=earlier.pull_request if earlier else "",
        )
