import gc
import os
import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.daemon import Daemon
from tests.support.isolation import INSIDE, IsolatedTest
from tests.support.launch import fork_servers


@pytest.fixture
def daemon(tmp_path):
    """Not yet started. The test fails if the daemon logs a traceback."""
    running = Daemon(tmp_path)
    yield running
    running.kill()
    if running.process:
        assert "Traceback" not in running.log, running.log[-6000:]


@pytest.fixture
def isolated():
    """The fresh HOME of a test that runs outside agents. The whole test has a network of its own."""
    assert INSIDE
    return Path.home()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for index, test in enumerate(items):
        if "isolated" in test.fixturenames and not INSIDE:
            items[index] = IsolatedTest.from_parent(test.parent, name=test.name, test=test)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that lacks a program or an extra")


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # On macOS, system libraries may crash in a fork. For one isolated test, the servers would not pay.
    if sys.platform == "linux" and not hasattr(config, "workerinput") and not INSIDE:
        stack = ExitStack()
        stack.enter_context(fork_servers(many_tests=bool(config.getoption("numprocesses"))))
        config.add_cleanup(stack.close)


def pytest_runtest_setup(item):
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    for name in (name for mark in item.iter_markers("programs") for name in mark.args):
        if not shutil.which(name, path=path):
            pytest.skip(f"needs the program `{name}`, which .ci/run installs")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported and collected stays to the end, so searching it for garbage only costs time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _unskipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _unskipped((yield), collector.config)


def _unskipped(report, config):
    if report.skipped and config.getoption("--no-skips") and "shared data" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"may not be skipped: {report.longrepr}"
    return report
