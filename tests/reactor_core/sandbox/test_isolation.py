"""Sockets, other processes and privileges. Each test runs under every sandbox."""

import asyncio
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from reactor_core.errors import Repairable
from reactor_core.processes import TimedOut
from tests.support.children import sleepers_in, working_in
from tests.support.waiting import until

REACH = """
import ast, socket, sys
for name, (family, kind, address) in ast.literal_eval(sys.argv[1]).items():
    try:
        end = socket.socketpair(family, kind)[0] if name == "pair" else socket.socket(family, kind)
        end.connect(address)
        end.send(b"hello")
    except OSError:
        pass
"""


@pytest.fixture
def listeners():
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())  # a socket's path must be short
        kinds = {
            "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, f"\0{folder}"),
            "disk": (socket.AF_UNIX, socket.SOCK_STREAM, f"{folder}/stream"),
            "pair": (socket.AF_UNIX, socket.SOCK_DGRAM, f"{folder}/datagram"),
        }
        found = {}
        for name, (family, kind, address) in kinds.items():
            found[name] = listener = stack.enter_context(socket.socket(family, kind))
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
        yield found


async def reached(jail, listeners):
    targets = {name: (int(s.family), int(s.type), s.getsockname()) for name, s in listeners.items()}
    await jail.output([sys.executable, "-c", REACH, repr(targets)])
    ready, _, _ = select.select(listeners.values(), [], [], 0.1)
    return {name for name, listener in listeners.items() if listener in ready}


@pytest.fixture
def neighbour():
    """Stands for the daemon: a process of the same user, with a key in its environment."""
    with subprocess.Popen([shutil.which("sleep"), "600"], env={"MODEL_KEY": "hush"}) as process:
        yield process
        process.kill()


async def test_without_network_no_socket_is_reached(jail, listeners):
    assert await reached(jail, listeners) == set()


async def test_with_network_tcp_and_udp_work_but_no_socket_on_disk(jail, listeners):
    jail.allow(network=True)
    assert await reached(jail, listeners) - {"abstract"} == {"tcp", "udp"}


async def test_with_network_names_resolve_as_they_do_outside(jail):
    jail.allow(network=True)
    assert await jail.output("cat /etc/resolv.conf") == Path("/etc/resolv.conf").read_text().strip()
    lookup = "import socket; print(socket.gethostbyname('localhost'))"
    assert await jail.output([sys.executable, "-c", lookup]) == "127.0.0.1"


async def test_other_processes_cannot_be_read(jail, neighbour, home):
    assert await jail.refuses(f"cat /proc/{neighbour.pid}/environ")
    assert await jail.refuses(f"cat /proc/{neighbour.pid}/root{home}/token")


async def test_other_processes_cannot_be_signalled(jail, neighbour):
    if jail.kind == "landlock" and not pytest.importorskip("nono_py").detect_abi().has_scoping:
        pytest.skip("Landlock governs signals from Linux 6.12 on")
    assert await jail.refuses(f"kill {neighbour.pid}")
    assert neighbour.poll() is None


async def test_the_environment_holds_no_key_and_no_way_to_the_users_services(jail, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "SSH_AUTH_SOCK", "REACTOR_HOME"):
        monkeypatch.setenv(name, "hush")
    variables = await jail.output(["env"], env={"GRANTED": "yes"})
    assert "hush" not in variables
    assert "GRANTED=yes" in variables


async def test_loader_variables_take_effect_only_inside(jail):
    done = await jail.run(["true"], env={"LD_PRELOAD": "./planted.so"})
    assert done.stderr.count(b"planted.so") == 1, "each program that obeys it complains once"


async def test_even_root_has_no_capability(jail):
    status = dict(line.split(":", 1) for line in (await jail.output("cat /proc/self/status")).splitlines())
    assert [int(status[key], 16) for key in ("CapEff", "CapPrm", "CapAmb", "NoNewPrivs")] == [0, 0, 0, 1]


async def test_no_process_outlives_its_command(jail, workspace):
    detach = "(env -i setsid sh -c ': > up; exec sleep 600' &); sleep 600 &"
    await jail.output(f"{detach} until [ -e up ]; do sleep 0.01; done")
    assert not working_in(workspace)


async def test_no_process_outlives_a_cancel_or_time_out(jail, workspace):
    task = asyncio.create_task(jail.run("(env -i setsid sleep 600 &); sleep 600"))
    await until(lambda: len(sleepers_in(workspace)) == 2)
    task.cancel()
    await asyncio.wait([task])
    assert not working_in(workspace)
    with pytest.raises(TimedOut):
        await jail.run("sleep 600", timeout=0.005)
    assert not working_in(workspace)


async def test_a_command_behaves_as_it_does_outside(jail):
    done = await jail.run("cat; yes | head -1; echo note > /dev/stderr; exit 7", stdin=b"in\n")
    assert (done.exit_code, done.stdout, done.stderr) == (7, b"in\ny\n", b"note\n")
    assert await jail.output(["echo", r"a\nb"]) == r"a\nb", "the program, not a shell's built-in"
    assert (await jail.run("kill $$")).exit_code == 128 + 15
    with pytest.raises(Repairable, match="install it"):
        await jail.run(["no-such-program"])


async def test_a_loose_sandbox_shows_all_but_reactors_home_and_writes_only_what_it_is_given(
    jail, home, user_home, listeners, neighbour
):
    rule = user_home / "rule.yaml"
    rule.touch()
    jail.allow(loose=True, state=(user_home / ".config/gh",), read_only=(rule,))
    assert await jail.output("cat ~/.config/gh/hosts.yml; : > ~/.config/gh/state; : > file") == "private"
    assert await reached(jail, listeners) >= {"tcp", "udp", "disk", "pair"}
    for command in (
        f"cat {home}/token",
        f"umount -l {home}; cat {home}/token",
        f"cat /proc/{neighbour.pid}/root{home}/token",
        f"cat /proc/{neighbour.pid}/environ",
        "echo x > ~/rule.yaml",
        ": > ~/.config/other",
        ": > ~/.profile",
    ):
        assert await jail.refuses(command), command
    await jail.output("setsid sleep 600 &")
    assert not working_in(jail.sandbox.workspace)


@pytest.mark.parametrize("jail", ["bubblewrap"], indirect=True)
async def test_bubblewrap_nests_in_a_loose_sandbox(jail, home):
    jail.allow(loose=True)
    nested = "bwrap --ro-bind / / --dev /dev --unshare-pid --proc /proc"
    assert await jail.output(f"{nested} echo nested") == "nested"
    assert await jail.refuses(f"{nested} cat {home}/token")


async def test_files_that_vanish_beside_a_hidden_folder_do_not_stop_a_command(jail, home):
    files = [home.with_name(f"temporary-{number}") for number in range(500)]
    for file in files:
        file.touch()
    jail.allow(loose=True)
    command = asyncio.create_task(jail.refuses(f"cat {home}/token"))
    while files and not command.done():
        await asyncio.sleep(0.001)
        files.pop().unlink()
    assert await command
