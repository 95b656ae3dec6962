"""A file that is still being written when a run moves it is never filed in part."""

import sys

import pytest

from tests.support.model import ScriptedModel, say

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

MOVE = "mv {{ meta.path }} {{ run.id }}.filed"
CONVERT = "tr a-z A-Z < {{ meta.path }} > {{ run.id }}.filed && rm {{ meta.path }}"


@pytest.fixture
def model():
    with ScriptedModel(lambda request: say("An invoice.")) as scripted:
        yield scripted


def fail_on_open_file(daemon, model, command):
    """Returns the file, which is still open."""
    (inbox := daemon.work / "inbox").mkdir()
    rule = {
        "name": "sort",
        "source": {"kind": "file-watch", "path": f"{inbox}/*.txt"},
        "workspace": "../work",
        "goal": "Look at it.",
        "agent": {"tools": ["read_file"]},
        "on_success": [{"kind": "shell", "run": command}],
    }
    daemon.start(rule, env=model.env)
    scan = (inbox / "scan.txt").open("wb", buffering=0)
    scan.write(b"page 1")
    assert "may still write" in daemon.wait_runs("sort", 1, "failed")[0]["message"]
    return scan


def filed(daemon):
    return [path.read_text().lower() for path in daemon.work.glob("*.filed")]


@pytest.mark.parametrize("command", [MOVE, CONVERT], ids=["moved", "converted"])
def test_a_retry_does_not_file_the_half_after_a_later_run_has_filed_the_whole(daemon, model, command):
    with fail_on_open_file(daemon, model, command) as scan:
        scan.write(b", page 2")
    daemon.wait_runs("sort", 1, "succeeded")
    retry = daemon.cli("retry", "run-1", "--wait")
    assert filed(daemon) == ["page 1, page 2"]
    assert retry.returncode and "inbox/scan.txt was moved or removed" in daemon.run("run-1")["message"]


def test_a_retry_files_a_file_that_was_only_closed(daemon, model):
    fail_on_open_file(daemon, model, MOVE).close()
    assert daemon.cli("retry", "run-1", "--wait").returncode == 0
    assert filed(daemon) == ["page 1"] and not (daemon.work / "inbox/scan.txt").exists()
