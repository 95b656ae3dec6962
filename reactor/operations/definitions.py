"""Defining and removing the rules that live in the database."""

import time
from pathlib import Path

import anyio

from reactor.engine.runtime import Runtime
from reactor.operations.base import Call, RuleText, operation
from reactor.operations.rules import in_words
from reactor.operations.views import View, rule_view
from reactor.rules.definition import Definition, Origin, Provenance, WorkflowDefinition
from reactor.rules.loader import Loaded, Mistake, load_text
from reactor.rules.soundness import unkept_promise
from reactor_core.errors import Conflict, InvalidInput


class InvalidRules(InvalidInput):
    def __init__(self, mistakes: list[Mistake]) -> None:
        super().__init__("\n".join(map(str, mistakes[:20])))
        self.mistakes = mistakes


@operation("POST", "/api/rules")
async def define_rules(
    call: Call, text: RuleText, file: str = "rule", base: Path | None = None
) -> list[View]:
    """Stores the rules and workflows of one rule file, replacing defined ones of the same names.

    Relative paths start from `base`. With any mistake, nothing is stored.
    """
    runtime = call.runtime
    loaded = await load_sound(runtime, text, file)
    folder = base or call.caller.folder or runtime.settings.default_workspace or Path.home()
    provenance = Provenance(Origin.OWNER, folder.expanduser().absolute())
    names = await install(runtime, loaded, provenance)
    return [
        {**rule_view(runtime, live, None), "words": in_words(live)} for live in map(runtime.roster.get, names)
    ]


@operation("DELETE", "/api/rules/{name}")
async def remove_rule(call: Call, name: str) -> View:
    """Removes a defined rule and cancels its unfinished runs. Its history stays."""
    runtime, roster = call.runtime, call.runtime.roster
    if name not in roster.defined.broken:
        _require_no_file(roster.get(name).definition.provenance, name, "remove it there, or pause it")
    roster.defined.remove(name)
    roster.forget(name)
    await roster.refresh([name])
    unfinished = list(runtime.core.dispatcher.gates[name].tickets)
    for count, run in enumerate(unfinished, 1):
        if run.number in runtime.core.recorder.open:
            runtime.runner.cancel(run, "its rule was removed", time.time())
        if count % 500 == 0:
            await runtime.journal.stored()
    return {"name": name, "removed": True, "cancelled": len(unfinished)}


async def load_sound(runtime: Runtime, text: str, file: str) -> Loaded:
    def load() -> Loaded:
        loaded = load_text(text, file, runtime.settings.limits)
        for each in loaded.rules:
            if problem := unkept_promise(each.rule, runtime.settings.models):
                path = ("guards", "budget", "cost_per_day")
                loaded.problems.append(Mistake(file, each.line, path, problem, each.rule.name))
        return loaded

    loaded = await anyio.to_thread.run_sync(load)
    if loaded.problems:
        raise InvalidRules(loaded.problems)
    if not loaded.rules and not loaded.workflows:
        raise InvalidInput(f"{file} holds no rule")
    return loaded


async def install(runtime: Runtime, loaded: Loaded, provenance: Provenance) -> list[str]:
    roster, names = runtime.roster, [each.rule.name for each in loaded.rules]
    for name in names:
        if served := roster.served.rules.get(name):
            _require_no_file(served.provenance, name, "edit it there, or choose another name")
    for name in loaded.workflows:
        if flow := roster.served.workflows.get(name):
            _require_no_file(flow.provenance, name, "edit it there, or choose another name")
    for name, workflow in loaded.workflows.items():
        roster.defined.put_workflow(
            name, WorkflowDefinition(workflow.workflow, workflow.document, provenance)
        )
    for each in loaded.rules:
        roster.defined.put(Definition(each.rule, each.document, provenance))
    await roster.refresh([*names, *roster.rules] if loaded.workflows else names)
    await runtime.feeds.launch()
    return names


def _require_no_file(provenance: Provenance, name: str, advice: str) -> None:
    if provenance.origin is Origin.FILE:
        raise Conflict(f'"{name}" comes from {provenance.file}, which Reactor never rewrites; {advice}')
