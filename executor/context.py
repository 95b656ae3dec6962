"""What an action or a check is given to work with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from executor.excerpt import EVIDENCE, excerpt
from executor.spec.compiled_plan import CompiledPlan
from executor.spec.request import RunRequest
from reactor_core.clock import rfc3339
from reactor_core.errors import TooLarge, Transient
from reactor_core.event import Event, Json
from reactor_core.parsing.json_text import payload_of
from reactor_core.processes import Completed, TimedOut
from reactor_core.services import Services
from reactor_core.templates import Scope, render_command, render_text

if TYPE_CHECKING:
    from executor.attempt.state import AttemptState


def event_json(event: Event) -> dict[str, Json]:
    return {"id": event.id, "time": rfc3339(event.time), "payload": event.payload, "meta": event.meta}


def scope_of(request: RunRequest, outline: CompiledPlan) -> dict[str, Json]:
    """The variables that are the same all through a run."""
    event = event_json(request.event)
    return {
        "payload": request.event.payload,
        "meta": request.event.meta,
        "previous": None,
        "event": event,
        "events": list(map(event_json, request.events)) if len(request.events) > 1 else [event],
        "rule": outline.rule,
        "env": outline.env,
        **request.variables,
    }


@dataclass(slots=True)
class Context:
    request: RunRequest
    outline: CompiledPlan
    scope: Scope
    """The variables of templates: `payload`, `meta`, `steps`, `run` and the rest."""
    key: str = ""
    """An idempotency key: this action's own in this run, and the same on every attempt."""
    position: str = ""
    _performance: "AttemptState | None" = None

    @property
    def performance(self) -> "AttemptState":
        assert self._performance is not None, "a preview must not do anything"
        return self._performance

    @property
    def event(self) -> Event:
        return self.request.event

    @property
    def services(self) -> Services:
        return self.outline.services

    @property
    def workspace(self) -> Path:
        return self.outline.workspace

    @property
    def depth(self) -> int:
        """Pass it on with any event that this run causes, so that a loop comes to an end."""
        return self.request.depth + 1

    def render(self, template: str) -> str:
        return render_text(template, self.scope)

    def event_document(self) -> dict[str, Json]:
        """The event as a command or a receiver gets it."""
        document = {"rule": self.request.plan.rule, **self.scope["event"]}
        if self.request.events:
            document["events"] = self.scope["events"]
        return document

    def evidence(self, *outputs: bytes) -> str:
        """Output of any size, fit for a trace or a message."""
        text = "\n".join(filter(None, (output.decode(errors="replace").strip() for output in outputs)))
        return excerpt(text, self.services.environment, EVIDENCE)

    def parsed(self, output: bytes | str) -> Json:
        """Output as later actions read it: a JSON object or array parsed, and other text trimmed."""
        try:
            return payload_of(output, self.services.limits.json_depth) if output else ""
        except TooLarge:  # the work is done by now, so this must not fail it
            return output if isinstance(output, str) else output.decode(errors="replace")

    async def hand_over(self, session: str | None, work: dict[str, Json]) -> str | None:
        """What became of the work, or None if no outside program owns the session."""
        return None if session is None else await self.performance.host.hand_over(session, self.key, work)

    def agent_env(self) -> dict[str, str]:
        return {name: self.render(value) for name, value in self.request.plan.work.agent.env.items()}

    async def command(
        self, run: str | Sequence[str], *, timeout: float, env: Mapping[str, str] = {}, stdin: bytes = b""
    ) -> Completed:
        """Runs in the workspace, and in the rule's sandbox if it has one. `run` and `env` are templates."""
        argv, values = render_command(run, self.scope)
        environment = {
            **(self.agent_env() if self.outline.follows_agent else {}),
            **{name: self.render(value) for name, value in env.items()},
            **values,
            "REACTOR_IDEMPOTENCY_KEY": self.key,
            "REACTOR_DEPTH": str(self.depth),
        }
        sandbox = self.outline.command_sandbox()
        try:
            return await self.services.processes.run(
                argv, cwd=self.workspace, env=environment, stdin=stdin, timeout=timeout, sandbox=sandbox
            )
        except TimedOut as error:
            if said := self.evidence(error.stdout, error.stderr):
                raise Transient(f"{error}. Its output so far: {said}") from error
            raise
