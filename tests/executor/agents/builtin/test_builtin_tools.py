import asyncio
import time

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor.excerpt import TOOL_OUTPUT, excerpt
from reactor_core.environment import Environment
from tests.support.model import Reply, call, say

SECRET = "QZXJKVWQZXJKVWQZXJKVW"


def read(path, **more):
    return call("read_file", path=str(path), **more)


def write(path, content="changed"):
    return call("write_file", path=str(path), content=content)


def edit(path, old, new, **more):
    return call("edit_file", path=str(path), old_text=old, new_text=new, **more)


def run(command, **more):
    return call("run_command", command=command, **more)


def sleepers(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", mark]]


@pytest.fixture
def mark():
    """A time to sleep that no other process has."""
    return f"60.{time.time_ns()}"


async def test_the_tools_work_together(any_sandbox):
    name = "new/-a b'$(touch x)\"世.py"
    results = await any_sandbox.results(
        write(name, "one = 1\ntwo = 2\n"),
        edit(name, "two = 2", "two = 22"),
        read(name),
        read("."),
        call("search", pattern="^tw(o|in)", glob="*.py"),
        run('cat new/*; echo oops >&2; echo "$GREETING"; exit 3'),
        agent={"env": {"GREETING": "hi"}},
    )
    assert results[2:] == [
        "one = 1\ntwo = 22\n",
        "new/\n",
        f"{name}:2:two = 22",
        "one = 1\ntwo = 22\noops\nhi\n[exit code 3]",
    ]
    assert [step.ok for step in any_sandbox.host.steps_of("tool")] == [True] * 5 + [False]


async def test_no_tool_reaches_outside_the_sandbox(sandboxed):
    outside, work = sandboxed.root / "outside", sandboxed.workspace
    outside.mkdir()
    kept = [outside / "private.txt", sandboxed.services.home / "token"]
    for path in kept:
        path.write_text("top-secret\n")
    (work / "file-link").symlink_to(kept[0])
    (work / "folder-link").symlink_to(outside)
    (work / "dangling").symlink_to(outside / "new.txt")
    paths = [*kept, "../outside/private.txt", "file-link", "folder-link/private.txt", "../home/token"]
    calls = [
        attempt
        for path in paths
        for attempt in (
            read(path),
            write(path),
            edit(path, "top", "no"),
            call("search", pattern="top", path=str(path)),
        )
    ]
    results = await sandboxed.results(*calls, write("dangling"), write("folder-link/a/b"))
    assert all(result.startswith("error: the sandbox") for result in results)
    await sandboxed.results(
        call("search", pattern="top"), run("cat file-link ../home/token; echo x >dangling; echo x >file-link")
    )
    assert "top-secret" not in "".join(request.text for request in sandboxed.model.requests)
    assert [path.read_text() for path in kept] == ["top-secret\n"] * 2
    assert list(outside.iterdir()) == kept[:1]


async def test_a_link_swapped_after_the_path_was_checked_gives_nothing(sandboxed, monkeypatch):
    private, link = sandboxed.root / "private.txt", sandboxed.workspace / "link"
    private.write_text("top-secret")
    start = sandboxed.services.processes.run

    async def swap_then_start(*arguments, **keys):
        link.symlink_to(private)
        try:
            return await start(*arguments, **keys)
        finally:
            link.unlink()

    monkeypatch.setattr(sandboxed.services.processes, "run", swap_then_start)
    results = await sandboxed.results(read("link"), edit("link", "top", "no"), write("link"))
    assert all(result.startswith("error: link") for result in results[:2])
    assert private.read_text() == "top-secret"


async def test_a_served_rule_file_cannot_be_changed(sandboxed):
    (folder := sandboxed.root / "rules").mkdir()
    (rule := folder / "rule.yaml").write_text("risk: high")
    sandboxed.services.rule_paths.add(folder)
    (sandboxed.workspace / "link").symlink_to(rule)
    results = await sandboxed.results(
        read(rule),
        write(rule),
        edit("link", "high", "low"),
        write(folder / "new.yaml"),
        agent={"read": [str(folder)]},
    )
    assert results[0] == "risk: high"
    assert all(result.startswith("error: the sandbox") for result in results[1:])
    assert (rule.read_text(), list(folder.iterdir())) == ("risk: high", [rule])


async def test_a_served_rule_file_in_the_workspace_cannot_be_changed(sandboxed):
    (rule := sandboxed.workspace / "rule.yaml").write_text("risk: high")
    sandboxed.services.rule_paths.add(rule)
    outcome = await sandboxed.run_goal(
        write("rule.yaml") + run("rm rule.yaml; echo x >rule.yaml"), say("done")
    )
    assert outcome.asks[0]["arguments"]["reasons"] == ["it changes rule.yaml, a served rule file"]
    assert rule.read_text() == "risk: high"


async def test_the_private_workspace_and_granted_folders_are_writable(sandboxed):
    (granted := sandboxed.root / "granted").mkdir()
    results = await sandboxed.results(
        write("own.txt", "own"),
        read("own.txt"),
        write(granted / "a.txt"),
        workspace=None,
        agent={"write": [str(granted)]},
    )
    assert results[1] == "own"
    assert (granted / "a.txt").read_text() == "changed"


async def test_a_fifo_stalls_no_tool(any_sandbox):
    results = await any_sandbox.results(
        run("mkfifo pipe"), read("pipe"), write("pipe"), edit("pipe", "a", "b"), call("search", pattern="a")
    )
    assert not (any_sandbox.workspace / "pipe").exists()
    assert "pipes and devices never leave the copy" in any_sandbox.recorded()
    assert results[1:] == ["error: pipe: not a regular file"] * 3 + ["[no match]"]


async def test_no_process_outlives_its_call(any_sandbox, mark):
    def script(request):
        left.extend(sleepers(mark))
        return [detach, hang, say("done")][request.turn]

    left = []
    detach = run(f"sleep {mark} & setsid sleep {mark} & sleep 0.1; echo started")
    hang = run(f"echo so far; sleep {mark} & sleep {mark}", timeout=1)
    any_sandbox.model.script = script
    await any_sandbox.run_goal()
    first, second = any_sandbox.model.requests[-1].tool_results
    assert first == "started\n[exit code 0]"
    assert second.endswith("[stopped after 1 s; raise timeout if it needs more]")
    assert not left


async def test_cancelling_a_run_ends_its_command(any_sandbox, mark):
    running = asyncio.create_task(any_sandbox.run_goal(run(f"sleep {mark}")))
    while not (sleepers(mark) or running.done()):
        await asyncio.sleep(0.02)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not sleepers(mark)
    assert any_sandbox.host.steps_of("tool")[0].data["output"] == "interrupted"


async def test_a_syntax_error_and_a_command_that_reads_input_both_come_back(any_sandbox):
    broken, reading = await any_sandbox.results(run("if then"), run("cat"))
    assert "syntax error" in broken.lower()
    assert reading == "[exit code 0]"


async def test_long_output_keeps_both_ends(any_sandbox):
    (result,) = await any_sandbox.results(run("echo first; seq 300000; echo last"))
    assert result.startswith("first\n") and result.endswith("last\n[exit code 0]")
    assert len(result) < TOOL_OUTPUT + 200
    assert len(repr(any_sandbox.host.steps_of("tool"))) < 5000


async def test_endless_output_is_stopped(any_sandbox):
    (result,) = await any_sandbox.results(run("yes"))
    assert "limits.body_size" in result


async def test_secrets_reach_neither_the_model_nor_the_trace(any_sandbox):
    any_sandbox.set_env(TOKEN=SECRET, DEEPSEEK_API_KEY="key-of-deepseek")
    (any_sandbox.workspace / "settings").write_text(f"token={SECRET}\nlevel=1\n")
    outcome = await any_sandbox.run_goal(
        run("env") + read("settings") + call("search", pattern="token") + edit("settings", "=1", "=2"),
        say(f"It is {SECRET}.") + read(SECRET),
        say(f"It is {SECRET}."),
        agent={"env": {"TOKEN": "{{ env.TOKEN }}"}},
    )
    printed = any_sandbox.model.requests[-1].tool_results[0]
    assert "TOKEN=[redacted]" in printed and "DEEPSEEK" not in printed
    assert SECRET not in any_sandbox.recorded(outcome, any_sandbox.model.requests)
    assert any_sandbox.lines("settings") == [f"token={SECRET}", "level=2"]


def test_no_cut_leaves_part_of_a_secret(tmp_path):
    environment = Environment(tmp_path)
    environment.protect(SECRET)

    @settings(derandomize=True, database=None, deadline=None)
    @given(st.integers(0, 30), st.integers(0, 5), st.integers(0, 3000), st.sampled_from([10, 640, 20_000]))
    def check(offset, gap, copies, limit):
        text = excerpt("." * offset + (SECRET + "." * gap) * copies + "." * offset, environment, limit)
        assert not set(text) & set(SECRET)
        assert len(text) < limit + 100

    check()


async def test_a_long_file_is_read_in_pages_that_lose_no_line(bench):
    lines = [f"line {number} 世界" for number in range(4000)]
    (bench.workspace / "long.txt").write_text("\n".join(lines))

    def page_on(request):
        last = (request.tool_results or ["first_line=1]"])[-1]
        _, more, number = last.rpartition("first_line=")
        return read("long.txt", first_line=int(number[:-1])) if more else say("done")

    bench.model.script = page_on
    await bench.run_goal()
    pages = bench.model.requests[-1].tool_results
    assert len(pages) > 2
    assert [line for page in pages for line in page.split("\n") if not line.startswith("[")] == lines


async def test_huge_lines_and_many_matches_are_bounded(bench):
    (bench.workspace / "wide.txt").write_text("a" * 2_000_000)
    (bench.workspace / "many.txt").write_text("b\n" * 200_000)
    results = await bench.results(read("wide.txt"), call("search", pattern="a"), call("search", pattern="b"))
    assert all("left out" in result and len(result) < TOOL_OUTPUT + 200 for result in results)


async def test_an_edit_keeps_the_rest_of_a_file_as_it_was_saved(bench):
    script = bench.workspace / "run.cmd"
    script.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9 x x\r\n")
    script.chmod(0o755)
    await bench.results(edit("run.cmd", "one\ntwo", "1\n2"), edit("run.cmd", "x", "y", replace_all=True))
    assert script.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\ncaf\xe9 y y\r\n"
    assert script.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (read("missing.txt"), "no such file"),
        (read("binary"), "binary"),
        (read("a\0b"), "NUL"),
        (run("echo \0"), "NUL"),
        (write("."), "not a regular file"),
        (write("twice.txt/below"), "twice.txt"),
        (edit("twice.txt", "x", "y"), "occurs 2 times"),
        (edit("twice.txt", "z", "y"), "copy the text exactly"),
        (call("search", pattern="("), "grep"),
        (call("read_file", file="a"), "read_file takes path, first_line"),
        (call("read_files", path="a"), 'did you mean "read_file"'),
        (Reply(calls=(("read_file", '{"path": '),)), "Invalid JSON"),
        (Reply(calls=(("write_file", '{"path": "a", "content": "\\ud800"}'),)), "Invalid JSON"),
        (call("nothing_to_report") + read("twice.txt"), "alone"),
    ],
)
async def test_a_mistake_goes_back_to_the_model_as_advice(bench, mistake, advice):
    (bench.workspace / "binary").write_bytes(b"\0\1")
    (bench.workspace / "twice.txt").write_text("x x")
    result = (await bench.results(mistake))[0]
    assert result.startswith("error: ") and advice in result


async def test_half_a_character_in_a_reply_does_not_break_the_conversation(bench, protocol):
    outcome = await bench.run_goal(
        say("a \ud83d") + write("a.txt", "b \ud83d"), say("c \ud83d"), payload="caf\udce9"
    )
    assert outcome.ending == "succeeded", outcome.message
    assert outcome.summary.encode().startswith(b"c")


@pytest.mark.parametrize("tools", [["read_file", "search"], []])
async def test_a_tool_that_the_rule_leaves_out_is_neither_offered_nor_run(bench, tools):
    results = await bench.results(run("touch made"), write("made"), agent={"tools": tools})
    assert bench.model.requests[0].tools == [*tools, "nothing_to_report"]
    assert all("there is no tool" in result for result in results)
    assert not (bench.workspace / "made").exists()
