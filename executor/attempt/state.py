"""What the steps of one attempt share."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from executor.agents.options import ModelDefaults
from executor.attempt.checkpoints import Progress
from executor.attempt.request_context import scope_of
from executor.attempt.tracer import Tracer
from executor.checks.base import Finding
from executor.host import Host
from executor.outcome import Result
from executor.spec.compiled_plan import CompiledPlan
from executor.spec.request import RunRequest
from executor.workspace.base import Workspace
from reactor_core import clock
from reactor_core.event import Json


class AttemptState:
    """The request, the progress and the template variables of one attempt."""

    def __init__(
        self, request: RunRequest, compiled: CompiledPlan, models: ModelDefaults, host: Host
    ) -> None:
        environment = compiled.services.environment
        self.request = request
        self.compiled = compiled
        self.models = models
        self.host = host
        self.workspace: Workspace = compiled.workspace
        self.tracer = Tracer(host, environment)
        self.progress = Progress(request.checkpoint, clock.now(), host, environment, request.reply)
        if self.progress.take_answer(approved=request.approved):
            # The approval is that action's alone, so no review or tool call may use it.
            self.request = replace(request, approved=False)
        self.key = request.key or request.run_id
        """The start of each idempotency key."""
        if self.progress.round > 1:
            self.key += f"-{self.progress.round}"
        self.steps: list[dict[str, Json]] = []
        self.run: dict[str, Json] = {
            "id": request.run_id,
            "status": "running",
            "summary": "",
            "output": None,
            "error": None,
            "failure": None,
            "attempt": request.attempt,
            "changes": [],
            "branch": None,
            "pull_request": None,
        }
        self.scope = scope_of(request, compiled)
        self.scope["run"] = self.run
        self.scope["steps"] = self.steps
        self.setup_steps: list[dict[str, Json]] = []
        """The outputs of `setup`, which the agent is shown."""
        self.quiet = False
        """The agent had nothing to report, so reports are skipped."""
        self.failed_checks: Callable[[], Awaitable[Sequence[Finding]]] | None = None
        """Runs the checks, so that an agent can repair what fails."""
        self.when_stored: list[Callable[[], object]] | None = None
        """For an inline attempt: what must wait until its result is on disk."""
        self.asked_model = False
        self.action_count = 0
        self._summary_is_stated = False

    def update_summary(self, result: Result, position: str) -> None:
        """Until something states a summary, the last action's note is used as one."""
        if position.startswith("setup"):
            return
        if result.quiet is not None:
            self.quiet = result.quiet
        if result.agent_output is not None and (position == "goal" or not self._goal_has_output):
            self.run["output"] = result.agent_output
        if result.summary is None:
            if not self._summary_is_stated and position.startswith(("actions", "on_clear")):
                self.run["summary"] = result.note
        elif not self._goal_is_answered:
            self.run["summary"] = result.summary
            self._summary_is_stated = True

    def storable(self, result: Result) -> Result:
        """The result with its texts shortened and without secrets."""
        summary = result.summary and self.tracer.summary(result.summary)
        note = self.tracer.message(result.note)
        return Result(result.output, note, summary, result.quiet, agent_output=result.agent_output)

    @property
    def _goal_has_output(self) -> bool:
        work = self.request.plan.work
        return work.goal is not None and work.output is not None and not self.request.clearing

    @property
    def _goal_is_answered(self) -> bool:
        """The agent's answer stays the summary, whatever a follow-up says."""
        return self.compiled.follows_agent and not self.request.clearing and bool(self.run["summary"])
