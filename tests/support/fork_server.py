"""Usage: fork_server.py SOCKET_FD [MODULE ...]. Runs `reactor` commands in forks of itself, imports done.

For each connection it reads three open files and a request, and answers with the command's pid and then its
exit code, a line each. A command is killed when its connection closes, and the server ends with its stdin.
"""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module


def preload(name):
    """`package.*` stands for the package and all that is in it."""
    module = import_module(name.removesuffix(".*"))
    if name.endswith(".*"):
        for each in pkgutil.walk_packages(module.__path__, name.removesuffix("*")):
            with suppress(ImportError):  # It needs an extra that is not installed.
                import_module(each.name)


def next_connection(listener):
    if sys.stdin in select.select([listener, sys.stdin], [], [])[0]:
        with suppress(ChildProcessError):
            while True:
                os.wait()
        os._exit(0)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return listener.accept()[0]


def serve(listener, modules):
    """Returns only in a fork, with the connection that it is for."""
    connection = next_connection(listener)  # A run of tests that start nothing pays for no import.
    gc.disable()
    for name in modules:
        preload(name)
    gc.freeze()
    gc.enable()
    while os.fork():
        connection.close()
        connection = next_connection(listener)
    listener.close()
    return connection


def supervise(connection):
    """Returns only in the command's process, with its request."""
    _, files, *_ = socket.recv_fds(connection, 1, 3)
    with connection.makefile("rb") as reader:
        request = json.loads(reader.readline())
    if not (pid := os.fork()):
        connection.close()
        for number, file in enumerate(files):
            os.dup2(file, number)
            os.close(file)
        return request

    def kill_when_abandoned():
        with suppress(OSError):
            connection.recv(1)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for file in files:
        os.close(file)
    threading.Thread(target=kill_when_abandoned).start()
    with suppress(OSError):
        connection.sendall(b"%d\n" % pid)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        connection.sendall(b"%d\n" % code)
    os._exit(0)


def run(arguments, cwd, env):
    """Redoes what Python does at its start, and runs the command."""
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    tempfile.tempdir = None
    sys.path.insert(0, cwd)
    sys.argv[1:] = arguments
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old, buffering = getattr(sys, name), 1 if name == "stderr" else -1
        new = os.fdopen(number, old.mode, buffering, old.encoding, old.errors, "\n", closefd=False)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    runpy.run_module("reactor", run_name="__main__", alter_sys=True)


def main():
    code = 1

    @atexit.register
    def leave():
        """The last handler to run. Freeing the shared memory object by object would copy all of it."""
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)

    request = supervise(serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:]))
    try:
        run(**request)
    except SystemExit as stop:
        code = stop.code


if __name__ == "__main__":
    main()
