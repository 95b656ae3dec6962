"""The last steps of a change within an attempt: review, apply or publish, and undo. Each is traced."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

from anyio.to_thread import run_sync

from executor.attempt.agent_workspace import AttemptParts
from executor.attempt.tracer import DETAILS
from executor.errors import WorkMustBeRedone
from executor.excerpt import excerpt
from executor.workspace.change import WORK, Change, ChangeState
from executor.workspace.commits import uncommitted_files
from executor.workspace.delivery import Delivery, branch_in_words, in_words
from executor.workspace.file_times import apply_times
from executor.workspace.files import name_some
from executor.workspace.git import GitError
from executor.workspace.mirror import Mirror
from executor.workspace.patch import patch_of
from executor.workspace.store import RunChanges
from executor.workspace.swap import ChangeConflict
from executor.workspace.transaction import undo_changes
from reactor_core.errors import Failure, Repairable
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump
from reactor_core.templates import render_text

_MAX_FILES_SHOWN = 100
_MAX_DIFF_SHOWN = 20_000


class ChangeDelivery:
    """Delivers the changes of one run."""

    def __init__(
        self, parts: AttemptParts, run: RunChanges, mirror: Mirror | None, trace: Callable[..., None]
    ) -> None:
        self._parts = parts
        self._run = run
        self._mirror = mirror
        self._trace = trace
        self._work = parts.request.plan.work
        self._run_id = parts.request.run_id
        self._explained: set[Change] = set()
        """The trace already says what became of these."""

    def set_variables(self, work: Change | None) -> None:
        """Gives templates `run.changes`, `run.branch` and `run.pull_request`."""
        if work:
            self._parts.scope["run"].update(
                changes=[file.as_json() for file in work.summary],
                branch=work.fixed_branch or work.new_branch or None,
                pull_request=work.pull_request or work.earlier_pull_request or None,
            )

    async def question(self, change: Change, *, approved_step: str | None) -> dict[str, Json] | None:
        """What to ask the owner before the change may go, if anything."""
        delivery, request = self._delivery(change), self._parts.request
        if not change.sealed and self._parts.compiled.starts_agent:
            change.answer = self._parts.scope["run"]["summary"]
        await run_sync(delivery.seal)
        if await self._goes_nowhere(change):
            return None
        reasons = await run_sync(delivery.reasons_to_ask, self._work.review)
        if self._work.review and change.by_agent:
            reasons.insert(0, "the rule has review: true")
        if request.approved and approved_step == change.step:
            change.approved = True
            await run_sync(self._run.save)
        if change.approved or not reasons:
            return None
        await run_sync(self._run.save)
        self._explained.add(change)
        self._trace(f"the change waits for the owner: {'; '.join(reasons)}", None, **_details(change))
        environment = self._parts.compiled.services.environment
        arguments = {
            "to": self._destination(change),
            "change": in_words(change),
            "reasons": reasons,
            **_first_files(change, _MAX_FILES_SHOWN),
            "diff": excerpt(await run_sync(self._diff, change), environment, _MAX_DIFF_SHOWN),
        }
        tool = "publish" if change.mirror else "apply"
        return {"tool": tool, "change": change.step, "arguments": environment.redact(arguments)}

    async def deliver(self, change: Change) -> None:
        """Applies or publishes a change that needs no approval, or has one."""
        if await self._goes_nowhere(change):
            change.due = False
            if await self._apply_times(change):
                self._trace(f"only the time of {name_some(change.times)} was changed", True)
            elif change.step == WORK and (self._work.publish or not change.mirror or change.is_empty):
                self._explained.add(change)
                self.report_empty()
        elif self._mirror and self._work.publish:
            render = partial(render_text, scope=self._parts.scope)
            try:
                await self._delivery(change).publish(self._mirror, self._work.publish, render)
            finally:
                self.set_variables(change)
                if change.branch:
                    self._explained.add(change)
                    self._trace(
                        f"pushed {in_words(change)} to the branch {change.branch}", True, **_details(change)
                    )
            if change.pull_request:
                self._trace(f"the pull request is {change.pull_request}", True)
        else:
            await self._apply(change)
        if change.ignored:
            self._trace(f"git ignores {name_some(change.ignored)}, so that is left out", None)

    async def deliver_if_safe(self, change: Change) -> None:
        """For what a failed follow-up wrote. The run is failing already, so it waits for nobody."""
        delivery = self._delivery(change)
        try:
            if not change.is_empty and not await run_sync(delivery.reasons_to_ask, self._work.review):
                await self._apply(change)
        except Failure as error:
            self._trace(str(error), False)

    async def take_back(self, work: Change) -> str:
        if work.state is ChangeState.PUBLISHED:
            return f"the branch {work.branch} stays as it was pushed"
        if work.state is not ChangeState.APPLIED:
            return ""
        try:
            if not work.undoable:
                raise Repairable("it was too large to keep")
            await run_sync(undo_changes, self._parts.pool.store, self._run, [work])
        except Failure as error:
            self._trace(text := f"the change could not be undone: {error}", False)
            return text
        work.verified = False
        await run_sync(self._run.save)
        self._trace("the change was undone", True)
        return "the change was undone"

    def report_empty(self) -> None:
        self._trace(f"nothing was changed{', so nothing is pushed' * bool(self._work.publish)}", True)

    def report_kept(self, changes: Sequence[Change]) -> None:
        """Says in the trace which changes stay with the run, when an attempt ends."""
        for change in changes:
            kept = change.state is ChangeState.KEPT and change in self._run.changes and not change.is_empty
            if kept and change not in self._explained and self._parts.progress.pause is None:
                text = f"{_subject(change)} is kept, and not applied: {in_words(change)}"
                self._trace(f"{text}; see {self._diff_command(change)}", None, **_details(change))

    async def _apply(self, change: Change) -> None:
        try:
            await run_sync(self._delivery(change).apply)
        except ChangeConflict as conflict:
            message = (
                f"{_subject(change)} was not applied, since {conflict}; see {self._diff_command(change)}"
            )
            if change.step == WORK:
                raise WorkMustBeRedone(f"{message}, or retry the run to do the work again") from None
            raise Repairable(message) from None
        await self._apply_times(change)
        if change.step == WORK:
            self.set_variables(change)
        text = f"applied {_subject(change)} to {change.folder}: {in_words(change)}"
        if any(repo.leaves_checkout for repo in change.repos):
            text += "; your checkout stays as it is"
        self._trace(text, True, **_details(change))
        for repo in (repo for repo in change.repos if repo.lands_on and change.checks):
            if owners := await run_sync(uncommitted_files, repo):
                self._trace(
                    "the checks ran beside your uncommitted files, which the branch lacks: "
                    + name_some(owners)
                )
        if not change.undoable:
            self._trace(
                "the change is larger than limits.changes_size, so it cannot be shown or undone", False
            )

    def _diff(self, change: Change) -> str:
        """Without git, the owner is still asked, and sees the list of files. It blocks."""
        try:
            return patch_of(self._run, change, whole=False).decode(errors="replace")
        except GitError as error:
            return f"The diff cannot be shown: {error}"

    def _diff_command(self, change: Change) -> str:
        return f"`reactor diff {self._run_id}{f' --step {change.step}' * (change.step != WORK)}`"

    async def _apply_times(self, change: Change) -> list[str]:
        if not change.times:
            return []
        return await run_sync(apply_times, change, self._parts.compiled.services.is_rule_file)

    async def _goes_nowhere(self, change: Change) -> bool:
        if not change.mirror:
            return not (change.files_for_checkout() or any(repo.refs for repo in change.repos))
        return self._work.publish is None or await run_sync(self._delivery(change).publishes_nothing)

    def _destination(self, change: Change) -> str:
        if self._mirror and (keys := self._work.publish):
            return branch_in_words(
                change.fixed_branch or render_text(keys.branch, self._parts.scope), self._mirror, keys
            )
        return change.folder

    def _delivery(self, change: Change) -> Delivery:
        return Delivery(self._parts.compiled.services, self._parts.pool.store, self._run, change)


def _subject(change: Change) -> str:
    return "the change" if change.step == WORK else f"what {change.step} wrote"


def _details(change: Change) -> dict[str, Json]:
    """For a trace step: only as many files as it keeps whole, with room for the marks of secrets."""
    sizes = accumulate(len(dump(file.as_json())) for file in change.summary[:_MAX_FILES_SHOWN])
    return _first_files(change, sum(size <= DETAILS // 2 for size in sizes))


def _first_files(change: Change, count: int) -> dict[str, Json]:
    details: dict[str, Json] = {"files": [file.as_json() for file in change.summary[:count]]}
    if len(change.summary) > count:
        details["more_files"] = len(change.summary) - count
    if log := [line for repo in change.repos for line in repo.log]:
        details["commits"] = log
    return details
