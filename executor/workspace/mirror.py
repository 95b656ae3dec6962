"""The mirror of a remote repository, which a run's clone is made from and its commits are pushed from."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from anyio.to_thread import run_sync

from executor.workspace.files import remove_tree, try_lock, unlock, write_atomically
from executor.workspace.git import Git, GitError
from executor.workspace.refs import DETACHED, short_name
from executor.workspace.remote import REMOTE_NAME, PushRejected, Remote, UnknownRef
from executor.workspace.store import short_digest
from reactor_core.errors import Repairable
from reactor_core.services import Services

WITHOUT_OWNERS_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "XDG_CONFIG_HOME": os.devnull,
}
"""For git that reads or writes a clone's files: the owner's line endings and filters would change them."""

_SETTINGS = (
    # Clones and kept changes borrow objects, also those that no branch leads to any more.
    "[gc]\n\tpruneExpire = never\n\tcruftPacks = true\n"
    # Clean-up must end while the mirror is still locked.
    "\tautoDetach = false\n[maintenance]\n\tautoDetach = false\n"
)
# It is written last, so it shows that the mirror is whole. It also satisfies `safe.bareRepository`.
_POINTER = ".git"
_LEFTOVERS = ("*.lock", "packed-refs.new", "gc.pid", "refs/**/*.lock", "objects/*.lock", "objects/pack/tmp_*")
_BRANCHES_AND_TAGS = ("refs/heads/", "refs/tags/")
_COMMIT = re.compile(r"[0-9a-f]{7,40}")
_FULL_COMMIT_LENGTH = 40
_LOCK_POLL_INTERVAL = 0.1
_locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class Mirror:
    """A bare copy of the branches and tags of `url`. The address is not stored in it."""

    def __init__(self, url: str, base: Path, services: Services) -> None:
        self._remote = Remote(url, base, services)
        self.shown_url = self._remote.shown_url
        self.folder = services.home.resolve() / "mirrors" / short_digest(self.shown_url)
        self._git = Git(self.folder, {**WITHOUT_OWNERS_SETTINGS, "GIT_DIR": str(self.folder)})

    async def fetch(self, ref: str | None) -> tuple[str, str]:
        """Brings the mirror up to date. Returns the ref's full branch name or `HEAD`, and its commit."""
        async with self._locked():
            await self._fetch("--prune", REMOTE_NAME, *(f"+{each}*:{each}*" for each in _BRANCHES_AND_TAGS))
            ref = ref or f"refs/heads/{await self.default_branch()}"
            with suppress(UnknownRef):
                if ref.startswith("refs/") and not ref.startswith(_BRANCHES_AND_TAGS):
                    await self._fetch(REMOTE_NAME, f"+{ref}:{ref}")
                elif _is_full_commit(ref) and not await run_sync(self._resolve, ref):
                    await self._fetch(REMOTE_NAME, ref)
                if found := await run_sync(self._resolve, ref):
                    return found
            raise Repairable(f'{self.shown_url} has no branch, tag or commit "{ref}"; see workspace.ref')

    async def default_branch(self) -> str:
        listed = await self._remote.run(self.folder, "ls-remote", "--symref", REMOTE_NAME, "HEAD")
        if found := re.match(r"ref: refs/heads/(\S+)", os.fsdecode(listed)):
            return found[1]
        if not await run_sync(self._git.line, "for-each-ref", "--count=1"):
            raise Repairable(f"{self.shown_url} is empty; push a first commit to it")
        raise Repairable(
            f"{self.shown_url} has no default branch; "
            "name a branch in workspace.ref, and in publish.pull_request.base if the rule opens one"
        )

    async def push(self, commit: str, branch: str, objects: Mapping[str, str]) -> None:
        """Never forced. `objects` has the variables under which git finds the commit."""
        options = ("-q", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        try:
            await self._remote.run(
                self.folder, "push", *options, REMOTE_NAME, f"{commit}:refs/heads/{branch}", env=objects
            )
        except PushRejected:
            # The answer to an earlier push may have been lost, and someone may have built on it since.
            _, tip = await self.fetch(f"refs/heads/{branch}")
            git = self._git.with_env(**objects)
            if not await run_sync(git.succeeds, "merge-base", "--is-ancestor", commit, tip):
                raise

    def has(self, commit: str) -> bool:
        return (self.folder / _POINTER).exists() and self._git.succeeds("cat-file", "-e", commit)

    def check_out(self, folder: Path, head: str, commit: str) -> None:
        """Makes `folder` a clone at that commit. An earlier clone there is reused. It blocks."""
        git = Git(folder, {**WITHOUT_OWNERS_SETTINGS, "GIT_DIR": str(folder / ".git")})
        finished = folder.with_name("checked-out")
        # The earlier clone may need objects of a mirror that was removed since.
        with suppress(FileNotFoundError, GitError):
            finished.unlink()
            self._update_clone(git, head, commit)
            finished.touch()
            return
        remove_tree(folder)
        folder.mkdir()
        git.run("init", "-q", "--template=")
        git.run("config", "core.logAllRefUpdates", "false")
        git.run("remote", "add", "origin", self.shown_url)
        (folder / ".git/objects/info/alternates").write_bytes(bytes(self.folder / "objects") + b"\n")
        self._update_clone(git, head, commit)
        finished.touch()

    def _update_clone(self, git: Git, head: str, commit: str) -> None:
        refs = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
        options = ("-q", "--prune", "--no-auto-gc", "--no-write-fetch-head", "--no-recurse-submodules")
        git.run("fetch", *options, str(self.folder), *refs)
        # First, since a branch "fix" stands in the way of "fix/ci".
        if stale := git.run("for-each-ref", "--format=delete %(refname)", "refs/heads"):
            git.run("update-ref", "--stdin", stdin=stale)
        place = ("--detach",) if head == DETACHED else ("--no-track", "-B", short_name(head))
        git.run("checkout", "-q", "-f", *place, commit, "--")

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        """Within the block the mirror exists, and no other run or process writes to it."""
        async with _locks.setdefault(self.folder, asyncio.Lock()):
            while (lock := self._try_lock()) is None:
                await asyncio.sleep(_LOCK_POLL_INTERVAL)
            try:
                await run_sync(self._prepare)
                yield
            finally:
                unlock(lock)

    def _try_lock(self) -> int | None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return try_lock(self.folder)

    def _prepare(self) -> None:
        """Under the lock, git's own lock files can only be those of a git that was killed."""
        whole = (self.folder / _POINTER).exists()
        for pattern in _LEFTOVERS if whole else ("*",):
            for path in list(self.folder.glob(pattern)):
                remove_tree(path)
        if not whole:
            self._git.run("init", "-q", "--bare", "--template=")
            with (self.folder / "config").open("a") as config:
                config.write(_SETTINGS)
            write_atomically(self.folder / _POINTER, b"gitdir: .\n")
        os.utime(self.folder)

    async def _fetch(self, *arguments: str) -> None:
        options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        await self._remote.run(self.folder, "fetch", *options, *arguments)

    def _resolve(self, ref: str) -> tuple[str, str] | None:
        names = [ref] if ref.startswith("refs/") else [prefix + ref for prefix in _BRANCHES_AND_TAGS]
        if _COMMIT.fullmatch(ref):
            # A branch must not pass itself off as a commit by taking its id as a name.
            names = [ref] if _is_full_commit(ref) else [*names, ref]
        for name in names:
            if commit := self._git.line("rev-parse", "-q", "--verify", f"{name}^{{commit}}", check=False):
                return name if name.startswith("refs/heads/") else DETACHED, commit
        return None


def _is_full_commit(ref: str) -> bool:
    return len(ref) == _FULL_COMMIT_LENGTH and bool(_COMMIT.fullmatch(ref))


def prune_mirrors(home: Path, *, before: float) -> None:
    """Removes the mirrors that no run has fetched into since then."""
    for folder in (home / "mirrors").glob("*"):
        with suppress(OSError):
            if folder.stat().st_mtime < before and (lock := try_lock(folder)) is not None:
                try:
                    (folder / _POINTER).unlink(missing_ok=True)
                    remove_tree(folder)
                finally:
                    unlock(lock)
