"""The main loop of a file source: start watching, learn what is there, then look at each touched file."""

import heapq
import math
import os
import time
from collections import OrderedDict
from collections.abc import Collection, Iterable, Mapping

from reactor_core.event import Json
from sources.base import Feed
from sources.file_watch.tracker import FileTracker, ScanResult
from sources.file_watch.tree import FileTree
from sources.lines import BATCH_SIZE
from sources.watcher import Watch

_MAX_BATCH_BYTES = 4 * 1024 * 1024
_MAX_BATCH_TIME = 0.02
_MAX_SORTED_ON_LOOP = 1000
_HEALTH_INTERVAL = 5.0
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
        self._health_due = math.inf
        self._is_failing = False

    async def run(self, found: set[str], *, existing: bool) -> None:
        """`found` is the result of a first scan of the tree."""
        await self._sweep(found)
        found.clear()  # The callers would keep it for as long as the source runs.
        if "started" not in self._feed.state:
            await self._learn(existing)
        self._feed.ready()
        swept = time.monotonic()
        while True:
            now = time.monotonic()
            sweep_at = swept + max(self._feed.watcher.sweep_interval, self._sweep_pause)
            if now >= sweep_at and not self._backlog:
                await self._sweep(await self._in_thread(self._tree.scan))
                swept = time.monotonic()
            self._update_health(now)
            wake_at = min(sweep_at, self._health_due, self._waiting[0][0] if self._waiting else math.inf)
            if touched := await self._watch.touched(0 if self._urgent or self._backlog else wake_at - now):
                await self._take_notice(touched)
            self._release_due()
            if self._urgent:
                await self._look(self._urgent)
            if self._backlog:
                await self._look(self._backlog)

    async def _take_notice(self, touched: Collection[str]) -> None:
        known, was_away = self._tracker.known(), self._tree.problem
        removed = {name for name in self._tree.names_at(self._watch.removed) if name in known}
        self._tracker.absences.note_removed(removed)
        self._tracker.absences.note_added(self._tree.names_at(self._watch.added))
        found = await self._in_thread(lambda: self._tree.scan(touched))
        self._urgent.extend(sorted(removed | await self._watch_found(found, touched)))
        if was_away and not self._tree.problem:  # It may have come back without some files.
            self._backlog.extend(known)

    def _update_health(self, now: float) -> None:
        """What stays out of reach is one failed read, and then keeps the source failing."""
        if (problem := self._tracker.absences.problem) is None:
            if self._is_failing:
                self._feed.note_health(None)
            self._health_due, self._is_failing = math.inf, False
        elif self._health_due == math.inf:
            self._health_due = now + self._tracker.absences.grace
        elif now >= self._health_due:
            if self._is_failing:
                self._feed.note_health(problem)
            else:
                self._feed.emit(self._tracker.failure("", problem))
            self._health_due, self._is_failing = now + _HEALTH_INTERVAL, True

    async def _learn(self, existing: bool) -> None:
        names = self._backlog
        if existing:  # Nothing is a baseline, but for a file's absence.
            names = _Queue([] if await self._in_thread(lambda: os.path.lexists(self._tree.root)) else [""])
        while names:
            await self._look(names, baseline=True, waits=False)
            if names:
                await self._feed.stored()
        self._feed.remember("started", True)
        await self._feed.stored()

    async def _sweep(self, found: set[str]) -> None:
        names = await self._watch_found(found, None)
        if len(names) + len(self._tracker.known()) > _MAX_SORTED_ON_LOOP:
            self._backlog = await self._in_thread(lambda: self._all_names(names))
        else:
            self._backlog = self._all_names(names)
        self._sweep_pause = (len(self._backlog) + 4 * len(self._tree.places)) * _SWEEP_PAUSE_PER_FILE

    def _all_names(self, found: set[str]) -> "_Queue":
        return _Queue(sorted(found.union(self._tracker.known())))

    async def _watch_found(self, names: set[str], touched: Collection[str] | None) -> set[str]:
        """What appears between reading a folder and watching it is found by reading it again."""
        while await self._watch.cover(self._tree.places):
            names |= await self._in_thread(lambda: self._tree.scan(touched))
        if self._tracker.absences.is_outdated():
            self._save(await self._in_thread(self._tracker.absences.survey))
        return names

    def _release_due(self) -> None:
        now = time.monotonic()
        while self._waiting and self._waiting[0][0] <= now:
            due, name = heapq.heappop(self._waiting)
            if self._due.get(name) == due:
                del self._due[name]
                self._urgent.extend([name])

    async def _look(self, names: "_Queue", *, baseline: bool = False, waits: bool = True) -> None:
        result = await self._in_thread(lambda: self._look_at_batch(names, baseline))
        for reading in result.readings:
            self._feed.emit(reading)
        for loss in result.losses:
            self._feed.lost(loss)
        self._save(result.state)
        if result.readings and waits:
            await self._feed.stored()

    def _save(self, changes: Mapping[str, Json]) -> None:
        for key, value in changes.items():
            if value is None:
                self._feed.forget(key)
            else:
                self._feed.remember(key, value)

    def _look_at_batch(self, names: "_Queue", baseline: bool) -> ScanResult:
        result = ScanResult()
        stop_at = time.monotonic() + _MAX_BATCH_TIME
        while names and len(result.readings) < BATCH_SIZE and result.size < _MAX_BATCH_BYTES:
            # A folder's own trouble is not that of a file.
            if (name := names.pop()) or not self._tracker.absences.had_folder or "" in self._tracker.known():
                self._tracker.look(name, result, baseline=baseline)
            if time.monotonic() > stop_at:
                break
        now = time.monotonic()
        for name, delay in result.again.items():
            if now + delay < self._due.get(name, math.inf):
                self._due[name] = now + delay
                heapq.heappush(self._waiting, (now + delay, name))
        return result


class _Queue:
    """Names in order of arrival, each at most once."""

    __slots__ = ("_names",)

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names: OrderedDict[str, None] = OrderedDict.fromkeys(names)

    def __len__(self) -> int:
        return len(self._names)

    def extend(self, names: Iterable[str]) -> None:
        self._names.update(dict.fromkeys(names))

    def pop(self) -> str:
        name = self._names.popitem(last=False)[0]
        if not self._names:
            self._names.clear()  # It gives back its memory.
        return name
