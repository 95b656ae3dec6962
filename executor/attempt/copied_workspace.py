"""The default workspace of an agent: a private copy, whose writes become the run's changes."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync

from executor.attempt.agent_workspace import AgentWorkspace, AttemptParts
from executor.attempt.change_delivery import ChangeDelivery
from executor.errors import Halt, WorkMustBeRedone
from executor.outcome import Ending
from executor.workspace.change import WORK, Change, ChangeState
from executor.workspace.config import rendered_ref
from executor.workspace.copy import PrivateCopy
from executor.workspace.files import FileChange, name_some, printable
from executor.workspace.mirror import Mirror
from executor.workspace.protected_changes import restorations
from executor.workspace.recorder import ChangeRecorder
from executor.workspace.refs import RepoState, short_name
from executor.workspace.repository import Repository
from executor.workspace.sandboxed_git import SandboxedGit
from executor.workspace.slots import Slot
from executor.workspace.store import RunChanges
from executor.workspace.transaction import exclusive, explained
from reactor_core.errors import Failure, FailureClass, TooLarge
from reactor_core.sandbox import Sandbox, host
from reactor_core.templates import render_text

_FOLLOW_UPS = ("on_success", "on_failure", "on_clear")


class CopiedWorkspace(AgentWorkspace):
    """Makes the copy when a step first needs it, and records what each step changes in it.

    The copy can always be made again from the original and the run's stored changes. So nothing is lost
    when another run uses it while this one waits for its owner or for a retry.
    """

    def __init__(self, parts: AttemptParts) -> None:
        super().__init__(parts)
        self._key = parts.request.key or parts.request.run_id
        self._user = f"{self._key} {parts.progress.round}"
        self._private = parts.compiled.agent_folder_is_private
        self._mirror: Mirror | None = None
        self._slot: Slot | None = None
        self._copy: PrivateCopy | None = None
        self._recorder: ChangeRecorder | None = None
        self._run: RunChanges
        self._delivery: ChangeDelivery
        self._changes: list[Change] = []
        """The changes that the copy holds, oldest first."""
        self._open: Change | None = None
        """The change of the step that is under way."""
        self._unrecorded = False
        """Set-up or a check has written since the last look."""
        self._protected: list[FileChange] = []
        self._reusable = False
        """The copy is just as the stored changes describe it."""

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
        work, name = self._work, str(path.relative_to(self.files))
        written = [*(file.path for file in work.files), *work.rewritten] if work else []
        if any(name in (each, each.rpartition("/")[0] or ".") for each in written):
            return True
        # Actions before a prompt write to the folder itself, and so did the agents of release 0.1.0.
        return False if self._parts.compiled.confined_from_start and self._record.get("copied") else None

    async def set_up(
        self, run_setup: Callable[[], Awaitable[None]], verify: Callable[[], Awaitable[None]]
    ) -> None:
        first = self._hooks is None
        await super().set_up(run_setup, verify)
        if first:
            self._delivery.set_variables(self._work)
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
            return
        last = self._changes[-1] if self._changes else None
        if last and last.step == step and not last.has_arrived:
            last.verified = last.approved = last.sealed = False
        else:
            self._changes.append(self._new_change(step, self._copy))
        self._open = self._changes[-1]
        self._open.by_agent |= agent or step == WORK
        # An approval of what this step had made before does not cover what it makes now.
        self._remember(asked=None, **({"copied": True, "delivered": False} if step == WORK else {}))

    async def end_step(self) -> None:
        change, self._open = self._open, None
        if change is None or self._recorder is None:
            return
        with anyio.CancelScope(shield=True), explained("keep the change"):
            await self._recorder.record(change, self._changes[:-1])
            change.due = change.step != WORK
            if not change.is_empty or change.rewritten or change in self._run.changes:
                await run_sync(self._store, change)
            if change.step == WORK:
                self._remember(stored=change in self._run.changes)
                self._delivery.set_variables(change)
        self._reusable = not change.step.startswith("on_failure")

    async def begin_checks(self) -> list[str]:
        if not self._after_agent:
            return []
        await self._enter("verify")
        await self.end_step()
        self._unrecorded, work = True, self._work
        if work is None or not any(check.runs_commands for check in self._parts.request.plan.work.verify):
            return []
        self._protected = await run_sync(
            restorations, work, self._run.blobs, self._parts.request.plan.work.protect
        )
        paths = {printable(file.path) for file in self._protected}
        for file in work.summary:
            file.protected = file.path in paths or file.old_path in paths
        self._delivery.set_variables(work)
        return sorted(paths)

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
        if not self._after_agent or self._record.get("delivered"):
            return
        if (work := self._work) and work.has_arrived:
            self._trace(f"the change was {work.state} already", True)
        elif work:
            work.verified, work.checks = True, checks or work.checks
            await self._deliver(work)
        else:
            self._delivery.report_empty()
        self._remember(delivered=True)

    async def take_work_back(self) -> str:
        self._remember(delivered=False)
        return await self._delivery.take_back(work) if (work := self._work) else ""

    def original(self, path: Path) -> Path:
        return (
            self._copy.folder / path.relative_to(self.files)
            if self._copy and path.is_relative_to(self.files)
            else path
        )

    async def deliver_step(self, position: str, *, failed: FailureClass | None = None) -> None:
        if failed is FailureClass.REPAIRABLE:
            self._reusable = (
                False  # The owner's fix may be in the folder, so a retry copies and checks again.
            )
        for change in self._changes:
            if change.step == position and change.due:
                work = self._work
                unverified = work and not work.is_empty and not self._record.get("delivered")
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
                if self._hooks:
                    await self.end_step()
                    self._delivery.report_kept(self._changes)
            except Failure as error:
                self._trace(f"what the step wrote is lost: {error}", False)
            finally:
                if slot := self._slot:
                    reusable = self._reusable and self._recorder and not self._recorder.is_rewound
                    await run_sync(slot.release, self._user if reusable else "")
                await super().tear_down()

    @property
    def _takes_turns(self) -> bool:
        return not (self._private or self._mirror)

    @property
    def _work(self) -> Change | None:
        stored = (each for each in reversed(self._changes) if each.step == WORK and each in self._run.changes)
        return next(stored, None)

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
        self._changes = self._changes_to_go_on_from()

    def _changes_to_go_on_from(self) -> list[Change]:
        """Work that is done again starts from the original, and not from what a failed attempt left."""
        progress = self._parts.progress
        paused_at = progress.pause.position if progress.pause else None
        if not (progress.has_work or paused_at or progress.problem or self._parts.request.clearing):
            return []
        changes = [change for change in self._run.changes if change.round == progress.round]
        if self._record.get("stored") and (work := self._run.work(progress.round)):
            changes = changes[changes.index(work) :]
        else:
            changes = [change for change in changes if change.step != WORK]
        failing = progress.problem is not None
        return [c for c in changes if not c.step.startswith("on_failure") or (failing and not c.has_arrived)]

    def _require_stored_work(self) -> None:
        progress = self._parts.progress
        work, delivered = self._work, self._record.get("delivered")
        if work and delivered and work.state is ChangeState.UNDONE and not progress.problem:
            raise WorkMustBeRedone(
                "its change was undone, so its follow-ups do not run; retry to do the work again"
            )
        if work or delivered or not self._record.get("stored") or progress.problem:
            return
        lost = "the change that the agent had made is not here: it was pruned, or is on another worker"
        if progress.has_work:
            raise WorkMustBeRedone(f"{lost}; retry the run to do the work again")
        if progress.pause:
            progress.pause = None
            self._trace(f"{lost}, so the agent starts again", False)

    async def _enter(self, position: str) -> None:
        await self._take_turn()
        if self._entered or self._hooks is None:
            return
        run_setup, verify = self._hooks
        began = time.monotonic()
        try:
            with explained("copy the workspace"):
                copied = await self._make_copy()
        except BaseException as error:
            if slot := self._slot:
                # Half a copy must not keep a full disk full.
                useless = isinstance(error, TooLarge) or isinstance(error.__cause__, OSError)
                with anyio.CancelScope(shield=True):
                    await run_sync(slot.discard if useless else slot.release)
            self._slot = self._copy = None
            if isinstance(error, TooLarge):
                raise Halt(Ending.PREFLIGHT, str(error)) from None
            raise
        assert self._copy is not None
        copy, services = self._copy, self._parts.compiled.services
        self._entered, self.path = True, copy.as_seen(copy.folder)
        git = SandboxedGit(copy, services.processes, self.agent_sandbox)
        branch = f"refs/heads/reactor/{self._parts.request.run_id}"
        self._recorder = ChangeRecorder(copy, git, self._run, branch, partial(self._trace, ok=False))
        if copied is None:
            self._reusable = True
            return
        self._trace_copy(copy, copied, time.monotonic() - began)
        if self._parts.request.plan.work.setup and not position.startswith(("on_failure", "on_clear")):
            self._parts.progress.forget_setup(self._parts.compiled.setup_commands)
            self._unrecorded = True
            await run_setup()
        if changes := [change for change in self._changes if change in self._run.changes]:
            with explained("put the run's change into the copy"):
                await self._recorder.replay(changes)
        if position.startswith("on_success") and self._parts.request.plan.work.verify:
            self._trace("the copy was made again, so the checks run again before the follow-ups")
            await verify()

    async def _make_copy(self) -> int | None:
        """Returns how many paths were copied, or None if the copy is still as this run left it."""
        parts, mirror = self._parts, self._mirror
        services, pool = parts.compiled.services, parts.pool
        self._slot = slot = await run_sync(
            pool.slots.take, mirror.folder if mirror else self._folder, self._user
        )
        resumes = slot.last_user == self._user and (
            parts.progress.has_work or parts.progress.pause is not None
        )
        if mirror:
            self._folder = slot.checkout
            for change in self._changes:
                change.folder = str(slot.checkout)
                change.repos = [replace(repo, path=change.folder) for repo in change.repos]
            if not resumes:
                await self._check_out(mirror, slot.checkout)
            self._repository = Repository.at(slot.checkout)
        self._copy = copy = PrivateCopy(
            slot,
            self._folder,
            repository=self._repository,
            skip=[path.resolve() for path in (*services.hidden, *host.credentials())],
            mounted=not mirror and await parts.compiled.mounts_copy(),
            git_is_data=self._private,
            keeps_originals=not mirror,
        )
        if resumes and await run_sync(copy.reopen):
            return None

        def update() -> int:
            with exclusive(pool.store, copy.folder):
                return copy.update(services.limits, check_cancelled)

        return await run_sync(update)

    async def _check_out(self, mirror: Mirror, folder: Path) -> None:
        keys = self._parts.request.plan.work.workspace
        written = keys.ref if keys else None
        ref = written and rendered_ref("workspace.ref", render_text(written, self._parts.scope))
        commit = self._record.get("cloned") if self._changes or self._parts.progress.has_work else None
        head = next((repo.checkout for change in self._changes for repo in change.repos), None)
        if not (head and commit and await run_sync(mirror.has, commit)):
            head, latest = await mirror.fetch(ref)
            commit = commit or latest
        self._remember(cloned=commit)
        await run_sync(mirror.check_out, folder, head, commit)

    def _trace_copy(self, copy: PrivateCopy, copied: int, elapsed: float) -> None:
        if self._mirror and isinstance(state := copy.repos[str(copy.folder)], RepoState):
            head, commit = state.head, state.commit
            text = f"works in a fresh clone of {self._mirror.shown_url}, at {short_name(head)} ({commit[:7]})"
        else:
            elsewhere = "" if copy.mounted else f", at {self.path}"
            text = f"works in a private copy of {copy.folder}{elsewhere}"
        self._trace(text, True, files=copy.file_count, copied=copied, elapsed=round(elapsed, 4))
        if copy.unreadable:
            self._trace(f"the copy lacks what cannot be read: {name_some(copy.unreadable)}", False)

    def _new_change(self, step: str, copy: PrivateCopy) -> Change:
        request = self._parts.request
        return Change(
            step=step,
            round=self._parts.progress.round,
            folder=str(copy.folder),
            mirror=str(self._mirror.folder) if self._mirror else "",
            private=self._private,
            origin=f"Made by the Reactor rule {request.plan.rule}, in {request.run_id}.",
            unread_git=next((state for state in copy.repos.values() if isinstance(state, str)), ""),
        )

    def _store(self, change: Change) -> None:
        """It blocks. The change takes the place of one that an earlier attempt at the same step left."""
        if change not in self._run.changes:
            place = (change.step, change.round, ChangeState.KEPT)
            others = [each for each in self._run.changes if (each.step, each.round, each.state) != place]
            self._run.changes = [*others, change]
        self._run.save()

    async def _deliver(self, change: Change) -> None:
        if change.has_arrived or change not in self._run.changes:
            return
        await self._take_turn()
        # With the work on record as done, a crash from here on does not have it done a second time.
        await self._parts.progress.save()
        if question := await self._delivery.question(change, approved_step=self._record.get("asked")):
            self._remember(asked=change.step)
            raise Halt(Ending.AWAITING_APPROVAL, asks=(question,))
        self._remember(asked=None)
        await self._delivery.deliver(change)
