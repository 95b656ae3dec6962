"""What an agent may not define at all, whatever the owner might confirm."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from executor.guards.config import Risk
from reactor.engine.live_rule import LiveRule
from reactor.permissions.ownership import CallerScope, not_yours
from reactor.permissions.review import RuleSetReviewer, listens_to
from reactor.permissions.tombstones import Tombstones
from reactor.rules.definition import Definition, Origin, Provenance, WorkflowDefinition
from reactor.rules.loading.result import Loaded
from reactor.rules.tasks import is_task_id, one_off_time, require_future
from reactor.runtime import Runtime
from reactor_core.errors import Conflict, Forbidden, InvalidInput, TooLarge

if TYPE_CHECKING:
    from reactor.permissions.allow_list import AllowList

_LONGEST_DEFINITION = 100_000
_FINISHED_KEPT = 200
Workflows = dict[str, WorkflowDefinition]


def require_modest(text: str | bytes) -> None:
    if len(text) > _LONGEST_DEFINITION:
        raise TooLarge(f"a definition may be {_LONGEST_DEFINITION:,} characters; move long text to a file")


async def require_free_names(runtime: Runtime, seat: CallerScope, names: list[str]) -> None:
    """A name brings with it the history and the private folders of whichever rule had it."""
    with_history, legacies = await runtime.reads.latest_runs(names), Tombstones(runtime)
    for name in names:
        if is_task_id(name):
            raise InvalidInput(f'names like "{name}" are given to scheduled tasks; choose another')
        if name in runtime.registry.rules:
            continue
        # Some disks would give both rules one private folder.
        if twin := next((each for each in runtime.registry.rules if each.lower() == name.lower()), None):
            raise Conflict(f'there is a rule "{twin}"; choose a name that differs in more than case')
        if legacy := legacies.get(name):
            since = name in with_history and with_history[name].created > legacy.ended
            used = since or legacy.session != seat.session
        else:
            folders = (runtime.services.private_folder(name, purpose) for purpose in ("homes", "workspaces"))
            used = name in with_history or any(folder.exists() for folder in folders)
        if used:
            raise Conflict(f'an earlier rule was named "{name}", and its history stays; choose another name')


def drafted(runtime: Runtime, loaded: Loaded, provenance: Provenance) -> tuple[list[Definition], Workflows]:
    """What was loaded, each part of an agent's with its claim."""
    rules = [Definition(each.rule, each.document, provenance) for each in loaded.rules]
    workflows = {
        name: WorkflowDefinition(each.workflow, each.document, provenance)
        for name, each in loaded.workflows.items()
    }
    if provenance.origin is not Origin.AGENT:
        return rules, workflows
    allow_list = _allow_list(runtime, CallerScope.of(provenance))
    for name, flow in workflows.items():
        claim = allow_list.of_workflow(flow.workflow, flow.document)
        workflows[name] = replace(flow, provenance=replace(provenance, claim=claim))
    for index, each in enumerate(rules):
        claim = allow_list.of_rule(each.rule, each.document, time.time())
        # The review keeps a confirmation only if all that it covered is the same.
        before = runtime.registry.defined.rules.get(each.rule.name)
        grant = before.provenance.grant if before else None
        since = before.provenance.hears_since if before and listens_to(before) == listens_to(each) else 0
        rules[index] = replace(
            each, provenance=replace(provenance, claim=claim, grant=grant, hears_since=since)
        )
    return rules, workflows


def beside_the_live(runtime: Runtime, rules: list[Definition], workflows: Workflows) -> RuleSetReviewer:
    registry = runtime.registry
    drafts = {each.rule.name: each for each in rules}
    return RuleSetReviewer(
        registry.defined.rules | drafts | registry.served.rules,
        registry.defined.workflows | workflows | registry.served.workflows,
    )


def admit(runtime: Runtime, seat: CallerScope, rules: list[Definition], workflows: Workflows) -> None:
    defined, most, now = runtime.registry.defined, runtime.settings.max_jobs, time.time()
    for name in workflows:
        if (before := defined.workflows.get(name)) and not before.provenance.is_kin(seat.provenance()):
            raise not_yours(name, before.provenance)
    neighbours = beside_the_live(runtime, rules, workflows)
    for definition in rules:
        _require_own_name(runtime, seat, definition)
        require_future(definition.rule, runtime.zone, now)
        haste = _allow_list(runtime, seat).haste(definition.rule, now)
        if haste and neighbours.review(definition).starts_agent:
            raise InvalidInput(f"the schedule would start {haste}; make it less frequent")
    jobs = {live.name for live in _agents_rules(runtime) if not is_finished(runtime, live)}
    theirs = {name for name, each in defined.workflows.items() if each.provenance.origin is Origin.AGENT}
    for have, new, noun in (
        (jobs, {each.rule.name for each in rules}, "rules and tasks"),
        (theirs, workflows, "workflows"),
    ):
        if len(have.union(new)) > max(most, len(have)):
            raise Conflict(f"agents may keep {most} {noun} (max_jobs); remove one that is no longer needed")


def is_finished(runtime: Runtime, live: LiveRule) -> bool:
    """Whether it is a one-off whose time and run are over."""
    due = one_off_time(live.definition.rule, runtime.zone)
    return due is not None and due < time.time() - 1 and not runtime.runs.queues[live.name].entries


def surplus_one_offs(runtime: Runtime) -> list[LiveRule]:
    """The oldest finished ones, past the number that stay listed."""
    finished = [live for live in _agents_rules(runtime) if is_finished(runtime, live)]
    finished.sort(key=lambda live: one_off_time(live.definition.rule, runtime.zone) or 0)
    return finished[:-_FINISHED_KEPT]


def _agents_rules(runtime: Runtime) -> list[LiveRule]:
    return [
        each for each in runtime.registry.rules.values() if each.definition.provenance.origin is Origin.AGENT
    ]


def _require_own_name(runtime: Runtime, seat: CallerScope, definition: Definition) -> None:
    name, registry = definition.rule.name, runtime.registry
    if live := registry.rules.get(name):
        if not seat.owns(live):
            raise not_yours(name, live.definition.provenance)
        was_high = live.definition.rule.risk is Risk.HIGH
    elif name in registry.defined.rules or name in registry.defined.broken:
        raise Conflict(f'a rule that no longer loads is named "{name}"; choose another name')
    else:
        was_high = bool((legacy := Tombstones(runtime).get(name)) and legacy.high_risk)
    if was_high and definition.rule.risk is not Risk.HIGH:
        raise Forbidden(f'only the owner can lower the risk of "{name}"; keep risk: high')


def _allow_list(runtime: Runtime, seat: CallerScope) -> "AllowList":
    from reactor.permissions.allow_list import AllowList  # it loads every kind of source

    settings, port = runtime.settings, urlsplit(runtime.url or "").port
    return AllowList(
        seat.folder, runtime.home.path, port, settings.model, settings.min_interval, runtime.zone
    )
