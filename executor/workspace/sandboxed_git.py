"""Runs git on a private copy. It runs in the sandbox, since the agent may have changed its settings."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import IO

from executor.workspace.config import is_plain_ref
from executor.workspace.copy_layout import CopyLayout
from executor.workspace.files import remove_tree
from executor.workspace.git import NO_SCRIPTS, GitError, complaint, join_names, split_names
from executor.workspace.refs import DETACHED, LIST_REFS, RepoState
from reactor_core.processes import Processes
from reactor_core.sandbox import Sandbox

_TIMEOUT = 600
_PRELUDE = f'set -e; cd "$1"; shift; git() {{ command git --git-dir=.git {shlex.join(NO_SCRIPTS)} "$@"; }}\n'
_READ_REFS = f"""
git symbolic-ref -q HEAD || echo
git rev-parse -q --verify HEAD || echo
git {shlex.join(LIST_REFS)}
"""
_RESTORE = """
git unpack-objects -q <"$1"
git update-ref --no-deref --stdin
if [ "$2" != HEAD ]; then git symbolic-ref HEAD "$2"; fi
git reset -q "$3"
"""
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class SandboxedGit:
    """The git repositories of one copy. Each is named by the top folder of its original."""

    def __init__(self, copy: CopyLayout, processes: Processes, sandbox: Callable[[], Sandbox | None]) -> None:
        self._copy = copy
        self._processes = processes
        self._sandbox = sandbox
        self._pack = copy.slot.exchange / "pack"

    async def refs(self, top: str) -> RepoState:
        head, commit, *listed = os.fsdecode(await self._run(top, _READ_REFS)).split("\n")
        state = RepoState.parse(head, commit, listed)
        for name in {*state.refs, state.head}:
            is_branch_or_tag = name.startswith(("refs/heads/", "refs/tags/")) and is_plain_ref(name)
            valid_id = name not in state.refs or _OBJECT_ID.fullmatch(state.refs[name])
            if not (valid_id and (is_branch_or_tag or name == DETACHED)):
                raise GitError(f"the copy of {top} has a ref that is not valid")
        return state

    async def export(self, top: str, commits: Iterable[str], known: Iterable[str]) -> IO[bytes]:
        """A pack of the objects that lead to the commits, but not to those that are known."""
        revisions = [*filter(None, commits), *(f"^{id}" for id in known if id)]
        self._empty_exchange()
        script = 'git pack-objects -q --revs --stdout >"$1"'
        await self._run(top, script, str(self._pack), stdin="".join(f"{r}\n" for r in revisions).encode())
        pack = os.fdopen(os.open(self._pack, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
        self._pack.unlink()
        return pack

    async def restore(
        self, top: str, pack: IO[bytes], refs: dict[str, str], head: str, *, files: bool
    ) -> None:
        """Gives the copy these commits and refs. With `files`, its tracked files become those of `head`."""
        self._empty_exchange()
        with self._pack.open("xb") as file:
            shutil.copyfileobj(pack, file)
        updates = "".join(f"update {name} {id}\n" if id else f"delete {name}\n" for name, id in refs.items())
        mode = "--hard" if files else "--mixed"
        await self._run(top, _RESTORE, str(self._pack), head, mode, stdin=os.fsencode(updates))
        self._pack.unlink()

    async def uncommitted(self, top: str) -> list[str]:
        """The tracked files that are not as in the last commit."""
        return split_names(await self._run(top, "git diff --name-only --no-renames --no-ext-diff -z HEAD --"))

    async def ignored(self, top: str, paths: Collection[str]) -> list[str]:
        """Those of the paths that git ignores. They are relative to `top`."""
        script = "git check-ignore -z --stdin || [ $? = 1 ]"
        output = await self._run(top, script, stdin=join_names(f"./{path}" for path in paths))
        return [path for name in split_names(output) if (path := name.removeprefix("./")) in paths]

    def _empty_exchange(self) -> None:
        remove_tree(self._pack.parent)
        self._pack.parent.mkdir(mode=0o700)

    async def _run(self, top: str, script: str, *arguments: str, stdin: bytes = b"") -> bytes:
        self._pack.parent.mkdir(mode=0o700, exist_ok=True)
        if sandbox := self._sandbox():
            sandbox = replace(sandbox, network=False, write=(self._pack.parent,))
        done = await self._processes.run(
            ["/bin/sh", "-c", _PRELUDE + script, "sh", str(self._copy.as_seen(top)), *arguments],
            cwd=self._copy.as_seen(self._copy.folder),
            env={"LC_ALL": "C", "GIT_NO_REPLACE_OBJECTS": "1"},
            stdin=stdin,
            timeout=_TIMEOUT,
            sandbox=sandbox,
        )
        if done.exit_code:
            raise GitError(f"git failed in the copy of {top}: {complaint(done.stderr)}")
        return done.stdout
