"""Which files of a folder hold rules. A served folder may also hold data and whole projects."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from reactor_core.event import Json
from reactor_core.parsing.json_text import to_text

_SUFFIXES = (".yaml", ".yml", ".json")
_BACKUP = re.compile(
    r"^[.#~]|\.(?:bak|orig|old|tmp)\.\w+$"
    r"|\.sync-conflict-|conflicted copy|_(?:BACKUP|BASE|LOCAL|REMOTE)_\d+\."
)
_SKIPPED_FOLDERS = frozenset({"node_modules", "site-packages", "__pycache__", "__MACOSX"})
_SAMPLE_SIZE = 65536  # how much is searched of a file that is too large to load


def rule_files(paths: Iterable[Path], closed: Collection[Path] = ()) -> list[Path]:
    """The YAML and JSON files under each folder, and every other path as it is; no file twice.

    The search takes nothing from the `closed` real paths, unless it starts further inside one.
    """
    seen: set[str] = set()
    given = list(paths)
    # A file that the user named keeps that spelling even where a folder also leads to it.
    named = {path for path in given if not _can_walk(path) and _first_visit(path, seen)}
    found: list[Path] = []
    for path in dict.fromkeys(given):
        found += [path] if path in named else _walk(path, seen, closed)
    return found


def is_candidate(name: str) -> bool:
    """Whether a walk takes a file of this name."""
    return name.lower().endswith(_SUFFIXES) and not _BACKUP.search(name)


def _can_walk(path: Path) -> bool:
    """A folder that cannot be read is left for the loader to report."""
    return os.access(path, os.R_OK) and path.is_dir()


def _walk(top: Path, seen: set[str], closed: Collection[Path]) -> Iterator[Path]:
    root = top.resolve()

    def enters(path: Path) -> bool:
        real = Path(os.path.realpath(path))
        for place in (real, *real.parents):
            if place in closed:
                return False
            if place == root:
                break
        return _first_visit(path, seen)

    if not enters(top):
        return
    for folder, folders, names in os.walk(top, followlinks=True):
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(".") and name not in _SKIPPED_FOLDERS and enters(Path(folder, name))
        ]
        for path in (Path(folder, name) for name in sorted(names) if is_candidate(name)):
            if path.is_file() and enters(path):
                yield path


def _first_visit(path: Path, seen: set[str]) -> bool:
    real = os.path.realpath(path)
    if real in seen:
        return False
    seen.add(real)
    return True


def has_rule_keys(data: bytes, max_size: int) -> bool:
    """Whether a file has the keys of a rule anywhere in its text.

    This spares the parsing of large data files. For a file that does not parse, it is the only test.
    """
    lowered = to_text(data if len(data) <= max_size else data[:_SAMPLE_SIZE], errors="replace").lower()

    def has(*keys: str) -> bool:
        return any(re.search(rf"""{key}["'\u201d]?\s?[:\uff1a]""", lowered) for key in keys)

    if has("source"):
        return has("kind", "goal", "actions")
    return has("workflows") or (has("name") and (has("goal") or (has("actions") and has("kind"))))


def resembles_rules(document: Json) -> bool:
    """Whether parsed data has the shape of rules. It is lenient, so that a misspelt key is reported."""
    if isinstance(document, list):
        return any(map(_resembles_rule, document))
    keys = _lowered(document)
    return (
        _resembles_rule(document)
        or any(resembles_rules(keys[key]) for key in ("rules", "rule") if key in keys)
        or any(map(_resembles_rule, _lowered(keys.get("rules")).values()))
        or any(map(_resembles_workflow, _lowered(keys.get("workflows")).values()))
    )


def _resembles_rule(value: Json) -> bool:
    keys = _lowered(value)
    if "source" in keys:
        return "goal" in keys or "actions" in keys or _has_kinds(keys["source"])
    return "name" in keys and ("goal" in keys or _has_kinds(keys.get("actions")))


def _resembles_workflow(value: Json) -> bool:
    if isinstance(value, list):
        return any(isinstance(action, dict) for action in value)
    return "actions" in _lowered(value) or _has_kinds(value)


def _has_kinds(value: Json) -> bool:
    return any("kind" in _lowered(item) for item in (value if isinstance(value, list) else [value]))


def _lowered(value: Json) -> dict[str, Json]:
    return {key.strip().lower(): item for key, item in value.items()} if isinstance(value, dict) else {}


@dataclass(frozen=True, slots=True)
class ExcludedFolders:
    """The folders that agents may write in, from which no new rule file is loaded."""

    folders: frozenset[Path] = frozenset()
    """Real paths, which the search for rule files does not enter."""
    kept: frozenset[Path] = frozenset()
    """The rule files in them that are served all the same, and that no agent may change."""
