"""What the owner can do with a run's changes once the run has ended: see, apply and undo them."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from executor.attempt.request_context import scope_of
from executor.spec.compiled_plan import CompiledPlan
from executor.spec.request import Plan, RunRequest
from executor.workspace.change import WORK, Change, ChangeState
from executor.workspace.delivery import Delivery
from executor.workspace.mirror import Mirror
from executor.workspace.patch import patch_of
from executor.workspace.pool import WorkspacePool
from executor.workspace.store import RunChanges
from executor.workspace.swap import ChangeConflict
from executor.workspace.transaction import explained, undo_changes
from reactor_core.errors import Conflict
from reactor_core.services import Services
from reactor_core.templates import render_text


class KeptChanges:
    """The stored changes of one run. The caller sees to it that no attempt of the run is under way."""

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

    def find(self, step: str | None = None) -> Change | None:
        """The latest change of a step. By default the agent's, or else the last one that is not applied."""
        changes = [change for change in reversed(self._run.changes) if not change.is_empty]
        if step is not None:
            return next((change for change in changes if change.step == step), None)
        return self.find(WORK) or next((c for c in changes if not c.has_arrived), next(iter(changes), None))

    def all(self) -> list[Change]:
        """Those that changed something, oldest first."""
        return [change for change in self._run.changes if not change.is_empty]

    def applied(self) -> list[Change]:
        """Those that an undo would take back, oldest first."""
        return [change for change in self._run.changes if change.state is ChangeState.APPLIED]

    async def patch(self, change: Change) -> bytes:
        _require_contents(change)
        with explained("show the change"):
            return await run_sync(partial(patch_of, self._run, change, whole=True))

    async def warnings(self, change: Change) -> list[str]:
        """What the owner should know before applying the change."""
        unverified = ["it has not passed the rule's checks"] * (change.step == WORK and not change.verified)
        delivery = self._delivery(change)
        if change.has_arrived or not change.undoable:
            return []
        await run_sync(delivery.seal)
        return unverified + await run_sync(delivery.reasons_to_ask, None)

    async def apply(self, change: Change) -> None:
        """Writes a change to its folder. Raises `Conflict` if it cannot, and then nothing is changed."""
        _require_kept(change)
        await self.warnings(change)
        try:
            await run_sync(self._delivery(change).apply)
        except ChangeConflict as conflict:
            raise Conflict(f"nothing was applied, since {conflict}") from None

    async def publish(self, change: Change, request: RunRequest) -> None:
        """Sends the change of a `repo` where the rule's `publish` says."""
        _require_kept(change)
        plan, scope = request.plan, scope_of(request, self._compile(request.plan))
        keys, workspace = plan.work.publish, plan.work.workspace
        if keys is None or workspace is None or workspace.repo is None:
            raise Conflict(
                "the rule has no `publish`; add one, or take the change with `reactor diff | git apply`"
            )
        mirror = Mirror(render_text(workspace.repo, scope), plan.base, self._services)
        if mirror.folder != Path(change.mirror):
            raise Conflict(
                "the rule's `repo` has changed since; take the change with `reactor diff | git apply`"
            )
        delivery = self._delivery(change)
        await run_sync(delivery.seal)
        if await run_sync(delivery.publishes_nothing):
            raise Conflict("git sees no change in it, so there is nothing to push")
        changes = [asdict(file) for file in change.summary]
        scope["run"] = {"id": request.run_id, "summary": change.answer, "changes": changes, "attempt": 1}
        await delivery.publish(mirror, keys, partial(render_text, scope=scope))

    async def undo(self) -> list[Change]:
        """Takes back all that the run applied. Raises `Conflict` where a later edit would be lost."""
        if not (changes := self.applied()):
            published = next((change for change in self._run.changes if change.branch), None)
            if published:
                raise Conflict(f"the change was pushed to the branch {published.branch}; revert it there")
            raise Conflict("no change of this run is applied, so there is nothing to undo")
        for change in changes:
            _require_contents(change)
        try:
            await run_sync(undo_changes, self._pool.store, self._run, changes)
        except ChangeConflict as conflict:
            raise Conflict(f"nothing was undone, since {conflict}, and that would be lost") from None
        return changes

    def _delivery(self, change: Change) -> Delivery:
        return Delivery(self._services, self._pool.store, self._run, change)


def _require_contents(change: Change) -> None:
    if not change.undoable:
        raise Conflict("the change was larger than limits.changes_size, so its contents were not kept")


def _require_kept(change: Change) -> None:
    if change.has_arrived:
        raise Conflict(f"the change is {change.state} already")
    _require_contents(change)
