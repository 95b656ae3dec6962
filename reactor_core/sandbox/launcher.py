"""Picks the sandbox that works here, and turns a command into a confined one. Every call may block."""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from reactor_core.children.inherited import basic_variables, login_variables
from reactor_core.errors import Repairable, did_you_mean
from reactor_core.sandbox.backend import Backend
from reactor_core.sandbox.bubblewrap import Bubblewrap
from reactor_core.sandbox.host import manager_variables
from reactor_core.sandbox.nono import Landlock, Seatbelt
from reactor_core.sandbox.policy import Sandbox

_TRIAL_TIME = 30
_TEMPORARY_LIFE = 86400
_GIT_IDENTITY = "[user]\n\tname = Reactor\n\temail = reactor@localhost\n"
# The loader obeys these before the sandbox is up, and they may point into the workspace.
_LOADER_VARIABLES = ("LD_", "DYLD_", "GCONV_PATH")


class Launcher:
    def __init__(self) -> None:
        self._found: Backend | None = None
        self._choosing = threading.Lock()

    def kind(self) -> str | None:
        try:
            return self._backend().name
        except Repairable:
            return None

    def problem(self, sandbox: Sandbox) -> str | None:
        try:
            self._backend().prefix(sandbox, sandbox.layout(), sandbox.workspace)
        except (Repairable, OSError) as error:
            return str(error)
        return None

    def ends_leftovers(self, sandbox: Sandbox) -> bool:
        return self._found is not None and self._found.ends_leftovers(sandbox)

    def wrap(
        self, sandbox: Sandbox, argv: Sequence[str], cwd: Path, env: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """The command line and the whole environment to start."""
        backend = self._backend()
        _furnish(sandbox)
        variables = {**_variables(sandbox), **env}
        _require_program(argv[0], cwd, variables["PATH"])
        late = [f"{name}={variables.pop(name)}" for name in env if name.startswith(_LOADER_VARIABLES)]
        prefix = backend.prefix(sandbox, sandbox.layout(), cwd)
        return [*prefix, *(["/usr/bin/env", *late] if late else []), *argv], variables

    def _backend(self) -> Backend:
        """Only success is remembered, so that installing bubblewrap needs no restart."""
        with self._choosing:
            if self._found is None:
                self._found = _choose()
            return self._found


def _choose() -> Backend:
    candidates = [Seatbelt()] if sys.platform == "darwin" else [Bubblewrap(), Landlock()]
    backends = {backend.name: backend for backend in candidates}
    if forced := os.environ.get("REACTOR_SANDBOX", "").strip().lower():
        if forced not in backends:
            raise Repairable(f'REACTOR_SANDBOX: unknown sandbox "{forced}"{did_you_mean(forced, backends)}')
        backends = {forced: backends[forced]}
    reasons = []
    for backend in backends.values():
        try:
            _try_out(backend)
        except (Repairable, OSError, subprocess.TimeoutExpired) as error:
            reasons.append(f"{backend.name}: {error}")
        else:
            return backend
    raise Repairable(
        f"no sandbox works here ({'; '.join(reasons)}); install bubblewrap, "
        "or set `agent.sandbox: off` to run without one"
    )


def _try_out(backend: Backend) -> None:
    """Being installed proves little: containers and AppArmor often forbid what a sandbox needs."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sandbox = Sandbox(workspace=folder, home=folder / "home")
        command = [*backend.prefix(sandbox, sandbox.layout(), folder), "/bin/sh", "-c", ":"]
        trial = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, cwd=folder, env={}, timeout=_TRIAL_TIME
        )
    if trial.returncode:
        complaint = trial.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Repairable(complaint or f"exit code {trial.returncode}")


def _furnish(sandbox: Sandbox) -> None:
    for folder in (sandbox.home, sandbox.temporary):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Git refuses to commit without a name. "x" follows no symlink that a command left here.
    with suppress(FileExistsError), (sandbox.home / ".gitconfig").open("x") as file:
        file.write(_GIT_IDENTITY)
    for path in sandbox.temporary.iterdir():
        with suppress(OSError):
            if path.lstat().st_mtime < time.time() - _TEMPORARY_LIFE:
                shutil.rmtree(path, ignore_errors=True)
                path.unlink(missing_ok=True)


def _variables(sandbox: Sandbox) -> dict[str, str]:
    temporary = {"TMPDIR": str(sandbox.temporary.resolve())}
    if sandbox.loose:
        return login_variables() | temporary
    return basic_variables() | manager_variables() | temporary | {"HOME": str(sandbox.home.resolve())}


def _require_program(program: str, cwd: Path, search_path: str) -> None:
    """Once wrapped, a missing program would look like one that failed."""
    folders = [""] if "/" in program else search_path.split(os.pathsep)
    if not any(os.access(cwd / folder / program, os.F_OK) for folder in folders):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)
