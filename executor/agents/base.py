"""The interface that every agent back end implements, and the registry of back ends."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from executor.agents.mcp.launch import McpLaunch
from executor.agents.options import AgentOptions, ModelDefaults
from executor.excerpt import excerpt
from executor.host import Conversation, Host
from executor.reply import EarlierTurn
from executor.spend import Price
from executor.transcript import TranscriptEntry
from reactor_core import clock
from reactor_core.config import Registry
from reactor_core.errors import Repairable
from reactor_core.event import Json
from reactor_core.sandbox import Sandbox
from reactor_core.services import Services
from reactor_core.trace import Step, StepKind

_MAX_RECAP_LENGTH = 60_000


class ConversationFailed(Repairable):
    """The conversation itself is at fault, so a retry starts a new one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SavedConversation:
    """Where an earlier attempt, or an earlier part of this one, left the conversation."""

    entries: tuple[TranscriptEntry, ...]
    """The transcript, from its last complete entry on."""
    state: Json
    """What was last given to `AgentTask.save`, or to `ApprovalNeeded`."""
    same_attempt: bool
    same_copy: bool
    """False if the private copy had to be made again."""


@dataclass(frozen=True, slots=True)
class AgentTask:
    """Everything that a back end needs to work on one goal or prompt."""

    prompt: str
    """The whole prompt: the goal, the event as quoted data, and the previous run's summary."""
    options: AgentOptions
    workspace: Path
    sandbox: Sandbox | None
    env: dict[str, str]
    """`agent.env`, with its templates rendered, and `REACTOR_EVENT`."""
    services: Services
    models: ModelDefaults
    host: Host
    review: Callable[["AgentAnswer"], Awaitable[str | None]]
    """Call it with each final answer. If a check failed, it returns the text to send to the agent next."""
    save: Callable[[Json, bool], Awaitable[None]]
    """Stores the transcript and a small state, which come back as `saved` after a restart.

    The second argument says whether the model has replied yet. Only then does a retry get them too.
    """
    save_work: Callable[[], Awaitable[None]]
    """Makes the workspace's files durable. Call it before the result of a call that wrote is recorded."""
    sleep: Callable[[float], Awaitable[None]]
    """Waits without using up `agent.timeout`."""
    run_id: str = ""
    today: str = ""
    """A sentence with the date in the rule's zone, unless the prompt has one."""
    session: str | None = None
    """The session's name. An external agent always has one, so that a reply can continue its turn."""
    conversation: Conversation | None = None
    """The stored history of `session`. It is set whenever `session` is."""
    resume: Json = None
    """The `state` of the `ApprovalNeeded` whose calls the owner has now approved."""
    saved: SavedConversation | None = None
    mcp: tuple[McpLaunch, ...] = ()
    """The servers of `agent.mcp`, with their templates rendered."""
    secret_files: tuple[Path, ...] = ()
    """The workspace's files that hold secrets, which `services.environment` redacts during the task."""
    wants_result: bool = False
    """The answer must end with JSON, which `review` judges."""
    earlier: EarlierTurn | None = None
    """The turn that `prompt` is a reply to, unless the session's history has it."""

    def trace(self, kind: StepKind, text: str, *, ok: bool | None = None, **data: Json) -> None:
        """Adds a step to the run's trace."""
        self.host.step(Step(clock.now(), kind, text, ok, data))

    def prompt_with_recap(self) -> str:
        """For an agent that starts a new conversation: the prompt, after what was said before it."""
        if self.earlier is None:
            return self.prompt
        said = [
            f"{prompt}\n\nYou answered:\n{answer or '(nothing)'}" for prompt, answer in self.earlier.exchanges
        ]
        recap = excerpt("\n\n".join(said), self.services.environment, _MAX_RECAP_LENGTH)
        return f"You were told earlier:\n{recap}\n\n{self.prompt}"


@dataclass(frozen=True, slots=True)
class AgentAnswer:
    """The agent's final reply."""

    text: str
    quiet: bool = False
    """The agent said that it has nothing to report."""


@dataclass(frozen=True, slots=True)
class ApprovalNeeded:
    """The agent has stopped, because some of its tool calls need the approval of the owner."""

    asks: tuple[dict[str, Json], ...]
    """The calls to approve."""
    state: Json
    """What the back end needs to go on. It comes back as `AgentTask.resume`."""


class Backend(ABC):
    """One way to run an agent. A rule chooses it with `agent.backend`."""

    meters_spend: ClassVar[bool] = True
    """Every model request goes through `host.reserve`, so token and cost budgets hold."""
    stays_confined: ClassVar[bool] = True
    """The agent reads and writes only what `task.sandbox` allows, so a confined rule may use it."""
    writes_transcript: ClassVar[bool] = False
    """It calls `host.record` for each message. For any other, Reactor records the prompts and the answers."""

    def check_options(self, options: AgentOptions) -> None:  # noqa: B027
        """Raises `InvalidInput` at load for a key that this back end cannot honour. Must be quick."""

    def price_bound(self, options: AgentOptions, models: ModelDefaults) -> Price | None:
        """An upper bound of the model's price, if one is known."""
        return options.price

    @abstractmethod
    async def preflight(self, options: AgentOptions, models: ModelDefaults, services: Services) -> str | None:
        """What must be set or installed before the agent can start, if anything."""

    async def preload(self, options: AgentOptions, models: ModelDefaults, services: Services) -> None:  # noqa: B027
        """Imports what `run` needs, off the event loop. The daemon calls it when a rule has this agent."""

    @abstractmethod
    async def run(self, task: AgentTask) -> AgentAnswer | ApprovalNeeded:
        """Raises a `Failure` or `BudgetSpent`. No process of the agent outlives the call."""


BACKENDS: Registry[type[Backend]] = Registry(
    "agent back end",
    "reactor.backends",
    {
        "builtin": "executor.agents.builtin:BuiltinBackend",
        "dsh": "executor.agents.dsh:DshBackend",
        "acp": "executor.agents.acp:AcpBackend",
        "claude-code": "executor.agents.acp.agents:ClaudeCodeBackend",
        "codex": "executor.agents.acp.agents:CodexBackend",
        "gemini": "executor.agents.acp.agents:GeminiBackend",
        "opencode": "executor.agents.acp.agents:OpencodeBackend",
    },
)
