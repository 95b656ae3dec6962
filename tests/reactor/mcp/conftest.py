import shutil
import sys
from contextlib import ExitStack
from itertools import count

import pytest

from tests.support.daemon import Daemon
from tests.support.mcp import RawAgent, over_http

_NUMBERS = count(1)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One daemon for a module's tests, which keep apart by their names and folders."""
    daemon = Daemon(tmp_path_factory.mktemp("shared"))
    home = daemon.folder / "user"
    (home / ".ssh").mkdir(parents=True)
    daemon.start(env={"HOME": str(home), "OWNER_SECRET": "hunter2-of-the-owner", "REACTOR_MAX_JOBS": "1000"})
    yield daemon
    daemon.kill()
    assert "Traceback" not in daemon.log, daemon.log[-6000:]


@pytest.fixture
def name():
    return f"r{next(_NUMBERS)}"


@pytest.fixture
def folder(shared, name):
    (path := shared.work / f"project-{name}").mkdir()
    return path


@pytest.fixture(params=["tools", "api"])
def connect_agent(request, shared):
    """Connects an agent with a folder and a session: once through the tools, and once through the API."""
    with ExitStack() as stack:
        if request.param == "api":
            yield lambda folder, session=None: RawAgent(shared, folder, session)
        else:
            yield lambda folder, session=None: stack.enter_context(over_http(shared, folder, session))


@pytest.fixture
def agent(connect_agent, folder):
    return connect_agent(folder)


@pytest.fixture
def sandbox():
    if sys.platform == "linux" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
