"""A `Feed` that keeps what a source emits, for testing sources without the daemon."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, suppress
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from reactor_core.parsing import json_text
from sources.base import AnySource
from tests.support.waiting import until

_SOURCE = TypeAdapter(AnySource)


def source(kind, **keys):
    return _SOURCE.validate_python({"kind": kind, **keys})


class RecordingFeed:
    """Its state outlasts a run, as the daemon's outlasts a restart."""

    def __init__(self, services=None, watcher=None, folder=None):
        self.services = services
        self.watcher = watcher
        self.base = self.workspace = folder
        self.sandbox = None
        self.timezone = ZoneInfo("UTC")
        self.state = {}
        self.readings = []
        self.baselines = []
        self.misses = []
        self.losses = []
        self.health = []
        self.is_ready = False
        self.disk_is_free = asyncio.Event()
        self.disk_is_free.set()
        self.waits_for_disk = 0
        self._task = None

    @property
    def payloads(self):
        return [reading.payload for reading in self.readings]

    def remember(self, key, value):
        self.state[key.encode().decode()] = json.loads(json_text.dump(value))

    def forget(self, key):
        self.state.pop(key, None)

    def emit(self, reading):
        json.dumps(
            [reading.payload, reading.meta, reading.entity], ensure_ascii=False, allow_nan=False
        ).encode()
        (self.baselines if reading.baseline else self.readings).append(reading)

    def missed(self, count, latest):
        self.misses.append((count, latest))

    def lost(self, text):
        self.losses.append(text)

    def note_health(self, error):
        self.health.append(error)

    def ready(self):
        self.is_ready = True

    async def stored(self):
        self.waits_for_disk += 1
        await self.disk_is_free.wait()

    async def sleep_until(self, moment):
        while (left := moment - time.time()) > 0:
            await asyncio.sleep(left)
        return time.time()

    async def wait_for(self, count):
        await self.until(lambda: len(self.readings) >= count)
        return self.readings[:count]

    async def until(self, check):
        await until(lambda: check() or self._task.done())
        if self._task.done():
            self._task.result()

    @asynccontextmanager
    async def running(self, config):
        self.is_ready = not config.prepares
        self._task = asyncio.create_task(config.run(self))
        try:
            await self.until(lambda: self.is_ready)
            yield self
        finally:
            self._task.cancel()
            with suppress(asyncio.CancelledError):
                await self._task
