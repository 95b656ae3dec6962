"""Starts `reactor` as a process of its own. A fork is far cheaper, so it is used where it can be."""

import json
import os
import select
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_SERVERS_VARIABLE = "TEST_FORK_SERVERS"
_NOT_INHERITED = ("REACTOR_", "OPENAI_", "ANTHROPIC_", "DEEPSEEK_", "PYTHONUNBUFFERED")
_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "SSL_")
_FORK_OPTIONS = {"cwd", "env", "stdin", "stdout", "stderr", "text"}
_COMMON_IMPORTS = (
    *("reactor.daemon", "reactor.cli.*", "reactor.api.*", "reactor.operations.*", "reactor.insight.*"),
    *("reactor.alerts.monitors", "executor.actions.*", "sources.*"),
    *("anyio._backends._asyncio", "aiohttp", "jinja2.sandbox", "tzlocal", "uvloop"),
)
_RARE_IMPORTS = (
    *("executor.agents.builtin.*", "executor.attempt.*", "reactor.mcp.*"),
    *("openai.resources.chat", "pydantic_ai.models.openai", "pydantic_ai.providers.openai"),
)


def inherited_environment():
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    return kept | {"PYTHONPATH": str(ROOT)}


def _start_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


_SERVER_ENV = inherited_environment()


@contextmanager
def fork_servers(many_tests):
    """For this process and those that it starts. There are two, so that a restart gets another hash seed."""
    modules = [*_COMMON_IMPORTS, *(_RARE_IMPORTS if many_tests else ())]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        for name in ("0", "1"):
            with socket.create_server(f"{folder}/{name}", family=socket.AF_UNIX) as listener:
                file = listener.fileno()
                command = [sys.executable, "-P", "-m", "tests.support.fork_server", str(file), *modules]
                servers.enter_context(
                    subprocess.Popen(command, env=_SERVER_ENV, stdin=subprocess.PIPE, pass_fds=[file])
                )
        os.environ[_SERVERS_VARIABLE] = folder
        yield


class _ForkedProcess(subprocess.Popen):
    """A `Popen` whose process is the child of a fork server."""

    def __init__(self, arguments, server, **options):
        self._server = server
        super().__init__(arguments, **options)

    def _execute_child(self, arguments, _program, _preexec, _close, _pass, cwd, env, *rest):
        pipes = stdin, _, _, stdout, _, stderr = rest[3:9]
        files = [own if given == -1 else given for own, given in enumerate((stdin, stdout, stderr))]
        request = {"arguments": arguments, "cwd": str(cwd), "env": dict(env)}
        self._connection = socket.socket(socket.AF_UNIX)
        self._connection.connect(self._server)
        socket.send_fds(self._connection, [b"."], files)
        self._connection.sendall(json.dumps(request, default=os.fsdecode).encode() + b"\n")
        self._close_pipe_fds(*pipes)
        self.pid = self._read_number()

    def _read_number(self):
        with self._connection.makefile("rb", buffering=0) as reader:
            return int(reader.readline())

    def _wait_for_code(self, timeout):
        if self.returncode is None and select.select([self._connection], [], [], timeout)[0]:
            self.returncode = self._read_number()
            self._connection.close()
        return self.returncode

    def poll(self):
        return self._wait_for_code(0)

    def wait(self, timeout=None):
        if self._wait_for_code(timeout and max(timeout, 0)) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode


def start_reactor(*arguments, prefix=(), cold=False, generation=0, **options):
    """Takes the options of `Popen`.

    A `cold` start is a new interpreter, as is any start that a fork cannot imitate.
    Processes whose `generation` differs by one have different hash seeds.
    """
    arguments, servers = [*map(str, arguments)], os.environ.get(_SERVERS_VARIABLE)
    same_start = _start_variables(options["env"]) == _start_variables(_SERVER_ENV)
    if servers and same_start and options.keys() <= _FORK_OPTIONS and not (cold or prefix):
        return _ForkedProcess(arguments, f"{servers}/{generation % 2}", **options)
    return subprocess.Popen([*prefix, sys.executable, "-m", "reactor", *arguments], **options)


def run_reactor(*arguments, input=None, timeout=90, **options):
    """As `subprocess.run`, with the output as text."""
    pipes = dict.fromkeys(("stdout", "stderr", *(() if input is None else ("stdin",))), subprocess.PIPE)
    with start_reactor(*arguments, generation=1, text=True, **pipes, **options) as process:
        try:
            output = process.communicate(input, timeout)
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, *output)
