"""Lets a reply go on from the change of the run that it answers."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from executor.reply import Reply
from executor.workspace.change import Change, ChangeState
from executor.workspace.files import sync_to_disk
from executor.workspace.store import ChangeStore, RunChanges
from reactor_core.errors import Repairable


@dataclass(frozen=True, slots=True)
class EarlierChange:
    """The latest change of a conversation, and where its changes were published."""

    run: RunChanges
    change: Change
    branch: str
    pull_request: str

    @classmethod
    def find(cls, store: ChangeStore, reply: Reply) -> "EarlierChange | None":
        """It blocks."""
        found = [(run, work) for run in map(store.of_run, reply.keys) if (work := run.work())]
        if not found and reply.needs_change:
            raise Repairable(
                f"the change of {reply.to} is not here: it was pruned, or is on another worker; "
                "use `reactor run` to do the work again"
            )
        if not found:
            return None
        branch = next((work.branch for _, work in found if work.branch), "")
        return cls(*found[0], branch, next((work.pull_request for _, work in found if work.pull_request), ""))

    @property
    def is_pending(self) -> bool:
        """Whether it is neither in the folder nor on a branch, so that the reply must take it over."""
        change = self.change
        return change.state is ChangeState.KEPT and not (change.branch or change.is_empty)

    def in_words(self) -> str:
        """For the agent and the trace."""
        if self.is_pending:
            return "the earlier change is in the copy, and has not been delivered yet"
        if self.branch:
            return f"the earlier change was pushed to {self.branch}, which is checked out"
        if self.change.state is ChangeState.UNDONE:
            return "the earlier change was undone, so the copy lacks it"
        if branch := self.change.new_branch:
            return f"the earlier change is on the branch {branch}; more work on it belongs there"
        return "nothing was changed earlier" if self.change.is_empty else "the earlier change was applied"

    def take_over(self, into: RunChanges, blank: Change) -> None:
        """Stores a copy, with the round and origin of `blank`. It must pass the checks again. It blocks."""
        change = self.change
        if (change.mirror or change.folder) != (blank.mirror or blank.folder):
            raise Repairable("the rule has another workspace by now, which the earlier change does not fit")
        into.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        copied = []
        for source in (file for file in self.run.folder.glob("*/**/*") if file.is_file()):
            target = into.folder / source.relative_to(self.run.folder)
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            copied += [Path(shutil.copy(source, target)), target.parent]
        sync_to_disk(list(dict.fromkeys(copied)))
        into.changes.append(
            replace(change, round=blank.round, origin=blank.origin, verified=False, approved=False)
        )
        into.save()
