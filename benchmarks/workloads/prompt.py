"""What a goal sends to its model, which is what its owner pays for."""

from benchmarks import daemon
from benchmarks.bench import Bench, Skipped, expect
from benchmarks.model import ToolCall, open_model
from benchmarks.results import Comparison, Unit
from benchmarks.source_tree import write_source_tree

_FIRST_REQUEST_LIMIT = 7800
_CALLS: list[ToolCall] = [
    ("read_file", {"path": "."}),
    ("run_command", {"command": "find . -name '*.py' | sort | head -20"}),
    ("search", {"pattern": "no such text"}),
    ("run_command", {"command": "cat $(find . -name '*.py' | sort | head -1)"}),
    ("write_file", {"path": "review.md", "content": "# Review\n\nThe change is small.\n"}),
    ("read_file", {"path": "review.md"}),
    ("edit_file", {"path": "review.md", "old_text": "small", "new_text": "small, and it is right"}),
    ("run_command", {"command": "seq 200"}),
    ("run_command", {"command": "wc review.md"}),
]


async def prompt(bench: Bench) -> list[Comparison]:
    """the bytes that a job of ten steps sends to its model, with GitHub's pull request event"""
    events = sorted(bench.deliveries.glob("pull?request*.json"))
    if not events:
        raise Skipped("give --deliveries a folder with GitHub's pull request event, as in octokit/webhooks")
    write_source_tree(workspace := bench.folder(), 20)
    rule: dict[str, object] = {"name": "review", "source": daemon.ON_HOOK, "workspace": str(workspace)}
    rule["goal"] = "Review the pull request, and write what you find into review.md."
    rule["verify"] = [{"kind": "file-changed", "path": "review.md"}]
    async with open_model(lambda _: _CALLS) as (model, env), daemon.start(bench, [rule], env=env) as reactor:
        await reactor.seconds_to_finish([reactor.post(events[0].read_bytes())], 1, senders=1)
        reactor.confirm_succeeded(1)
    sizes = [len(arrival.body) for arrival in model.arrivals]
    expect("model requests", len(sizes), len(_CALLS) + 1)
    return [
        Comparison("the first request of a goal", Unit.BYTES, sizes[:1], limit=_FIRST_REQUEST_LIMIT),
        Comparison("all ten requests of the job", Unit.BYTES, [sum(sizes)]),
    ]
