"""What an action or a check is given to work with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from executor.excerpt import EVIDENCE, excerpt, without_terminal_codes
from executor.outcome import Result
from executor.workspace.base import Workspace
from reactor_core.errors import TooLarge
from reactor_core.event import Event, Json
from reactor_core.network import Network
from reactor_core.parsing.json_text import payload_of
from reactor_core.processes import Completed
from reactor_core.services import Services
from reactor_core.templates import Scope, render_text


class Context(ABC):
    """The run that an action or a check is part of, and the means to do its work."""

    __slots__ = ("key", "place", "scope", "services")

    services: Services
    place: Workspace
    """The attempt's workspace, with its sandboxes."""
    scope: Scope
    """The variables of templates: `payload`, `meta`, `steps`, `run` and the rest."""
    key: str
    """An idempotency key: this action's own in this run, and the same on every attempt."""

    @property
    @abstractmethod
    def rule(self) -> str: ...

    @property
    @abstractmethod
    def run_id(self) -> str: ...

    @property
    @abstractmethod
    def event(self) -> Event: ...

    @property
    @abstractmethod
    def depth(self) -> int:
        """Pass it on with any event that this run causes, so that a loop comes to an end."""

    @property
    @abstractmethod
    def base(self) -> Path:
        """The folder that the rule's relative paths start from."""

    @property
    @abstractmethod
    def starts_agent(self) -> bool: ...

    @property
    def started(self) -> float:
        """When the run's first attempt began."""
        raise NotImplementedError("a preview has not started")

    @property
    def workspace(self) -> Path:
        """The folder that holds the files of the work."""
        return self.place.files

    def render(self, template: str) -> str:
        return render_text(template, self.scope)

    @abstractmethod
    def event_document(self) -> dict[str, Json]:
        """The event as a command or a receiver gets it."""

    def evidence(self, *outputs: bytes) -> str:
        """Output of any size, shortened and without secrets, for a trace or a message."""
        text = "\n".join(filter(None, (output.decode(errors="replace").strip() for output in outputs)))
        return excerpt(without_terminal_codes(text), self.services.environment, EVIDENCE)

    def parsed(self, output: bytes | str) -> Json:
        """Output as later actions read it: a JSON object or array parsed, and other text trimmed."""
        try:
            return payload_of(output, self.services.limits.json_depth) if output else ""
        except TooLarge:  # The work is done by now, so this must not fail it.
            return output if isinstance(output, str) else output.decode(errors="replace")

    def when_stored(self, callback: Callable[[], object]) -> None:
        """Calls it once the run is on disk. That is at once, unless the action `runs_inline`."""
        callback()

    async def command(
        self,
        run: str | Sequence[str],
        *,
        timeout: float,
        env: Mapping[str, str] = {},
        stdin: bytes = b"",
        network: Network | None = None,
    ) -> Completed:
        """Runs in the workspace, and in the rule's sandbox if it has one. `run` and `env` are templates."""
        raise NotImplementedError("a preview must not run a command")

    async def prompt(self, text: str, session: str | None, output: dict[str, Json] | None = None) -> Result:
        """Takes one turn of an agent, or hands the text to the program that owns the session.

        `session` is a template, and `output` is the shape of the result.
        """
        raise NotImplementedError("a preview must not start an agent")

    async def run_workflow(self, name: str, args: Json) -> Result:
        """Runs a named list of actions, or hands it to the program that owns the rule's session."""
        raise NotImplementedError("a preview must not run a workflow")
