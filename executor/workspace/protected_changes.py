"""Picks the protected files out of a change, and gives each as it was before."""

from collections.abc import Sequence
from dataclasses import replace

from executor.workspace.change import Change
from executor.workspace.files import UNKNOWN, Blobs, FileChange, FileState, plain_mode
from executor.workspace.protect import Protection
from executor.workspace.store import RunChanges


def restorations(run: RunChanges, change: Change, globs: Sequence[str] | None) -> list[FileChange]:
    """For each protected file that the change touches, the step that takes the protected part back."""
    protection, blobs, steps = Protection(globs), run.blobs, []
    for file in change.files:
        coverage = None if file.is_folder else protection.covers(file.path)
        if coverage is None or (file.before and file.before.digest == UNKNOWN):
            continue
        file = _against_its_branch(run, change, file)
        restored = file.before if coverage == "whole" else _with_part_restored(protection, file, blobs)
        if restored != file.after:
            steps.append(FileChange(file.path, file.after, restored))
    return steps


def _against_its_branch(run: RunChanges, change: Change, file: FileChange) -> FileChange:
    """Work on another branch that existed is measured by that branch's own tests."""
    repo = change.repo_of(file.path)
    if repo is None or change.mirror or repo.head != repo.lands_on:
        return file
    tip = next((ref.old for ref in repo.refs if ref.name == repo.head), repo.commit)
    if not tip or tip == repo.base:
        return file
    git, path = run.git(change, repo), f"{change.folder}/{file.path}".removeprefix(f"{repo.path}/")
    mode, kind, id, *_ = git.line("ls-tree", "--full-tree", tip, "--", path).split() or ["", "", ""]
    if kind != "blob":
        return replace(file, before=None)
    content = git.run("cat-file", "blob", id)
    state = FileState(plain_mode(int(mode, 8)), run.blobs.add_bytes(content), len(content))
    same = file.after is not None and file.after.digest == state.digest
    return replace(file, before=file.after if same else state)


def _with_part_restored(protection: Protection, file: FileChange, blobs: Blobs) -> FileState | None:
    states = [state for state in (file.after, file.before) if state]
    if any(state.is_link or state.is_folder for state in states):
        return file.before
    before, after = (blobs.read(state) if state else None for state in (file.before, file.after))
    content = protection.restore_part(file.path, before, after)
    if content is after:
        return file.after
    return None if content is None else replace(states[0], digest=blobs.add_bytes(content), size=len(content))
