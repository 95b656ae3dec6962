"""Finds the files in which a change puts the marker of a secret in the place of a value.

A model sees the marker where a file has a secret, and an external agent writes back what the model saw.
"""

import re
from collections.abc import Iterable

from executor.workspace.change import Change
from executor.workspace.files import name_some
from executor.workspace.store import RunChanges
from reactor_core.redaction import REDACTED

_MARKER = REDACTED.encode()
_WORD = re.compile(rb"\w+")


def lost_secret_reasons(run: RunChanges, change: Change) -> list[str]:
    """A marker that is only added, as in a report, replaces nothing."""
    if change.private:
        return []
    text, files = run.blobs.text, change.shown_files()
    if not (marked := [file for file in files if _MARKER in (text(file.after) or b"")]):
        return []
    # A new file may be a deleted one under another name.
    deleted = {line for file in files if not file.after for line in (text(file.before) or b"").splitlines()}
    paths = []
    for file in marked:
        old, new = (set((text(state) or b"").splitlines()) for state in (file.before, file.after))
        if _replaces_value(added=new - old, removed=(old if file.before else deleted) - new):
            paths.append(file.path)
    return [f"it writes {REDACTED} in the place of a secret in {name_some(paths)}"] if paths else []


def _replaces_value(*, added: Iterable[bytes], removed: Iterable[bytes]) -> bool:
    """Whether the word before a new marker is in a removed line. With no such word, any line counts."""
    words: set[bytes] = set()
    for line in removed:
        if _MARKER not in line:
            words.update(_WORD.findall(line), [b""])
    before_markers = (piece for line in added for piece in line.split(_MARKER)[:-1])
    return any(b"".join(_WORD.findall(piece)[-1:]) in words for piece in before_markers)
