"""Installs the peers from their registries into the cache folder, once."""

import json
import sys
from pathlib import Path

from benchmarks.children import Command, output_of, program

_NODE_RED = "node-red@4.1"
_PYTHON_PEERS = {"ansible-rulebook": "1.3", "huey": "3.6", "APScheduler": "3.11"}
_INSTALL_TIME = 900


def node_red_package(cache: Path) -> Path:
    return cache / "node-red" / "node_modules" / "node-red"


def python_program(cache: Path, name: str = "python") -> Path:
    return cache / "python-peers" / "bin" / name


async def install_peers(cache: Path) -> dict[str, str]:
    """Gives their versions."""
    webhook = program("webhook", "apt install webhook")
    npm, node = (program(name, "apt install nodejs npm") for name in ("npm", "node"))
    java = program("java", "apt install openjdk-17-jre-headless")
    program("wrk", "apt install wrk")
    python = python_program(cache)
    pins = [f"{name}=={version}.*" for name, version in _PYTHON_PEERS.items()]
    await _once(
        cache / "node-red",
        [npm, "install", "--prefix", cache / "node-red", "--no-audit", "--no-fund", _NODE_RED],
    )
    await _once(
        cache / "python-peers",
        [sys.executable, "-m", "venv", cache / "python-peers"],
        [python, "-m", "pip", "install", *pins, "ansible-core", "SQLAlchemy"],
    )
    ask_versions = "import importlib.metadata as m, sys; print(*map(m.version, sys.argv[1:]))"
    python_versions = (await output_of([python, "-c", ask_versions, *_PYTHON_PEERS])).split()
    return {
        "Node-RED": json.loads((node_red_package(cache) / "package.json").read_text())["version"],
        "Node.js": (await output_of([node, "--version"])).strip().removeprefix("v"),
        "Go webhook": (await output_of([webhook, "-version"])).split()[-1],
        **dict(zip(_PYTHON_PEERS, python_versions, strict=True)),
        "Java": (await output_of([java, "--version"])).split()[1],
    }


async def _once(folder: Path, *commands: Command) -> None:
    receipt, wanted = folder / "installed.txt", " ".join(map(str, commands[-1]))
    if receipt.exists() and receipt.read_text() == wanted:
        return
    print(f"installing into {folder} ...", file=sys.stderr)
    folder.mkdir(exist_ok=True)
    for command in commands:
        await output_of(command, folder, most=_INSTALL_TIME)
    receipt.write_text(wanted)
