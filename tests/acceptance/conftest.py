import pytest

from tests.support.daemon import Daemon
from tests.support.model import ScriptedModel


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def shared(tmp_path_factory, model):
    """One daemon for a module's tests.

    Each test has files, names and work of its own, so that no rule looks like another test's, renamed.
    """
    daemon = Daemon(tmp_path_factory.mktemp("shared"))
    yield daemon.start(env=model.env)
    daemon.kill()
    assert "Traceback" not in daemon.log, daemon.log[-6000:]
