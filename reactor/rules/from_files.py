"""The rules in served files and folders. A broken edit leaves the last good version in place."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from reactor.rules.definition import Definition, Origin, Provenance, WorkflowDefinition
from reactor.rules.last_good import LastGoodRules
from reactor.rules.loading.discovery import is_candidate
from reactor.rules.loading.loader import load_file
from reactor.rules.loading.result import Mistake, ServedFile
from reactor.rules.loading.search import ExcludedFolders, Search
from reactor_core.limits import Limits

_MAX_FOLDERS_BEHIND_LINK = 200  # A planted symlink may lead to the whole disk.
_UNREAD = "unread"  # The signature of what could not be read, and is to be tried again.
_CLOSED = (
    "not loaded, since an agent may write directly in this folder; "
    "name the file to `reactor serve`, or keep rules in a folder of their own"
)
_HELD = (
    "not loaded, since it may date from a time when an agent could write directly in this folder; "
    "read it, then save or `touch` it to accept it, or else delete it"
)
_HELD_LINK = (
    "not followed, since the symlink {} may date from a time when an agent could write directly in its "
    "folder; see where it leads, then accept it with `touch -h`, or else delete it"
)


@dataclass(frozen=True, slots=True)
class ServedFiles:
    """What the served paths held at one moment."""

    rules: dict[str, Definition] = field(default_factory=dict)
    workflows: dict[str, WorkflowDefinition] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)
    files: dict[Path, ServedFile] = field(default_factory=dict)
    cleared: set[Path] = field(default_factory=set)
    """The reopened folders in which nothing is left that an agent may have planted."""

    @property
    def is_incomplete(self) -> bool:
        """Whether something could not be read that may soon be readable."""
        return any(file.signature is _UNREAD for file in self.files.values())

    def rule_files(self) -> Iterator[Path]:
        """Without the data files that a search came across."""
        return (path for path, file in self.files.items() if file.rules or file.workflows)


def read_served(
    paths: Sequence[Path],
    limits: Limits,
    before: ServedFiles,
    excluded: ExcludedFolders,
    last_good: LastGoodRules | None = None,
) -> ServedFiles:
    """Reads only the files that changed since `before`. It blocks, and is safe in a thread."""
    served, search = ServedFiles(), Search(paths, excluded)
    for path in [*search.files, *sorted(filter(Path.is_file, excluded.kept))]:
        served.files[path] = _read(path, limits, path in paths, before.files.get(path), last_good)
    for folder, error in search.unlisted.items():
        inside = {path: file for path, file in before.files.items() if path.is_relative_to(folder)}
        mistake = Mistake(str(folder), None, (), f"cannot read the folder: {error.strerror}")
        served.files.update({folder: ServedFile(_UNREAD, {}, {}, [mistake])} | inside | served.files)
    for path in _new_files_in_closed_folders(paths, excluded):
        served.files.setdefault(path, _refuse(path, _CLOSED, limits, before.files.get(path)))
    served.cleared.update(filter(search.entered.__contains__, excluded.reopened))
    for path, held in search.held.items():
        message = _HELD_LINK.format(held.place) if held.is_link else _HELD
        file = served.files.setdefault(path, _refuse(path, message, limits, before.files.get(path)))
        if file.mistakes or held.is_link or not os.path.isfile(path):  # noqa: PTH113
            served.cleared.difference_update([held.place, *held.place.parents])
    if served.files == before.files and served.cleared == before.cleared:
        return before
    for path, file in served.files.items():
        provenance = Provenance(Origin.FILE, path.parent, path)
        served.mistakes.extend(file.mistakes)
        for name, loaded in file.rules.items():
            # Of two rules with one name, the one that is live already keeps it.
            holder = before.rules.get(name)
            holder_file = served.files.get(holder.provenance.file or path) if holder else None
            duplicate = (
                holder
                if holder_file and holder_file is not file and name in holder_file.rules
                else served.rules.get(name)
            )
            if duplicate:
                served.mistakes.append(_duplicate_name(path, loaded.line, "rule", name, duplicate.provenance))
            else:
                served.rules[name] = Definition(loaded.rule, loaded.document, provenance, loaded.line)
        for name, flow in file.workflows.items():
            if other := served.workflows.get(name):
                served.mistakes.append(_duplicate_name(path, flow.line, "workflow", name, other.provenance))
            else:
                served.workflows[name] = WorkflowDefinition(flow.workflow, flow.document, provenance)
    return served


def _new_files_in_closed_folders(paths: Sequence[Path], excluded: ExcludedFolders) -> Iterator[Path]:
    """New files at the top of a served folder that is closed. The owner may have put them there."""
    for folder in paths:
        if folder.is_dir() and folder.resolve() in excluded.closed:
            files = (path for path in folder.iterdir() if is_candidate(path.name) and path.is_file())
            with suppress(OSError):
                yield from sorted(set(files) - excluded.kept - set(paths))


def _refuse(path: Path, message: str, limits: Limits, before: ServedFile | None) -> ServedFile:
    """A file that is not loaded. It is a mistake if it is or leads to rules, and not just data."""
    signature = (_signature(path), message)
    if before and before.signature == signature:
        return before
    found = Search([path], max_folders=_MAX_FOLDERS_BEHIND_LINK).files
    rules = any(not load_file(each, limits, named=False).skipped for each in filter(os.path.isfile, found))
    return ServedFile(signature, {}, {}, [Mistake(str(path), None, (), message)] if rules else [])


def _signature(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read(
    path: Path, limits: Limits, named: bool, before: ServedFile | None, last_good: LastGoodRules | None
) -> ServedFile:
    signature = _signature(path)
    if before and before.signature == signature:
        return before
    copies = last_good if before is None and last_good and path in last_good else None
    before = before or ServedFile(None, {}, {}, [])
    loaded = load_file(path, limits, named or bool(before.rules or copies), before.rules)
    if loaded.try_again and before.signature is _UNREAD:
        return before
    if signature is None:
        return ServedFile(None, {}, {}, loaded.problems)
    if copies and loaded.problems:
        copy = copies.load(path)
        before = ServedFile(None, {each.rule.name: each for each in copy.rules}, copy.workflows, [])
    keeps_all = loaded.unreadable or loaded.nameless
    rules = {name: rule for name, rule in before.rules.items() if keeps_all or name in loaded.broken}
    workflows = {name: flow for name, flow in before.workflows.items() if keeps_all or name in loaded.broken}
    rules.update((each.rule.name, each) for each in loaded.rules)
    signature = _UNREAD if loaded.try_again else signature
    return ServedFile(signature, rules, workflows | loaded.workflows, loaded.problems)


def _duplicate_name(path: Path, line: int | None, noun: str, name: str, holder: Provenance) -> Mistake:
    return Mistake(str(path), line, ("name",), f'{holder.file} has a {noun} "{name}" too; rename one', name)
