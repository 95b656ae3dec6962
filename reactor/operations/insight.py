"""Knowing before and knowing why: dry runs, backtests and explanations. None of them changes anything."""

import time
from io import StringIO
from pathlib import Path

from executor.attempt import Executor
from reactor.engine.live import LiveRule
from reactor.engine.roster import RuleState
from reactor.insight import history
from reactor.insight.backtest import Backtest
from reactor.insight.dry_run import DryRun, event_of, memory_after
from reactor.insight.event_lines import parsed_lines
from reactor.insight.explain import explain
from reactor.insight.guards import Outcome, Ruling, ruling
from reactor.insight.pacing import Steps, pace
from reactor.insight.samples import Sampler, recorded
from reactor.operations.base import Call, Role, operation
from reactor.operations.definitions import load_sound
from reactor.operations.seats import seat_of
from reactor.operations.views import View, event_view, health_view, run_view
from reactor.rules.definition import Definition, Origin, Provenance, Standing, WorkflowDefinition
from reactor_core.errors import InvalidInput, NotFound, did_you_mean
from reactor_core.event import Json


@operation("POST", "/api/dry-run", Role.AGENT, changes=False)
async def dry_run(
    call: Call,
    name: str | None = None,
    text: str | None = None,
    file: str = "draft",
    base: Path | None = None,
    payload: Json = None,
    previous: Json = None,
    meta: dict[str, Json] | None = None,
) -> View:
    """What a live rule, or a draft in `text`, makes of one event; by default its source's last real one."""
    runtime, now = call.runtime, time.time()
    rule, *others = await _subjects(call, name, text, file, base)
    if others:
        raise InvalidInput(f"{file} holds {len(others) + 1} rules; name the one to try")
    source = rule.definition.rule.source
    sampler, donor = Sampler(source), _donors(call).of(rule) if text else rule
    if payload is not None or meta is not None:
        event = event_of(reading := sampler.reading(payload, meta), now)
        memory = None if text else history.memory_now(runtime, rule, rule.matcher.entity(event))
    elif donor and (record := await history.last_record(runtime, donor)):
        reading, event = recorded(record).reading, record.event
        memory = await history.memory_before(runtime, rule, donor, record)
    elif source.kind == "cron":
        event, memory = event_of(reading := sampler.tick(int(now)), now), None
    else:
        raise InvalidInput(f'no event of the source of "{rule.name}" is recorded; give a payload')
    if previous is not None:
        memory = memory_after(
            rule, sampler.reading(previous, {"path": event.entity} if event.entity else None), event
        )
    tried = DryRun.of(rule, event, memory)
    report = tried.report(Executor(runtime.services, runtime.settings.models))
    if not text and tried.starts_run:
        if (state := runtime.roster.state(rule)) is RuleState.ACTIVE:
            entity, limits = rule.matcher.entity(event), runtime.settings.limits
            said = ruling(runtime.core, limits, rule, entity, tried.decision, reading.recurs, now)
        else:
            said = Ruling(Outcome.BLOCK, f"the rule is {state}")
        report["guards"] = said.as_json()
    return _redacted(call, report)


@operation("GET", "/api/rules/{name}/explain", Role.AGENT)
async def explain_rule(call: Call, name: str) -> View:
    """Why the rule did or did not fire, in plain words, with the evidence."""
    runtime, live = call.runtime, _live(call, name)
    found = await explain(runtime, live)
    view = {
        "rule": name,
        "answer": found.answer.text,
        "cause": found.answer.cause.value,
        "fix": found.answer.fix,
        "state": runtime.roster.state(live).value,
        "evidence": [{"topic": topic, "text": text, "ok": ok} for topic, text, ok in found.evidence],
        "conditions": found.conditions,
        "guards": found.guards and found.guards.as_json(),
        "health": health_view(runtime, live),
        "last_event": found.reading and event_view(found.reading.event),
        "last_run": found.last_run and run_view(found.last_run),
    }
    return _redacted(call, view)


@operation("POST", "/api/backtest", Role.AGENT, changes=False)
async def backtest_rule(
    call: Call,
    name: str | None = None,
    text: str | None = None,
    file: str = "draft",
    base: Path | None = None,
    events: list[Json] | str | None = None,
    events_file: str = "events",
) -> list[View]:
    """What a draft in `text`, or a live rule, would have done with its source's recorded events.

    `events` replaces those: a list or JSON lines, each a payload or `{time, payload, meta}`.
    """
    runtime, now, donors = call.runtime, time.time(), _donors(call)
    reports = []
    for rule in await _subjects(call, name, text, file, base):
        live = donors.rules.get(rule.name)
        donor = donors.of(rule) if events is None else None
        is_cron = rule.definition.rule.source.kind == "cron"
        comparable = live and (events is not None or donor is live or is_cron)
        backtest = Backtest(
            rule, runtime.settings, live if comparable else None, await history.past_runs(runtime, live)
        )
        if events is not None:
            values = (
                parsed_lines(StringIO(events), events_file)
                if isinstance(events, str)
                else enumerate(events, 1)
            )
            await pace(backtest.replay_given(values, events_file, now))
        else:
            if donor and (donor is live or not is_cron):
                await history.replay_recorded(runtime, backtest, donor, now)
            if is_cron and not backtest.events:
                await pace(backtest.forecast(now))
            else:
                backtest.notes += _about_source(rule, donor, backtest.events)
        reports.append(backtest.report())
    return reports


def _about_source(rule: LiveRule, donor: LiveRule | None, events: int) -> list[str]:
    if not (donor and events):
        why = "Its source has had no event yet" if donor else "No live rule has this source"
        return [f"{why}, so nothing is recorded; give events of your own (--events FILE.jsonl)."]
    ours, theirs = rule.definition.rule.source, donor.definition.rule.source
    notes = [] if donor.name == rule.name else [f'The events are those that "{donor.name}" saw.']
    if ours != theirs and rule.source_id != donor.source_id:
        notes.append(f"They were recorded as the live source has it: {theirs.describe()}.")
    return notes


def _is_own(call: Call, live: LiveRule) -> bool:
    """Events hold other people's data, so an agent sees only those of its own rules."""
    accepted = live.definition.provenance.standing is Standing.ACCEPTED
    return call.caller.role is Role.OWNER or (accepted and seat_of(call).owns(live))


def _live(call: Call, name: str) -> LiveRule:
    if call.caller.role is Role.OWNER:
        return call.runtime.roster.get(name)
    if (live := call.runtime.roster.rules.get(name)) and _is_own(call, live):
        return live
    raise NotFound(f'you have no rule "{name}"')


def _donors(call: Call) -> history.Donors:
    return history.Donors(
        {name: live for name, live in call.runtime.roster.rules.items() if _is_own(call, live)}
    )


async def _subjects(
    call: Call, name: str | None, text: str | None, file: str, base: Path | None
) -> list[LiveRule]:
    if not text:
        if name is None:
            raise InvalidInput('give a live rule\'s "name", or the "text" of a draft')
        return [_live(call, name)]
    runtime, by_owner = call.runtime, call.caller.role is Role.OWNER
    loaded = await load_sound(runtime, text, file)
    wanted = [each for each in loaded.rules if name in (None, each.rule.name)]
    if not wanted:
        near = did_you_mean(name, [each.rule.name for each in loaded.rules]) if name else ""
        raise NotFound(f'{file} holds no rule "{name}"{near}' if name else f"{file} holds no rule")
    folder = (base if by_owner else None) or call.caller.folder or runtime.settings.default_workspace
    origin = Origin.OWNER if by_owner else Origin.AGENT
    provenance = Provenance(origin, (folder or Path.home()).expanduser().absolute(), confined=not by_owner)
    workflows = {
        name: flow
        for name, flow in runtime.roster.workflows.items()
        if by_owner or flow.workflow.open_to_agents
    } | {
        name: WorkflowDefinition(flow.workflow, flow.document, provenance)
        for name, flow in loaded.workflows.items()
    }
    starts_agent, drafts = Executor(runtime.services, runtime.settings.models).starts_agent, []

    def prepare() -> Steps:
        for each in wanted:
            definition = Definition(each.rule, each.document, provenance)
            drafts.append(LiveRule(definition, workflows, starts_agent, runtime.zone))
            yield

    await pace(prepare())
    return drafts


def _redacted(call: Call, view: View) -> View:
    return dict(call.runtime.services.environment.redact(view))
