import asyncio
import errno
import os
import shutil
import stat
import sys
from contextlib import suppress

import anyio
import psutil
import pytest
import uvloop

from reactor_core.errors import Repairable, Transient
from reactor_core.limits import Limits
from reactor_core.processes import Processes, TimedOut
from tests.support.children import sleepers_in, working_in
from tests.support.waiting import until

needs_setsid = pytest.mark.skipif(not shutil.which("setsid"), reason="setsid is not installed")


@pytest.fixture
def sh(processes, workspace):
    def run(script, timeout=60, **options):
        return processes.run(["sh", "-c", script], cwd=workspace, timeout=timeout, **options)

    return run


async def test_a_command_gets_its_input_folder_and_variables(sh, workspace):
    done = await sh('cat; pwd; printf %s "$WORD" >&2; exit 3', stdin=b"\xff\x00", env={"WORD": "版本 1"})
    assert (done.exit_code, done.stdout) == (3, b"\xff\x00" + bytes(workspace) + b"\n")
    assert done.stderr.decode() == "版本 1"


async def test_a_signal_shows_in_the_exit_code_as_in_a_shell(sh):
    assert (await sh("kill -9 $$")).exit_code == 137


async def test_the_environment_holds_no_key_or_token(monkeypatch, home, workspace):
    for name in ("OPENAI_API_KEY", "REACTOR_MODEL_KEY", "REACTOR_TOKEN", "ANYTHING_ELSE"):
        monkeypatch.setenv(name, "hush")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:hush@localhost:1")
    processes = Processes(home, Limits())
    done = await processes.run(["env"], cwd=workspace, timeout=60)
    await processes.close()
    assert b"hush" not in done.stdout
    assert f"PATH={os.environ['PATH']}" in done.stdout.decode().splitlines()


async def test_a_hanging_command_and_its_grandchild_are_gone_after_the_time_out(sh, workspace):
    with pytest.raises(TimedOut, match="timed out after 1s") as caught:
        await sh("(sleep 600 &); echo begun; sleep 600", timeout=1)
    assert isinstance(caught.value, Transient)
    assert caught.value.stdout == b"begun\n"
    assert not working_in(workspace)


@needs_setsid
async def test_cancelling_ends_descendants_that_detach_or_ignore_the_request(sh, workspace):
    script = """
        trap "" TERM
        (setsid sleep 600 &)
        (env -i sleep 600 &)
        env -i setsid sleep 600 &
        sleep 600
    """
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sh, script)
        await until(lambda: len(sleepers_in(workspace)) == 4)
        tasks.cancel_scope.cancel()
    assert not working_in(workspace)


async def test_a_cancelled_command_may_clean_up_and_its_neighbour_goes_on(sh, workspace):
    neighbour = asyncio.create_task(sh("until [ -e cleaned ]; do sleep 0.05; done"))
    task = asyncio.create_task(sh("trap ': > cleaned' TERM; : > ready; sleep 600 & wait"))
    await until((workspace / "ready").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await neighbour).exit_code == 0


async def test_many_commands_end_together_even_when_cancelled_twice(sh, workspace):
    tasks = [asyncio.create_task(sh("sleep 600 & sleep 600")) for _ in range(30)]
    await until(lambda: len(sleepers_in(workspace)) == 60)
    for _ in range(2):
        for task in tasks:
            task.cancel()
        await asyncio.sleep(0)
    await asyncio.wait(tasks)
    await until(lambda: not working_in(workspace))


async def test_a_background_child_that_holds_stdout_neither_delays_success_nor_is_ended(sh, workspace):
    done = await sh("sleep 600 & echo started")
    assert (done.exit_code, done.stdout) == (0, b"started\n")
    await until(lambda: sleepers_in(workspace))


@pytest.mark.parametrize("script", ["yes", "yes >&2", "yes & sleep 600"])
async def test_endless_output_is_refused(sh, workspace, script):
    with pytest.raises(Repairable, match=r"more than 25\.0MiB.*limits\.body_size"):
        await sh(script)
    assert not working_in(workspace)


async def test_output_of_exactly_the_limit_is_kept(home, workspace):
    processes = Processes(home, Limits(body_size=1000))
    assert len((await processes.run(["cat"], cwd=workspace, stdin=bytes(1000), timeout=60)).stdout) == 1000
    with pytest.raises(Repairable):
        await processes.run(["cat"], cwd=workspace, stdin=bytes(1001), timeout=60)
    await processes.close()


async def test_large_input_may_be_read_ignored_or_closed(sh):
    data = os.urandom(5_000_000)
    assert (await sh("cat", stdin=data)).stdout == data
    assert (await sh("echo fine", stdin=data)).stdout == b"fine\n"
    assert (await sh("exec <&-; sleep 0.1; echo fine", stdin=data)).stdout == b"fine\n"


@pytest.mark.parametrize(
    ("argv", "env", "message"),
    [
        (["no-such-program"], {}, '"no-such-program".*install it'),
        (["./plain"], {}, "chmod"),
        (["./no-first-line"], {}, "#!/bin/sh"),
        (["./windows"], {}, "CRLF"),
        (["true"], {"BIG": "x" * 3_000_000}, "stdin"),
        (["true"], {"ZERO": "a\0b"}, "null byte"),
        ([], {}, "empty"),
    ],
)
async def test_a_command_that_cannot_start_says_what_to_change(processes, workspace, argv, env, message):
    (workspace / "plain").write_text("true")
    for name, text in {"no-first-line": b"true\n", "windows": b"#!/bin/sh\r\ntrue\r\n"}.items():
        (workspace / name).write_bytes(text)
        (workspace / name).chmod(0o755)
    with pytest.raises(Repairable, match=message):
        await processes.run(argv, cwd=workspace, env=env, timeout=60)


async def test_a_missing_folder_is_named(processes, workspace):
    with pytest.raises(Repairable, match="gone does not exist"):
        await processes.run(["true"], cwd=workspace / "gone", timeout=60)


async def test_a_long_lived_child_talks_and_ends_with_its_block(processes, workspace):
    async with processes.open(["sh", "-c", "sleep 600 & cat; echo bye >&2; exit 4"], cwd=workspace) as child:
        line = b"x" * 300_000 + b"\n"
        child.stdin.write(line)
        assert await child.stdout.readline() == line
        child.stdin.close()
        assert await child.wait() == 4
        assert await child.stderr.readline() == b"bye\n"
    assert not working_in(workspace)


async def test_closing_ends_what_still_runs(processes, sh, workspace):
    task = asyncio.create_task(sh("sleep 600"))
    await until(lambda: sleepers_in(workspace))
    await processes.close()
    assert (await task).exit_code == 143
    assert not working_in(workspace)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has pidfd")
async def test_commands_run_where_the_kernel_has_no_pidfd(sh, monkeypatch):
    def refuse(pid):
        raise OSError(errno.ENOSYS, "pidfd_open")

    monkeypatch.setattr(os, "pidfd_open", refuse, raising=False)
    assert (await sh("sleep 0.05; echo late; exit 2")).stdout == b"late\n"
    monkeypatch.delattr(os, "pidfd_open")
    assert (await sh("exit 2")).exit_code == 2


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_many_commands_keep_their_own_output_and_leak_nothing(run, home, workspace):
    me = psutil.Process()

    def pipes():
        count = 0
        for name in os.listdir("/dev/fd"):  # noqa: PTH208
            with suppress(OSError):  # the listing's own descriptor
                count += stat.S_ISFIFO(os.fstat(int(name)).st_mode)
        return count

    async def work():
        processes = Processes(home, Limits())
        inputs = [str(number).encode() for number in range(140)]
        done = await asyncio.gather(
            *(processes.run(["cat"], cwd=workspace, stdin=i, timeout=60) for i in inputs)
        )
        assert [each.stdout for each in done] == inputs
        with pytest.raises(TimedOut):
            await processes.run(["sleep", "600"], cwd=workspace, stdin=bytes(1_000_000), timeout=0.01)
        with pytest.raises(Repairable):
            await processes.run(["no-such-program"], cwd=workspace, timeout=60)
        async with processes.open(["sleep", "600"], cwd=workspace) as child:
            child.stdin.write(bytes(1_000_000))
        await processes.close()

    async def main():
        earlier_children, earlier_pipes = set(me.children()), pipes()
        await work()  # libuv keeps a spare descriptor from its first stream on
        await until(lambda: set(me.children()) <= earlier_children and pipes() <= earlier_pipes)
        before = me.num_fds(), set(me.children())
        await work()
        await until(lambda: me.num_fds() <= before[0] and set(me.children()) <= before[1])

    run(main())
    assert not list((home / "children").iterdir())
