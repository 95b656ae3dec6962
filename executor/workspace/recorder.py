"""Works out what a step has changed in a private copy, and puts stored changes back into a fresh one."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import IO

from anyio.to_thread import run_sync

from executor.workspace import commits
from executor.workspace.change import WORK, Change, RefChange, RepoChange, is_git_path
from executor.workspace.copy import PrivateCopy, is_cache
from executor.workspace.files import FileChange, FileState, name_some, parents_of, printable, state_at
from executor.workspace.git import GitError
from executor.workspace.patch import summary_of
from executor.workspace.refs import DETACHED, RepoState, index_entries, packed
from executor.workspace.sandboxed_git import SandboxedGit
from executor.workspace.scanner import STAGING_PREFIX
from executor.workspace.store import RunChanges
from executor.workspace.swap import FileSwap, overwriting
from executor.workspace.tool_folders import ToolFolders

_HOLDS_REFS = re.compile(r"/(HEAD|packed-refs|\.git)$|/(refs|reftable)/")
_GIT_SETTINGS = re.compile(r"/(config|config\.worktree|hooks/[^/]+)$")
_Note = Callable[[str], None]


class ChangeRecorder:
    """Tells the writes of an agent or a follow-up from those of set-up and checks, and stores the former."""

    def __init__(
        self,
        copy: PrivateCopy,
        git: SandboxedGit,
        run: RunChanges,
        *,
        spare_branch: str,
        checked_paths: Collection[str],
        note: _Note,
    ) -> None:
        self._copy = copy
        self._git = git
        self._run = run
        self._spare_branch = spare_branch
        """For work that the agent left on no branch."""
        self._tool_folders = ToolFolders(copy, checked_paths)
        self._note = note
        """Tells the owner of something that does not arrive."""
        self._rewound: dict[str, FileState | None] = {}
        """Files of the copy that were set back to an earlier commit."""
        self._undrafted: set[str] = set()
        """Written paths that the draft lacks, since it could not be stored."""

    @property
    def is_rewound(self) -> bool:
        return bool(self._rewound)

    def ignore_writes(self) -> None:
        """Whatever was written since the last look is not part of any change. It blocks."""
        self._copy.written()

    async def record(self, change: Change, earlier: Sequence[Change]) -> None:
        """Adds to `change` what was written since the last look. `earlier` are the changes before it."""
        written, self._undrafted = await run_sync(self._copy.written), set()
        if written or (change.files and self._copy.repos and not change.repos):
            await self._record(change, earlier, written, self._note)
            await run_sync(self._copy.restore_caches, written)
            await run_sync(self.summarise, change)

    async def record_draft(self, draft: Change, earlier: Sequence[Change]) -> None:
        """Stores what an unfinished step has written so far. It leaves the copy as it is."""
        self._undrafted |= await run_sync(self._copy.written_for_draft)
        if self._undrafted:
            await self._record(draft, earlier, self._undrafted, note=lambda _: None)
            await run_sync(self._run.save_draft, draft)
            self._undrafted = set()
            await run_sync(self._copy.wait_for_clock)

    async def _record(
        self, change: Change, earlier: Sequence[Change], written: set[str], note: _Note
    ) -> None:
        in_git = await run_sync(set, filter(self._copy.is_git, written))
        paths, left_out = await run_sync(self._tool_folders.split, written - in_git)
        if left_out:
            note(f"what was written in {name_some(left_out)} stays in the copy: tools make it, and can again")
        if any(path.endswith("/refs/stash") and self._copy.has(path) for path in in_git):
            note("git's stash never leaves the copy")
        settings = [path for path in in_git if _GIT_SETTINGS.search(path) and "/refs/" not in path]
        if settings and not change.mirror:
            note(f"git's settings and hooks never leave the copy: {name_some(settings)}")
        moved = any(map(_HOLDS_REFS.search, in_git))
        if not change.repos or moved:
            paths |= await self._record_refs(change, earlier, note, moved=moved)
        new_repos = []
        if moved:  # A repository that an earlier look found may be gone by now.
            change.files = [file for file in change.files if not is_git_path(file.path)]
            new_repos = await self._new_repositories(change, note)
        await run_sync(self._record_files, change, earlier, paths, new_repos, note)
        await self._record_ignored(change)
        await self._record_unchecked(change)

    async def adopt_rewrites(self, change: Change, earlier: Sequence[Change]) -> None:
        """A check may have rewritten files of the change, as a formatter does. Those versions have passed."""
        files = {file.path: file.after for file in change.shown_files()}
        if paths := await run_sync(self._differing, files):
            self._note(f"the checks rewrote {name_some(paths)}, so the change has their version")
            await run_sync(self._record_files, change, earlier, paths, [], self._note)
            await self._record_unchecked(change)
            await run_sync(self.summarise, change)
            await run_sync(self._run.save)  # Once the checks are on record, no later attempt looks again.

    async def replay(self, changes: Sequence[Change], *, rewind: bool) -> None:
        """Puts the changes into a fresh copy. With `rewind`, it also leaves out the owner's later commits."""
        last = changes[-1]
        await run_sync(self.ignore_writes)
        for repo in last.repos:
            refs = {ref.name: ref.in_copy for change in changes for ref in _refs_of(change, repo.path)}
            if (rewind or repo.head != repo.checkout) and repo.commit:
                refs[repo.head] = repo.commit
            state = self._copy.repos.get(repo.path)
            if isinstance(state, RepoState) and repo.head not in refs and state.head == repo.head:
                repo.commit = state.commit
            if (
                isinstance(state, RepoState)
                and refs
                and (
                    state.head != repo.head
                    or any(state.refs.get(name, "") != id for name, id in refs.items())
                )
            ):
                with await run_sync(self._pack_of, last, repo, refs.values()) as pack:
                    await self._git.restore(repo.path, pack, refs, repo.head, files=rewind)
        await run_sync(self._replay_files, changes)

    def overwrite(self, files: Iterable[FileChange]) -> list[FileChange]:
        """Gives each path of the copy its `after`. Returns the steps that take this back. It blocks."""
        root = self._copy.in_slot(self._copy.folder)
        steps = overwriting(root, files, self._run.blobs)
        swap = FileSwap(root, steps, f"{STAGING_PREFIX}copy")
        swap.clean_up()
        swap.stage(self._run.blobs, for_owner=False)
        swap.swap()
        swap.clean_up()
        return [step.reversed() for step in steps]

    def summarise(self, change: Change) -> None:
        """Counts the lines of each of its files. It blocks."""
        self._run.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        change.summary = summary_of(self._run, change)
        change.mark_protected()

    def reset_caches(self) -> None:
        """A cache tells files apart by their size and second, so it can mistake one version for another."""
        self._copy.restore_caches(self._copy.written())

    def _record_files(
        self,
        change: Change,
        earlier: Sequence[Change],
        paths: set[str],
        new_repos: list[FileChange],
        note: _Note,
    ) -> None:
        copy, blobs = self._copy, self._run.blobs
        known = self._rewound | {file.path: file.after for each in earlier for file in each.files}
        arrived = {f.path for each in earlier if each.has_arrived for f in each.files_for_checkout()}
        # A folder that the owner never got has to arrive with this step's files.
        known = {
            path: state for path, state in known.items() if path in arrived or not (state and state.is_folder)
        }
        known |= {file.path: file.before for file in change.files}

        def before(path: str) -> FileState | None:
            return known[path] if path in known else copy.original(f"{copy.folder}/{path}", blobs)

        files = {file.path: file for file in change.files}
        rewritten, special = set(change.rewritten), []
        paths = {path for path in paths if not is_cache(path)}
        # A folder that only set-up made has to arrive with the files in it.
        parents = {parent for path in paths for parent in parents_of(path)} - paths
        for path in paths | {parent for parent in parents if not ((was := before(parent)) and was.is_folder)}:
            was, now = before(path), copy.state(f"{copy.folder}/{path}", blobs)
            files.pop(path, None)
            if (now and now.is_special) or (was and was.is_special):
                special.append(path)
            elif was != now:
                files[path] = FileChange(path, was, now)
            elif was and now:
                rewritten.add(path)
                if not now.is_folder and now.mtime_ns != was.mtime_ns:
                    change.times[path] = now.mtime_ns
        files |= {file.path: FileChange(file.path, known.get(file.path), file.after) for file in new_repos}
        copy.require_whole()
        change.files, change.rewritten = sorted(files.values(), key=lambda file: file.path), sorted(rewritten)
        if special:
            note(f"sockets, pipes and devices never leave the copy: {name_some(special)}")

    async def _record_refs(
        self, change: Change, earlier: Sequence[Change], note: _Note, *, moved: bool
    ) -> set[str]:
        """Returns the files that the current branch's new commits change. They must arrive with it."""
        repos, paths, tops = [], set(), self._copy.repository_tops()
        for top, copied in self._copy.repos.items():
            if isinstance(copied, str):
                if moved:
                    raise GitError(f"the agent's commits cannot be brought over: {copied}")
                continue
            was, delivered, repo = _before_step(top, copied, change, earlier)
            now = was
            if moved and (top in tops or not top.startswith(str(self._copy.folder))):
                now = await self._git.refs(top)
                if not repo.base and now.commit and now.head != DETACHED:
                    # The owner's branch has no commit yet, so the first one is its, under whatever name.
                    now = RepoState(repo.checkout, now.refs | {repo.checkout: now.commit})
            elif moved and change.mirror:
                raise GitError(
                    "the clone's .git was removed, so its change cannot be told; say in the goal to keep it"
                )
            elif moved:
                note(f"the .git of {printable(top)} is gone from the copy, and stays as it is for you")
            self._set_refs(change, repo, was, now, delivered)
            if repo.refs:
                with await self._git.export(top, (ref.new for ref in repo.refs), was.refs.values()) as pack:
                    paths |= await run_sync(self._take_commits, change, repo, was, pack)
            repos.append(repo)
        change.repos = repos
        return paths

    def _set_refs(
        self, change: Change, repo: RepoChange, was: RepoState, now: RepoState, delivered: dict[str, str]
    ) -> None:
        repo.head, repo.commit = now.head, now.commit
        switched = now.head != repo.checkout and (change.step == WORK or now.head != was.head)
        repo.leaves_checkout = switched or bool(change.mirror)
        new = dict(now.refs)
        if repo.leaves_checkout and change.step == WORK:
            repo.lands_on = now.head
            if now.head == DETACHED and not change.mirror:
                repo.lands_on = self._spare_branch
                new[repo.lands_on] = now.commit
        names = was.refs.keys() | new.keys()
        if change.mirror:  # Only what is checked out is published.
            repo.refs = [RefChange(now.head, repo.base, now.commit, now.commit)] * (now.commit != repo.base)
            return
        if not now.head == repo.checkout == DETACHED:
            names -= {DETACHED}
        repo.refs = [
            RefChange(name, delivered.get(name, was.refs.get(name, "")), new.get(name, ""), new.get(name, ""))
            for name in sorted(names)
            if was.refs.get(name, "") != new.get(name, "")
        ]

    def _take_commits(self, change: Change, repo: RepoChange, was: RepoState, pack: IO[bytes]) -> set[str]:
        git = self._run.git(change, repo)
        commits.take_pack(git, pack)
        commits.describe(git, repo, was.refs.values(), {} if change.mirror else was.refs)
        moves = [ref for ref in repo.refs if ref.name == repo.head and ref.old and ref.new]
        inside = f"{self._copy.folder}/"
        changed = (f"{repo.path}/{path}" for ref in moves for path in index_entries(git, ref.old, ref.new))
        return {path.removeprefix(inside) for path in changed if path.startswith(inside)}

    async def _new_repositories(self, change: Change, note: _Note) -> list[FileChange]:
        """Each repository that the step has made, as the files of a `.git` that Reactor builds anew."""
        files = []
        for top in self._copy.repository_tops():
            if change.mirror or self._copy.original_has(f"{top}/.git"):
                continue
            try:
                state = await self._git.refs(top)
                with await self._git.export(top, state.refs.values(), ()) as pack:
                    files += await run_sync(self._built_git_folder, top, state, pack if state.refs else None)
            except GitError as error:
                note(f"{printable(top)} arrives without its git history: {error}")
        return files

    def _built_git_folder(self, top: str, state: RepoState, pack: IO[bytes] | None) -> list[FileChange]:
        with tempfile.TemporaryDirectory(dir=self._copy.slot.folder) as name:
            commits.build_repository(folder := Path(name), state, pack)
            paths = [str(path.relative_to(folder)) for path in folder.rglob("*")]
            return [
                FileChange(
                    self._copy.relative(f"{top}/{path}"), None, state_at(folder, path, self._run.blobs)
                )
                for path in paths
            ]

    async def _record_ignored(self, change: Change) -> None:
        change.ignored = []
        for repo in (repo for repo in change.repos if repo.lands_on):
            new = [
                file.path for file in change.files if not file.before and change.repo_of(file.path) is repo
            ]
            nested = tuple(f"{top}/" for top in self._copy.repository_tops() if len(top) > len(repo.path))
            change.ignored += [path for path in new if f"{change.folder}/{path}".startswith(nested)]
            from_top = {
                f"{change.folder}/{path}".removeprefix(f"{repo.path}/"): path
                for path in set(new).difference(change.ignored)
            }
            if from_top:
                change.ignored += [from_top[path] for path in await self._git.ignored(repo.path, from_top)]

    async def _record_unchecked(self, change: Change) -> None:
        for repo in change.repos:
            branches = [ref for ref in repo.refs if ref.new and not ref.name.startswith("refs/tags/")]
            if change.mirror or change.step != WORK or not (branches and repo.committed):
                continue
            repo.unchecked = await run_sync(self._left_behind, change, repo, branches)
            if not repo.lands_on and not set(repo.committed).isdisjoint(
                await self._git.uncommitted(repo.path)
            ):
                repo.unchecked.append(repo.head)

    def _left_behind(self, change: Change, repo: RepoChange, branches: list[RefChange]) -> list[str]:
        git = self._run.git(change, repo)
        others = (ref for ref in branches if ref.name != repo.head)
        return [
            ref.name
            for ref in others
            if not git.succeeds("merge-base", "--is-ancestor", ref.new, repo.commit)
        ]

    def _differing(self, files: dict[str, FileState | None]) -> set[str]:
        copy = self._copy
        return {path for path in files if copy.state(f"{copy.folder}/{path}", self._run.blobs) != files[path]}

    def _pack_of(self, change: Change, repo: RepoChange, ids: Collection[str]) -> IO[bytes]:
        with packed(self._run.git(change, repo), ids, [repo.base]) as pack:
            return os.fdopen(os.dup(pack.fileno()), "rb")

    def _replay_files(self, changes: Sequence[Change]) -> None:
        copy = self._copy
        for path in copy.written():
            if not (copy.is_git(path) or is_cache(copy.relative(path))):
                self._rewound[copy.relative(path)] = copy.state(path, self._run.blobs)
        # A repository that the agent made came with the copy, once it had arrived.
        files = (
            file
            for change in changes
            for file in change.files
            if change.undoable and not (change.has_arrived and not change.private and is_git_path(file.path))
        )
        self.overwrite(files)
        self.ignore_writes()


def _refs_of(change: Change, top: str) -> list[RefChange]:
    return [ref for repo in change.repos if repo.path == top for ref in repo.refs]


def _before_step(
    top: str, copied: RepoState, change: Change, earlier: Sequence[Change]
) -> tuple[RepoState, dict[str, str], RepoChange]:
    """The copy's refs when the step began, where earlier changes put the owner's, and an empty record."""
    head, refs = copied.head, dict(copied.refs)
    delivered: dict[str, str] = {}
    own = next((repo for repo in change.repos if repo.path == top), None)
    for repo in (repo for each in earlier for repo in each.repos if repo.path == top):
        head, refs[repo.head] = repo.head, repo.commit
        refs |= {ref.name: ref.in_copy for ref in repo.refs}
        delivered |= {ref.name: ref.new for ref in repo.refs}
    if own and not change.mirror:  # The step goes on in a fresh copy, whose original may have moved on.
        refs |= {ref.name: ref.old for ref in own.refs if ref.name not in delivered}
    checkout, base = (own.checkout, own.base) if own else (copied.head, copied.commit)
    state = RepoState(head, {name: id for name, id in refs.items() if id})
    return state, delivered, RepoChange(top, checkout, base, head, state.commit)
