"""Defining and removing the rules that live in the database."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import anyio
from typing_extensions import TypedDict

from reactor.engine.runs.attempts import Stop
from reactor.engine.runs.run import Run
from reactor.operations.base import Call, RuleText, operation
from reactor.operations.rule_summary import DefinedRule, defined_view
from reactor.permissions.admission import require_size_limit
from reactor.permissions.ownership import CallerScope, Role
from reactor.permissions.tombstones import Tombstones
from reactor.rules.definition import Origin, Provenance
from reactor.rules.ignored_keys import ignored_keys
from reactor.rules.loading.loader import load_data, load_text
from reactor.rules.loading.result import InvalidRules, Loaded, Mistake
from reactor.rules.schema import cost_budget_problem
from reactor.runtime import Runtime
from reactor_core import clock
from reactor_core.errors import Conflict, InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

_CANCEL_BATCH_SIZE = 500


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
    runtime = call.runtime
    if call.by_agent:
        require_size_limit(text)
    loaded = await load_validated(call, text, file)
    if call.by_agent:
        scope, names = call.scope(), [each.rule.name for each in loaded.rules]
        latest_runs = await runtime.reads.latest_runs(names)
        call.admission().require_free_names(scope, names, latest_runs)
    return [defined_view(runtime, name) for name in await install(call, loaded, provenance_of(call, base))]


@operation("PUT", "/api/rules/{name}", Role.AGENT)
async def update_rule(call: Call, name: str, changes: dict[str, Json]) -> DefinedRule:
    """Replaces these top-level keys of a defined rule; a null removes its key."""
    definition = call.own_rule(name).definition
    require_not_from_file(definition.provenance, name, "edit it there")
    merged = {**definition.document, **changes, "name": name}
    document = {key: value for key, value in merged.items() if value is not None}
    provenance = definition.provenance
    if call.by_agent:  # Otherwise it could speak in the conversation of the rule's author.
        provenance = replace(provenance, session=call.scope().session)
    await install(call, load_document(call.runtime, document, provenance), provenance)
    return defined_view(call.runtime, name)


@operation("DELETE", "/api/rules/{name}", Role.AGENT)
async def remove_rule(call: Call, name: str) -> RemovedRule:
    """Removes a defined rule and cancels its unfinished runs. Its history stays."""
    if call.by_agent or name not in call.runtime.registry.defined.broken:
        require_not_from_file(call.own_rule(name).definition.provenance, name, "remove it there, or pause it")
    return await discard(call.runtime, name)


def provenance_of(call: Call, base: Path | None) -> Provenance:
    """For a rule that the caller defines now. Only the owner can choose its `base`."""
    if call.by_agent:
        return call.scope().provenance()
    folder = base or call.caller.folder or call.runtime.settings.default_workspace or Path.home()
    return Provenance(Origin.OWNER, folder.expanduser().absolute())


async def discard(runtime: Runtime, name: str) -> RemovedRule:
    """Removes a stored rule, without asking who may."""
    registry = runtime.registry
    if (live := registry.rules.get(name)) and live.definition.provenance.origin is Origin.AGENT:
        Tombstones(runtime.state_store).record(live.definition)
    registry.defined.remove(name)
    registry.forget(name)
    unfinished = list(runtime.runs.queues[name].entries)
    await registry.refresh([name, *registry.defined.review(registry.served)])
    await _cancel_all(runtime, unfinished, "its rule was removed")
    return {"name": name, "removed": True, "cancelled": len(unfinished)}


async def _cancel_all(runtime: Runtime, runs: list[Run], why: str) -> None:
    for count, run in enumerate(runs, 1):
        if run.number in runtime.runs.open:
            runtime.runs.stop(run, Stop(why), clock.now())
        if count % _CANCEL_BATCH_SIZE == 0:
            await runtime.journal.stored()


async def load_validated(call: Call, text: str, file: str) -> Loaded:
    runtime = call.runtime

    def load() -> Loaded:
        return _validated(
            runtime, load_text(text, file, runtime.settings.limits), file, by_agent=call.by_agent
        )

    return await anyio.to_thread.run_sync(load)


def load_document(runtime: Runtime, document: Json, provenance: Provenance) -> Loaded:
    if provenance.origin is Origin.AGENT:
        require_size_limit(dump(document))
    return _validated(runtime, load_data(document), "", by_agent=provenance.origin is Origin.AGENT)


def _validated(runtime: Runtime, loaded: Loaded, file: str, *, by_agent: bool) -> Loaded:
    for each in loaded.rules:
        for at, message in ignored_keys(each.rule, confined=by_agent):
            loaded.problems.append(Mistake(file, each.line, at, message, each.rule.name))
        if problem := cost_budget_problem(each.rule, runtime.settings.models):
            path = ("guards", "budget", "cost_per_day")
            loaded.problems.append(Mistake(file, each.line, path, problem, each.rule.name))
    if loaded.problems:
        raise InvalidRules(loaded.problems)
    if not loaded.rules and not loaded.workflows:
        raise InvalidInput(f"{file} holds no rule")
    return loaded


async def install(
    call: Call, loaded: Loaded, provenance: Provenance, *, replaces: str | None = None
) -> list[str]:
    """Checks and stores the rules and workflows, makes them live, and returns the rules' names.

    `replaces` names a suggestion, which is removed if the checks pass. Nothing is awaited between the checks
    and the storing, so two callers cannot both take the last place under a limit.
    """
    runtime, admission = call.runtime, call.admission()
    registry, names = runtime.registry, [each.rule.name for each in loaded.rules]
    for name in names:
        if served := registry.served.rules.get(name):
            require_not_from_file(served.provenance, name, "edit it there, or choose another name")
    for name in loaded.workflows:
        if flow := registry.served.workflows.get(name):
            require_not_from_file(flow.provenance, name, "edit it there, or choose another name")
    rules, workflows = admission.definitions(loaded, provenance)
    if provenance.origin is Origin.AGENT:
        scope = CallerScope.of(provenance)
        admission.require_allowed(scope, rules, workflows, replaces=replaces)
        call.scopes().claim(scope)
    if replaces:
        registry.defined.remove(replaces)
    for name, workflow in workflows.items():
        registry.defined.put_workflow(name, workflow)
    for definition in rules:
        admission.tombstones.restore(definition)
        registry.defined.put(definition)
    affected = [*names, *([replaces] if replaces else ()), *(registry.rules if workflows else ())]
    await registry.refresh([*affected, *registry.defined.review(registry.served)])
    if provenance.origin is Origin.AGENT:
        for name in call.admission().surplus_one_offs():
            await discard(runtime, name)
    return names


def require_not_from_file(provenance: Provenance, name: str, advice: str) -> None:
    if provenance.origin is Origin.FILE:
        raise Conflict(f'"{name}" comes from {provenance.file}, which Reactor never rewrites; {advice}')
