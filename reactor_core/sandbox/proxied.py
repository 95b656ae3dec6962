"""How a command with a list of hosts is started, so that it finds the daemon's proxy."""

import os
import sys
from functools import cache
from pathlib import Path

from reactor_core.network import HostPattern

_FIRST_OPEN_PORT = 1024  # A sandbox has no capability to listen below it.


def listener_prefix(hosts: tuple[str, ...], channel: int) -> list[str]:
    """The arguments to put before the command, inside the sandbox."""
    ports = (str(port) for port in _local_ports(hosts) if port >= _FIRST_OPEN_PORT)
    return [os.path.realpath(sys.executable), "-I", "-S", "-c", _program(), str(channel), *ports, "--"]


def proxy_variables(hosts: tuple[str, ...], variables: dict[str, str]) -> dict[str, str]:
    """The variables without the owner's proxy, which only the daemon can reach."""
    kept = {name: value for name, value in variables.items() if name.lower() not in ("all_proxy", "no_proxy")}
    # Loopback is the sandbox's own, for its test servers, unless only the proxy can lead to a listed port.
    needs_proxy = any(port < _FIRST_OPEN_PORT for port in _local_ports(hosts))
    direct = "" if needs_proxy else "localhost,127.0.0.1,::1"
    return kept | {"no_proxy": direct, "NO_PROXY": direct, "NODE_USE_ENV_PROXY": "1"}


def _local_ports(hosts: tuple[str, ...]) -> list[int]:
    return sorted({port for each in map(HostPattern.parse, hosts) if each.is_loopback for port in each.ports})


@cache
def _program() -> str:
    """It is passed as text, since the sandbox may not show Reactor's own files."""
    return Path(__file__).with_name("listen.py").read_text()
