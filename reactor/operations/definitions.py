"""Defining and removing the rules that live in the database."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Literal

import anyio
from typing_extensions import TypedDict

from reactor.engine.runs.manager import Stop
from reactor.engine.runs.run import Run
from reactor.operations.base import Call, Role, RuleText, operation
from reactor.operations.rule_summary import DefinedRule, defined_view
from reactor.permissions.admission import admit, drafted, require_free_names, require_modest, surplus_one_offs
from reactor.permissions.ownership import CallerScope, claim_session, own_rule, seat_of
from reactor.permissions.tombstones import Tombstones
from reactor.rules.definition import Origin, Provenance
from reactor.rules.loading.loader import load_data, load_text
from reactor.rules.loading.result import InvalidRules, Loaded, Mistake
from reactor.rules.schema import cost_budget_problem
from reactor.runtime import Runtime
from reactor_core.errors import Conflict, InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump


class RemovedRule(TypedDict):
    """A rule that is gone, and how many unfinished runs were cancelled with it."""

    name: str
    removed: Literal[True]
    cancelled: int


@operation("POST", "/api/rules", Role.AGENT)
async def define_rules(
    call: Call, text: RuleText, file: str = "rule", base: Path | None = None
) -> list[DefinedRule]:
    """Stores the rules and workflows of one rule file, replacing defined ones of the same names.

    Relative paths start from `base`, and for an agent from its folder. With any mistake, nothing is stored.
    """
    runtime, by_agent = call.runtime, call.caller.role is Role.AGENT
    if by_agent:
        require_modest(text)
    loaded = await load_sound(runtime, text, file)
    if by_agent:
        await require_free_names(runtime, seat_of(call), [each.rule.name for each in loaded.rules])
    return [defined_view(runtime, name) for name in await install(runtime, loaded, provenance_of(call, base))]


@operation("PUT", "/api/rules/{name}", Role.AGENT)
async def update_rule(call: Call, name: str, changes: dict[str, Json]) -> DefinedRule:
    """Replaces these top-level keys of a defined rule; a null removes its key."""
    definition = own_rule(call, name).definition
    require_no_file(definition.provenance, name, "edit it there")
    merged = {**definition.document, **changes, "name": name}
    document = {key: value for key, value in merged.items() if value is not None}
    provenance = definition.provenance
    if call.caller.role is Role.AGENT:  # Otherwise it could speak in the conversation of the rule's author.
        provenance = replace(provenance, session=seat_of(call).session)
    return await store_rule(call.runtime, document, provenance)


@operation("DELETE", "/api/rules/{name}", Role.AGENT)
async def remove_rule(call: Call, name: str) -> RemovedRule:
    """Removes a defined rule and cancels its unfinished runs. Its history stays."""
    runtime, by_agent = call.runtime, call.caller.role is Role.AGENT
    if by_agent or name not in runtime.registry.defined.broken:
        require_no_file(own_rule(call, name).definition.provenance, name, "remove it there, or pause it")
    return await discard(runtime, name)


def provenance_of(call: Call, base: Path | None) -> Provenance:
    if call.caller.role is Role.AGENT:
        return seat_of(call).provenance()
    folder = base or call.caller.folder or call.runtime.settings.default_workspace or Path.home()
    return Provenance(Origin.OWNER, folder.expanduser().absolute())


async def discard(runtime: Runtime, name: str) -> RemovedRule:
    registry = runtime.registry
    if (live := registry.rules.get(name)) and live.definition.provenance.origin is Origin.AGENT:
        Tombstones(runtime).leave(live)
    registry.defined.remove(name)
    registry.forget(name)
    unfinished = list(runtime.runs.queues[name].entries)
    await registry.refresh([name, *registry.defined.review(registry.served)])
    await cancel_all(runtime, unfinished, "its rule was removed")
    return {"name": name, "removed": True, "cancelled": len(unfinished)}


async def cancel_all(runtime: Runtime, runs: list[Run], why: str) -> None:
    for count, run in enumerate(runs, 1):
        if run.number in runtime.runs.open:
            runtime.runs.stop(run, Stop(why), time.time())
        if count % 500 == 0:
            await runtime.journal.stored()


async def store_rule(runtime: Runtime, document: dict[str, Json], provenance: Provenance) -> DefinedRule:
    (name,) = await install(runtime, load_document(runtime, document, provenance), provenance)
    return defined_view(runtime, name)


async def load_sound(runtime: Runtime, text: str, file: str) -> Loaded:
    def load() -> Loaded:
        return _sound(runtime, load_text(text, file, runtime.settings.limits), file)

    return await anyio.to_thread.run_sync(load)


def load_document(runtime: Runtime, document: Json, provenance: Provenance) -> Loaded:
    if provenance.origin is Origin.AGENT:
        require_modest(dump(document))
    return _sound(runtime, load_data(document), "")


def _sound(runtime: Runtime, loaded: Loaded, file: str) -> Loaded:
    for each in loaded.rules:
        if problem := cost_budget_problem(each.rule, runtime.settings.models):
            path = ("guards", "budget", "cost_per_day")
            loaded.problems.append(Mistake(file, each.line, path, problem, each.rule.name))
    if loaded.problems:
        raise InvalidRules(loaded.problems)
    if not loaded.rules and not loaded.workflows:
        raise InvalidInput(f"{file} holds no rule")
    return loaded


async def install(runtime: Runtime, loaded: Loaded, provenance: Provenance) -> list[str]:
    """Nothing is awaited between the checks and the change, so two callers cannot pass one limit."""
    registry, names = runtime.registry, [each.rule.name for each in loaded.rules]
    for name in names:
        if served := registry.served.rules.get(name):
            require_no_file(served.provenance, name, "edit it there, or choose another name")
    for name in loaded.workflows:
        if flow := registry.served.workflows.get(name):
            require_no_file(flow.provenance, name, "edit it there, or choose another name")
    rules, workflows = drafted(runtime, loaded, provenance)
    if provenance.origin is Origin.AGENT:
        admit(runtime, CallerScope.of(provenance), rules, workflows)
        claim_session(runtime, CallerScope.of(provenance))
    for name, workflow in workflows.items():
        registry.defined.put_workflow(name, workflow)
    legacies = Tombstones(runtime)
    for definition in rules:
        legacies.hand_down(definition)
        registry.defined.put(definition)
    await registry.refresh(
        [*names, *(registry.rules if workflows else ()), *registry.defined.review(registry.served)]
    )
    if provenance.origin is Origin.AGENT:
        for live in surplus_one_offs(runtime):
            await discard(runtime, live.name)
    return names


def require_no_file(provenance: Provenance, name: str, advice: str) -> None:
    if provenance.origin is Origin.FILE:
        raise Conflict(f'"{name}" comes from {provenance.file}, which Reactor never rewrites; {advice}')
