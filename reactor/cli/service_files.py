"""The file that makes systemd or launchd keep the daemon running for its user."""

import os
import plistlib
from dataclasses import dataclass
from pathlib import Path

from reactor.home import Home

_LABEL = "dev.reactor.daemon"
_UNIT = """\
[Unit]
Description=Reactor

[Service]
ExecStart={command}
Environment={environment}
Restart=on-failure
RestartSec=5
# Only the daemon gets SIGTERM, so that it can let running work finish.
KillMode=mixed

[Install]
WantedBy=default.target
"""


@dataclass(frozen=True, slots=True)
class ServiceFile:
    """The file of a service, and where it belongs."""

    path: Path
    text: str
    start: tuple[str, ...]
    """The commands that start it now and at each login."""


def systemd_unit(command: list[str], home: Home) -> ServiceFile:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    text = _UNIT.format(
        command=" ".join(_quoted(word).replace("$", "$$") for word in command),
        environment=" ".join(_quoted(f"{name}={value}") for name, value in _environment(home).items()),
    )
    start = (
        "systemctl --user daemon-reload",
        "systemctl --user enable --now reactor",
        "loginctl enable-linger",
    )
    return ServiceFile(config / "systemd/user/reactor.service", text, start)


def launchd_agent(command: list[str], home: Home) -> ServiceFile:
    place, log = f"Library/LaunchAgents/{_LABEL}.plist", str(home.path / "daemon.log")
    keys = {
        "Label": _LABEL,
        "ProgramArguments": command,
        "EnvironmentVariables": _environment(home),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    start = (f"launchctl bootstrap gui/{os.getuid()} ~/{place}",)
    return ServiceFile(Path.home() / place, plistlib.dumps(keys).decode(), start)


def _environment(home: Home) -> dict[str, str]:
    """No keys: the file is readable by others, and the daemon reads `.env` in its home."""
    return {"REACTOR_HOME": str(home.path), "PATH": os.environ.get("PATH", os.defpath)}


def _quoted(text: str) -> str:
    escapes: dict[str, str | int | None] = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "%": "%%"}
    return f'"{text.translate(str.maketrans(escapes))}"'
