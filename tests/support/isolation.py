"""Runs a command where the outside agents can reach no other host and leave nothing behind.

It gets namespaces of its own with only loopback up, a fresh HOME and an environment made from nothing.
The agents are on the PATH only there. To try something by hand:

    python -m tests.support.isolation COMMAND...
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
_VARIABLE = "TEST_ISOLATED"
INSIDE = _VARIABLE in os.environ
_CACHE = os.environ.get(_VARIABLE) or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
NODE_MODULES = Path(_CACHE, "reactor-ci/agents/node_modules")
_NODE = Path(_CACHE, "reactor-ci/node/bin")
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_UNSHARE = ["unshare", "-n", "-p", "-f", "--mount-proc", "--kill-child"]
# The shell stays as process 1, to collect the processes that lose their parent.
_INIT = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]


def run_isolated(command, **options):
    """As `subprocess.run`."""
    unshare = [*_UNSHARE, *(["--map-root-user"] if os.geteuid() else [])]
    folders = (Path(sys.executable).parent, _NODE, NODE_MODULES / ".bin", _SYSTEM_PATH)
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": os.pathsep.join(map(str, folders)), "LANG": "C.UTF-8"}
        return subprocess.run([*unshare, *_INIT, *command], env=env | {_VARIABLE: str(_CACHE)}, **options)


@cache
def _why_unavailable():
    if not (_NODE / "node").exists() or not (NODE_MODULES / ".bin").exists():
        return "needs Node.js 24 and the outside agents, which .ci/run installs"
    if not shutil.which("unshare", path=_SYSTEM_PATH):
        return "needs the program `unshare`, which only Linux has"
    probe = run_isolated(["true"], capture_output=True, text=True)
    return f"cannot make a network namespace: {probe.stderr.strip()}" if probe.returncode else None


class IsolatedTest(pytest.Item):
    """Stands for a test that uses the fixture `isolated`, and runs it whole in a pytest of its own."""

    def __init__(self, *, test, **options):
        super().__init__(**options)
        self.own_markers += [*test.own_markers, pytest.mark.programs.mark]
        self.reportinfo = test.reportinfo

    def runtest(self):
        if reason := _why_unavailable():
            pytest.skip(reason)
        with tempfile.TemporaryDirectory() as folder:
            options = ["-q", "-n0", "-m", "", "--no-skips", "-p", "no:cacheprovider", "--basetemp", folder]
            command = [sys.executable, "-m", "pytest", *options, self.nodeid]
            ended = run_isolated(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if ended.returncode:
            pytest.fail(ended.stdout + ended.stderr, pytrace=False)


if __name__ == "__main__":
    sys.exit(_why_unavailable() or run_isolated(sys.argv[1:]).returncode)
