"""Picks the protected files out of a change, and gives each as it was before."""

from collections.abc import Sequence
from dataclasses import replace

from executor.workspace.change import Change
from executor.workspace.files import UNKNOWN, Blobs, FileChange, FileState
from executor.workspace.protect import Protection


def restorations(change: Change, blobs: Blobs, globs: Sequence[str] | None) -> list[FileChange]:
    """For each protected file that the change touches, the step that takes the protected part back."""
    protection, steps = Protection(globs), []
    for file in change.files:
        coverage = None if file.is_folder else protection.covers(file.path)
        if coverage is None or (file.before and file.before.digest == UNKNOWN):
            continue
        restored = file.before if coverage == "whole" else _with_part_restored(protection, file, blobs)
        if restored != file.after:
            steps.append(FileChange(file.path, file.after, restored))
    return steps


def _with_part_restored(protection: Protection, file: FileChange, blobs: Blobs) -> FileState | None:
    states = [state for state in (file.after, file.before) if state]
    if any(state.is_link or state.is_folder for state in states):
        return file.before
    before, after = (blobs.read(state) if state else None for state in (file.before, file.after))
    content = protection.restore_part(file.path, before, after)
    if content is after:
        return file.after
    return None if content is None else replace(states[0], digest=blobs.add_bytes(content), size=len(content))
