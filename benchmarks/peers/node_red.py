"""Node-RED: an HTTP-in node, switches on `repo`, each rule's own switch on `action`, and one action node."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.bench import Bench
from benchmarks.children import LOOPBACK, reserved_port, spawn
from benchmarks.peers.install import node_red_package
from benchmarks.server import HOOK, Action, Server, Setup
from benchmarks.wire import ask, encode

Node = dict[str, object]
_RULES_A_SWITCH = 100  # With 1,000 in one switch it overflows its stack.
_COUNT = "if (!msg.payload.code) flow.set('finished', (flow.get('finished') || 0) + 1);"
_TELL = "msg.payload = String(flow.get('finished') || 0); return msg;"


class NodeRed(Server):
    name = "Node-RED"

    async def finished(self) -> int:
        return int((await ask(self.port, encode("GET", self.port, "/finished", {}))).body)


def _node(name: str, kind: str, wires: list[list[str]], **keys: object) -> Node:
    return {"id": name, "type": kind, "z": "flow", "x": 0, "y": 0, "wires": wires, **keys}


def _switch(name: str, field: str, routes: dict[str, list[str]], otherwise: str) -> Node:
    rules = [*({"t": "eq", "v": value, "vt": "str"} for value in routes), {"t": "else"}]
    wires = [*routes.values(), [otherwise]]
    keys = {"property": f"payload.{field}", "propertyType": "msg", "checkall": "false"}
    return _node(name, "switch", wires, rules=rules, outputs=len(rules), **keys)


def _action(setup: Setup) -> Node:
    if setup.action is Action.WEBHOOK:
        return _node("act", "http request", [[]], method="POST", url=setup.sink, ret="txt", persist=True)
    if setup.action is Action.SHELL:
        return _node("act", "exec", [[], [], ["count"]], command="true", addpay="", useSpawn="false")
    return _node("act", "junction", [["count"]])


def _flow(setup: Setup) -> list[Node]:
    repos = setup.repos
    lots = [repos[start : start + _RULES_A_SWITCH] for start in range(0, len(repos), _RULES_A_SWITCH)]
    chain = [*(f"repo-{number}" for number in range(len(lots))), "answer"]
    return [
        {"id": "flow", "type": "tab"},
        _node("in", "http in", [[chain[0]]], url=HOOK, method="post"),
        *(
            _switch(chain[n], "repo", {repo: [repo] for repo in lot}, chain[n + 1])
            for n, lot in enumerate(lots)
        ),
        *(_switch(repo, "action", {"opened": ["act", "answer"]}, "answer") for repo in repos),
        _node("answer", "http response", [], statusCode="202"),
        _action(setup),
        _node("count", "function", [], func=_COUNT, outputs=0),
        _node("asked", "http in", [["tell"]], url="/finished", method="get"),
        _node("tell", "function", [["answer"]], func=_TELL, outputs=1),
    ]


@asynccontextmanager
async def serve(bench: Bench, setup: Setup) -> AsyncIterator[Server]:
    folder = bench.folder()
    (folder / "flows.json").write_text(json.dumps(_flow(setup)))
    with reserved_port() as port:
        settings = {"uiHost": LOOPBACK, "uiPort": port, "flowFile": "flows.json", "httpAdminRoot": False}
        (folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)}")
        script = node_red_package(bench.cache) / "red.js"
        options = ["--no-telemetry", "--userDir", folder, "--settings", folder / "settings.js"]
        with spawn(["node", script, *options], folder) as child:
            server = NodeRed(child, port)
            await server.until_ready()
            yield server
