"""What the owner does with one run: reads it, replies to it, and undoes or applies its change."""

from functools import partial

from benchmarks import daemon
from benchmarks.bench import Bench, until
from benchmarks.daemon import Daemon
from benchmarks.interfaces import Request, Survey
from benchmarks.load import send
from benchmarks.meter import Meter
from benchmarks.model import ToolCall, open_model
from benchmarks.results import Feature, Result, Unit
from benchmarks.source_tree import write_source_tree

_RUN = "run-1"
_GOAL = "Edit every file."
_EDIT_ALL = """find . -name '*.py' | while read -r file; do echo '# edited' >> "$file"; done"""


async def change(bench: Bench) -> list[Feature]:
    """diff, undo and apply, for a change of 1,000 files"""
    survey = Survey(bench)
    for files in bench.sizes(100):
        request = partial(Request, size=files, counting="files", is_instant=False)
        diff = request(
            "diff",
            shows="+# edited",
            cli=f"diff {_RUN}",
            http=f"GET runs/{_RUN}/diff",
            mcp=("reactor_diff", {"run": _RUN}),
            python=("diff", {"run": _RUN}),
            page=[f"runs/{_RUN}", f"runs/{_RUN}/files"],
        )
        undo_and_apply = [
            request(
                name,
                shows=_RUN,
                cli=f"{name} {_RUN} --yes",
                http=f"POST runs/{_RUN}/{name}",
                python=(name, {"run": _RUN}),
            )
            for name in ("undo", "apply")
        ]
        await _survey_goal(
            bench, survey, files, [("run_command", {"command": _EDIT_ALL})], [diff, *undo_and_apply]
        )
    return survey.rows


async def conversation(bench: Bench) -> list[Result]:
    """a goal of 200 steps, its trace and its transcript, and a reply to it"""
    survey, goals = (
        Survey(bench),
        Meter("a goal that reads a file in each step", "steps", Unit.SECONDS, fair_growth=10),
    )
    for steps in bench.sizes(20):
        request = partial(Request, size=steps, counting="steps")
        requests = [
            request(
                "trace",
                shows="module_1.py",
                cli=f"trace {_RUN}",
                http=f"GET runs/{_RUN}",
                mcp=("reactor_history", {"run": _RUN}),
                python=("trace", {"run": _RUN}),
                page=[f"runs/{_RUN}"],
            ),
            request(
                "transcript",
                shows="compute(",
                cli=f"transcript {_RUN}",
                http=f"GET runs/{_RUN}/transcript",
                python=("transcript", {"run": _RUN}),
                page=[f"runs/{_RUN}", f"runs/{_RUN}/transcript"],
            ),
            request(
                "reply",
                shows="run-",
                cli=f"reply {_RUN} Thanks.",
                http=f"POST runs/{_RUN}/reply",
                body={"text": "Thanks."},
                python=("reply", {"run": _RUN, "text": "Thanks."}),
                before=_until_idle,
            ),
        ]
        calls: list[ToolCall] = [("read_file", {"path": f"module_{step % 12}.py"}) for step in range(steps)]
        await _survey_goal(bench, survey, 12, calls, requests, goals)
    return [*survey.rows, goals.row]


async def _survey_goal(
    bench: Bench,
    survey: Survey,
    files: int,
    calls: list[ToolCall],
    requests: list[Request],
    goals: Meter | None = None,
) -> None:
    """An agent defines the rule, since the tools show it only its own runs."""
    rule = {"name": "mine", "source": daemon.ON_HOOK, "goal": _GOAL, "agent": {"max_steps": len(calls) + 1}}
    async with open_model(lambda text: calls if _GOAL in text else []) as (_, env):
        async with daemon.start(bench, [], env=env) as reactor:
            await reactor.call_tool("reactor_define", rule)
            write_source_tree(reactor.agent_folder, files)
            for waiting in await reactor.api("confirmations"):
                await reactor.fetch(
                    "/api/rules/mine/confirm", "POST", {"fingerprint": waiting["fingerprint"]}
                )
            work = reactor.seconds_to_finish([reactor.post(b"{}")], 1, senders=1)
            await (goals.take(reactor, len(calls), work) if goals else work)
            reactor.confirm_succeeded(1)
            await survey.ask_daemon(reactor, requests)
            await _until_idle(reactor)
            reactor.confirm_succeeded(await reactor.finished())
        await survey.ask_embedded(reactor.folder, [], requests, env)


async def _until_idle(reactor: Daemon) -> None:
    async def is_idle() -> bool:
        status = await reactor.api("attention")
        return not status["running"] and not status["waiting"]

    await until("the runs to end", is_idle, every=0.02)


async def live_output(bench: Bench) -> list[Feature]:
    """the output so far of a running command that has printed a million lines"""
    survey = Survey(bench)
    for lines in bench.sizes(100_000):
        command = f"seq {lines}; printf 'all %s\\n' printed; sleep 100"
        rules = [daemon.hook_rule("slow", actions=[{"kind": "shell", "run": command}])]
        request = Request(
            "output of a running command",
            lines,
            "lines",
            shows="all printed",
            http=f"GET runs/{_RUN}",
            python=("trace", {"run": _RUN}),
            page=[f"runs/{_RUN}"],
            before=_until_printed,
        )
        env = {"REACTOR_DRAIN_TIME": "0"}
        async with daemon.start(bench, rules, env=env) as reactor:
            await send(reactor, [reactor.post(b"{}")], 1)
            await survey.ask_daemon(reactor, [request])
        await survey.ask_embedded(reactor.folder, rules, [request], env)
    return survey.rows


async def _until_printed(reactor: Daemon) -> None:
    async def has_printed() -> bool:
        return b"all printed" in await reactor.fetch(f"/api/runs/{_RUN}")

    await until("the command's output", has_printed, every=0.02)
