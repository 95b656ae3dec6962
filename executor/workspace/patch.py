"""A change as a patch, and as a list of files with their counts of lines. Git works out both."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from executor.workspace.change import Change, FileSummary
from executor.workspace.files import (
    MAX_TEXT_SIZE,
    UNKNOWN,
    Blobs,
    FileChange,
    FileState,
    parents_of,
    printable,
)
from executor.workspace.git import Git, GitError, c_quoted, split_names
from executor.workspace.store import RunChanges

_PATCH = ("diff-tree", "-r", "-p", "-M")
_SUMMARY = ("diff-tree", "-r", "-z", "-M", "--raw", "--numstat")
_NUMBERED_HEADER = re.compile(rb"(?m)^diff --git a/(\d+) b/\d+\n")
_MODE_LINE = re.compile(rb"(?m)^(?:(?:old|new) mode |new file mode (?!100644))\d+\n")
_STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}
_SCRATCH_SETTINGS = "[core]\nbare = true\nfsync = none\ncompression = 0\n[fastimport]\nunpackLimit = 0\n"
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def patch_of(run: RunChanges, change: Change, *, whole: bool) -> bytes:
    """What `git apply` takes in the workspace. Without changed files, it shows the new commits.

    Unless it is `whole`, it is only for reading, and binary and very large files are just named.
    """
    command = (*_PATCH, "--binary") if whole else _PATCH
    files = [file for file in change.shown_files() if not _lacks_original(file)]
    if not files:
        return b"".join(git.run(*command, *ends) for git, ends in _moved_branches(run, change))
    # Below the top of a repository, `git apply` takes paths from that top.
    top = min((repo.path for repo in change.repos if change.folder.startswith(f"{repo.path}/")), default=None)
    prefix = f"{change.folder.removeprefix(f'{top}/')}/" if top else ""
    with _two_commits(files, run.blobs, prefix, whole=whole) as git:
        options = ["--no-renames"] * _turns_link_into_folder(files)
        patch = git.run(*command, *options, "before", "after")
    return _with_quoted_headers(patch, [prefix + file.path for file in files])


def file_patches(run: RunChanges, change: Change, wanted: Sequence[FileSummary]) -> dict[str, bytes]:
    """For reading: the patch of each of these files by its path, without the lines that name it."""
    patches = dict.fromkeys((file.path for file in wanted), b"")
    if files := {printable(file.path): file for file in change.shown_files()}:
        # Under numbers as names, a patch is easy to split, and git pairs renames as the summary does.
        numbered = [
            FileChange(str(number), files[file.old_path or file.path].before, files[file.path].after)
            for number, file in enumerate(wanted)
        ]
        with _two_commits(
            [file for file in numbered if not _lacks_original(file)], run.blobs, "", whole=False
        ) as git:
            pieces = _NUMBERED_HEADER.split(git.run(*_PATCH, "--no-renames", "before", "after"))
        for number, patch in zip(pieces[1::2], pieces[2::2], strict=True):
            patches[wanted[int(number)].path] += _without_names(patch)
        return patches
    for git, ends in _moved_branches(run, change):
        for file in wanted:
            paths = filter(None, (file.path, file.old_path))
            patches[file.path] += _without_names(git.run(*_PATCH, *ends, "--", *paths))
    return patches


def _without_names(patch: bytes) -> bytes:
    """Of the header, only the modes stay, unless it is that of a plain file."""
    header, *hunks = re.split(rb"(?m)^(?=@@)", patch, maxsplit=1)
    return b"".join([*_MODE_LINE.findall(header), *hunks])


def summary_of(run: RunChanges, change: Change) -> list[FileSummary]:
    files = change.shown_files()
    try:
        if not files:
            moved = _moved_branches(run, change)
            return [file for git, ends in moved for file in _parse_summary(git.run(*_SUMMARY, *ends))]
        with _two_commits(files, run.blobs, "", whole=False) as git:
            found = _parse_summary(git.run(*_SUMMARY, "before", "after"))
    except GitError:  # A folder without git can do without the counts.
        found = []
    named = {path for file in found for path in (file.path, file.old_path)}
    # Git does not see every change of a mode.
    rest = [FileSummary(path, _status(file)) for file in files if (path := printable(file.path)) not in named]
    return sorted(found + rest, key=lambda file: file.path)


def files_without_original(change: Change) -> list[str]:
    """Large files that were changed outside too. The patch cannot hold them."""
    return [printable(file.path) for file in change.shown_files() if _lacks_original(file)]


def _lacks_original(file: FileChange) -> bool:
    return file.before is not None and file.before.digest == UNKNOWN


def _with_quoted_headers(patch: bytes, paths: Sequence[str]) -> bytes:
    """Git leaves a folder whose name ends in a space unquoted, and then cannot read its own header."""
    quoted = {
        os.fsencode(f"diff --git a/{path} b/{path}"): os.fsencode(
            f"diff --git {c_quoted(f'a/{path}')} {c_quoted(f'b/{path}')}"
        )
        for path in paths
        if " /" in path
    }
    return b"\n".join(quoted.get(line, line) for line in patch.split(b"\n")) if quoted else patch


def _turns_link_into_folder(files: Sequence[FileChange]) -> bool:
    """`git apply` takes that only if the link is deleted, and not if it is renamed."""
    links = {file.path for file in files if file.before and file.before.is_link}
    return bool(links) and any(not links.isdisjoint(parents_of(file.path)) for file in files)


def _status(file: FileChange) -> str:
    return "added" if file.before is None else "deleted" if file.after is None else "changed"


def _moved_branches(run: RunChanges, change: Change) -> Iterator[tuple[Git, tuple[str, str]]]:
    for repo in change.repos:
        for ref in repo.refs:
            if ref.new and (old := ref.old or repo.base) and not ref.name.startswith("refs/tags/"):
                yield run.git(change, repo), (old, ref.new)


@contextmanager
def _two_commits(files: Sequence[FileChange], blobs: Blobs, prefix: str, *, whole: bool) -> Iterator[Git]:
    """A temporary repository whose branches `before` and `after` hold only the changed files."""
    with (
        tempfile.TemporaryDirectory(dir=blobs.folder.parent) as folder,
        tempfile.TemporaryFile(dir=folder) as stream,
    ):
        # This is all that git needs of a repository, and it saves starting `git init` in every run.
        for name in ("objects", "refs"):
            Path(folder, name).mkdir()
        Path(folder, "HEAD").write_text("ref: refs/heads/after\n")
        Path(folder, "config").write_text(_SCRATCH_SETTINGS)
        git = Git(Path(folder), _NO_SETTINGS).with_env(GIT_DIR=".")
        for branch in ("before", "after"):
            stream.write(f"commit refs/heads/{branch}\ncommitter - <-> 0 +0000\ndata 0\n".encode())
            for file in files:
                if (state := getattr(file, branch)) and not state.is_folder:
                    _write_file(stream, prefix + file.path, state, blobs, whole=whole)
        stream.seek(0)
        git.run("fast-import", "--quiet", "--depth=0", stdin=stream)
        yield git


def _write_file(stream: IO[bytes], path: str, state: FileState, blobs: Blobs, *, whole: bool) -> None:
    mode = "120000" if state.is_link else "100755" if state.mode & 0o100 else "100644"
    stream.write(f"M {mode} inline {c_quoted(path)}\n".encode())
    if state.digest == UNKNOWN or (state.size > MAX_TEXT_SIZE and not whole):
        stream.write(f"data {len(state.digest) + 1}\n\0{state.digest}\n".encode())  # Counted as binary.
        return
    with blobs.path(state.digest).open("rb") as content:
        stream.write(f"data {os.fstat(content.fileno()).st_size}\n".encode())
        shutil.copyfileobj(content, stream)
    stream.write(b"\n")


def _parse_summary(output: bytes) -> list[FileSummary]:
    """First comes a raw record for each file, and then its counts, in the same order."""
    fields, files, counted = map(printable, split_names(output)), [], 0
    for field in fields:
        if field.startswith(":"):
            letter = field.rpartition(" ")[2][0]
            old_path = next(fields) if letter == "R" else None
            files.append(FileSummary(next(fields), _STATUSES.get(letter, "changed"), old_path=old_path))
            continue
        added, removed, path = field.split("\t", 2)
        if not path:  # A rename, whose two names follow.
            next(fields), next(fields)
        if added != "-":
            files[counted].added, files[counted].removed = int(added), int(removed)
        counted += 1
    return files
