"""What the gateway must know of a model's protocol."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar

from executor.agents.endpoint import ModelEndpoint
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

if TYPE_CHECKING:
    from pydantic_ai.exceptions import ModelHTTPError

Body = dict[str, Any]

MODEL_IN_PATH = r"{model:\w[\w.-]*}"


class Route(Enum):
    """What a path is for. Providers bill only `GENERATE`."""

    GENERATE = auto()
    COUNT = auto()
    LIST = auto()


@dataclass(frozen=True, slots=True)
class TokenCounts:
    """The tokens that the server reported for one reply."""

    input_tokens: int
    """Cached tokens included."""
    output_tokens: int
    """Thoughts included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    cost: float | None = None


@dataclass(slots=True)
class ReplyFacts:
    """What the events of a reply have said so far."""

    started: bool = False
    finished: bool = False
    """The model has stopped, though its usage may still follow."""
    complete: bool = False
    """Nothing more will follow."""
    cut_off: bool = False
    error: Body | None = None
    text: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    usage: Body = field(default_factory=dict)


class ModelApi(ABC):
    """A protocol's routes, the parts of its requests that cost tokens, and how its replies report them."""

    name: ClassVar[str]
    routes: ClassVar[Mapping[str, Route]]
    headers: ClassVar[tuple[str, ...]] = ()
    """The agent's headers that are passed on."""
    keys: ClassVar[str]
    """The keys that are passed on. Others could raise the price, or make the server do work of its own."""
    conversation_key: ClassVar[str]
    state_keys: ClassVar[tuple[str, ...]] = ()
    """These refer to input that the server keeps, whose size is unknown."""
    content_keys: ClassVar[tuple[str, ...]]
    """The keys under which, at any depth, an image or a file may be."""
    image_tokens: ClassVar[int] = 8192
    """The most that one image can cost."""

    @abstractmethod
    def url(self, base: str, path: str) -> str: ...

    @abstractmethod
    def key_header(self, key: str) -> dict[str, str]: ...

    def is_streamed(self, body: Body, query: Mapping[str, str]) -> bool:
        return body.get("stream") is True

    def tool_holders(self, body: Body) -> list[Body]:
        """The objects whose `tools` are on offer."""
        return [body]

    @abstractmethod
    def is_client_tool(self, tool: Json) -> bool:
        """Whether the agent runs the tool. Those that the server runs are billed apart from tokens."""

    @abstractmethod
    def is_image(self, part: Body) -> bool:
        """Raises `unbounded` for a part whose tokens its bytes do not bound."""

    @abstractmethod
    def asked_output(self, body: Body) -> Json:
        """The agent's own cap on output, if it sent one."""

    @abstractmethod
    def capped(self, body: Body, output: int, endpoint: ModelEndpoint) -> Body:
        """The body with which the server writes at most `output` tokens, and reports its usage."""

    @abstractmethod
    def read(self, event: Body, reply: ReplyFacts) -> None:
        """Takes in one event of a stream, or a whole reply."""

    @abstractmethod
    def counts(self, usage: Body) -> TokenCounts: ...

    def error_body(self, status: int, message: str) -> Body:
        kind = "api_error" if status >= 500 else "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_event(self, message: str) -> bytes:
        """Tells the agent that a stream has broken off."""
        return b"data: " + dump(self.error_body(502, message)) + b"\n\n"

    @abstractmethod
    def categorize(self, status: int | None, error: Body, headers: Mapping[str, str]) -> "ModelHTTPError":
        """The error as the built-in agent would meet it. One inside a stream has no status.

        It imports pydantic-ai, which is slow.
        """


def unbounded(what: str) -> InvalidInput:
    return InvalidInput(f"the cost of {what} cannot be known beforehand")


def count(usage: Any, *path: str) -> int:
    """The number at that path, or 0."""
    for key in path:
        usage = usage.get(key) if isinstance(usage, dict) else None
    return usage if type(usage) is int and usage > 0 else 0


def objects(value: Any) -> list[Body]:
    """The objects of a JSON list."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def only(value: Any, keys: str) -> Body:
    """These keys of a JSON object."""
    return {key: value[key] for key in keys.split() if key in value} if isinstance(value, dict) else {}
