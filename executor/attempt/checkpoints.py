"""Records the finished steps of a run, so that a retry or a restart does not repeat them."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

from executor.host import Host
from executor.outcome import ROUND_RECORD, WORKSPACE_RECORD, Checkpoint, FailureInfo, Finished, Result
from executor.reply import Reply
from reactor_core.environment import Environment
from reactor_core.event import Json
from reactor_core.parsing.json_text import clip, dump

KEPT_OUTPUT = 256 * 1024
NOT_KEPT = object()
"""In place of an output that was too large to store, or held a secret."""

# Records in a checkpoint that are not finished work.
BASELINE = "before"
VERIFIED = "verify"
VERIFIED_OUTSIDE = "verify-outside"
_FAILURE_CONTEXT = "on_failure"
_ASKED = "asked"
_APPROVED = "approved "

_WORK = ("actions", "goal")


@dataclass(frozen=True, slots=True)
class FailureContext:
    """What `on_failure` must know of a failure, also after a restart."""

    key: str
    """For its idempotency keys: a manual retry that fails again is a new failure to report."""
    summary: str
    failed_check: bool
    output: Json = None


@dataclass(frozen=True, slots=True)
class Pause:
    """An agent that has not finished its turn, and the work that it belongs to."""

    position: str
    digest: str
    state: Json
    repairs: int
    waits: bool = True
    """It has stopped for an approval."""
    saved: bool = False
    """The transcript holds the conversation, so it goes on also without an approval."""
    attempt: int = 0


class Progress:
    """The finished steps of a run, from which its checkpoints are made."""

    __slots__ = ("_environment", "_finished", "_host", "_reply", "_unsaved", "pause", "problem", "started")

    def __init__(
        self,
        checkpoint: Checkpoint,
        now: float,
        host: Host,
        environment: Environment,
        reply: Reply | None = None,
    ) -> None:
        self.started = now if checkpoint.started is None else checkpoint.started
        self.problem = checkpoint.problem
        self.pause = Pause(**checkpoint.agent) if checkpoint.agent else None
        self._finished = dict(checkpoint.finished)
        self._unsaved: dict[str, tuple[str, Result]] = {}
        self._host = host
        self._reply = reply
        self._environment = environment

    def result_at(self, position: str, digest: str) -> Result | None:
        record = self._finished.get(position)
        if self._reply and self._reply.comes_after(position):
            record = self._reply.finished.get(position) or Finished(digest)
        elif record is None or record.digest != digest:
            return None
        kept = record.output or {}
        return Result(
            kept.get("output", NOT_KEPT),
            kept.get("note", ""),
            kept.get("summary"),
            kept.get("quiet"),
            agent_output=kept.get("agent_output"),
        )

    def begin(self, position: str) -> None:
        """Checks that passed say nothing of work that is done after them."""
        if self._finished and position.startswith(_WORK):
            self._finished.pop(VERIFIED, None)
            self._finished.pop(VERIFIED_OUTSIDE, None)

    def forget_setup(self, digests: Collection[str]) -> None:
        """A fresh copy lacks what these actions of `setup` wrote, so they must run again."""
        for position, record in list(self.checkpoint().finished.items()):
            if position.startswith("setup") and record.digest in digests:
                del self._finished[position]

    def finish(self, position: str, digest: str, result: Result) -> None:
        """The result's texts must be redacted and bounded already."""
        self._unsaved[position] = (digest, result)

    def ask(self, question: str) -> None:
        """The attempt stops, to ask the owner about an action."""
        self._finished[_ASKED] = Finished(question)

    def take_answer(self, *, approved: bool) -> bool:
        """Whether the attempt had stopped to ask about an action. If so, it keeps an approval."""
        asked = self._finished.pop(_ASKED, None)
        if asked and approved:
            self._finished[_APPROVED + asked.digest] = Finished("")
        return asked is not None

    def is_approved(self, question: str) -> bool:
        return _APPROVED + question in self._finished

    @property
    def has_work(self) -> bool:
        return any(position.startswith(_WORK) for position in (*self._finished, *self._unsaved))

    @property
    def round(self) -> int:
        """One more for each time that the work failed its checks."""
        record = self._finished.get(ROUND_RECORD)
        return record.output if record else 1

    @property
    def unsaved(self) -> bool:
        return bool(self._unsaved)

    async def save(self) -> None:
        await self._host.save(self.checkpoint())

    def checkpoint(self) -> Checkpoint:
        for position, (digest, result) in self._unsaved.items():
            # The workspace's record holds no text from outside, even where it looks like a secret.
            kept = {"output": result.output} if position == WORKSPACE_RECORD else self._kept(result)
            self._finished[position] = Finished(digest, kept)
        self._unsaved.clear()
        return Checkpoint(self.started, dict(self._finished), self.problem, self.pause and asdict(self.pause))

    def after_success(self) -> Checkpoint:
        """Nothing will read what the last action gave, so it is not stored."""
        for position, (digest, _) in self._unsaved.items():
            self._finished[position] = Finished(digest)
        return Checkpoint(self.started, self._finished)

    def fail(self, problem: FailureInfo, failure_context: FailureContext) -> None:
        self.problem = problem
        self._finished[_FAILURE_CONTEXT] = Finished("", asdict(failure_context))

    @property
    def failure_context(self) -> FailureContext | None:
        record = self._finished.get(_FAILURE_CONTEXT)
        return FailureContext(**record.output) if record else None

    def for_manual_retry(self) -> Checkpoint:
        """The finished work and a saved conversation, without the failure.

        With neither, the checks' baselines go too: before a retry, other runs may write the files.
        """
        kept = self.checkpoint().without_failure()
        if self.has_work or kept.agent:
            return kept
        return Checkpoint(
            finished={at: done for at, done in kept.finished.items() if not at.startswith(BASELINE)}
        )

    def next_round(self) -> Checkpoint:
        """Work that failed its checks is to be done again, under new idempotency keys."""
        return Checkpoint(finished={ROUND_RECORD: Finished("", self.round + 1)})

    def _kept(self, result: Result) -> dict[str, Json]:
        kept: dict[str, Json] = {"note": result.note, "summary": result.summary, "quiet": result.quiet}
        if result.agent_output is not None:
            kept["agent_output"] = result.agent_output
        return kept | {"output": result.output} if self._can_keep(result.output) else kept

    def _can_keep(self, output: Json) -> bool:
        """Only whole: a cut or redacted copy would reach later actions as if it were the real thing."""
        if output is NOT_KEPT:
            return False
        try:
            small = (
                len(dump(clip(output, 2 * KEPT_OUTPUT))) <= KEPT_OUTPUT and len(dump(output)) <= KEPT_OUTPUT
            )
        except (TypeError, ValueError):  # a plugin's output that is not JSON
            return False
        return small and self._environment.redact(output) is output
