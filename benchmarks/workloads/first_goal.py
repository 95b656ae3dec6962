"""What the first goal after a start costs beyond a later one, and what memory an agent takes."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks import daemon
from benchmarks.bench import Bench, expect
from benchmarks.meter import Meter, in_milliseconds
from benchmarks.model import completion
from benchmarks.results import Scaling, Unit
from benchmarks.sink import open_sink
from benchmarks.source_tree import write_source_tree

_FILES = 20
_PAUSE = 3
_COMMAND = {"command": "date +%N > report.md"}


async def first_goal(bench: Bench) -> list[Scaling]:
    """the first goal after a start, at once and a few seconds later, and the memory around it"""
    return [row for provider in ("openai", "anthropic") for row in await _first_goals(bench, provider)]


async def _first_goals(bench: Bench, provider: str) -> list[Scaling]:
    def meter(work: str, unit: Unit = Unit.MILLISECONDS, limit: float | None = None) -> Meter:
        return Meter(f"{work}, with {provider}", "files", unit, limit=limit)

    at_once = meter("the first goal, at once after ready")
    later = meter(f"the first goal, {_PAUSE} s after ready", limit=150)
    second = meter("the second goal")
    before = meter("memory before the first goal", Unit.MEBIBYTES)
    after = meter("memory after the first goal", Unit.MEBIBYTES)
    for _ in bench.rounds:
        async with _daemon_with_goal(bench, provider) as reactor:
            await at_once.take(reactor, _FILES, _one_goal(reactor))
        async with _daemon_with_goal(bench, provider) as reactor:
            await before.take(reactor, _FILES, _memory_after_pause(reactor))
            await later.take(reactor, _FILES, _one_goal(reactor))
            after.note(_FILES, reactor.child.mebibytes())
            await second.take(reactor, _FILES, _one_goal(reactor))
    return [each.row for each in (at_once, later, second, before, after)]


@asynccontextmanager
async def _daemon_with_goal(bench: Bench, provider: str) -> AsyncIterator[daemon.Daemon]:
    write_source_tree(workspace := bench.folder(), _FILES)
    rule = {"name": "goal", "source": daemon.ON_HOOK, "goal": "Do it.", "workspace": str(workspace)}
    async with open_sink(_anthropic_reply if provider == "anthropic" else _openai_reply) as model:
        env = {"REACTOR_MODEL": f"{provider}:instant"}
        env |= {f"{provider.upper()}_BASE_URL": model.url, f"{provider.upper()}_API_KEY": "for-the-benchmark"}
        async with daemon.start(bench, [rule], env=env) as reactor:
            yield reactor
            reactor.confirm_succeeded(runs := await reactor.finished())
            expect("model requests", len(model.arrivals), 2 * runs)
            expect("the applied report", (workspace / "report.md").exists(), True)


def _is_first_request(request: bytes) -> bool:
    return all(message["role"] != "assistant" for message in json.loads(request)["messages"])


def _openai_reply(request: bytes) -> bytes:
    return completion(("run_command", _COMMAND) if _is_first_request(request) else None)


def _anthropic_reply(request: bytes) -> bytes:
    call = {"type": "tool_use", "id": "1", "name": "run_command", "input": _COMMAND}
    calls = _is_first_request(request)
    reply = {
        "content": [call if calls else {"type": "text", "text": "done"}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 500, "output_tokens": 20},
    }
    return json.dumps(
        {"id": "1", "type": "message", "role": "assistant", "model": "instant", **reply}
    ).encode()


async def _one_goal(reactor: daemon.Daemon) -> float:
    return await in_milliseconds(reactor.seconds_to_finish([reactor.post(b"{}")], 1, senders=1))


async def _memory_after_pause(reactor: daemon.Daemon) -> float:
    await asyncio.sleep(_PAUSE)
    return reactor.child.mebibytes()
