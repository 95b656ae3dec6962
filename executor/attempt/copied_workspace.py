"""The default workspace of an agent: a private copy, whose writes become the run's changes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from executor.attempt.agent_workspace import AgentWorkspace, AttemptParts
from executor.attempt.change_delivery import ChangeDelivery
from executor.attempt.change_stack import ChangeStack
from executor.attempt.copy_maker import CopyMaker, owner_has_moved_on
from executor.checks.file import FileCheck
from executor.errors import Halt, WorkMustBeRedone
from executor.outcome import Ending
from executor.workspace.base import AttemptSteps
from executor.workspace.change import WORK, Change, ChangeState
from executor.workspace.copy import PrivateCopy
from executor.workspace.earlier_change import EarlierChange
from executor.workspace.files import FileChange, name_some, printable
from executor.workspace.mirror import Mirror
from executor.workspace.protected_changes import restorations
from executor.workspace.recorder import ChangeRecorder
from executor.workspace.repository import Repository
from executor.workspace.sandboxed_git import SandboxedGit
from executor.workspace.store import RunChanges
from executor.workspace.transaction import explained
from reactor_core.errors import Failure, FailureClass
from reactor_core.sandbox import Sandbox
from reactor_core.templates import render_text

_FOLLOW_UPS = ("on_success", "on_failure", "on_clear")


class CopiedWorkspace(AgentWorkspace):
    """Makes the copy when a step first needs it, and records what each step changes in it.

    The copy can always be made again from the original and the run's stored changes. So nothing is lost
    when another run uses it while this one waits for its owner. An agent that will go on by itself keeps
    its copy, with what no change holds, such as installed packages.
    """

    def __init__(self, parts: AttemptParts) -> None:
        super().__init__(parts)
        self._key = parts.request.key or parts.request.run_id
        self._user = f"{self._key} {parts.progress.round}"
        self._private = parts.compiled.agent_folder_is_private
        self._mirror: Mirror | None = None
        self._earlier: EarlierChange | None = None
        self._ships_again = self._record.delivered
        """An earlier attempt delivered the work, so this one retries its follow-ups."""
        self._copy: PrivateCopy | None = None
        self._recorder: ChangeRecorder | None = None
        self._run: RunChanges
        self._delivery: ChangeDelivery
        self._changes: ChangeStack
        self._open: Change | None = None
        """The change of the step that is under way."""
        self._draft: Change | None = None
        """That change as it stood after the last tool call. It is used only if the copy is lost."""
        self._unrecorded = False
        """Set-up or a check has written since the last look."""
        self._protected: list[FileChange] = []
        self._reusable = False
        """The copy is just as the stored changes describe it."""
        self._is_new = self._outdated = self._held = False

    @property
    def files(self) -> Path:
        return self._copy.in_slot(self._copy.folder) if self._copy else self.path

    @property
    def holds_work_back(self) -> bool:
        return self._after_agent

    def agent_sandbox(self) -> Sandbox | None:
        if (copy := self._copy) is None:
            return self._sandbox_for(self.path)
        sandbox = self._parts.compiled.copy_sandbox(copy.slot.root, copy.copied_paths(), mounted=copy.mounted)
        borrowed = [self._mirror.folder / "objects"] if self._mirror else self._borrowed_objects()
        if copy.repository and not copy.mounted:  # Git lists the folders above a subfolder.
            borrowed.append(copy.in_slot(copy.repository.top))
        return sandbox and replace(sandbox, read=(*sandbox.read, *borrowed))

    def in_copy(self, path: Path) -> Path:
        copy = self._copy
        return copy.as_seen(path) if copy and path.is_relative_to(copy.folder) else path

    def was_written(self, path: Path) -> bool | None:
        if self._copy is None or not path.is_relative_to(self.files):
            return None
        work, name = self._changes.work, str(path.relative_to(self.files))
        written = [*(file.path for file in work.files), *work.rewritten] if work else []
        if any(name in (each, each.rpartition("/")[0] or ".") for each in written):
            return True
        # Actions before a prompt write to the folder itself, and so did the agents of release 0.1.0.
        return False if self._parts.compiled.confined_from_start and self._record.copied else None

    async def set_up(self, steps: AttemptSteps) -> None:
        first = self._steps is None
        await super().set_up(steps)
        if first:
            if self.earlier_change and not self._parts.progress.has_work:
                self._trace(self.earlier_change)
            self._delivery.set_variables(self._changes.work)
            self._require_stored_work()

    async def begin_step(self, position: str, *, agent: bool = False) -> None:
        await super().begin_step(position, agent=agent)
        if position.startswith("setup") or self._recorder is None or self._copy is None:
            return
        if self._unrecorded:
            await run_sync(self._recorder.ignore_writes)
            self._unrecorded = False
        await run_sync(self._copy.wait_for_clock)
        step = position if position.startswith(_FOLLOW_UPS) else WORK
        self._reusable = False
        if self._mirror and step != WORK:
            self._trace(f"whatever {position} writes stays in the clone")
        else:
            self._open_change(step, self._copy, agent=agent)

    @property
    def is_new_copy(self) -> bool:
        return self._is_new

    async def hold_copy(self) -> None:
        copy, recorder = self._copy, self._recorder
        if copy and recorder and self._open and not recorder.is_rewound:
            with explained("keep the copy"):
                await run_sync(copy.open_step, self._open.step)
                await run_sync(copy.slot.hold)
            self._held = True

    async def save_work(self) -> None:
        if self._recorder and self._open:
            self._draft = self._draft or deepcopy(self._open)
            # The agent may yet mend what cannot be recorded now. If it does not, `end_step` says so.
            with anyio.CancelScope(shield=True), suppress(Failure, OSError):
                await self._recorder.record_draft(self._draft, self._changes.before(self._open))

    def free_copy(self, *, outdated: bool = False) -> None:
        self._held, self._outdated = False, outdated

    async def end_step(self) -> None:
        change, self._open, self._draft = self._open, None, None
        if change is None or self._recorder is None or self._copy is None:
            return
        with anyio.CancelScope(shield=True), explained("keep the change"):
            await self._recorder.record(change, self._changes.before(change))
            change.due = change.step != WORK
            if not change.is_empty or change.rewritten or change in self._run.changes:
                await run_sync(self._changes.store, change)
            self._run.drop_draft()
            self._copy.close_step()
            if not self._held:  # After a crash from here on, the run may never come back for the copy.
                self._copy.slot.end_hold()
            if change.step == WORK:
                self._remember(stored=change in self._run.changes)
                self._delivery.set_variables(change)
        self._reusable = not change.step.startswith("on_failure")

    async def begin_checks(self) -> list[str]:
        if not self._after_agent:
            return []
        await self._enter("verify")
        await self.end_step()
        self._unrecorded, work = True, self._changes.work
        keys = self._parts.request.plan.work
        if work is None or not any(check.runs_commands for check in keys.verify):
            return []
        self._protected = await run_sync(restorations, self._run, work, keys.protect)
        work.protected = sorted(printable(file.path) for file in self._protected)
        work.mark_protected()
        self._delivery.set_variables(work)
        return work.protected

    @asynccontextmanager
    async def protected_files_restored(self) -> AsyncIterator[None]:
        assert self._recorder is not None
        self._reusable = False
        with explained("restore the protected files"):
            way_back = await run_sync(self._recorder.overwrite, self._protected)
        yield
        with explained("put the agent's files back"):
            await run_sync(self._recorder.overwrite, way_back)
            await run_sync(self._recorder.reset_caches)
        self._reusable = True

    async def deliver_work(self, checks: list[str]) -> None:
        if not self._after_agent or self._record.delivered:
            return
        if (work := self._changes.work) and work.has_arrived:
            self._trace(f"the change was {work.state} already", True)
        elif work:
            if self._recorder and self._unrecorded and not work.sealed:
                with explained("keep the change"):
                    await self._recorder.adopt_rewrites(work, self._changes.before(work))
                self._delivery.set_variables(work)
            work.verified, work.checks = True, checks or work.checks
            await self._deliver(work)
        else:
            self._delivery.report_empty()
        self._remember(delivered=True)

    async def take_work_back(self) -> str:
        self._remember(delivered=False)
        return await self._delivery.take_back(work) if (work := self._changes.work) else ""

    def original(self, path: Path) -> Path:
        return (
            self._copy.folder / path.relative_to(self.files)
            if self._copy and path.is_relative_to(self.files)
            else path
        )

    async def deliver_step(self, position: str, *, failed: FailureClass | None = None) -> None:
        if failed is FailureClass.REPAIRABLE:
            # The owner's fix may be in the folder, so a retry copies and checks again.
            self._reusable = False
        for change in self._changes.all:
            if change.step == position and change.due:
                work = self._changes.work
                unverified = work and not work.is_empty and not self._record.delivered
                if unverified and any(repo.refs for repo in change.repos):
                    self._trace(
                        f"{position} made commits, which stay in the copy with the unverified work", False
                    )
                    change.repos = [replace(repo, refs=[], committed=[], log=[]) for repo in change.repos]
                if failed:
                    await self._delivery.deliver_if_safe(change)
                else:
                    await self._deliver(change)

    async def tear_down(self) -> None:
        with anyio.CancelScope(shield=True):
            try:
                if self._steps:
                    await self.end_step()
                    self._delivery.report_kept(self._changes.all)
            except Failure as error:
                self._trace(f"what the step wrote is lost: {error}", False)
            finally:
                if self._copy:
                    reusable = self._reusable and self._recorder and not self._recorder.is_rewound
                    user = self._user if reusable and not self._outdated else ""
                    await run_sync(partial(self._copy.slot.release, user, hold=self._held and bool(user)))
                await super().tear_down()

    @property
    def _takes_turns(self) -> bool:
        return not (self._private or self._mirror)

    def _locate(self) -> None:
        parts, plan = self._parts, self._parts.request.plan
        if (keys := plan.work.workspace) and keys.repo:
            self._mirror = Mirror(render_text(keys.repo, parts.scope), plan.base, parts.compiled.services)
        elif self._private:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._folder = self._folder.resolve()
        else:
            self._folder = self._folder.resolve()
            self._repository = Repository.of(self._folder, confined=plan.confined)
        self._run = parts.pool.store.of_run(self._key)
        self._delivery = ChangeDelivery(parts, self._run, self._mirror, self._trace)
        if parts.request.reply:
            self._earlier = EarlierChange.find(parts.pool.store, parts.request.reply)
        if self._earlier:
            self._go_on_from(self._earlier)
        self._changes = ChangeStack(self._run, parts.progress)

    def _go_on_from(self, earlier: EarlierChange) -> None:
        """It blocks."""
        progress, self.earlier_change = self._parts.progress, earlier.in_words()
        self._parts.scope["run"].update(
            branch=earlier.branch or None, pull_request=earlier.pull_request or None
        )
        if earlier.is_pending and not (progress.has_work or self._run.work(progress.round)):
            with explained("take over the earlier change"):
                earlier.take_over(self._run, self._blank_change(WORK, self._folder))
        if self._mirror and not self._record.cloned and (work := self._run.work(progress.round)):
            self._remember(cloned=next((repo.base for repo in work.repos), None))

    def _require_stored_work(self) -> None:
        progress = self._parts.progress
        work, delivered = self._changes.work, self._record.delivered
        if work and delivered and work.state is ChangeState.UNDONE and not progress.problem:
            raise WorkMustBeRedone(
                "its change was undone, so its follow-ups do not run; retry to do the work again"
            )
        if work or delivered or not self._record.stored or progress.problem:
            return
        lost = "the change that the agent had made is not here: it was pruned, or is on another worker"
        if progress.has_work:
            raise WorkMustBeRedone(f"{lost}; retry the run to do the work again")
        if progress.pause and progress.pause.waits:  # The calls that were approved may need that change.
            progress.pause = None
            self._trace(f"{lost}, so the agent starts again", False)

    async def _enter(self, position: str) -> None:
        await self._take_turn()
        if self._entered or self._steps is None:
            return
        parts, work = self._parts, self._parts.request.plan.work
        pause = parts.progress.pause
        resumes = (
            pause is not None and pause.position == position and not self._changes.was_applied_unfinished
        )
        copy, recorder = await self._take_copy(resumes=resumes)
        if (step := copy.interrupted_step) and (not resumes or await owner_has_moved_on(self._changes.all)):
            await self._store_interrupted(step, copy)
            copy, recorder = await self._take_copy(resumes=resumes)
        if not self._is_new:
            return
        if work.setup and not position.startswith(("on_failure", "on_clear")):
            parts.progress.forget_setup(parts.compiled.setup_commands)
            self._unrecorded = True
            await self._steps.run_setup()
        if changes := self._changes.stored:
            with explained("put the run's change into the copy"):
                await recorder.replay(changes, rewind=self._ships_again)
        if position.startswith("on_success") and work.verify and self._record.copied:
            self._trace("the copy was made again, so the checks run again before the follow-ups")
            await self._steps.verify_again()

    async def _take_copy(self, *, resumes: bool) -> tuple[PrivateCopy, ChangeRecorder]:
        parts, work = self._parts, self._parts.request.plan.work
        branch = self._earlier.branch if self._earlier else ""
        maker = CopyMaker(parts, self._folder, self._repository, self._mirror, self._trace, branch)
        drafts = [draft] if (draft := await run_sync(self._find_draft)) else []
        copy, reused = await maker.make(
            self._user,
            self._changes.all + drafts,
            self._record.cloned,
            exact=self._ships_again,
            resumes=resumes,
        )
        self._is_new, self._held = not reused, reused and resumes and copy.slot.is_held
        self._copy, self._folder, self._repository = copy, copy.folder, copy.repository
        self._entered, self._reusable, self.path = True, reused, copy.as_seen(copy.folder)
        if self._mirror:
            self._remember(cloned=maker.commit)
        self._recorder = ChangeRecorder(
            copy,
            SandboxedGit(copy, parts.compiled.services.processes, self.agent_sandbox),
            self._run,
            spare_branch=f"refs/heads/reactor/{parts.request.run_id}",
            checked_paths=[check.path for check in work.verify if isinstance(check, FileCheck)],
            note=partial(self._trace, ok=None),
        )
        if drafts and not reused:
            with explained("keep the change"):
                await run_sync(self._recorder.summarise, drafts[0])
                await run_sync(self._changes.store_draft, drafts[0])
            names = name_some([file.path for file in drafts[0].shown_files()])
            self._trace(
                f"the copy also gets what the agent wrote in an earlier attempt: {names or 'commits'}"
            )
        return copy, self._recorder

    def _find_draft(self) -> Change | None:
        """Work that a new copy must get, though no stored change of this round has it. It blocks."""
        parts, draft = self._parts, self._run.draft()
        if draft and draft.round == parts.progress.round:
            return draft
        # A file that the agent has moved in from outside exists nowhere else.
        files = self._changes.new_files_of_failed_work() if parts.request.plan.work.agent.write else []
        return replace(self._blank_change(WORK, self._folder), files=files, by_agent=True) if files else None

    async def _store_interrupted(self, step: str, copy: PrivateCopy) -> None:
        """Makes a change of what an agent wrote before a crash, and gives that copy up."""
        self._open_change(step, copy, agent=True)
        self._held = False
        await self.end_step()
        self._copy, self._recorder, self._entered = None, None, False
        await run_sync(copy.slot.release)
        self._changes.reload()

    def _open_change(self, step: str, copy: PrivateCopy, *, agent: bool) -> None:
        if last := self._changes.unfinished(step):
            last.verified = last.approved = last.sealed = False
            last.state = ChangeState.KEPT
        else:
            self._changes.all.append(self._new_change(step, copy))
        self._open = self._changes.all[-1]
        self._open.by_agent |= agent or step == WORK
        # An approval of what this step had made before does not cover what it makes now.
        self._remember(asked=None)
        if step == WORK:
            self._remember(copied=True, delivered=False)

    def _new_change(self, step: str, copy: PrivateCopy) -> Change:
        unread = next((state for state in copy.repos.values() if isinstance(state, str)), "")
        return replace(self._blank_change(step, copy.folder), unread_git=unread)

    def _blank_change(self, step: str, folder: Path) -> Change:
        request, earlier = self._parts.request, self._earlier
        return Change(
            step=step,
            round=self._parts.progress.round,
            folder=str(folder),
            mirror=str(self._mirror.folder) if self._mirror else "",
            private=self._private,
            actions_began=None if self._parts.compiled.confined_from_start else self._parts.progress.started,
            origin=f"Made by the Reactor rule {request.plan.rule}, in {request.run_id}.",
            earlier_branch=earlier.branch if earlier else "",
            earlier_pull_request=earlier.pull_request if earlier else "",
        )

    async def _deliver(self, change: Change) -> None:
        if change.has_arrived or change not in self._run.changes:
            return
        await self._take_turn()
        # With the work on record as done, a crash from here on does not have it done a second time.
        await self._parts.progress.save()
        if question := await self._delivery.question(change, approved_step=self._record.asked):
            self._remember(asked=change.step)
            raise Halt(Ending.AWAITING_APPROVAL, asks=(question,))
        self._remember(asked=None)
        await self._delivery.deliver(change)
