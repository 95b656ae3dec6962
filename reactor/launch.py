"""Starts a daemon that outlives whoever asked for it."""

import fcntl
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from reactor.client import DaemonUnreachable
from reactor.home import Home
from reactor_core.child_variables import login_variables

_START_TIMEOUT = 60.0
_MAX_LOG_SIZE = 10_000_000
_LOG_TAIL_SIZE = 600
# The shell ends at once, so a client that kills its tree of processes does not find the daemon in it.
_DETACH = '"$@" >&2 & echo $!'
_SESSION_VARIABLES = (
    *("ANTHROPIC_", "AZURE_OPENAI_", "DEEPSEEK_", "GEMINI_API_", "GEMINI_BASE_", "OPENAI_", "OPENROUTER_"),
    *("AWS_BEARER_TOKEN_BEDROCK", "BEDROCK_BASE_", "GOOGLE_API_KEY", "GOOGLE_GEMINI_"),
    *("CLAUDECODE", "CLAUDE_CODE_", "CODEX_API_KEY"),
)


def own_command() -> list[str]:
    """The command that runs this Reactor. Without -P, Python would import from the current folder first."""
    script = Path(sys.executable).with_name("reactor")
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "reactor"]


def ensure_daemon(home: Home) -> str:
    """The daemon's URL. It is for an agent's client, and starts a daemon if none runs."""
    if url := home.daemon_url():
        return url
    home.create()
    with (home.path / "start.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        started, deadline = None, time.monotonic() + _START_TIMEOUT
        while not (url := home.daemon_url()):
            if time.monotonic() > deadline:
                raise _failure(home, "did not come up in time")
            if not home.is_claimed():  # Otherwise one is starting, or finishing its last runs.
                if started is None:
                    started = _start(home)
                elif not _is_alive(started) and not home.is_claimed():
                    raise _failure(home, "ended as it started")
            time.sleep(0.02)
    return url


def _start(home: Home) -> int:
    log = home.path / "daemon.log"
    if log.exists() and log.stat().st_size > _MAX_LOG_SIZE:
        log.replace(log.with_suffix(".log.1"))
    with log.open("ab") as output:
        shell = subprocess.run(
            ["/bin/sh", "-c", _DETACH, "sh", *own_command(), "serve", *_port_option(home)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
            cwd=home.path,
            env=_daemon_environment(home),
            start_new_session=True,
            check=True,
        )
    return int(shell.stdout)


def _daemon_environment(home: Home) -> dict[str, str]:
    """The daemon outlives the client's session, so that session's model account must not become its own.

    What the home's `.env` sets is left out too, since the process's own variables would hide it.
    """
    from reactor_core.env_file import read_env_file

    of_home = {name for name, value in read_env_file(home.path / ".env").items() if value}
    of_home -= login_variables().keys()
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("REACTOR_") or not (name.startswith(_SESSION_VARIABLES) or name in of_home)
    }
    return kept | {"REACTOR_HOME": str(home.path)}


def _port_option(home: Home) -> list[str]:
    """Clients find the daemon through its home, so any port will do if the default one is taken."""
    from reactor.settings import load_settings

    settings = load_settings(home)
    if "port" not in settings.model_fields_set:
        try:
            socket.create_server((settings.host, settings.port)).close()
        except OSError:
            return ["--port", "0"]
    return []


def _is_alive(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _failure(home: Home, what: str) -> DaemonUnreachable:
    log = home.path / "daemon.log"
    tail = log.read_bytes()[-_LOG_TAIL_SIZE:].decode(errors="replace").strip() if log.exists() else ""
    return DaemonUnreachable(f"the daemon {what}; `reactor serve` shows why. Its log ends: {tail}")
