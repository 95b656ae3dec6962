"""The commands that a run has under way. Their output is read only when someone asks, and is not stored."""

import time

from typing_extensions import TypedDict

from executor.excerpt import EVIDENCE, excerpt
from executor.live_output import tail_of
from reactor.runtime import Runtime
from reactor.store.records import run_id
from reactor_core.processes import WatchedCommand


class OutputView(TypedDict):
    """The end of what was printed so far. `first_line` counts from 1, and `cut` says that there was more."""

    text: str
    first_line: int
    cut: bool


class RunningCommandView(TypedDict):
    """A command that has not ended. `number` tells it from the run's others, and `elapsed` is in seconds."""

    number: int
    command: str
    elapsed: float
    stdout: OutputView
    stderr: OutputView


def running_commands(runtime: Runtime, number: int) -> list[WatchedCommand]:
    """A run on a remote worker has none here."""
    return runtime.services.processes.watched(run_id(number))


def command_views(runtime: Runtime, number: int) -> list[RunningCommandView]:
    environment = runtime.services.environment

    def output_view(output: bytearray) -> OutputView:
        tail = tail_of(output, environment)
        return {"text": tail.text, "first_line": tail.first_line, "cut": tail.cut}

    return [
        {
            "number": command.number,
            "command": excerpt(command.text.strip(), environment, EVIDENCE),
            "elapsed": round(time.monotonic() - command.started, 1),
            "stdout": output_view(command.stdout),
            "stderr": output_view(command.stderr),
        }
        for command in running_commands(runtime, number)
    ]
