"""What an attempt needs of its workspace, and the plain case: a folder that it works in directly."""

from collections.abc import Callable
from pathlib import Path

from reactor_core.sandbox import Sandbox


class Workspace:
    """A folder that an attempt works in directly. A subclass sets up and tears down another kind."""

    def __init__(self, path: Path, sandbox_for: Callable[[Path], Sandbox | None], *, confined: bool) -> None:
        self.path = path
        self._sandbox_for = sandbox_for
        self._confined = confined

    async def set_up(self) -> None:
        """Called after preflight, and again before `on_failure`."""

    async def tear_down(self) -> None:
        """Called when the attempt ends, however it ends. It must finish even if it is cancelled."""

    def agent_sandbox(self) -> Sandbox | None:
        """None if the rule turns the sandbox off."""
        return self._sandbox_for(self.path)

    def command_sandbox(self) -> Sandbox | None:
        """None if commands run as the owner."""
        return self.agent_sandbox() if self._confined else None
