import pytest

from tests.support.bench import Bench
from tests.support.http_server import HttpServer


@pytest.fixture
async def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    await bench.services.close()


@pytest.fixture
async def sandboxed(bench):
    if await bench.services.processes.sandbox_kind() is None:
        pytest.skip("this machine offers no sandbox: install bubblewrap")
    return bench


@pytest.fixture
def server():
    with HttpServer() as server:
        yield server


@pytest.fixture
def register(monkeypatch):
    """Registers a kind for one test only."""

    def register(registry, name, kind):
        monkeypatch.setattr(registry, "_loaded", dict(registry._loaded))
        registry.register(name, kind)

    return register
