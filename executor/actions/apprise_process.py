"""Runs Apprise in a child process, since its libraries would add about 30 MiB to the daemon for good.

Calls that come close together share one child, which is ended when it has been idle for a few seconds.
`Processes` does not start it: that writes a file, and the notice of a full disk must still go out.
"""

import asyncio
import itertools
import subprocess
import sys
import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import anyio.to_thread

from reactor_core.errors import Repairable, Transient

_IDLE_TIME = 5.0
_WORKER = Path(__file__).with_name("apprise_worker.py")
_lock = threading.Lock()
"""Held to start a child, to give it a call, and to retire it."""
_child: "_Child | None" = None


async def call_apprise(function: str, *arguments: object) -> Any:
    """Calls a function of `apprise_worker.py`. Raises `Failure` if that gives no result."""
    answer: Future[Any] = Future()
    try:
        await anyio.to_thread.run_sync(_submit, answer, function, arguments, abandon_on_cancel=True)
        return await asyncio.wrap_future(answer)
    except OSError as error:
        raise Transient(f"the process that sends messages could not be used: {error}") from None
    finally:
        answer.cancel()


def _submit(answer: Future[Any], function: str, arguments: tuple[object, ...]) -> None:
    global _child
    with _lock:
        if _child is None or _child.retired:
            _child = _Child()
        _child.submit(answer, function, arguments)


def _working_folder() -> str | None:
    """None keeps the daemon's, for relative paths. Apprise cannot be imported in one that was deleted."""
    try:
        Path.cwd()
    except OSError:
        return "/"
    return None


class _Child:
    """One child process, and the thread that reads its answers. It ends by itself if the daemon does."""

    def __init__(self) -> None:
        self.retired = False
        self._answers: dict[int, Future[Any]] = {}
        self._numbers = itertools.count()
        self._connection, other_end = Pipe()
        with other_end:
            # In a session of its own, Ctrl-C does not end it while the daemon finishes its runs.
            self._process = subprocess.Popen(
                [sys.executable, "-P", _WORKER],
                stdin=other_end.fileno(),
                stdout=subprocess.DEVNULL,
                cwd=_working_folder(),
                start_new_session=True,
            )
        threading.Thread(target=self._read_answers, name="apprise", daemon=True).start()

    def submit(self, answer: Future[Any], function: str, arguments: tuple[object, ...]) -> None:
        number = next(self._numbers)
        self._answers[number] = answer
        self._connection.send((number, function, arguments))

    def _read_answers(self) -> None:
        with suppress(EOFError, OSError):
            while not self.retired:
                if self._connection.poll(_IDLE_TIME):
                    self._settle(*self._connection.recv())
                else:
                    with _lock:
                        self.retired = all(answer.done() for answer in self._answers.values())
        self._process.kill()
        self._process.wait()
        with _lock:
            self.retired = True
            self._connection.close()
        for answer in self._answers.values():
            with suppress(InvalidStateError):  # Nobody waits for it any more.
                answer.set_exception(Transient("the process that sends messages ended before it answered"))

    def _settle(self, number: int, result: object, error: str | None) -> None:
        answer = self._answers.pop(number)
        with suppress(InvalidStateError):
            if error:
                answer.set_exception(Repairable(f"Apprise failed with {error}"))
            else:
                answer.set_result(result)
