"""Tells whether writing a path could add or change a served rule, before it is written."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from reactor.rules.loading.discovery import has_rule_keys, is_candidate, is_searched_folder
from reactor.rules.loading.loader import load_found
from reactor.rules.loading.search import ExcludedFolders, Search
from reactor_core.limits import Limits
from reactor_core.sandbox.layout import resolve_path

_MIN_REUSE = 0.05
_REUSE_PER_SECOND_SPENT = 5


class RuleFileDetector:
    """The daemon's answer to `Services.is_rule_file`. A call blocks, and is safe in a thread.

    It needs only the served `paths`. With the rule files that are `served`, it also knows one whose
    last good version runs on, though its text no longer looks like rules.
    """

    def __init__(
        self,
        paths: Iterable[Path],
        limits: Limits,
        served: Iterable[Path] = (),
        excluded: ExcludedFolders | None = None,
    ) -> None:
        self._paths, self._served = tuple(paths), tuple(served)
        self._limits, self._excluded = limits, excluded
        self._latest: _ServedPaths | None = None

    def __call__(self, path: Path, content: bytes | None) -> bool:
        """`path` is a real path. None stands for a symlink, or for any content."""
        paths = self._served_paths()
        if str(path) in paths.served:
            return True
        if content is None:
            return paths.searched.could_lead_to_rules(str(path))
        # Most files end here, so most changes need no search of the served folders.
        if not has_rule_keys(content, self._limits.rule_file_size):
            return False
        names = paths.searched.names_of(str(path))
        return any(not load_found(content, name, self._limits).skipped for name in names)

    def _served_paths(self) -> "_ServedPaths":
        """The files of one change share a look at the disk. A later change must see new symlinks."""
        paths = self._latest
        if paths is None or time.monotonic() > paths.expires:
            paths = self._latest = _ServedPaths(self._paths, self._served, self._excluded)
        return paths


class _ServedPaths:
    """Where the served paths lead at one moment."""

    def __init__(
        self, paths: tuple[Path, ...], served: tuple[Path, ...], excluded: ExcludedFolders | None
    ) -> None:
        began = time.monotonic()
        self._paths, self._excluded = paths, excluded
        self.served: set[str] = set()
        """The served paths and files, with each folder and symlink on the way to them."""
        for path in (*paths, *served):
            _resolve(path, self.served)
        self.expires = _expiry(began)

    @cached_property
    def searched(self) -> "_SearchedPaths":
        began = time.monotonic()
        searched = _SearchedPaths(self._paths, Search(self._paths, self._excluded).links)
        self.expires = max(self.expires, _expiry(began))
        return searched


class _SearchedPaths:
    """The real paths that the search would look at if something were there."""

    def __init__(self, paths: Iterable[Path], links: Iterable[Path]) -> None:
        self._on_the_way: set[str] = set()
        self._searched = {_resolve(path, self._on_the_way) for path in paths}
        self._link_names: defaultdict[str, list[str]] = defaultdict(list)
        for link in links:
            target = _resolve(link, self._on_the_way)
            self._searched.add(target)
            self._link_names[target] += filter(is_candidate, [link.name])

    def could_lead_to_rules(self, path: str) -> bool:
        return path in self._on_the_way or self._is_searched(path)

    def names_of(self, path: str) -> list[str]:
        """The names under which the search would find a file. Each decides between JSON and YAML."""
        folder, name = os.path.split(path)
        own = [name] if is_candidate(name) and self._is_searched(folder) else []
        return own + self._link_names.get(path, [])

    def _is_searched(self, path: str) -> bool:
        while path not in self._searched:
            path, name = os.path.split(path)
            if not name or not is_searched_folder(name):
                return False
        return True


def _resolve(path: Path, passed: set[str]) -> str:
    """The real path. Each place on the way to it is added to `passed`."""

    def note(step: Path) -> Path:
        passed.add(str(step))
        return step

    return str(resolve_path(path, note).real)


def _expiry(began: float) -> float:
    now = time.monotonic()
    return now + max(_MIN_REUSE, _REUSE_PER_SECOND_SPENT * (now - began))
