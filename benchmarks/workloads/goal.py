"""What a goal costs apart from the model, which here answers at once."""

import json
from statistics import median

from benchmarks import daemon
from benchmarks.bench import Bench, expect
from benchmarks.meter import Meter, in_milliseconds
from benchmarks.results import Scaling, Unit
from benchmarks.sink import open_sink

_GOALS = 7


def _complete(request: bytes) -> bytes:
    """Asks for one command, and is done once it has seen the result."""
    call = {"name": "run_command", "arguments": json.dumps({"command": "date +%N > report.md"})}
    done = json.loads(request)["messages"][-1]["role"] == "tool"
    message = (
        {"content": "done"} if done else {"tool_calls": [{"id": "1", "type": "function", "function": call}]}
    )
    choice = {
        "index": 0,
        "finish_reason": "stop" if done else "tool_calls",
        "message": {"role": "assistant", **message},
    }
    usage = {"prompt_tokens": 500, "completion_tokens": 20, "total_tokens": 520}
    head = {"id": "1", "object": "chat.completion", "created": 1_800_000_000, "model": "instant"}
    return json.dumps({**head, "choices": [choice], "usage": usage}).encode()


async def goal(bench: Bench) -> list[Scaling]:
    """event to finished goal, with preflight, two model requests, a sandboxed command and a check"""
    first = Meter("a goal's own overhead, the first after a start", "workspace files", Unit.MILLISECONDS)
    warm = Meter("a goal's own overhead, once warm", "workspace files", Unit.MILLISECONDS, limit=100)
    for count in bench.sizes(1000):
        workspace = bench.folder()
        for number in range(count):
            (workspace / f"{number}.txt").touch()
        verify = [{"kind": "file-changed", "path": "report.md"}]
        rule = {"name": "goal", "source": daemon.ON_HOOK, "goal": "Write report.md.", "verify": verify}
        for _ in bench.rounds:
            async with open_sink(_complete) as model:
                env = {"REACTOR_MODEL": "instant", "REACTOR_MODEL_URL": f"{model.url}/v1"}
                async with daemon.start(bench, [{**rule, "workspace": str(workspace)}], env=env) as reactor:
                    await first.take(reactor, count, _typical(reactor, 1))
                    await warm.take(reactor, count, _typical(reactor, _GOALS))
                    reactor.confirm_succeeded(1 + _GOALS)
                    expect("model requests", len(model.arrivals), 2 * (1 + _GOALS))
    return [first.row, warm.row]


async def _typical(reactor: daemon.Daemon, goals: int) -> float:
    request = [reactor.post(b"{}")]
    return median(
        [await in_milliseconds(reactor.seconds_to_finish(request, 1, senders=1)) for _ in range(goals)]
    )
