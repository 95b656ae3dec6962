"""Copies of the rules that each served file last gave, for a daemon that starts and finds the file broken."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from reactor.rules.identity import digest
from reactor.rules.loading.loader import load_data
from reactor.rules.loading.result import Loaded, ServedFile
from reactor_core.event import Json
from reactor_core.fields import SpeltFloat, SpeltInt
from reactor_core.parsing.documents import scalar
from reactor_core.parsing.json_text import dump, undump

_SPELT = "\0number"  # JSON would lose how a number was spelt.


class LastGoodRules:
    """One copy in the home for each served rule file. The methods block, and are safe in a thread.

    A copy goes as soon as its file does, so a broken file of that name cannot bring removed rules back.
    A rule may hold a secret, so the folder is private, and no backup has it.
    """

    def __init__(self, home: Path) -> None:
        self._folder = home / "last-good"
        self._copies: dict[str, Path] = {}
        """By the digest of the file's path. The suffix of a copy stands for the version of the file."""
        with suppress(OSError):
            self._copies = {copy.stem: copy for copy in self._folder.glob("*.*")}

    def __contains__(self, path: Path) -> bool:
        return _stem(path) in self._copies

    def load(self, path: Path) -> Loaded:
        try:
            return load_data(_decode(undump(self._copies[_stem(path)].read_bytes())))
        except (OSError, ValueError):
            return Loaded()

    def save(self, files: Mapping[Path, ServedFile]) -> None:
        """Writes the copies that are out of date, and deletes all others. It may raise OSError."""
        wanted = {_stem(path): file for path, file in files.items() if file.rules or file.workflows}
        for stem in self._copies.keys() - wanted.keys():
            self._copies[stem].unlink(missing_ok=True)
            del self._copies[stem]
        for stem, file in wanted.items():
            name, earlier = f"{stem}.{digest(repr(file.signature).encode())}", self._copies.get(stem)
            if earlier is None or earlier.name != name:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                (written := self._folder / "new").write_bytes(_content(file))
                if earlier:  # First, so that a crash leaves no two copies of one file.
                    earlier.unlink(missing_ok=True)
                self._copies[stem] = written.replace(self._folder / name)


def _stem(path: Path) -> str:
    return digest(os.fsencode(path))


def _content(file: ServedFile) -> bytes:
    # One rule at a time, since the process would keep the memory that a copy of all of them took.
    rules = b",".join(dump(_encode(each.document)) for each in file.rules.values())
    workflows = {name: _encode(each.document) for name, each in file.workflows.items()}
    return b'{"rules":[%b],"workflows":%b}' % (rules, dump(workflows))


def _encode(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _encode(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_encode(item) for item in value]
    return {_SPELT: value.spelling} if isinstance(value, SpeltInt | SpeltFloat) else value


def _decode(value: Json) -> Json:
    if isinstance(value, dict):
        return (
            scalar(value[_SPELT]) if _SPELT in value else {key: _decode(item) for key, item in value.items()}
        )
    return [_decode(item) for item in value] if isinstance(value, list) else value
