"""The daemon's one file watcher. It says where to look again; what has changed is for the source to find.

Folders are watched, never files: a watch on a file goes silent after a rename or a symlink swap.
"""

import asyncio
import math
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING, NamedTuple

import anyio
import anyio.abc
import anyio.to_thread

from sources.reader_threads import ReaderThreads

if TYPE_CHECKING:
    from watchfiles._rust_notify import RustNotify

# watchfiles cannot add a folder to a running watcher, and holds the GIL for 40 µs a folder while it builds
# a new one. So folders are watched in groups of this size, a thread to each.
_GROUP_SIZE = 1024
_STEP_MS = 25
_OVERLAP_STEPS = 3
_ADDED, _MODIFIED, _DELETED = 1, 2, 3  # watchfiles.Change


class WatchTarget(NamedTuple):
    """A folder to watch, or one entry of it."""

    folder: str
    """Its real path."""
    inode: int
    name: str | None = None
    """The one entry of interest, or None for all."""

    @property
    def path(self) -> str:
        return self.folder if self.name is None else f"{self.folder.rstrip('/')}/{self.name}"


class Watch:
    """The places that one source watches, and the changes there that it has not yet taken."""

    def __init__(self, watcher: "Watcher") -> None:
        self._watcher = watcher
        watcher.watch_count += 1
        self._places: frozenset[WatchTarget] = frozenset()
        self._touched: dict[str, set[int]] = {}
        self.removed: list[str] = []
        """Of the paths that `touched` gave last, those that were deleted or renamed themselves."""
        self.added: list[str] = []
        """Likewise, those that were made. For a path that is in both, the order is not known."""
        self._waiter: asyncio.Future[None] | None = None

    async def cover(self, places: frozenset[WatchTarget]) -> bool:
        """Returns once exactly these are watched: True if any is new, and so needs another look."""
        if places is self._places:
            return False
        added = places - self._places
        self._watcher.change(self, added, self._places - places)
        self._places = places
        await self._watcher.armed(added)
        return bool(added)

    async def touched(self, timeout: float) -> set[str]:
        """The paths at which something has happened since the last call. Waits for one, up to `timeout`."""
        if not self._touched and timeout > 0:
            # A cancel scope would take more memory than all the rest of an idle source.
            loop = asyncio.get_running_loop()
            self._waiter, timer = loop.create_future(), loop.call_later(timeout, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
        paths, self._touched = self._touched, {}
        self.removed = [path for path, changes in paths.items() if _DELETED in changes]
        self.added = [path for path, changes in paths.items() if _ADDED in changes]
        return set(paths)

    def notify(self, path: str, change: int = _MODIFIED) -> None:
        self._touched.setdefault(path, set()).add(change)
        self._wake()

    def close(self) -> None:
        self._watcher.watch_count -= 1
        self._watcher.change(self, (), self._places)

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class _Group:
    """Folders that one listener watches. `replaced` ones are looked at again once it has been rebuilt."""

    def __init__(self) -> None:
        self.folders: dict[str, int] = {}
        self.unarmed: set[str] = set()
        self.arming: set[str] = set()
        self.replaced: set[str] = set()
        self.listener: _Listener | None = None


class _Listener:
    """The stop event of one watchfiles watcher, which asks it once a step."""

    def __init__(self) -> None:
        self.steps_left = math.inf
        self.ended = anyio.Event()

    def is_set(self) -> bool:
        self.steps_left -= 1
        return self.steps_left < 0


class Watcher:
    """Watches the places of all sources with a few threads, and tells each `Watch` of its own."""

    def __init__(self) -> None:
        self._by_folder: defaultdict[str, dict[tuple[Watch, WatchTarget], None]] = defaultdict(dict)
        self._by_path: defaultdict[str, dict[tuple[Watch, WatchTarget], None]] = defaultdict(dict)
        self._groups: list[_Group] = []
        self._group_of: dict[str, _Group] = {}
        self._outdated: dict[_Group, None] = {}
        self._work = asyncio.Event()
        self._rebuilt = asyncio.Event()
        self._listeners: set[_Listener] = set()
        self.watch_count = 0
        self.in_thread = ReaderThreads().run
        """Runs a look at files. Thousands of sources at once must not take all of the daemon's threads."""

    @property
    def sweep_interval(self) -> float:
        """Seconds between looks that no notice asked for, which find what the system never reports."""
        return max(2, self.watch_count * 0.06)

    def watch(self) -> AbstractContextManager[Watch]:
        return closing(Watch(self))

    async def run(self) -> None:
        threads = anyio.CapacityLimiter(math.inf)
        async with anyio.create_task_group() as tasks:
            try:
                while True:
                    await self._work.wait()
                    self._work.clear()
                    for group in list(self._outdated):
                        await self._rebuild(group, tasks, threads)
            finally:
                for listener in self._listeners:
                    listener.steps_left = 0

    def change(self, watch: Watch, added: Iterable[WatchTarget], removed: Iterable[WatchTarget]) -> None:
        for place in added:
            self._by_folder[place.folder][watch, place] = self._by_path[place.path][watch, place] = None
            group = self._group_of.get(place.folder) or self._group_with_room()
            if group.folders.get(place.folder) != place.inode:
                self._group_of[place.folder], group.folders[place.folder] = group, place.inode
                group.unarmed.add(place.folder)
                self._outdate(group)
        for place in removed:
            for index, key in ((self._by_folder, place.folder), (self._by_path, place.path)):
                del index[key][watch, place]
                if not index[key]:
                    del index[key]
            if place.folder not in self._by_folder:
                group = self._group_of.pop(place.folder)
                del group.folders[place.folder]
                self._outdate(group)

    async def armed(self, places: Iterable[WatchTarget]) -> None:
        for place in places:
            group = self._group_of[place.folder]
            while place.folder in group.unarmed or place.folder in group.arming:
                await self._rebuilt.wait()

    def _group_with_room(self) -> _Group:
        for group in reversed(self._groups):
            if len(group.folders) < _GROUP_SIZE:
                return group
        self._groups.append(_Group())
        return self._groups[-1]

    def _outdate(self, group: _Group) -> None:
        self._outdated[group] = None
        self._work.set()

    async def _rebuild(
        self, group: _Group, tasks: anyio.abc.TaskGroup, threads: anyio.CapacityLimiter
    ) -> None:
        """The old listener stops a while after the new one has started, so that no change falls between."""
        del self._outdated[group]
        old, group.listener = group.listener, None
        group.arming, group.unarmed = group.unarmed, set()
        replaced, group.replaced = group.replaced, set()
        folders = list(group.folders)
        if folders and (notify := await anyio.to_thread.run_sync(_open, folders, limiter=threads)):
            group.listener = _Listener()
            self._listeners.add(group.listener)
            tasks.start_soon(self._listen, group, group.listener, notify, threads)
        group.arming = set()
        self._rebuilt.set()
        self._rebuilt = asyncio.Event()
        for folder in replaced:
            for watch, place in self._by_folder.get(folder, ()):
                watch.notify(place.path)
        if old is not None:
            old.steps_left = _OVERLAP_STEPS
            await old.ended.wait()

    async def _listen(
        self, group: _Group, listener: _Listener, notify: "RustNotify", threads: anyio.CapacityLimiter
    ) -> None:
        loop = asyncio.get_running_loop()

        def listen() -> None:
            with notify:
                while isinstance(changes := notify.watch(0, _STEP_MS, 0, listener), set):
                    loop.call_soon_threadsafe(self._dispatch, changes)

        try:
            await anyio.to_thread.run_sync(listen, limiter=threads)
        except RuntimeError:  # watchfiles gives up for good on a file name that is not UTF-8
            group.replaced.update(group.folders)
            self._outdate(group)
        finally:
            self._listeners.discard(listener)
            listener.ended.set()

    def _dispatch(self, changes: set[tuple[int, str]]) -> None:
        for change, path in changes:
            if change != _MODIFIED and (group := self._group_of.get(path)):
                # Its watch is dead, though a folder of the same name and even inode may be there by now.
                group.replaced.add(path)
                self._outdate(group)
            for watch, _ in self._by_path.get(path, ()):
                watch.notify(path, change)
            for watch, place in self._by_path.get(os.path.dirname(path), ()):  # noqa: PTH120
                if place.name is None:
                    watch.notify(path, change)


def _open(folders: list[str]) -> "RustNotify | None":
    from watchfiles._rust_notify import RustNotify

    # This class is private to watchfiles. Its `awatch` would build it on the event loop, and its `watch`
    # shows that it is watching only after a whole step, which would hold up each new folder by 25 ms.
    # It takes only UTF-8 names; other folders are left to the sweep.
    folders = [folder for folder in folders if folder.encode(errors="replace").decode() == folder]
    try:
        return RustNotify(folders, False, False, 0, False, True)
    except (OSError, RuntimeError) as error:
        import structlog

        fix = "files are checked only now and then; raise fs.inotify.max_user_instances"
        structlog.get_logger().warning("watcher.unavailable", error=str(error), fix=fix)
        return None
