"""The default workspace of an agent: a private copy, whose writes become the run's changes."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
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
from executor.workspace.files import FileChange, name_some, printable
from executor.workspace.mirror import Mirror
from executor.workspace.protected_changes import restorations
from executor.workspace.recorder import ChangeRecorder
from executor.workspace.repository import Repository
from executor.workspace.sandboxed_git import SandboxedGit
from executor.workspace.store import RunChanges
from executor.workspace.transaction import explained
from executor.workspace.working_copy import WorkingCopy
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
        self._private = parts.compiled.agent_folder_is_private
        self._mirror: Mirror | None = None
        self._ships_again = self._record.delivered
        """An earlier attempt delivered the work, so this one retries its follow-ups."""
        self._working: WorkingCopy | None = None
        self._run: RunChanges
        self._delivery: ChangeDelivery
        self._changes: ChangeStack
        self._protected: list[FileChange] = []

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
        written = work.written_paths() if work else []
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
        if position.startswith("setup") or (working := self._working) is None:
            return
        is_builtin = self._parts.request.plan.work.agent.backend == "builtin"
        await working.begin_step(saves_drafts=agent and is_builtin)
        step = position if position.startswith(_FOLLOW_UPS) else WORK
        if self._mirror and step != WORK:
            self._trace(f"whatever {position} writes stays in the clone")
        else:
            self._open_change(step, working, agent=agent)

    @property
    def is_new_copy(self) -> bool:
        return self._working is not None and self._working.is_new

    def files_named(self, parts: Collection[str]) -> list[str] | None:
        return self._working.files_named(parts) if self._working else None

    async def hold_copy(self) -> None:
        if self._working:
            await self._working.hold()

    async def save_work(self) -> None:
        if self._working:
            await self._working.save_draft()

    def free_copy(self, *, outdated: bool = False) -> None:
        if self._working:
            self._working.free(outdated=outdated)

    async def end_step(self) -> None:
        if self._working and (change := await self._working.end_step()) and change.step == WORK:
            self._remember(stored=change in self._run.changes)
            self._delivery.set_variables(change)

    async def begin_checks(self) -> list[str]:
        if not self._after_agent:
            return []
        await self._enter("verify")
        await self.end_step()
        assert self._working is not None
        self._working.has_other_writes = True
        work, keys = self._changes.work, self._parts.request.plan.work
        if work is None or not any(check.runs_commands for check in keys.verify):
            return []
        self._protected = await run_sync(restorations, self._run, work, keys.protect)
        work.protected = sorted(printable(file.path) for file in self._protected)
        work.mark_protected()
        if work.protected:  # Nothing saves the change again if a check fails.
            await run_sync(self._run.save)
        self._delivery.set_variables(work)
        return work.protected

    def protected_files_restored(self) -> AbstractAsyncContextManager[None]:
        assert self._working is not None
        return self._working.restored(self._protected)

    async def deliver_work(self, checks: list[str]) -> None:
        if not self._after_agent or self._record.delivered:
            return
        if (work := self._changes.work) and work.has_arrived:
            self._trace(f"the change was {work.state} already", True)
        elif work:
            if self._working and self._working.has_other_writes and not work.sealed:
                with explained("keep the change"):
                    await self._working.recorder.adopt_rewrites(work, self._changes.before(work))
                self._delivery.set_variables(work)
            # After a crash, checks may be on record as passed while their findings are not.
            keys = self._parts.request.plan.work
            described = [check.describe() for check in keys.verify if not check.looks_outside]
            work.verified, work.checks = True, checks or work.checks or described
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
        if failed is FailureClass.REPAIRABLE and self._working:
            # The owner's fix may be in the folder, so a retry copies and checks again.
            self._working.is_reusable = False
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
                if self._working:
                    await self._working.release()
                await super().tear_down()

    @property
    def _copy(self) -> PrivateCopy | None:
        return self._working.copy if self._working else None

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
        self._changes = ChangeStack(parts, self._run, self._folder, self._mirror)
        if earlier := self._changes.earlier:
            self.earlier_change = earlier.in_words()
            parts.scope["run"].update(
                branch=earlier.branch or None, pull_request=earlier.pull_request or None
            )
            if self._mirror and not self._record.cloned and (work := self._run.work(parts.progress.round)):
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
        working = await self._take_copy(resumes=resumes)
        step = working.copy.interrupted_step
        if step and (not resumes or await owner_has_moved_on(self._changes.all)):
            await self._store_interrupted(step, working)
            working = await self._take_copy(resumes=resumes)
        if not working.is_new:
            return
        if work.setup and not position.startswith(("on_failure", "on_clear")):
            parts.progress.forget_setup(parts.compiled.setup_commands)
            working.has_other_writes = True
            await self._steps.run_setup()
        if changes := self._changes.stored:
            with explained("put the run's change into the copy"):
                await working.recorder.replay(changes, rewind=self._ships_again)
        if position.startswith("on_success") and work.verify and self._record.copied:
            self._trace("the copy was made again, so the checks run again before the follow-ups")
            await self._steps.verify_again()

    async def _take_copy(self, *, resumes: bool) -> WorkingCopy:
        parts, work = self._parts, self._parts.request.plan.work
        branch = self._changes.earlier.branch if self._changes.earlier else ""
        maker = CopyMaker(parts, self._folder, self._repository, self._mirror, self._trace, branch)
        drafts = [draft] if (draft := await run_sync(self._changes.find_draft)) else []
        copy, reused = await maker.make(
            f"{self._key} {parts.progress.round}",
            self._changes.all + drafts,
            self._record.cloned,
            exact=self._ships_again,
            resumes=resumes,
        )
        self._folder, self._repository, self.path = copy.folder, copy.repository, copy.as_seen(copy.folder)
        if self._mirror:
            self._remember(cloned=maker.commit)
        recorder = ChangeRecorder(
            copy,
            SandboxedGit(copy, parts.compiled.services.processes, self.agent_sandbox),
            self._run,
            spare_branch=f"refs/heads/reactor/{parts.request.run_id}",
            checked_paths=[check.path for check in work.verify if isinstance(check, FileCheck)],
            note=partial(self._trace, ok=None),
        )
        held = reused and resumes and copy.slot.is_held
        self._working = WorkingCopy(copy, recorder, self._run, is_new=not reused, held=held)
        self._entered = True
        if drafts and not reused:
            with explained("keep the change"):
                await run_sync(recorder.summarise, drafts[0])
                await run_sync(self._changes.store_draft, drafts[0])
            names = name_some([file.path for file in drafts[0].shown_files()])
            self._trace(
                f"the copy also gets what the agent wrote in an earlier attempt: {names or 'commits'}"
            )
        return self._working

    async def _store_interrupted(self, step: str, working: WorkingCopy) -> None:
        """Makes a change of what an agent wrote before a crash, and gives that copy up."""
        self._open_change(step, working, agent=True)
        working.free(outdated=True)
        await self.end_step()
        self._working, self._entered = None, False
        await working.release()
        self._changes.reload()

    def _open_change(self, step: str, working: WorkingCopy, *, agent: bool) -> None:
        change = self._changes.open(step, working.copy, agent=agent)
        working.record_into(change, self._changes.before(change))
        # An approval of what this step had made before does not cover what it makes now.
        self._remember(asked=None)
        if step == WORK:
            self._remember(copied=True, delivered=False)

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
