"""The changes that the private copy of an attempt holds."""

from os.path import lexists

from executor.attempt.checkpoints import Progress
from executor.workspace.change import WORK, Change, is_git_path
from executor.workspace.files import FileChange
from executor.workspace.store import RunChanges


class ChangeStack:
    """The changes of a run that an attempt goes on from, and those of its own steps."""

    def __init__(self, run: RunChanges, progress: Progress) -> None:
        self._run = run
        self._progress = progress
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

    def unfinished(self, step: str) -> Change | None:
        """The change that this step would add to."""
        return next((last for last in self.all[-1:] if last.step == step and not last.has_arrived), None)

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

    def new_files_of_failed_work(self) -> list[FileChange]:
        """For work that is done again: what the last round added, and the folder still lacks. It blocks."""
        failed = self._run.work(self._progress.round - 1)
        if self.all or self._progress.has_work or not (failed and failed.undoable) or failed.has_arrived:
            return []
        added = (file for file in failed.files if file.before is None and not is_git_path(file.path))
        return [file for file in added if not lexists(f"{failed.folder}/{file.path}")]

    def store(self, change: Change) -> None:
        """It blocks."""
        if change not in self._run.changes:
            self._run.changes.append(change)
        self._run.save()

    def store_draft(self, draft: Change) -> None:
        """The copy is lost, so the draft takes the place of its step's change. It blocks."""
        if older := self.unfinished(draft.step):
            self._run.changes.remove(older)
        self.store(draft)
        self._run.drop_draft()
        self.reload()
