import asyncio
from contextlib import suppress

import pytest

from reactor_core.limits import Limits
from reactor_core.services import Services
from sources.file_watch.absences import Absences
from sources.watcher import Watcher
from tests.support.feed import RecordingFeed


@pytest.fixture
async def services(tmp_path):
    (tmp_path / "home").mkdir()
    services = Services(tmp_path / "home", Limits(body_size=4 * 1024 * 1024))
    yield services
    await services.close()


@pytest.fixture
async def watcher(monkeypatch):
    """Without sweeps, which would hide a lost notice, and with little patience for a missing file."""
    monkeypatch.setattr(Watcher, "sweep_interval", 3600)
    monkeypatch.setattr(Absences, "grace", 0.1)
    watcher = Watcher()
    task = asyncio.create_task(watcher.run())
    yield watcher
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def feed(services, watcher, folder):
    return RecordingFeed(services, watcher, folder)
