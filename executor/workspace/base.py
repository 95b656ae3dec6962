"""What an attempt needs of its workspace, and the plain case: a folder that it works in directly."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from reactor_core.errors import FailureClass
from reactor_core.sandbox import Sandbox

SESSION_FOLDERS = "*-sessions"
"""A glob for where each external agent keeps its conversations, in the home."""
KEPT_SESSIONS = {"thread-": 1000, "run-": 50}
"""How the folders of those that are pruned begin, and how many of each kind stay."""
EVENTS_FOLDER = "events"
"""In Reactor's home. It has a folder for each agent at work, with the file that is its `$REACTOR_EVENT`."""


class AttemptSteps(NamedTuple):
    """The steps of an attempt that a workspace starts itself, since only it knows when a copy is fresh."""

    run_setup: Callable[[], Awaitable[None]]
    verify_again: Callable[[], Awaitable[None]]


class Workspace:
    """The folder of a rule that starts no agent. Its hooks do nothing: the subclasses fill them in.

    An attempt calls them in the order in which they stand here.
    """

    def __init__(self, path: Path, sandbox_for: Callable[[Path], Sandbox | None], *, confined: bool) -> None:
        self.path = path
        """The folder as commands see it."""
        self._sandbox_for = sandbox_for
        self.confined = confined
        """Commands run in the agent's sandbox."""
        self.earlier_change = ""
        """For a reply: what has become of the earlier run's change, in words."""

    @property
    def files(self) -> Path:
        """Where the daemon's own code finds the folder."""
        return self.path

    def agent_sandbox(self) -> Sandbox | None:
        """None if the rule turns the sandbox off."""
        return self._sandbox_for(self.path)

    def command_sandbox(self) -> Sandbox | None:
        """None if commands run as the owner."""
        return self.agent_sandbox() if self.confined else None

    def in_copy(self, path: Path) -> Path:
        """For a copy that is not at its original's path: where a path of the original is in the copy."""
        return path

    def original(self, path: Path) -> Path:
        """For a path under `files`: the same path in the folder that was copied."""
        return path

    def was_written(self, path: Path) -> bool | None:
        """Whether the run's work wrote this real path. None if the workspace keeps no such record."""
        return None

    async def set_up(self, steps: AttemptSteps) -> None:
        """Follows preflight, and comes again before `on_failure`."""

    async def begin_step(self, position: str, *, agent: bool = False) -> None:
        """An agent or an action is about to work in the folder."""

    @property
    def is_new_copy(self) -> bool:
        """Whether this attempt has made the copy, and so has not got it as an earlier one left it."""
        return False

    def files_named(self, parts: Collection[str]) -> list[str] | None:
        """The files whose name, in lower case, holds one of the texts. None if it has no list of them."""
        return None

    async def hold_copy(self) -> None:
        """An agent is about to write. Its copy is kept for the run, also through a crash."""

    async def save_work(self) -> None:
        """A tool call has ended. What it wrote is stored, in case the copy does not outlast a power cut."""

    def free_copy(self, *, outdated: bool = False) -> None:
        """The agent will not go on soon. An `outdated` copy is made again even if no other run uses it."""

    def give_up_turn(self) -> None:
        """The step waits for a person, so other runs on the folder may go on."""

    async def end_step(self) -> None:
        """The step has ended, in whatever way."""

    async def begin_checks(self) -> list[str]:
        """Checks are about to run. Returns the protected files that the work has changed."""
        return []

    def protected_files_restored(self) -> AbstractAsyncContextManager[None]:
        """Within the block, the protected files are as they were before the work."""
        return nullcontext()

    @property
    def holds_work_back(self) -> bool:
        """Whether the outside world sees the work only after `deliver_work`."""
        return False

    async def deliver_work(self, checks: list[str]) -> None:
        """The work has passed these checks. It may halt the attempt, to wait for the owner."""

    async def take_work_back(self) -> str:
        """A check of the outside world has failed. Returns what became of the work, in words."""
        return ""

    async def deliver_step(self, position: str, *, failed: FailureClass | None = None) -> None:
        """An action has ended, in this attempt or in an earlier one."""

    async def tear_down(self) -> None:
        """The attempt has ended, in whatever way. It finishes even if it is cancelled."""
