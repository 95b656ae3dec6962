"""Go `webhook`: the rules as one `or`. Its only kind of action is a command."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.bench import Bench
from benchmarks.children import LOOPBACK, reserved_port, spawn
from benchmarks.server import HOOK, Server, Setup


class GoWebhook(Server):
    name = "Go webhook"

    async def finished(self) -> int:
        """It is set to answer a match with 200 once the command has ended, and the rest with 202."""
        return self.answers[200]


def _equals(field: str, value: str) -> object:
    return {"match": {"type": "value", "value": value, "parameter": {"source": "payload", "name": field}}}


@asynccontextmanager
async def serve(bench: Bench, setup: Setup) -> AsyncIterator[Server]:
    folder = bench.folder()
    rules = [{"and": [_equals("repo", repo), _equals("action", "opened")]} for repo in setup.repos]
    hook = {
        "id": HOOK.removeprefix("/hooks/"),
        "execute-command": "true",
        "include-command-output-in-response": True,
        "trigger-rule": {"or": rules},
        "trigger-rule-mismatch-http-response-code": 202,
    }
    (folder / "hooks.json").write_text(json.dumps([hook]))
    with (
        reserved_port() as port,
        spawn(["webhook", "-hooks", "hooks.json", "-ip", LOOPBACK, "-port", port], folder) as child,
    ):
        server = GoWebhook(child, port)
        await server.until_ready()
        yield server
