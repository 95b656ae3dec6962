"""What an agent may not define at all, whatever the owner might confirm."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from executor.guards.config import Risk
from reactor.engine.live import LiveRule
from reactor.engine.runtime import Runtime
from reactor.operations.legacies import Legacies
from reactor.operations.seats import Seat, not_yours
from reactor.rules.definition import Definition, Origin, Provenance, WorkflowDefinition
from reactor.rules.loaded import Loaded
from reactor.rules.review import Neighbours, listens_to
from reactor.rules.tasks import is_task_id, one_off_time, require_future
from reactor_core.errors import Conflict, Forbidden, InvalidInput, TooLarge

if TYPE_CHECKING:
    from reactor.rules.allow_list import AllowList

_LONGEST_DEFINITION = 100_000
_FINISHED_KEPT = 200
Workflows = dict[str, WorkflowDefinition]


def require_modest(text: str | bytes) -> None:
    if len(text) > _LONGEST_DEFINITION:
        raise TooLarge(f"a definition may be {_LONGEST_DEFINITION:,} characters; move long text to a file")


async def require_free_names(runtime: Runtime, seat: Seat, names: list[str]) -> None:
    """A name brings with it the history and the private folders of whichever rule had it."""
    with_history, legacies = await runtime.reads.latest_runs(names), Legacies(runtime)
    for name in names:
        if is_task_id(name):
            raise InvalidInput(f'names like "{name}" are given to scheduled tasks; choose another')
        if name in runtime.roster.rules:
            continue
        # Some disks would give both rules one private folder.
        if twin := next((each for each in runtime.roster.rules if each.lower() == name.lower()), None):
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
    allow_list = _allow_list(runtime, Seat.of(provenance))
    for name, flow in workflows.items():
        claim = allow_list.of_workflow(flow.workflow, flow.document)
        workflows[name] = replace(flow, provenance=replace(provenance, claim=claim))
    for index, each in enumerate(rules):
        claim = allow_list.of_rule(each.rule, each.document, time.time())
        # The review keeps a confirmation only if all that it covered is the same.
        before = runtime.roster.defined.rules.get(each.rule.name)
        grant = before.provenance.grant if before else None
        since = before.provenance.hears_since if before and listens_to(before) == listens_to(each) else 0
        rules[index] = replace(
            each, provenance=replace(provenance, claim=claim, grant=grant, hears_since=since)
        )
    return rules, workflows


def beside_the_live(runtime: Runtime, rules: list[Definition], workflows: Workflows) -> Neighbours:
    roster = runtime.roster
    drafts = {each.rule.name: each for each in rules}
    return Neighbours(
        roster.defined.rules | drafts | roster.served.rules,
        roster.defined.workflows | workflows | roster.served.workflows,
    )


def admit(runtime: Runtime, seat: Seat, rules: list[Definition], workflows: Workflows) -> None:
    defined, most, now = runtime.roster.defined, runtime.settings.max_jobs, time.time()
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
    return due is not None and due < time.time() - 1 and not runtime.core.dispatcher.gates[live.name].tickets


def surplus_one_offs(runtime: Runtime) -> list[LiveRule]:
    """The oldest finished ones, past the number that stay listed."""
    finished = [live for live in _agents_rules(runtime) if is_finished(runtime, live)]
    finished.sort(key=lambda live: one_off_time(live.definition.rule, runtime.zone) or 0)
    return finished[:-_FINISHED_KEPT]


def _agents_rules(runtime: Runtime) -> list[LiveRule]:
    return [
        each for each in runtime.roster.rules.values() if each.definition.provenance.origin is Origin.AGENT
    ]


def _require_own_name(runtime: Runtime, seat: Seat, definition: Definition) -> None:
    name, roster = definition.rule.name, runtime.roster
    if live := roster.rules.get(name):
        if not seat.owns(live):
            raise not_yours(name, live.definition.provenance)
        was_high = live.definition.rule.risk is Risk.HIGH
    elif name in roster.defined.rules or name in roster.defined.broken:
        raise Conflict(f'a rule that no longer loads is named "{name}"; choose another name')
    else:
        was_high = bool((legacy := Legacies(runtime).get(name)) and legacy.high_risk)
    if was_high and definition.rule.risk is not Risk.HIGH:
        raise Forbidden(f'only the owner can lower the risk of "{name}"; keep risk: high')


def _allow_list(runtime: Runtime, seat: Seat) -> "AllowList":
    from reactor.rules.allow_list import AllowList  # it loads every kind of source

    settings, port = runtime.settings, urlsplit(runtime.url or "").port
    return AllowList(
        seat.folder, runtime.home.path, port, settings.model, settings.min_interval, runtime.zone
    )
