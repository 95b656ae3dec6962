"""The entries of a run's transcript: all that its agent was told, said and did."""

from dataclasses import dataclass, field
from enum import StrEnum

from reactor_core.event import Json


class EntryKind(StrEnum):
    """What an entry of a transcript holds. The values are stored."""

    INSTRUCTIONS = "instructions"
    PROMPT = "prompt"
    REPLY = "reply"
    RESULT = "result"
    STATE = "state"
    """Nothing for a person to read: it has a `state`, or `data` that marks a turn."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TranscriptEntry:
    """One message of a conversation. Entries are only ever added, so each is stored once."""

    time: float
    kind: EntryKind
    text: str = ""
    data: dict[str, Json] = field(default_factory=dict)
    """A reply may have `thinking` and `calls`. A result has `tool` and `ok`."""
    state: Json = None
    """What the back end needs of this entry to go on with the conversation."""
    complete: bool = False
    """The state holds the whole conversation so far, so no earlier entry is needed to go on."""
