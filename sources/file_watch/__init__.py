"""The `file-watch` source."""

import os
import re
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, model_validator

from reactor_core.errors import InvalidInput
from reactor_core.event import Json, Reading
from reactor_core.fields import PositiveDuration, Text, some_of
from sources.base import Feed, Source, SourceAccess
from sources.encoding import Encoding
from sources.file_watch.access import FileAccess, printable
from sources.file_watch.contents import ContentTracker
from sources.file_watch.formats import FileFormat
from sources.file_watch.pattern import checked_path, is_glob, split_glob
from sources.file_watch.tails import TailTracker
from sources.file_watch.tracker import FileChange, FileTracker
from sources.file_watch.tree import FileTree
from sources.file_watch.watch_loop import WatchLoop
from sources.text_format import Format, Separator, check_format, sample_rows

_CHANGES = (FileChange.CREATED.value, FileChange.MODIFIED.value)
_SETTLE = 0.11
_ONE_EXTENSION = re.compile(r"\.\w+$")


class FileWatch(Source):
    """Fires when the content of a file changes, or with `tail` on each new line."""

    kind: Literal["file-watch"] = "file-watch"
    path: Annotated[Text, AfterValidator(checked_path)]
    changes: Annotated[tuple[str, ...], some_of("change", [each.value for each in FileChange])] = _CHANGES
    existing: bool = False
    tail: bool = False
    settle: PositiveDuration = _SETTLE
    encoding: Encoding = None
    format: Format = None
    separator: Separator = None

    managed = False
    prepares = True
    may_write = False
    entity_is_file = True
    usual_meta: ClassVar = {"ok": True, "size": 0, "change": "modified", "error": None}

    @model_validator(mode="after")
    def _tail_stands_alone(self) -> Self:
        check_format(self.format, self.separator, tail=self.tail)
        if self.tail and (self.changes, self.settle) != (_CHANGES, _SETTLE):
            raise InvalidInput(
                '"tail" gives every new line as it comes, so it takes no "changes" or "settle"'
            )
        return self

    async def run(self, feed: Feed) -> None:
        tree, tracker, found = await feed.watcher.in_thread(partial(self._first_scan, feed, dict(feed.state)))
        with closing(tracker), feed.watcher.watch() as watch:
            await WatchLoop(feed, watch, tree, tracker).run(found, existing=self.existing)

    async def probe(self, feed: Feed) -> Reading:
        """Of several files, the one that was written last."""

        def read() -> Reading:
            tree, tracker, found = self._first_scan(feed, {})
            files = {name: tree.root / name for name in found}
            written = {name: path.stat().st_mtime for name, path in files.items() if path.exists()}
            if not written:
                raise InvalidInput(f"there is no file at {self.path} yet")
            return tracker.sample(max(written, key=written.__getitem__))

        return await feed.watcher.in_thread(read)

    def is_typical(self, reading: Reading) -> bool:
        if self.tail:
            return False
        if is_glob(self.path):
            return _ONE_EXTENSION.search(self.path) is not None
        return Path(self.path).name == reading.meta.get("name")  # Otherwise the path is a folder.

    def describe(self) -> str:
        subject = f"a file matching {self.path}" if is_glob(self.path) else self.path
        return f"a line is added to {subject}" if self.tail else f"{subject} is {' or '.join(self.changes)}"

    def watched(self) -> Json:
        pattern = dropwhile(
            lambda part: not is_glob(part), Path(self.path).parts if is_glob(self.path) else ()
        )
        return [self.kind, self.format or self.tail, *pattern]

    def watched_path(self, base: Path, workspace: Path | None) -> Path:
        return split_glob(base, self.path)[0]

    def keeps_state_when_disabled(self, state: Mapping[str, Json]) -> bool:
        return self.existing

    def sole_entity(self, base: Path) -> str:
        root, _ = split_glob(base, self.path)
        return "" if is_glob(self.path) or os.path.isdir(root) else printable(str(root))  # noqa: PTH112

    def can_self_trigger(self, *, with_agent: bool) -> bool:
        # A busy log changes during most runs, through no fault of their commands.
        return with_agent or not self.tail

    def sample_payload(self, given: Json) -> Json:
        return sample_rows(given, self.separator) if self.format else given

    def required_access(self, base: Path) -> SourceAccess:
        return SourceAccess(path=split_glob(base, self.path)[0])

    def _first_scan(self, feed: Feed, state: Mapping[str, Json]) -> tuple[FileTree, FileTracker, set[str]]:
        root, pattern = split_glob(feed.base, self.path)
        access = FileAccess(root, feed.services.home, feed.sandbox)
        tree = FileTree(root, pattern, access)
        if self.tail:
            return tree, TailTracker(tree, access, feed.services, state, self.encoding), tree.scan()
        file_format = FileFormat(self.encoding, self.format == "csv", self.separator)
        tracker = ContentTracker(tree, access, feed.services, state, self.changes, self.settle, file_format)
        return tree, tracker, tree.scan()
