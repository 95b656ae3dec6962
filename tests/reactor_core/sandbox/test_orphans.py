"""A daemon is killed with SIGKILL while its commands run."""

import asyncio
import shutil
import subprocess
import sys
import time

import psutil
import pytest

from reactor_core.processes.pid_file import PidEntry
from reactor_core.processes.trees import end_orphans
from tests.support.children import sleepers_in, working_in
from tests.support.daemon import ROOT
from tests.support.waiting import until

pytestmark = pytest.mark.skipif(not shutil.which("setsid"), reason="setsid is not installed")

DAEMON = """
import asyncio, sys
from pathlib import Path
from reactor_core.limits import Limits
from reactor_core.processes import Processes
from reactor_core.sandbox import Sandbox

async def main(home, workspace, confined, *scripts):
    processes = Processes(Path(home), Limits())
    await processes.reap_orphans()
    sandbox = Sandbox(Path(workspace), Path(home, "homes", "rule")) if confined else None
    for script in scripts:
        await processes.run(["sh", "-c", script], cwd=Path(workspace), timeout=600, sandbox=sandbox)

asyncio.run(main(*sys.argv[1:]))
"""
DETACHED_SLEEPS = "(setsid sleep 600 &); (env -i sleep 600 &); env -i setsid sleep 600 & sleep 600"


@pytest.fixture
def start(home, workspace):
    daemons = []

    def start(*scripts, confined=""):
        daemons.append(
            subprocess.Popen([sys.executable, "-c", DAEMON, home, workspace, confined, *scripts], cwd=ROOT)
        )
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.kill()
        daemon.wait()


def kill_with_its_watchdog(daemon):
    (watchdog,) = (
        child for child in psutil.Process(daemon.pid).children() if "reactor-guard" in child.cmdline()
    )
    watchdog.kill()
    daemon.kill()
    daemon.wait()


async def test_children_die_with_the_daemon(start, workspace, home):
    daemon = start(DETACHED_SLEEPS)
    await until(lambda: len(sleepers_in(workspace)) == 4)
    daemon.kill()
    await until(lambda: not working_in(workspace) and not list((home / "children").iterdir()))


async def test_sandboxed_children_die_with_the_daemon_even_without_its_watchdog(jail, start, workspace):
    daemon = start(f"(env -i setsid sleep 600 &); {DETACHED_SLEEPS}", confined="yes")
    await until(lambda: len(sleepers_in(workspace)) == 5)
    kill_with_its_watchdog(daemon)
    await until(lambda: not working_in(workspace))


async def test_the_next_daemon_ends_unfinished_commands_only(start, workspace, processes):
    daemon = start("sleep 601 &", DETACHED_SLEEPS)
    await until(lambda: len(sleepers_in(workspace)) == 5)
    await processes.reap_orphans()
    assert len(sleepers_in(workspace)) == 5, "a living daemon keeps its children"
    kill_with_its_watchdog(daemon)
    await processes.reap_orphans()
    assert [process.cmdline() for process in working_in(workspace)] == [["sleep", "601"]]


async def test_a_reactor_started_by_a_command_is_spared(start, workspace, processes):
    (workspace / "reactor").write_text("sleep 601 & wait\n")
    daemon = start("setsid sh ./reactor serve & sleep 600")
    await until(lambda: len(sleepers_in(workspace)) == 2)
    kill_with_its_watchdog(daemon)
    await processes.reap_orphans()
    left = sorted(process.cmdline() for process in working_in(workspace))
    assert left == [["sh", "./reactor", "serve"], ["sleep", "601"]]


async def test_a_daemon_started_by_its_predecessor_does_not_reap_itself(start, workspace, home):
    (workspace / "daemon.py").write_text(DAEMON)
    successor = f"PYTHONPATH='{ROOT}' '{sys.executable}' daemon.py '{home}' . '' ': > survived'"
    daemon = start(f": > waiting; until [ -e go ]; do sleep 0.05; done; {successor}")
    await until((workspace / "waiting").exists)
    kill_with_its_watchdog(daemon)
    (workspace / "go").touch()
    await until((workspace / "survived").exists)


async def test_a_stranger_that_got_a_dead_childs_id_is_spared(workspace):
    with subprocess.Popen(["sleep", "600"], cwd=workspace, start_new_session=True) as stranger:
        await asyncio.to_thread(end_orphans, [PidEntry("gone.1", 0, stranger.pid, time.time() - 3600)])
        alive = stranger.poll() is None
        stranger.kill()
    assert alive


async def test_a_damaged_pid_file_does_not_stop_the_start(processes, home):
    (home / "children").mkdir()
    (home / "children" / "torn").write_bytes(bytes(30))
    await processes.reap_orphans()
    assert not list((home / "children").iterdir())
