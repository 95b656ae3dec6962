"""The main loop of a file source: start watching, learn what is there, then look at each touched file."""

import heapq
import math
import os
import time
from collections import OrderedDict
from collections.abc import Collection, Iterable

from sources.base import Feed
from sources.file_watch.tracker import FileTracker, ScanResult
from sources.file_watch.tree import FileTree
from sources.lines import BATCH_SIZE
from sources.watcher import Watch

_MAX_BATCH_BYTES = 4 * 1024 * 1024
_MAX_BATCH_TIME = 0.02
_SWEEP_PAUSE_PER_FILE = 0.005
"""Seconds. It keeps the sweeps of a large folder at a fraction of a percent of one core."""


class WatchLoop:
    """Has the tracker look at files in batches, and emits what it finds. Touched files go first."""

    def __init__(self, feed: Feed, watch: Watch, tree: FileTree, tracker: FileTracker) -> None:
        self._feed = feed
        self._watch = watch
        self._in_thread = feed.watcher.in_thread
        self._tree = tree
        self._tracker = tracker
        self._urgent = _Queue()
        self._backlog = _Queue()
        self._waiting: list[tuple[float, str]] = []
        self._due: dict[str, float] = {}
        self._sweep_pause = 0.0

    async def run(self, existing: bool) -> None:
        await self._sweep()
        if "started" not in self._feed.state:
            await self._learn(existing)
        self._feed.ready()
        swept = time.monotonic()
        while True:
            now = time.monotonic()
            sweep_at = swept + max(self._feed.watcher.sweep_interval, self._sweep_pause)
            if now >= sweep_at and not self._backlog:
                await self._sweep()
                swept = time.monotonic()
            wake_at = min(sweep_at, self._waiting[0][0]) if self._waiting else sweep_at
            if touched := await self._watch.touched(0 if self._urgent or self._backlog else wake_at - now):
                self._urgent.extend(sorted(await self._scan(touched)))
            self._release_due()
            if self._urgent:
                await self._look(self._urgent)
            if self._backlog:
                await self._look(self._backlog)

    async def _learn(self, existing: bool) -> None:
        names = self._backlog
        if existing:  # Nothing is a baseline, but for a file's absence.
            names = _Queue([] if await self._in_thread(lambda: os.path.lexists(self._tree.root)) else [""])
        while names:
            await self._look(names, baseline=True)
        self._feed.remember("started", True)
        await self._feed.stored()

    async def _sweep(self) -> None:
        names = await self._scan(None)
        self._backlog = await self._in_thread(lambda: _Queue(sorted(names.union(self._tracker.known()))))
        self._sweep_pause = (len(self._backlog) + 4 * len(self._tree.places)) * _SWEEP_PAUSE_PER_FILE

    async def _scan(self, touched: Collection[str] | None) -> set[str]:
        """What appears between reading a folder and watching it is found by reading it again."""
        names = await self._in_thread(lambda: self._tree.scan(touched))
        while await self._watch.cover(self._tree.places):
            names |= await self._in_thread(lambda: self._tree.scan(touched))
        return names

    def _release_due(self) -> None:
        now = time.monotonic()
        while self._waiting and self._waiting[0][0] <= now:
            due, name = heapq.heappop(self._waiting)
            if self._due.get(name) == due:
                del self._due[name]
                self._urgent.extend([name])

    async def _look(self, names: "_Queue", baseline: bool = False) -> None:
        result = await self._in_thread(lambda: self._look_at_batch(names, baseline))
        for reading in result.readings:
            self._feed.emit(reading)
        for key, value in result.state.items():
            if value is None:
                self._feed.forget(key)
            else:
                self._feed.remember(key, value)
        if result.readings:
            await self._feed.stored()

    def _look_at_batch(self, names: "_Queue", baseline: bool) -> ScanResult:
        result = ScanResult()
        stop_at = time.monotonic() + _MAX_BATCH_TIME
        while names and len(result.readings) < BATCH_SIZE and result.size < _MAX_BATCH_BYTES:
            name = names.pop()
            self._tracker.look(name, result, baseline=baseline)
            now = time.monotonic()
            if name in result.again and now + result.again[name] < self._due.get(name, math.inf):
                self._due[name] = now + result.again[name]
                heapq.heappush(self._waiting, (self._due[name], name))
            if now > stop_at:
                break
        return result


class _Queue:
    """Names in order of arrival, each at most once."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names: OrderedDict[str, None] = OrderedDict.fromkeys(names)

    def __len__(self) -> int:
        return len(self._names)

    def extend(self, names: Iterable[str]) -> None:
        self._names.update(dict.fromkeys(names))

    def pop(self) -> str:
        return self._names.popitem(last=False)[0]
