"""Which names under a folder a `path` means."""

import fnmatch
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from reactor_core.errors import InvalidInput

_WILDCARD = re.compile(r"[*?]|\[.+\]|\{.*,.*\}")
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MAX_CHOICES = 100
# Version control, Kubernetes' "..data", and what editors and downloads write before they rename.
_TEMPORARY_NAME = re.compile(
    r"\.(?:git|hg|svn|DS_Store)|\.\..+|4913|.*~|#.*#|(?:\.#|~\$|\.~|\.goutputstream-|\.nfs|\.tmp).*"
    r"|\..*\.sw[a-px]|.*\.(?:tmp|temp|part|crdownload|crswap|kate-swp)|.*\.tmp[.\d][\w.]*|.*___jb_\w+___",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class _Step:
    """One part of a glob, between slashes. Without an expression it is `**`."""

    expression: re.Pattern[str] | None
    takes_hidden: bool
    takes_temporary: bool

    def takes(self, name: str) -> bool:
        if name.startswith(".") and not self.takes_hidden:
            return False
        if self.expression is not None and not (
            self.expression.match(name) or self.expression.match(_with_lower_extension(name))
        ):
            return False
        return self.takes_temporary or not _TEMPORARY_NAME.fullmatch(name)


_ANY_DEPTH = _Step(None, takes_hidden=False, takes_temporary=False)
_EVERYTHING = (_Step(None, True, False), _Step(re.compile(""), True, False))


class GlobPattern:
    """A glob, matched part by part so that folders which cannot lead to a match are never entered."""

    def __init__(self, parts: tuple[str, ...]) -> None:
        """No parts mean every file, at any depth."""
        self.is_glob = bool(parts)
        parts = (*parts, "*") if parts[-1:] == ("**",) else parts
        self._steps = tuple(map(_step, parts)) or _EVERYTHING
        self._reach = lru_cache(maxsize=256)(self._reach_of)

    def enters(self, folder: str) -> bool:
        return bool(self._reach(folder))

    def matches(self, file: str) -> bool:
        folder, _, name = file.rpartition("/")
        return len(self._steps) - 1 in self._reach(folder) and self._steps[-1].takes(name)

    def _reach_of(self, folder: str) -> set[int]:
        """The steps that an entry of this folder may match."""
        reach = self._with_skips({0})
        for name in folder.split("/") if folder else ():
            taken = [index for index in reach if self._steps[index].takes(name)]
            moved = {index + (self._steps[index].expression is not None) for index in taken}
            reach = self._with_skips(moved - {len(self._steps)})
        return reach

    def _with_skips(self, reach: set[int]) -> set[int]:
        for index, step in enumerate(self._steps):
            if index in reach and step.expression is None:
                reach.add(index + 1)
        return reach


def split_glob(base: Path, text: str) -> tuple[Path, GlobPattern]:
    """The path up to the first wildcard, and the rest. An existing name such as `[id]` is no wildcard."""
    path = Path(os.path.expanduser(text))  # noqa: PTH111
    if not _WILDCARD.search(text) and ".." not in path.parts:
        return (path if path.is_absolute() else base.absolute() / path), _pattern(())
    root, parts = base.absolute(), path.parts
    for index, part in enumerate(parts):
        if _WILDCARD.search(part) and not os.path.lexists(root / part):
            return root, _pattern(parts[index:])
        root = root.resolve().parent if part == ".." else root / part
    return root, _pattern(())


_pattern = lru_cache(maxsize=256)(GlobPattern)


def is_glob(text: str) -> bool:
    return _WILDCARD.search(text) is not None


def checked_path(text: str) -> str:
    text = text.strip()
    if not text or "\0" in text or len(text) > 4096:
        raise InvalidInput("give the path of a file or folder, or a glob such as inbox/*.json")
    if "{{" in text:
        raise InvalidInput("a watched path takes no templates; use ~ or a path relative to the rule's file")
    if any("/" in choice for choice in _CHOICE.findall(text)):
        raise InvalidInput("a choice in braces cannot hold a slash; write one rule for each folder")
    for part in text.split("/") if "{" in text else ():
        _choices(part)
    return text


def _step(part: str) -> _Step:
    if part == "**":
        return _ANY_DEPTH
    choices = _choices(part)
    spellings = {*choices, *map(_with_lower_extension, choices)}
    return _Step(
        re.compile("|".join(map(fnmatch.translate, spellings))),
        takes_hidden=any(choice.startswith(".") for choice in choices),
        takes_temporary=any(_TEMPORARY_NAME.fullmatch(choice) for choice in choices),
    )


def _choices(part: str) -> list[str]:
    choices = [""]
    for index, piece in enumerate(_CHOICE.split(part)):
        endings = [ending.strip() for ending in piece.split(",")] if index % 2 else [piece]
        choices = [choice + ending for choice in choices for ending in endings]
        if len(choices) > _MAX_CHOICES:
            raise InvalidInput(f"the braces of a glob may give at most {_MAX_CHOICES} names")
    return choices


def _with_lower_extension(name: str) -> str:
    stem, dot, extension = name.rpartition(".")
    return f"{stem}.{extension.lower()}" if dot else name
