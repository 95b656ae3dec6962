"""The part of a `Context` that follows from the request alone, which a run and a preview share."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from executor.context import Context
from executor.spec.compiled_plan import CompiledPlan
from executor.spec.request import RunRequest
from executor.workspace.base import Workspace
from reactor_core import clock
from reactor_core.clock import rfc3339
from reactor_core.event import Event, Json
from reactor_core.templates import Scope


def event_json(event: Event) -> dict[str, Json]:
    return {"id": event.id, "time": rfc3339(event.time), "payload": event.payload, "meta": event.meta}


def run_event_json(event: Event, variables: Mapping[str, Json]) -> dict[str, Json]:
    """The event as a run passes it on. An item stands in place of the payload, which has all the others."""
    document = event_json(event)
    if "item" in variables:
        del document["payload"]
        document["item"] = variables["item"]
    return document


def scope_of(request: RunRequest, compiled: CompiledPlan) -> dict[str, Json]:
    """The variables that are the same all through a run."""
    event = event_json(request.event)
    return {
        "payload": request.event.payload,
        "meta": request.event.meta,
        "previous": None,
        "event": event,
        "events": list(map(event_json, request.events)) if len(request.events) > 1 else [event],
        "rule": compiled.rule,
        "env": compiled.env,
        "vars": compiled.vars,
        **request.variables,
    }


def owners_workspace(compiled: CompiledPlan) -> Workspace:
    """For a command that leaves the sandbox: the rule's own folder, and never a copy."""
    plan = compiled.plan
    return Workspace(plan.workspace or plan.base, compiled.sandbox_for, confined=plan.confined)


class RequestContext(Context):
    """A context that can render templates, and do nothing else."""

    __slots__ = ("compiled", "request")

    def __init__(
        self, request: RunRequest, compiled: CompiledPlan, place: Workspace, scope: Scope, key: str = ""
    ) -> None:
        self.request = request
        self.compiled = compiled
        self.services = compiled.services
        self.place = place
        self.scope = scope
        self.key = key

    @property
    def rule(self) -> str:
        return self.request.plan.rule

    @property
    def run_id(self) -> str:
        return self.request.run_id

    @property
    def event(self) -> Event:
        return self.request.event

    @property
    def depth(self) -> int:
        return self.request.depth + 1

    @property
    def base(self) -> Path:
        return self.request.plan.base

    @property
    def starts_agent(self) -> bool:
        return self.compiled.starts_agent

    def event_document(self) -> dict[str, Json]:
        document = {
            "rule": self.request.plan.rule,
            **run_event_json(self.request.event, self.request.variables),
        }
        if self.request.events:
            document["events"] = self.scope["events"]
        return document

    def agent_env(self) -> dict[str, str]:
        plan, now = self.request.plan, self.local_time()
        # So that `date` agrees with the prompt, in the agent's commands and in its checks.
        zone = {"TZ": plan.zone} if plan.zone and now.utcoffset() != now.astimezone().utcoffset() else {}
        return zone | {name: self.render(value) for name, value in plan.work.agent.env.items()}

    def local_time(self) -> datetime:
        """The time in the rule's zone."""
        zone = self.request.plan.zone
        return datetime.fromtimestamp(clock.now(), UTC).astimezone(ZoneInfo(zone) if zone else None)
