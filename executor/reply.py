"""The owner's reply to an earlier run, with all that the new run needs of that one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from executor.outcome import Finished
from executor.transcript import EntryKind, TranscriptEntry
from reactor_core.event import Json


@dataclass(frozen=True, slots=True, kw_only=True)
class EarlierTurn:
    """A turn of an agent, as its run's transcript has it. The fields are stored."""

    position: str
    answered: bool
    entries: tuple[TranscriptEntry, ...]
    """For a back end that writes the transcript: the entries from the last complete one on."""
    agent_session: Json
    """For an external agent: its `backend`, and the `history` of its session."""
    exchanges: tuple[tuple[str, str], ...]
    """The prompt and the answer of this turn, after those of the turns that it went on from."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """What the owner said, and to which run. The fields are stored."""

    text: str
    to: str
    """The id of the earlier run."""
    keys: tuple[str, ...]
    """The keys of that run and of those that it replied to, newest first."""
    turn: EarlierTurn
    needs_change: bool = False
    """An earlier run made a change that its folder may lack, so the stored change must still be there."""
    finished: dict[str, Finished] = field(default_factory=dict)
    """The actions before the prompt, by position."""

    def comes_after(self, position: str) -> bool:
        """Whether the action came before the prompt that is answered, so that it does not run again."""
        if not position.startswith("actions."):
            return False
        mine, other = ([*map(int, each.split(".")[1:])] for each in (self.turn.position, position))
        return other < mine[: len(other)]


class RunConversation:
    """The session of an external agent whose rule names none. Its history is kept in the transcript."""

    def __init__(self, backend: str, earlier: Json, note: Callable[..., None]) -> None:
        self.history: Json = earlier["history"] if earlier and earlier["backend"] == backend else None
        self._backend = backend
        self._note = note

    def replace(self, history: Json) -> None:
        self.history = history
        self._note(agent_session={"backend": self._backend, "history": history})


def last_turn(transcript: Sequence[TranscriptEntry], before: EarlierTurn | None) -> EarlierTurn | None:
    """The last turn of the work itself, and not of a follow-up. `before` is what the run replied to."""
    starts = [at for at, entry in enumerate(transcript) if "turn" in entry.data]
    of_work = [at for at in starts if transcript[at].data["turn"].startswith(("goal", "actions"))]
    if not of_work:
        return before
    start = of_work[-1]
    turn = transcript[start : next((at for at in starts if at > start), None)]
    facts = {
        name: value for entry in turn if entry.kind is EntryKind.STATE for name, value in entry.data.items()
    }
    prompt = next((entry.text for entry in turn if entry.kind is EntryKind.PROMPT), None)
    if prompt is None:
        return before
    complete = max((at for at, entry in enumerate(turn) if entry.complete), default=len(turn))
    before = before if before and before.position == facts["turn"] else None
    return EarlierTurn(
        position=facts["turn"],
        answered="answer" in facts,
        entries=tuple(entry for entry in turn[complete:] if entry.state is not None),
        agent_session=facts.get("agent_session") or (before and before.agent_session),
        exchanges=(*(before.exchanges if before else ()), (prompt, facts.get("answer", ""))),
    )
