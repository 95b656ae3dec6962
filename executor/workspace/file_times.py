"""Brings over the new times of files whose content is the same, since `touch` is how some programs signal."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from executor.workspace.change import Change
from executor.workspace.files import open_parent


def apply_times(change: Change, is_rule_file: Callable[[Path, bytes | None], bool]) -> list[str]:
    """Returns the files that got their new time. One that is newer already keeps its own."""
    root, done = Path(change.folder), []
    for path, new in change.times.items():
        repo = change.repo_of(path)
        # A new time is how the owner accepts a rule file that an agent may have planted.
        if change.mirror or (repo and repo.leaves_checkout) or _may_be_rules(root / path, is_rule_file):
            continue
        with suppress(OSError), open_parent(root, path) as (parent, name):
            if os.lstat(name, dir_fd=parent).st_mtime_ns < new:
                os.utime(name, ns=(new, new), dir_fd=parent, follow_symlinks=False)
                done.append(path)
    return done


def _may_be_rules(path: Path, is_rule_file: Callable[[Path, bytes | None], bool]) -> bool:
    return is_rule_file(path, None if path.suffix.lower() in (".yaml", ".yml", ".json") else b"")
