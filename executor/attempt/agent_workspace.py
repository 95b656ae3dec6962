"""The workspace of an attempt that starts an agent, where that agent works in the folder itself."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from anyio.to_thread import run_sync

from executor.attempt.checkpoints import Progress
from executor.attempt.tracer import Tracer
from executor.outcome import WORKSPACE_RECORD, Result
from executor.spec.compiled_plan import CompiledPlan
from executor.spec.request import RunRequest
from executor.workspace.base import AttemptSteps, Workspace
from executor.workspace.pool import Turn, WorkspacePool
from executor.workspace.repository import Repository
from reactor_core.errors import Repairable
from reactor_core.event import Json
from reactor_core.sandbox import Sandbox
from reactor_core.templates import Scope
from reactor_core.trace import StepKind


@dataclass(frozen=True, slots=True, kw_only=True)
class AttemptParts:
    """What a workspace needs of its attempt."""

    request: RunRequest
    compiled: CompiledPlan
    progress: Progress
    tracer: Tracer
    scope: Scope
    pool: WorkspacePool


@dataclass(frozen=True, slots=True)
class WorkspaceRecord:
    """What a later attempt must know of the workspace. Its fields are stored in the checkpoint."""

    after_agent: bool = False
    """An agent has started, so every command is confined."""
    copied: bool = False
    """The work itself was done in a copy."""
    stored: bool = False
    """It changed something, and that change is in the store."""
    delivered: bool = False
    asked: str | None = None
    """The step whose change the owner was asked about."""
    cloned: str | None = None
    """For a `repo`: the commit that the work started from."""


class AgentWorkspace(Workspace):
    """Takes turns on the folder, runs `setup`, and confines every command that comes after an agent."""

    def __init__(self, parts: AttemptParts) -> None:
        compiled = parts.compiled
        super().__init__(compiled.workspace.path, compiled.sandbox_for, confined=compiled.workspace.confined)
        self._parts = parts
        stored = parts.progress.result_at(WORKSPACE_RECORD, "")
        self._record = WorkspaceRecord(**stored.output) if stored else WorkspaceRecord()
        self._folder = compiled.agent_folder
        self._repository: Repository | None = None
        self._turn: Turn | None = None
        self._had_turn = False
        self._entered = False
        self._steps: AttemptSteps | None = None
        """None until the workspace is set up."""
        self._after_agent = False
        if compiled.confined_from_start or self._record.after_agent:
            self._confine()

    def agent_sandbox(self) -> Sandbox | None:
        sandbox = super().agent_sandbox()
        if sandbox is None or (repository := self._repository) is None:
            return sandbox
        outside = [] if repository.common_dir.is_relative_to(self._folder) else [repository.common_dir]
        return replace(
            sandbox,
            read=(*sandbox.read, *self._borrowed_objects()),
            write=(*sandbox.write, *outside),
            read_only=(*sandbox.read_only, *repository.scripts()),
        )

    async def set_up(self, steps: AttemptSteps) -> None:
        if self._steps is None:
            await run_sync(self._locate)
            self._steps = steps
        # `on_failure` must not wait for another run before it tells of the failure.
        if self._parts.progress.problem is None:
            await self._take_turn()

    async def begin_step(self, position: str, *, agent: bool = False) -> None:
        if position.startswith("setup"):
            if agent:  # It is in a workflow, or the rule would not have loaded.
                raise Repairable('"setup" cannot hold a prompt; say it in the goal')
            return
        if agent and not self._after_agent:
            self._confine()
            self._remember(after_agent=True)
            await self._parts.progress.save()
        if self._after_agent:
            await self._enter(position)

    def give_up_turn(self) -> None:
        if self._turn:
            self._turn.release()
            self._turn = None

    async def tear_down(self) -> None:
        self.give_up_turn()

    @property
    def _takes_turns(self) -> bool:
        return True

    def _locate(self) -> None:
        """It blocks."""
        self._folder = self._folder.resolve()
        # Only the copy can show git a subfolder as a sparse checkout.
        found = Repository.of(self._folder, confined=self._parts.request.plan.confined)
        self._repository = found if found and found.top == self._folder else None

    def _borrowed_objects(self) -> list[Path]:
        if self._repository is None or self._parts.request.plan.confined:
            return []
        return self._repository.borrowed_objects()

    def _confine(self) -> None:
        self.confined = self._after_agent = True
        self.path = self._folder

    async def _enter(self, position: str) -> None:
        await self._take_turn()
        if not self._entered and self._steps:
            self._entered = True
            if position == "goal":
                await self._steps.run_setup()

    async def _take_turn(self) -> None:
        if self._had_turn or not self._takes_turns:
            return
        turn = self._parts.pool.turn(self._repository.top if self._repository else self._folder)
        if turn.locked():
            self._trace(f"waits for its turn in {self._folder}, where {turn.holder} is at work")
        await turn.acquire()
        turn.holder, self._turn, self._had_turn = self._parts.request.run_id, turn, True

    def _remember(self, **facts: Json) -> None:
        """They are stored with the run's next checkpoint."""
        self._record = replace(self._record, **facts)
        self._parts.progress.finish(WORKSPACE_RECORD, "", Result(asdict(self._record)))

    def _trace(self, text: str, ok: bool | None = None, **data: Json) -> None:
        tracer = self._parts.tracer
        tracer.step(StepKind.CHANGE, text, ok, tracer.details(data))
