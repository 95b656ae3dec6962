"""Gets the private copy of an attempt ready: from the owner's folder, or from a fresh clone."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync

from executor.attempt.agent_workspace import AttemptParts
from executor.errors import Halt
from executor.outcome import Ending
from executor.workspace.change import Change
from executor.workspace.config import rendered_ref
from executor.workspace.copy import PrivateCopy
from executor.workspace.files import name_some
from executor.workspace.git import Git
from executor.workspace.mirror import Mirror
from executor.workspace.refs import RepoState, short_name
from executor.workspace.repository import Repository
from executor.workspace.slots import Slot
from executor.workspace.transaction import exclusive, explained
from reactor_core.errors import TooLarge
from reactor_core.sandbox import host
from reactor_core.templates import render_text


class CopyMaker:
    """Takes a slot, and brings the copy in it up to date."""

    def __init__(
        self,
        parts: AttemptParts,
        folder: Path,
        repository: Repository | None,
        mirror: Mirror | None,
        trace: Callable[..., None],
        branch: str = "",
    ) -> None:
        """A `branch` is cloned in place of `workspace.ref`."""
        self._branch = branch
        self._parts = parts
        self._folder = folder
        self._repository = repository
        self._mirror = mirror
        self._trace = trace
        self.commit: str | None = None
        """For a `repo`: the commit of the clone."""

    async def make(
        self, user: str, changes: Sequence[Change], commit: str | None, *, exact: bool, resumes: bool
    ) -> tuple[PrivateCopy, bool]:
        """The copy, and whether it is still as `user` left it. The caller releases its slot.

        Unless it must be `exact`, a copy is not reused once the owner's branch has moved on. One with the
        writes of an interrupted step always is, so that they can be stored.
        With `resumes`, it is for an agent that goes on with its conversation.
        """
        progress, slot = self._parts.progress, None
        self.commit = commit if changes or progress.has_work or resumes else None
        try:
            with explained("copy the workspace"):
                place = self._mirror.folder if self._mirror else self._folder
                slot = await run_sync(self._parts.pool.slots.take, place, user)
                if slot.step_file.exists():  # Only the run that made those writes may take them over.
                    reuse = slot.is_held
                    self.commit = commit if reuse else self.commit
                else:
                    reuse = slot.last_user == user and (progress.has_work or resumes)
                    reuse = reuse and (exact or not await owner_has_moved_on(changes))
                return await self._fill(slot, changes, reuse=reuse)
        except BaseException as error:
            if slot:
                # Half a copy must not keep a full disk full.
                useless = isinstance(error, TooLarge) or isinstance(error.__cause__, OSError)
                with anyio.CancelScope(shield=True):
                    await run_sync(slot.discard if useless else slot.release)
            if isinstance(error, TooLarge):
                raise Halt(Ending.PREFLIGHT, str(error)) from None
            raise

    async def _fill(self, slot: Slot, changes: Sequence[Change], *, reuse: bool) -> tuple[PrivateCopy, bool]:
        compiled, mirror, began = self._parts.compiled, self._mirror, time.monotonic()
        if mirror:
            for change in changes:  # They may have been made in another slot.
                change.folder = str(slot.checkout)
                change.repos = [replace(repo, path=change.folder) for repo in change.repos]
            if not reuse:
                await self._check_out(mirror, slot.checkout, changes)
        copy = PrivateCopy(
            slot,
            slot.checkout if mirror else self._folder,
            repository=Repository.at(slot.checkout) if mirror else self._repository,
            skip=[path.resolve() for path in (*compiled.services.hidden, *host.credentials())],
            mounted=await compiled.mounts_copy(),
            git_is_data=compiled.agent_folder_is_private,
            keeps_originals=not mirror,
        )
        if reuse:
            is_whole = await run_sync(copy.reopen)
            return (copy, True) if is_whole else await self._fill(slot, changes, reuse=False)
        copied = await run_sync(self._update, copy)
        elapsed = round(time.monotonic() - began, 4)
        self._trace(self._described(copy), True, files=copy.file_count, copied=copied, elapsed=elapsed)
        if copy.unreadable:
            self._trace(f"the copy lacks what cannot be read: {name_some(copy.unreadable)}", False)
        return copy, False

    def _update(self, copy: PrivateCopy) -> int:
        with exclusive(self._parts.pool.store, copy.folder):
            return copy.update(self._parts.compiled.services.limits, check_cancelled)

    async def _check_out(self, mirror: Mirror, folder: Path, changes: Sequence[Change]) -> None:
        keys = self._parts.request.plan.work.workspace
        written = keys.ref if keys else None
        ref = self._branch or (
            written and rendered_ref("workspace.ref", render_text(written, self._parts.scope))
        )
        head = next((repo.checkout for change in changes for repo in change.repos), None)
        known = self.commit is not None and await run_sync(mirror.has, self.commit)
        if not (head and self.commit and known):
            head, latest = await mirror.fetch(ref)
            self.commit = self.commit or latest
        await run_sync(mirror.check_out, folder, head, self.commit)

    def _described(self, copy: PrivateCopy) -> str:
        if self._mirror and isinstance(state := copy.repos[str(copy.folder)], RepoState):
            place = f"{short_name(state.head)} ({state.commit[:7]})"
            return f"works in a fresh clone of {self._mirror.shown_url}, at {place}"
        elsewhere = "" if copy.mounted else f", at {copy.as_seen(copy.folder)}"
        return f"works in a private copy of {copy.folder}{elsewhere}"


async def owner_has_moved_on(changes: Sequence[Change]) -> bool:
    """Whether the owner has committed since the last change. A follow-up's commit must come after that."""
    for repo in changes[-1].repos if changes and changes[-1].has_arrived else ():
        if not repo.leaves_checkout:
            state = await run_sync(RepoState.read, Git(Path(repo.path)))
            if state.commit != repo.commit:
                return True
    return False
