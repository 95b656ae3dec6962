import pytest

from tests.support.daemon import Daemon


@pytest.fixture
def daemon(tmp_path):
    """Not yet started. The test fails if the daemon logs a traceback."""
    running = Daemon(tmp_path)
    yield running
    running.kill()
    if running.process:
        assert "Traceback" not in running.log, running.log[-6000:]
