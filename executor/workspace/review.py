"""Finds the reasons for which a verified change waits for its owner."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from pathlib import Path

from executor.workspace.change import Change, RepoChange, is_git_path
from executor.workspace.files import FileChange, name_some, printable, state_at
from executor.workspace.git import Git, GitError, split_names
from executor.workspace.listing import TICK
from executor.workspace.refs import short_name
from executor.workspace.repository import Repository
from executor.workspace.sensitive import why_sensitive
from executor.workspace.store import RunChanges
from reactor_core.sandbox import host

_MAX_PATHS_AS_ARGUMENTS = 500
_MAX_LINES_COMPARED = 5000
_BUILD_OUTPUT = (
    *(".o", ".a", ".so", ".d", ".pyc", ".class", ".log", ".tmp", ".tsbuildinfo", ".eslintcache"),
    *(".coverage", "coverage.xml", "coverage.out", "junit.xml", "lcov.info", ".DS_Store"),
)
_BUILD_FOLDERS = frozenset(
    {"build", "_build", "site", "dist", "out", "target", "bin", "obj", "coverage", "htmlcov", "tmp", "logs"}
    | {"vendor", "node_modules", "venv", ".venv", ".tox", ".nox"}
    | {".cache", ".next", ".nuxt", ".turbo", ".gradle"}
)

IsRuleFile = Callable[[Path, bytes | None], bool]


def rule_file_reasons(run: RunChanges, change: Change, is_rule_file: IsRuleFile) -> list[str]:
    """What the daemon itself would run with the owner's powers. No key turns these off."""
    if change.mirror or change.private:
        return []
    rules, code = [], []
    own_code = tuple(f"{path.resolve()}/" for path in host.own_code())
    for file in change.files_for_checkout():
        path = Path(change.folder, file.path)
        if f"{path}/".startswith(own_code):
            code.append(file.path)
        elif any(is_rule_file(path, content) for content in _contents(run, file)):
            rules.append(file.path)
    found = {"a served rule file": rules, "part of Reactor's own installation": code}
    return [f"it changes {name_some(paths)}, {what}" for what, paths in found.items() if paths]


def sensitive_file_reasons(change: Change) -> list[str]:
    """Files that other programs run unasked, or that steer later agents."""
    if change.private:
        return []
    paths = {file.path for file in change.shown_files()} | {
        path for r in change.repos for path in r.committed
    }
    found: dict[str, list[str]] = {}
    for path in sorted(paths):
        if why := why_sensitive(path):
            found.setdefault(why, []).append(path)
    if hooks := _in_hooks_folder(change):
        found["one of git's hooks"] = hooks
    return [f"it changes {name_some(paths)}, {why}" for why, paths in found.items()]


def owners_work_reasons(run: RunChanges, change: Change, written_by_runs: dict[str, str]) -> list[str]:
    """What the change would do to uncommitted work, or to commits. It also fills in `owners_files`."""
    if change.mirror or change.private:
        return []
    reasons: list[str] = []
    change.owners_files = []
    for repo in change.repos:
        reasons += _OwnersWork(run, change, repo, written_by_runs).reasons()
    if change.unread_git:
        reasons.append(f"Reactor cannot tell whether it would lose uncommitted work: {change.unread_git}")
    return reasons


class _OwnersWork:
    """The uncommitted work in one checkout, as far as a change touches it."""

    def __init__(self, run: RunChanges, change: Change, repo: RepoChange, by_runs: dict[str, str]) -> None:
        self._run, self._change, self._repo, self._by_runs = run, change, repo, by_runs
        self._git = Git(Path(repo.path))
        self._unchanged = set(change.rewritten).difference(change.times)
        self._files = {
            f"{change.folder}/{file.path}".removeprefix(f"{repo.path}/"): file
            for file in change.files_for_checkout()
            if change.repo_of(file.path) is repo and not (file.is_folder or is_git_path(file.path))
        }

    def reasons(self) -> Iterator[str]:
        repo, inside = self._repo, f"{self._change.folder}/"
        uncommitted = self._uncommitted({*self._files, *repo.committed})
        destinations = self._destinations()
        lost: dict[str, list[str]] = {"delete": [], "revert or overwrite": []}
        for path in uncommitted & self._files.keys():
            file = self._files[path]
            result = file if file.after else destinations.get(file.path, file)
            if result.after is None:
                lost["delete"].append(file.path)
            elif self._loses_lines(path, FileChange(path, file.before, result.after)):
                lost["revert or overwrite"].append(file.path)
            else:
                self._change.owners_files.append(result.path)
        lost["commit"] = [
            path for path in repo.committed if path in uncommitted or self._came_with_the_copy(path)
        ]
        for verb, paths in lost.items():
            if paths:
                yield f"it would {verb} your uncommitted work in {name_some(paths)}"
        if repo.unchecked and self._change.checks:
            branches = name_some([short_name(name) for name in repo.unchecked])
            yield f"the new commits on {branches} have other files than those that passed the checks"
        if repo.rewinds:
            yield f"it would delete or rewrite {name_some([short_name(name) for name in repo.rewinds])}"
        if outside := [path for path in repo.committed if not f"{repo.path}/{path}".startswith(inside)]:
            yield f"it commits {name_some(outside)}, outside the workspace"

    def _came_with_the_copy(self, path: str) -> bool:
        """Whether a commit has an edit that the step did not make. The owner may have stashed it since."""
        repo = self._repo
        from_here = all(ref.name == repo.checkout or not ref.old for ref in repo.refs) and not repo.unchecked
        in_workspace = f"{repo.path}/{path}".removeprefix(f"{self._change.folder}/")
        unchanged = in_workspace in self._unchanged and not Path(repo.path, path).is_dir()
        return from_here and unchanged and not self._is_from_a_run(path)

    def _uncommitted(self, paths: set[str]) -> set[str]:
        if not paths:
            return set()
        named = sorted(paths) if len(paths) <= _MAX_PATHS_AS_ARGUMENTS else []
        options = ("--porcelain", "-z", "-uall", "--ignored=matching", "--no-renames", "--ignore-submodules")
        lines = split_names(self._git.run("status", *options, "--", *named))
        # An ignored file such as `.env` is work too, unless a build makes it.
        found = {line[3:] for line in lines if not (line[:2] == "!!" and _is_build_output(line[3:]))}
        found.update(self._hidden_edits(named))
        folders = tuple(path for path in found if path.endswith("/"))
        existing = (path for path, file in self._files.items() if file.before)
        found.update(path for path in existing if path.startswith(folders) and not _is_build_output(path))
        if (began := self._change.actions_began) is not None:
            new = {line[3:] for line in lines if line[:2] in ("??", "!!")}
            earliest = (began - TICK) * 1e9
            found -= {
                path
                for path, f in self._files.items()
                if path in new and f.before and f.before.mtime_ns >= earliest
            }
        return {path for path in found & paths if not self._is_from_a_run(path)}

    def _hidden_edits(self, named: list[str]) -> Iterator[str]:
        """`git status` passes over a file that is marked skip-worktree or assume-unchanged."""
        if not any(file.before for file in self._files.values()):
            return
        for line in split_names(self._git.run("ls-files", "-v", "-z", "--", *named)):
            file = self._files.get(path := line[2:]) if line[0] != "H" else None
            if file and file.before and self._run.blobs.text(file.before) != self._committed(path):
                yield path

    def _committed(self, path: str) -> bytes:
        return self._git.run("cat-file", "blob", f"HEAD:{path}", check=False)

    def _is_from_a_run(self, path: str) -> bool:
        written = self._by_runs.get(f"{self._repo.path}/{path}".removeprefix(f"{self._change.folder}/"))
        if written is None:
            return False
        current = state_at(Path(self._repo.path), path)
        return written == (current.digest if current else "")

    def _destinations(self) -> dict[str, FileChange]:
        """Where each deleted file has gone, if it was moved."""
        files = self._change.files
        by_content = {file.after.digest: file for file in files if file.after and file.after.size}
        by_name = {printable(file.path): file for file in files}
        renamed = {each.old_path: by_name.get(each.path) for each in self._change.summary if each.old_path}
        moves = (
            (file.path, by_content.get(file.before.digest) or renamed.get(printable(file.path)))
            for file in files
            if file.before and not file.after
        )
        return {path: destination for path, destination in moves if destination}

    def _loses_lines(self, path: str, file: FileChange) -> bool:
        """Whether most of any edit of the owner's is gone. An edit elsewhere in the file is no loss."""
        if file.before is None or file.after is None:
            return True
        if file.before.digest == file.after.digest:
            return False
        owners, agents = self._run.blobs.text(file.before), self._run.blobs.text(file.after)
        if owners is None or agents is None or b"\0" in owners:
            return True
        old, new, result = (_lines(text) for text in (self._committed(path), owners, agents))
        gone, back = Counter(new) - Counter(result), Counter(result) - Counter(new)
        if max(len(old), len(new)) > _MAX_LINES_COMPARED:  # A full comparison could take minutes.
            return any(line in gone for line in Counter(new) - Counter(old))
        for tag, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
            edit, undone = (old[old_start:old_end], back) if tag == "delete" else (new[start:end], gone)
            if tag != "equal" and 2 * (Counter(edit) & undone).total() > len(edit):
                return True
        return False


def _is_build_output(path: str) -> bool:
    in_build_folder = not _BUILD_FOLDERS.isdisjoint(path.split("/")[:-1])
    return in_build_folder or path.endswith(_BUILD_OUTPUT) or ".egg-info/" in path


def _lines(text: bytes) -> list[bytes]:
    return [line for line in map(bytes.strip, text.splitlines()) if line]


def _contents(run: RunChanges, file: FileChange) -> Iterator[bytes | None]:
    """The file before and after. None stands for a symlink, or for a content that is not known."""
    may_be_rules = file.path.lower().endswith((".yaml", ".yml", ".json"))
    for state in (file.before, file.after):
        if state and state.is_link:
            yield None
        elif state and not state.is_folder:
            yield run.blobs.text(state) if may_be_rules else b""


def _in_hooks_folder(change: Change) -> list[str]:
    """The changed files in a folder that the repository's `core.hooksPath` names."""
    found: list[str] = []
    for repo in () if change.mirror else change.repos:
        repository = Repository.at(Path(repo.path))
        if repository and (config := repository.common_dir / "config").is_file():
            if b"hookspath" not in config.read_bytes().lower():
                continue
            try:
                named = Git(repository.top).line("config", "--file", str(config), "--path", "core.hooksPath")
            except GitError:
                continue
            folder = f"{os.path.realpath(repository.top / named)}/"
            found += [f.path for f in change.shown_files() if f"{change.folder}/{f.path}".startswith(folder)]
    return found
