"""The places from which the daemon takes rules. An agent that could write there could run anything."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from reactor_core.sandbox.layout import Route, follow

_RULE_SUFFIXES = (".yaml", ".yml", ".json")
_PACKAGE_FOLDERS = ("node_modules", "site-packages")


def served_routes(served: Collection[Path]) -> list[Route]:
    """The served paths, and the files and folders that symlinks in served folders lead to."""
    routes: list[Route] = []
    searched: set[Path] = set()
    waiting = list(served)
    while waiting:
        routes.append(route := follow(waiting.pop()))
        if route.real not in searched:
            searched.add(route.real)
            waiting += _links(route.real)
    return routes


def is_searched(path: Path, served: Path) -> bool:
    """Whether serving one real path means looking for rules at the other."""
    depth = len(served.parts)
    return path.parts[:depth] == served.parts and all(map(_is_entered, path.parts[depth:]))


def _is_entered(name: str) -> bool:
    return not name.startswith(".") and name not in _PACKAGE_FOLDERS


def _links(folder: Path) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in (entry for entry in entries if _is_entered(entry.name)):
            if entry.is_symlink():
                if entry.name.lower().endswith(_RULE_SUFFIXES) or os.access(f"{entry.path}/", os.F_OK):
                    yield Path(entry)
            elif entry.is_dir():
                yield from _links(Path(entry))
