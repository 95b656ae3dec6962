"""Removes the secrets from all text that goes into a trace, a transcript or an outcome."""

from dataclasses import replace

from pydantic_core import to_jsonable_python

from executor.excerpt import bounded, excerpt, one_line
from executor.host import Host
from executor.transcript import TranscriptEntry
from reactor_core import clock
from reactor_core.environment import Environment
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump, undump
from reactor_core.trace import Step, StepKind

LINE = 300
MESSAGE = 4000
SUMMARY = 20_000
DETAILS = 8000


class Tracer:
    """Writes an attempt's trace steps, and prepares its texts for storing."""

    __slots__ = ("_environment", "_host")

    def __init__(self, host: Host, environment: Environment) -> None:
        self._host = host
        self._environment = environment

    def step(self, kind: StepKind, text: str, ok: bool | None, data: dict[str, Json]) -> None:
        self._host.step(Step(clock.now(), kind, self.line(text), ok, data))

    def record(self, entry: TranscriptEntry) -> None:
        """Adds it to the transcript, whole."""
        # Through JSON, which replaces the half characters that no store takes.
        text, data, state = map(self._environment.redact, undump(dump([entry.text, entry.data, entry.state])))
        self._host.record(replace(entry, text=text, data=data, state=state))

    def details(self, data: dict[str, Json]) -> dict[str, Json]:
        plain = to_jsonable_python(data, fallback=str)
        return {name: bounded(value, self._environment, DETAILS) for name, value in plain.items()}

    def line(self, text: str) -> str:
        return one_line(text, self._environment, LINE)

    def message(self, text: str) -> str:
        return excerpt(text, self._environment, MESSAGE)

    def summary(self, text: str) -> str:
        return excerpt(text, self._environment, SUMMARY)
