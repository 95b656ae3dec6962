"""Usage: stepping_launcher.py PORT ARGUMENTS... Runs `reactor`, and restarts it whenever it is killed.

Before each step, the daemon names it to whoever listens on the port, and waits for an answer. It is forked
from a process that has done the slow imports, so a restart is quick.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
from importlib import import_module

from reactor.cli import main
from tests.support.forked import is_step

_SLOW_IMPORTS = (
    "reactor.daemon",
    "executor.attempt.copied_workspace",
    "executor.agents.builtin.agent_loop",
    "pydantic_ai.models.openai",
    "pydantic_ai.providers.openai",
    "openai.resources.chat",
)


def report_steps(port):
    connection, lock = socket.create_connection(("127.0.0.1", port)), threading.RLock()
    connection.sendall(b"%d\n" % os.getpid())

    def report(*words):
        with lock:
            connection.sendall(f"{words!a}\n".encode())
            if not connection.recv(1):  # The test has gone.
                os._exit(1)

    class ReportingPopen(subprocess.Popen):
        def __init__(self, command, *arguments, **options):
            super().__init__(command, *arguments, **options)
            report("started", command)

    def report_event(event, arguments):
        # The removal of a tree counts as one step, and not as one for each file in it.
        if is_step(event, arguments) and not (event in ("os.remove", "os.rmdir") and arguments[1] != -1):
            report(event, *arguments[:2])

    subprocess.Popen = ReportingPopen
    sys.addaudithook(report_event)


if __name__ == "__main__":
    for name in _SLOW_IMPORTS:
        import_module(name)
    port = int(sys.argv.pop(1))
    while pid := os.fork():
        if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) != -signal.SIGKILL:
            sys.exit()
    report_steps(port)
    main()
