"""ansible-rulebook: its webhook source and `print_event`, without persistence."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.bench import Bench
from benchmarks.children import LOOPBACK, reserved_port, spawn
from benchmarks.peers.install import python_program
from benchmarks.server import Server, Setup


class AnsibleRulebook(Server):
    name = "ansible-rulebook"
    _read = 0
    _printed = 0

    async def finished(self) -> int:
        with self.child.output.open("rb") as output:
            output.seek(self._read)
            lines, newline, _ = output.read().rpartition(b"\n")
        self._read += len(lines + newline)
        self._printed += lines.count(b"[event]")
        return self._printed


@asynccontextmanager
async def serve(bench: Bench, setup: Setup) -> AsyncIterator[Server]:
    folder = bench.folder()
    rules = [
        {
            "name": repo,
            "condition": f'event.payload.repo == "{repo}" and event.payload.action == "opened"',
            "action": {"print_event": {}},
        }
        for repo in setup.repos
    ]
    with reserved_port() as port:
        source = {"eda.builtin.webhook": {"host": LOOPBACK, "port": port}}
        rulebook = [{"name": "events", "hosts": "all", "sources": [source], "rules": rules}]
        (folder / "rulebook.yml").write_text(json.dumps(rulebook))
        script = python_program(bench.cache, "ansible-rulebook")
        env = {**os.environ, "PATH": f"{script.parent}:{os.environ['PATH']}", "ANSIBLE_HOME": str(folder)}
        with spawn([script, "-r", "rulebook.yml"], folder, env) as child:
            server = AnsibleRulebook(child, port)
            await server.until_ready()
            yield server
