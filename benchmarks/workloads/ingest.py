"""Events accepted a second, when none matches."""

from contextlib import AsyncExitStack

from benchmarks import daemon
from benchmarks.bench import Bench, reach
from benchmarks.load import saturate, send
from benchmarks.peers import ansible_rulebook, bare_python, go_webhook, node_red
from benchmarks.results import Comparison, Unit, compare
from benchmarks.server import NO_REPO, Serve, Server, Setup, event_body

_MANY = 10_000


async def ingest(bench: Bench) -> list[Comparison]:
    """webhook events accepted a second, with 1 and with 10,000 rules on the path"""
    at_any_size: list[Serve] = [node_red.serve, go_webhook.serve] if bench.peers else []
    # ansible-rulebook takes minutes to load 10,000 rules.
    with_one: list[Serve] = [ansible_rulebook.serve] if bench.peers else []
    entries = [(serve, 1) for serve in (daemon.serve, *at_any_size, *with_one, bare_python.serve)]
    entries += [(serve, _MANY) for serve in (daemon.serve, *at_any_size)]
    rates: dict[int, dict[str, list[float]]] = {1: {}, _MANY: {}}
    body = event_body(NO_REPO)
    async with AsyncExitStack() as stack:
        servers = [(await stack.enter_async_context(serve(bench, Setup(n))), n) for serve, n in entries]
        for server, _ in servers:
            await saturate(bench, server, body, bench.pick(3, quick=1))
        # In turns, so that a change in the machine's speed falls on all alike.
        for _ in bench.rounds:
            for server, rules in servers:
                async with server.profiled(f"ingest {rules}"):
                    rate = await saturate(bench, server, body, bench.pick(2, quick=1))
                rates[rules].setdefault(server.name, []).append(rate)
        for server, rules in servers:
            server.confirm_stored(server.answers.total())
            if not isinstance(server, bare_python.BarePython):
                await _confirm_last_rule_is_live(server, rules)
    many = f"ingest, {_MANY:,} rules on one path"
    return [
        *compare("ingest, 1 rule", Unit.RATE, rates[1], {"Node-RED": 2, "bare Python": 0.5}),
        *(compare(many, Unit.RATE, rates[_MANY], {"Go webhook": 4, "Node-RED": 16}) if bench.peers else []),
        Comparison(many, Unit.RATE, rates[_MANY]["Reactor"], "Reactor, 1 rule", rates[1]["Reactor"], 0.8),
    ]


async def _confirm_last_rule_is_live(server: Server, rules: int) -> None:
    await send(server, [server.post(event_body(f"r{rules - 1}"))], connections=1)
    await reach(f"actions of {server.name}", server.finished, 1)
