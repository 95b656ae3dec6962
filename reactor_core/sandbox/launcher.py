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
from dataclasses import replace
from pathlib import Path

from reactor_core.child_variables import basic_variables, login_variables
from reactor_core.errors import Repairable, did_you_mean
from reactor_core.network.policy import HostPolicy
from reactor_core.sandbox.bubblewrap import Bubblewrap
from reactor_core.sandbox.host import manager_variables
from reactor_core.sandbox.nono import Landlock, Seatbelt
from reactor_core.sandbox.policy import Sandbox, SandboxBackend
from reactor_core.sandbox.proxied import listener_prefix, proxy_variables

_PROBE_TIMEOUT = 30
_MAX_TEMPORARY_FILE_AGE = 86400
_GIT_IDENTITY = "[user]\n\tname = Reactor\n\temail = reactor@localhost\n"
# The loader obeys these before the sandbox is up, and they may point into the workspace.
_LOADER_VARIABLES = ("LD_", "DYLD_", "GCONV_PATH")


class Launcher:
    """Wraps commands in the first sandbox backend that works on this machine."""

    def __init__(self) -> None:
        self._chosen: SandboxBackend | None = None
        self._lock = threading.Lock()

    def kind(self) -> str | None:
        try:
            return self._backend().name
        except Repairable:
            return None

    def can_mount(self) -> bool:
        return self.kind() is not None and self._backend().can_mount

    def problem(self, sandbox: Sandbox) -> str | None:
        try:
            self._backend().prefix(sandbox, sandbox.layout(), sandbox.workspace)
        except (Repairable, OSError) as error:
            return str(error)
        return None

    def ends_leftovers(self, sandbox: Sandbox) -> bool:
        return self._chosen is not None and self._chosen.ends_leftovers(sandbox)

    def wrap(
        self, sandbox: Sandbox, argv: Sequence[str], cwd: Path, env: Mapping[str, str], channel: int = -1
    ) -> tuple[list[str], dict[str, str]]:
        """The command line and the whole environment to start.

        With a list of hosts, the command must inherit `channel`, a socket that leads to its proxy.
        """
        backend = self._backend()
        _prepare_folders(sandbox)
        variables = {**_variables(sandbox), **env}
        _require_program(sandbox, argv[0], cwd, variables["PATH"])
        late = [f"{name}={variables.pop(name)}" for name in env if name.startswith(_LOADER_VARIABLES)]
        if sandbox.pinned and backend.can_mount:
            sandbox = _with_git_scripts_guarded(sandbox)
        prefix = backend.prefix(sandbox, sandbox.layout(), cwd)
        if isinstance(sandbox.network, tuple):
            prefix += listener_prefix(sandbox.network, channel)
            variables = proxy_variables(sandbox.network, variables)
        return [*prefix, *(["/usr/bin/env", *late] if late else []), *argv], variables

    def _backend(self) -> SandboxBackend:
        """Only success is remembered, so that installing bubblewrap needs no restart."""
        with self._lock:
            if self._chosen is None:
                self._chosen = _choose()
            return self._chosen


def _with_git_scripts_guarded(sandbox: Sandbox) -> Sandbox:
    """The fixed commands of an agent's rule work in the owner's folder, whose git must not run their code."""
    scripts = [sandbox.workspace / ".git" / name for name in ("config", "hooks")]
    return replace(sandbox, read_only=(*sandbox.read_only, *filter(os.path.exists, scripts)))


def _choose() -> SandboxBackend:
    candidates = [Seatbelt()] if sys.platform == "darwin" else [Bubblewrap(), Landlock()]
    backends = {backend.name: backend for backend in candidates}
    if forced := os.environ.get("REACTOR_SANDBOX", "").strip().lower():
        if forced not in backends:
            raise Repairable(f'REACTOR_SANDBOX: unknown sandbox "{forced}"{did_you_mean(forced, backends)}')
        backends = {forced: backends[forced]}
    reasons = []
    for backend in backends.values():
        try:
            _probe(backend)
        except (Repairable, OSError, subprocess.TimeoutExpired) as error:
            reasons.append(f"{backend.name}: {error}")
        else:
            return backend
    raise Repairable(
        f"no sandbox works here ({'; '.join(reasons)}); install bubblewrap, "
        "or set `agent.sandbox: off` to run without one"
    )


def _probe(backend: SandboxBackend) -> None:
    """Runs a command to see that the backend works.

    Being installed is not enough: containers and AppArmor often forbid what a sandbox needs.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sandbox = Sandbox(workspace=folder, home=folder / "home")
        command = [*backend.prefix(sandbox, sandbox.layout(), folder), "/bin/sh", "-c", ":"]
        probe = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, cwd=folder, env={}, timeout=_PROBE_TIMEOUT
        )
    if probe.returncode:
        last_line = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Repairable(last_line or f"exit code {probe.returncode}")


def _prepare_folders(sandbox: Sandbox) -> None:
    for folder in (sandbox.home, sandbox.temporary):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Git refuses to commit without a name. "x" follows no symlink that a command left here.
    with suppress(FileExistsError), (sandbox.home / ".gitconfig").open("x") as file:
        file.write(_GIT_IDENTITY)
    for path in sandbox.temporary.iterdir():
        with suppress(OSError):
            if path.lstat().st_mtime < time.time() - _MAX_TEMPORARY_FILE_AGE:
                shutil.rmtree(path, ignore_errors=True)
                path.unlink(missing_ok=True)


def _variables(sandbox: Sandbox) -> dict[str, str]:
    own = {"TMPDIR": str(sandbox.temporary.resolve())}
    if len(sandbox.copied) > 1:  # The copy of a subfolder and that of its `.git` are two mounts.
        own["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
    has_venv = any((path / ".venv/pyvenv.cfg").is_file() for path in sandbox.copied)
    if has_venv and not HostPolicy(sandbox.network).lists("pypi.org", 443):
        # To uv a copied project looks changed, and building it again would need the index.
        own["UV_NO_SYNC"] = "1"
    if sandbox.loose:
        return login_variables() | own
    return basic_variables() | manager_variables() | own | {"HOME": str(sandbox.home.resolve())}


def _require_program(sandbox: Sandbox, program: str, cwd: Path, search_path: str) -> None:
    """Once wrapped, a missing program would look like one that failed."""
    folders = [""] if "/" in program else search_path.split(os.pathsep)
    places = (cwd / folder / program for folder in folders)
    if sandbox.mounts_copies:
        places = (sandbox.on_host(sandbox.resolve(place)) for place in places)
    if not any(os.access(place, os.F_OK) for place in places):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)
