"""How far a run has come, kept durable before each next thing that it does."""

from dataclasses import asdict, dataclass

from executor.actions.base import Result
from executor.request import Checkpoint, Finished, Host, Problem
from reactor_core.environment import Environment
from reactor_core.event import Json
from reactor_core.jsontext import dump

KEPT_OUTPUT = 256 * 1024
NOT_KEPT = object()
"""In place of an output that was too large to store, or held a secret."""

_SETBACK = "failure"


@dataclass(frozen=True, slots=True)
class Setback:
    """What `on_failure` must know of a failure, also after a restart."""

    key: str
    """For its idempotency keys: a manual retry that fails again is a new failure to report."""
    summary: str
    failed_check: bool


@dataclass(frozen=True, slots=True)
class Pause:
    """A parked agent, and the work that it belongs to."""

    position: str
    digest: str
    state: Json
    repairs: int


class Progress:
    __slots__ = ("_environment", "_finished", "_host", "_unsaved", "pause", "problem", "started")

    def __init__(self, checkpoint: Checkpoint, now: float, host: Host, environment: Environment) -> None:
        self.started = now if checkpoint.started is None else checkpoint.started
        self.problem = checkpoint.problem
        self.pause = Pause(**checkpoint.agent) if checkpoint.agent else None
        self._finished = dict(checkpoint.finished)
        self._unsaved: dict[str, tuple[str, Result]] = {}
        self._host = host
        self._environment = environment

    def recall(self, position: str, digest: str) -> Result | None:
        record = self._finished.get(position)
        if record is None or record.digest != digest:
            return None
        kept = record.output or {}
        return Result(
            kept.get("output", NOT_KEPT), kept.get("note", ""), kept.get("summary"), kept.get("quiet")
        )

    def finish(self, position: str, digest: str, result: Result) -> None:
        """The result's texts must be redacted and bounded already."""
        self._unsaved[position] = (digest, result)

    @property
    def resumed(self) -> bool:
        return bool(self._finished)

    @property
    def unsaved(self) -> bool:
        return bool(self._unsaved)

    async def save(self) -> None:
        await self._host.save(self.checkpoint())

    def checkpoint(self) -> Checkpoint:
        for position, (digest, result) in self._unsaved.items():
            self._finished[position] = Finished(digest, self._kept(result))
        self._unsaved.clear()
        return Checkpoint(self.started, dict(self._finished), self.problem, self.pause and asdict(self.pause))

    def after_success(self) -> Checkpoint:
        """Nothing will read what the last action gave, so it is not stored."""
        for position, (digest, _) in self._unsaved.items():
            self._finished[position] = Finished(digest)
        return Checkpoint(self.started, self._finished)

    def fail(self, problem: Problem, setback: Setback) -> None:
        self.problem = problem
        self._finished[_SETBACK] = Finished("", asdict(setback))

    @property
    def setback(self) -> Setback | None:
        record = self._finished.get(_SETBACK)
        return Setback(**record.output) if record else None

    def after_failure(self, *, failed_check: bool) -> Checkpoint:
        """Where a manual retry starts. Work that failed its checks is to be done again."""
        if failed_check:
            return Checkpoint()
        finished = {
            position: record
            for position, record in self.checkpoint().finished.items()
            if position != _SETBACK and not position.startswith("on_failure.")
        }
        return Checkpoint(self.started, finished)

    def _kept(self, result: Result) -> dict[str, Json]:
        kept = {"note": result.note, "summary": result.summary, "quiet": result.quiet}
        output = result.output
        # A cut or redacted copy would reach later actions as if it were the real thing.
        if (
            output is not NOT_KEPT
            and len(dump(output)) <= KEPT_OUTPUT
            and self._environment.redact(output) is output
        ):
            kept["output"] = output
        return kept
