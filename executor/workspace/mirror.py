"""The mirror of a remote repository. Only the daemon fetches and pushes, with the owner's credentials."""

import asyncio
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from anyio.to_thread import run_sync

from executor.workspace.config import without_credentials
from executor.workspace.files import remove_tree
from executor.workspace.git import NO_SCRIPTS, Git, complaint, git_variables
from executor.workspace.refs import DETACHED, short_name
from executor.workspace.store import short_digest
from reactor_core.errors import Repairable, Transient
from reactor_core.services import Services

_TIMEOUT = 1800
_IS_REMOTE = re.compile(r"\w[\w+.-]*://|[^/]+:")
_MAY_PASS = re.compile(
    r"could not resolve|failed to connect|couldn't connect|connection (refused|reset|timed out|closed)"
    r"|timed out|network is unreachable|early eof|hung up unexpectedly|empty reply|cannot lock ref"
    r"|(error:|http) (408|429|5\d\d)",
    re.IGNORECASE,
)
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_fetching: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class Mirror:
    """A bare copy of the branches and tags of `url`. The address is not stored in it."""

    def __init__(self, url: str, base: Path, services: Services) -> None:
        url = url.strip()
        self.url = url if _IS_REMOTE.match(url) else str((base / Path(url).expanduser()).resolve())
        self.shown_url = without_credentials(self.url)
        self.folder = services.home.resolve() / "mirrors" / short_digest(self.shown_url)
        self._processes = services.processes
        self._git = Git(self.folder)

    async def fetch(self, ref: str | None) -> tuple[str, str]:
        """Brings the mirror up to date. Returns the ref's full branch name or `HEAD`, and its commit."""
        async with _fetching.setdefault(self.folder, asyncio.Lock()):
            await run_sync(self._create)
            refs = ["refs/heads/*", "refs/tags/*"]
            if ref and ref.startswith("refs/") and not ref.startswith(("refs/heads/", "refs/tags/")):
                refs.append(ref)
            options = ("-q", "--prune", "--no-tags", "--no-write-fetch-head")
            await self._remote("fetch", *options, "origin", *(f"+{each}:{each}" for each in refs))
            return await run_sync(self._resolve, ref or await self.default_branch())

    async def default_branch(self) -> str:
        listed = os.fsdecode(await self._remote("ls-remote", "--symref", "origin", "HEAD"))
        if found := re.match(r"ref: refs/heads/(\S+)", listed):
            return found[1]
        raise Repairable(f"{self.shown_url} has no default branch; name one as workspace.ref")

    async def push(self, commit: str, branch: str, objects: Mapping[str, str]) -> None:
        """Never forced. `objects` has the variables under which git finds the commit."""
        await self._remote(
            "push", "-q", "--no-follow-tags", "origin", f"{commit}:refs/heads/{branch}", env=objects
        )

    def has(self, commit: str) -> bool:
        return self.folder.exists() and self._git.succeeds("cat-file", "-e", commit)

    def check_out(self, folder: Path, head: str, commit: str) -> None:
        """Makes `folder` a clone at that commit. An earlier clone there is reused. It blocks."""
        git, unfinished = Git(folder), folder.with_name("checking-out")
        if unfinished.exists() or not (folder / ".git").exists():
            remove_tree(folder)
            unfinished.touch()
            folder.mkdir()
            git.run("init", "-q", "--template=")
            git.run("config", "core.logAllRefUpdates", "false")
            git.run("remote", "add", "origin", self.shown_url)
            (folder / ".git/objects/info/alternates").write_bytes(bytes(self.folder / "objects") + b"\n")
        unfinished.touch()
        refs = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
        git.run("fetch", "-q", "--prune", "--no-auto-gc", "--no-write-fetch-head", str(self.folder), *refs)
        place = ("--detach",) if head == DETACHED else ("--no-track", "-B", short_name(head))
        git.run("checkout", "-q", "-f", *place, commit, "--")
        branches = git.line("for-each-ref", "--format=%(refname)", "refs/heads").split("\n")
        stale = "".join(f"delete {name}\n" for name in branches if name and name != head)
        if stale:
            git.run("update-ref", "--stdin", stdin=os.fsencode(stale))
        unfinished.unlink()

    def _create(self) -> None:
        if not (self.folder / "HEAD").exists():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._git.run("init", "-q", "--bare", "--template=")
        os.utime(self.folder)

    def _resolve(self, ref: str) -> tuple[str, str]:
        full = ref.startswith("refs/") or _COMMIT.fullmatch(ref)
        for name in [ref] if full else [f"refs/heads/{ref}", f"refs/tags/{ref}"]:
            if commit := self._git.line("rev-parse", "-q", "--verify", f"{name}^{{commit}}", check=False):
                return name if name.startswith("refs/heads/") else DETACHED, commit
        raise Repairable(f'{self.shown_url} has no branch, tag or commit "{ref}"; see workspace.ref')

    async def _remote(self, *arguments: str, env: Mapping[str, str] = {}) -> bytes:
        # In a variable, a password in the address does not show in the list of processes.
        address = {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "remote.origin.url",
            "GIT_CONFIG_VALUE_0": self.url,
        }
        done = await self._processes.run(
            ["git", *NO_SCRIPTS, *arguments],
            cwd=self.folder,
            env={**git_variables(), **env, **address},
            timeout=_TIMEOUT,
        )
        if not done.exit_code:
            return done.stdout
        cause = without_credentials(complaint(done.stderr))
        message = f"git {arguments[0]} failed for {self.shown_url}: {cause}"
        if "[rejected]" in cause:
            raise Repairable(f"{message}; Reactor never forces a push, so choose another publish.branch")
        if _MAY_PASS.search(cause):
            raise Transient(message)
        raise Repairable(f"{message}; see that the daemon's user can reach it with git, without being asked")


def prune_mirrors(home: Path, *, before: float) -> None:
    """Removes the mirrors that no run has fetched into since then."""
    for folder in (home / "mirrors").glob("*"):
        with suppress(OSError):
            if folder.stat().st_mtime < before:
                remove_tree(folder)
