"""What the owner can do with a run's changes once the run has ended: see, apply and undo them."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from executor.attempt.request_context import scope_of
from executor.spec.compiled_plan import CompiledPlan
from executor.spec.request import Plan, RunRequest
from executor.workspace.change import WORK, Change, ChangeState, FileSummary
from executor.workspace.config import PublishKeys
from executor.workspace.delivery import Delivery, Render, branch_in_words, in_words
from executor.workspace.files import printable
from executor.workspace.mirror import Mirror
from executor.workspace.patch import file_patches, files_without_original, patch_of
from executor.workspace.pool import WorkspacePool
from executor.workspace.store import RunChanges
from executor.workspace.swap import ChangeConflict
from executor.workspace.transaction import explained, undo_changes
from reactor_core.errors import Conflict
from reactor_core.services import Services
from reactor_core.templates import render_text

_TURN_TIMEOUT = 2.0


class KeptChanges:
    """The stored changes of one run. Whoever applies or undoes one sees to it that the run has ended."""

    def __init__(
        self,
        run: RunChanges,
        pool: WorkspacePool,
        services: Services,
        compile_plan: Callable[[Plan], CompiledPlan],
    ) -> None:
        self._run = run
        self._pool = pool
        self._services = services
        self._compile = compile_plan

    def latest(self) -> dict[str, Change]:
        """The latest change of each step that changed something. The agent's comes first."""
        changes = {change.step: change for change in self._run.changes if not change.is_empty}
        return dict(sorted(changes.items(), key=lambda item: item[0] != WORK))

    def in_words(self, change: Change) -> str:
        return in_words(change)

    def files_without_original(self, change: Change) -> list[str]:
        return files_without_original(change)

    async def patch(self, change: Change, *, whole: bool) -> bytes:
        _require_contents(change)
        with explained("show the change"):
            return await run_sync(partial(patch_of, self._run, change, whole=whole))

    async def file_patches(self, change: Change, files: Sequence[FileSummary]) -> dict[str, bytes]:
        _require_contents(change)
        with explained("show the change"):
            return await run_sync(file_patches, self._run, change, files)

    async def warnings(self, change: Change) -> list[str]:
        """What the owner should know before applying the change. Raises `Conflict` if it cannot be."""
        _require_kept(change)
        delivery = self._delivery(change)
        await run_sync(delivery.seal)
        unverified = ["it has not passed the rule's checks"] * (change.step == WORK and not change.verified)
        work = self.latest().get(WORK)
        if change.step != WORK and work and not work.has_arrived:
            unverified.append("it was made on top of the agent's change, which is not applied")
        return unverified + await run_sync(delivery.reasons_to_ask, None)

    async def apply(self, change: Change) -> None:
        """Writes a change to its folder. Raises `Conflict` if it cannot, and then nothing is changed."""
        async with self._turn(change):
            await self.warnings(change)  # It notes which files hold the owner's work.
            try:
                await run_sync(self._delivery(change).apply)
            except ChangeConflict as conflict:
                raise Conflict(f"nothing was applied, since {conflict}") from None

    def destination(self, change: Change, request: RunRequest | None) -> str:
        """Where the change would go, in words. That of a `repo` needs the request."""
        if request is None:
            return printable(change.folder)
        mirror, keys, render = self._publishing(change, request)
        return branch_in_words(change.fixed_branch or render(keys.branch), mirror, keys)

    async def restore_mirror(self, change: Change, request: RunRequest) -> None:
        """A backup holds no mirrors, and the change's commits build on those of its mirror."""
        _require_kept(change)
        mirror, _, _ = self._publishing(change, request)
        if not mirror.folder.exists():
            await mirror.fetch(None)

    async def publish(self, change: Change, request: RunRequest) -> None:
        """Sends the change of a `repo` where the rule's `publish` says."""
        _require_kept(change)
        mirror, keys, render = self._publishing(change, request)
        delivery = self._delivery(change)
        await run_sync(delivery.seal)
        if await run_sync(delivery.publishes_nothing):
            raise Conflict("git sees no change in it, so there is nothing to push")
        await delivery.publish(mirror, keys, render)

    def to_undo(self) -> list[Change]:
        """The changes that an undo takes back, oldest first. Raises `Conflict` if there can be no undo."""
        if not (changes := [change for change in self._run.changes if change.state is ChangeState.APPLIED]):
            if published := next((change for change in self._run.changes if change.branch), None):
                raise Conflict(f"the change was pushed to the branch {published.branch}; revert it there")
            if any(change.state is ChangeState.UNDONE for change in self._run.changes):
                raise Conflict("the change is undone already")
            raise Conflict("the change was never applied, so there is nothing to undo")
        for change in changes:
            _require_contents(change)
        return changes

    async def undo(self) -> list[Change]:
        """Takes back all that the run applied. Raises `Conflict` where a later edit would be lost."""
        changes = self.to_undo()
        async with self._turn(changes[0]):
            try:
                await run_sync(undo_changes, self._pool.store, self._run, changes)
            except ChangeConflict as conflict:
                raise Conflict(f"nothing was undone, since {conflict}, and that would be lost") from None
        return changes

    @asynccontextmanager
    async def _turn(self, change: Change) -> AsyncIterator[None]:
        """Another run's checks hold only for the folder as that run found it, so this takes a turn too."""
        folder = Path(change.folder)
        above = {Path(repo.path) for repo in change.repos if folder.is_relative_to(repo.path)}
        async with AsyncExitStack() as stack:
            for place in sorted({folder, *above}):
                turn = self._pool.turn(place)
                with anyio.move_on_after(_TURN_TIMEOUT) as wait:
                    await stack.enter_async_context(turn)
                if wait.cancelled_caught:
                    raise Conflict(
                        f"{turn.holder} is at work in {printable(change.folder)}; "
                        f"try again when it has ended, or end it with `reactor cancel {turn.holder}`"
                    )
                turn.holder = "the owner"
            yield

    def _publishing(self, change: Change, request: RunRequest) -> tuple[Mirror, PublishKeys, Render]:
        plan, scope = request.plan, scope_of(request, self._compile(request.plan))
        keys, workspace = plan.work.publish, plan.work.workspace
        by_hand = f"take the change with `reactor diff {request.run_id} | git apply`"
        if keys is None or workspace is None or workspace.repo is None:
            raise Conflict(f"the rule has no `publish`; add one, or {by_hand}")
        mirror = Mirror(render_text(workspace.repo, scope), plan.base, self._services)
        if mirror.folder != Path(change.mirror):
            raise Conflict(f"the rule's `repo` or Reactor's home has moved since the run; {by_hand}")
        scope["run"] = {
            "id": request.run_id,
            "attempt": request.attempt,
            "summary": change.answer,
            "changes": [file.as_json() for file in change.summary],
        }
        return mirror, keys, partial(render_text, scope=scope)

    def _delivery(self, change: Change) -> Delivery:
        return Delivery(self._services, self._pool.store, self._run, change)


def _require_contents(change: Change) -> None:
    if not change.undoable:
        raise Conflict("the change was larger than limits.changes_size, so its contents were not kept")


def _require_kept(change: Change) -> None:
    if change.has_arrived:
        raise Conflict(f"the change is {change.state} already")
    _require_contents(change)
