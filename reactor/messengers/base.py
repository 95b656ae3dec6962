"""What every messenger service can do, and the records that pass to and from it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

REQUEST_TIMEOUT = 20.0


@dataclass(frozen=True, slots=True)
class Press:
    """A press of a button."""

    id: str
    code: str
    """The code that the button was sent with."""
    via: str
    """Where it came from, for the trace."""


@dataclass(frozen=True, slots=True)
class TextReply:
    """Text that the owner wrote in the chat."""

    text: str
    to: str | None
    """The id of the message that it replies to."""
    via: str


@dataclass(frozen=True, slots=True)
class Incoming:
    """Something that arrived, and the cursor after it. `content` is None if it is to be ignored."""

    cursor: str
    content: Press | TextReply | None


@dataclass(frozen=True, slots=True)
class Outgoing:
    """A message in plain text. `buttons` maps each label to its code."""

    title: str
    text: str
    buttons: Mapping[str, str] = field(default_factory=dict)


class Messenger(ABC):
    """One chat in one service. Its methods raise a `Failure` that holds no credential."""

    name: str
    identity: str
    """It changes when messages would go to another place. It is no secret."""
    max_text_size: int
    """In bytes of UTF-8, without the title."""
    interval: float = 1.0
    """The seconds to leave between two messages."""

    @abstractmethod
    async def check(self) -> None:
        """Raises unless the chat is set up correctly. The owner sees nothing of this."""

    @abstractmethod
    async def send(self, message: Outgoing) -> str:
        """Returns the message's id."""

    @abstractmethod
    async def replace(self, id: str, message: Outgoing) -> None:
        """Changes a message that was sent, and takes its buttons away."""

    @abstractmethod
    async def receive(self, cursor: str | None, *, wait: bool) -> list[Incoming]:
        """What has arrived after the cursor. With `wait`, it waits a while if there is nothing."""

    @abstractmethod
    async def acknowledge(self, press: Press, text: str, *, refused: bool) -> None:
        """Tells the presser what came of the press."""
