"""Listing, defining and removing workflows: named lists of actions, which rules and tasks run."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from reactor.operations.base import Call, operation
from reactor.operations.definitions import install, load_document, provenance_of, require_not_from_file
from reactor.permissions.ownership import Role, not_yours
from reactor.rules.definition import Origin, WorkflowDefinition
from reactor_core.errors import NotFound, did_you_mean
from reactor_core.event import Json


class WorkflowView(TypedDict):
    """A workflow. An agent gets `definition` and `needs` only for its own."""

    name: str
    description: str
    origin: Origin
    open_to_agents: bool
    definition: NotRequired[Json]
    needs: NotRequired[list[str]]


class RemovedWorkflow(TypedDict):
    """A workflow that is gone."""

    name: str
    removed: Literal[True]


@operation("GET", "/api/workflows", Role.AGENT)
async def list_workflows(call: Call) -> list[WorkflowView]:
    """The workflows by name. An agent is shown the actions of its own only."""
    return [_view(call, name, flow) for name, flow in sorted(call.runtime.registry.workflows.items())]


@operation("PUT", "/api/workflows/{name}", Role.AGENT)
async def define_workflow(call: Call, name: str, actions: Json, description: str = "") -> WorkflowView:
    """Stores a workflow. An agent's confirmed rules that run it then wait for the owner again."""
    runtime, provenance = call.runtime, provenance_of(call, None)
    document = {"workflows": {name: {"description": description, "actions": actions}}}
    loaded = load_document(runtime, document, provenance)
    await install(call, loaded, provenance)
    return _view(call, name, runtime.registry.workflows[name])


@operation("DELETE", "/api/workflows/{name}", Role.AGENT)
async def remove_workflow(call: Call, name: str) -> RemovedWorkflow:
    """Removes a defined workflow. Runs of rules that still name it fail."""
    registry = call.runtime.registry
    if (flow := registry.workflows.get(name)) is None:
        raise NotFound(f'there is no workflow "{name}"{did_you_mean(name, registry.workflows)}')
    if call.by_agent and not call.scope().owns_workflow(flow):
        raise not_yours(name, flow.provenance)
    require_not_from_file(flow.provenance, name, "remove it there")
    registry.defined.remove_workflow(name)
    await registry.refresh([*registry.defined.review(registry.served), *registry.rules])
    return {"name": name, "removed": True}


def _view(call: Call, name: str, flow: WorkflowDefinition) -> WorkflowView:
    view: WorkflowView = {
        "name": name,
        "description": flow.workflow.description,
        "origin": flow.provenance.origin,
        "open_to_agents": flow.workflow.open_to_agents,
    }
    if not call.visibility().sees_workflow(flow):
        return view
    return {**view, "definition": flow.document, "needs": list(flow.provenance.claim.needs)}
