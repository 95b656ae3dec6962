from secrets import token_hex

import pytest

from tests.support.temporal import TemporalServer, WorkerProcess


def pytest_itemcollected(item):
    if {"shared_server", "own_server"} & set(item.fixturenames):
        item.add_marker(pytest.mark.programs("temporal"))


def _server(folder):
    pytest.importorskip("temporalio", reason="needs the temporal extra")
    server = TemporalServer(folder)
    yield server
    server.kill()


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    for server in _server(tmp_path_factory.mktemp("temporal")):
        yield server.start()


@pytest.fixture
def own_server(tmp_path):
    """Not yet started."""
    yield from _server(tmp_path / "temporal")


@pytest.fixture
def queue():
    return token_hex(4)


@pytest.fixture
def start_worker(tmp_path, queue):
    """Starts a worker on the test's queue."""
    workers = []

    def start(server, *options, env=None):
        workers.append(worker := WorkerProcess(tmp_path / f"worker-{len(workers)}"))
        return worker.start("--queue", queue, *options, env=server.env | (env or {}))

    yield start
    for worker in workers:
        worker.kill()
        assert "Traceback" not in worker.log, worker.log[-6000:]
