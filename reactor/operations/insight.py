"""Dry runs, backtests and explanations. None of them changes anything."""

from copy import copy
from dataclasses import replace
from io import StringIO
from pathlib import Path

from typing_extensions import TypedDict

from executor.attempt.executor import Executor
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleState
from reactor.insight.backtest import Backtest, BacktestReport
from reactor.insight.conclusion import Cause
from reactor.insight.dry_run import DryRun, DryRunReport, event_of, memory_after
from reactor.insight.event_lines import parsed_lines
from reactor.insight.explain import Evidence, ExplainerServices, explain
from reactor.insight.guard_prediction import GuardOutcome, GuardPrediction, GuardsView, predict_guards
from reactor.insight.history import EventReceivers
from reactor.insight.offline import as_served, only_rule, select_names
from reactor.insight.pacing import Steps, pace
from reactor.insight.samples import Sampler
from reactor.insight.views import ConditionView, EventView, event_view
from reactor.operations.base import Call, operation
from reactor.operations.definitions import load_validated, provenance_of
from reactor.operations.views import RunView, SourceHealthView, health_view, redacted, run_view
from reactor.permissions.ownership import Role
from reactor_core import clock
from reactor_core.errors import InvalidInput, NotFound
from reactor_core.event import Json


class ExplanationView(TypedDict):
    """Why a rule did or did not fire: the answer, what to do about it, and the evidence."""

    rule: str
    answer: str
    cause: Cause
    fix: str | None
    state: RuleState
    evidence: list[Evidence]
    conditions: list[ConditionView]
    guards: GuardsView | None
    health: SourceHealthView
    last_event: EventView | None
    last_run: RunView | None


@operation("POST", "/api/dry-run", Role.AGENT, writes=False)
async def dry_run(
    call: Call,
    *,
    name: str | None = None,
    text: str | None = None,
    file: str = "draft",
    base: Path | None = None,
    payload: Json = None,
    previous: Json = None,
    meta: dict[str, Json] | None = None,
) -> DryRunReport:
    """What a live rule, or a draft in `text`, makes of one event; by default its source's last real one."""
    runtime, history, now = call.runtime, call.history(), clock.now()
    rule = only_rule(await _rules_to_try(call, name=name, text=text, file=file, base=base), file)
    source = rule.definition.rule.source
    sampler, receiver = Sampler(rule), _receivers(call).of(rule)
    if payload is not None or meta is not None:
        if source.entity_is_file and receiver and not sampler.reading(payload, meta).entity:
            meta = await _last_file(call, receiver) | (meta or {})
        event = event_of(sampler.reading(payload, meta), now)
        entity = rule.matcher.entity(event)
        if not text:
            memory = history.memory_now(rule, entity)
        else:
            memory = await history.memory_of_draft(rule, receiver, entity) if receiver else None
    elif receiver and (last := await history.last_reading(rule, receiver)):
        event, memory = last.record.event, last.memory
    elif source.is_schedule:
        event, memory = event_of(source.tick(int(now)), now), None
    else:
        raise InvalidInput(f'no event of the source of "{rule.name}" is recorded; give a payload')
    if previous is not None:
        memory = memory_after(rule, previous, event)
    tried = DryRun.of(_without_hidden_workflows(call, rule), event, memory)
    report = tried.report(Executor(runtime.services, runtime.settings.models))
    if not text and tried.starts_run:
        if (state := runtime.registry.state(rule)) is RuleState.ACTIVE:
            prediction = predict_guards(
                runtime.runs,
                runtime.settings.limits,
                rule,
                entity=rule.matcher.entity(event),
                decision=tried.decision,
                now=now,
            )
        else:
            prediction = GuardPrediction(GuardOutcome.BLOCK, f"the rule is {state}")
        report["guards"] = prediction.as_json()
    return redacted(runtime, report)


@operation("GET", "/api/rules/{name}/explain", Role.AGENT)
async def explain_rule(call: Call, name: str) -> ExplanationView:
    """Why the rule did or did not fire, in plain words, with the evidence."""
    runtime, history, live = call.runtime, call.history(), _visible_rule(call, name)
    last = await history.last_reading(live, live) if call.visibility().sees_events(live.definition) else None
    await runtime.needs.readiness.examine({name})
    services = ExplainerServices(
        history=history,
        registry=runtime.registry,
        feeds=runtime.feeds,
        runs=runtime.runs,
        obstacles=runtime.needs.readiness.obstacles.get(name, ()),
        site=runtime.settings.site(runtime.url),
    )
    found = await explain(services, live, last)
    view: ExplanationView = {
        "rule": name,
        "answer": found.answer.text,
        "cause": found.answer.cause,
        "fix": found.answer.fix,
        "state": runtime.registry.state(live),
        "evidence": found.evidence,
        "conditions": found.conditions,
        "guards": found.guards.as_json() if found.guards else None,
        "health": health_view(runtime, live),
        "last_event": event_view(found.reading.event) if found.reading else None,
        "last_run": run_view(found.last_run) if found.last_run else None,
    }
    return redacted(runtime, view)


@operation("POST", "/api/backtest", Role.AGENT, writes=False)
async def backtest_rule(
    call: Call,
    *,
    name: str | None = None,
    text: str | None = None,
    file: str = "draft",
    base: Path | None = None,
    events: list[Json] | str | None = None,
    events_file: str = "events",
) -> list[BacktestReport]:
    """What a draft in `text`, or a live rule, would have done with its source's recorded events.

    `events` replaces those: a list or JSON lines, each a payload or `{time, payload, meta}`.
    """
    history, now, receivers = call.history(), clock.now(), _receivers(call)
    reports = []
    for rule in await _rules_to_try(call, name=name, text=text, file=file, base=base):
        live = receivers.rules.get(rule.name)
        receiver = receivers.of(rule) if events is None else None
        is_schedule = rule.definition.rule.source.is_schedule
        comparable = live and (events is not None or receiver is live or is_schedule)
        backtest = Backtest(
            rule,
            call.runtime.settings,
            live=live if comparable else None,
            typical=await history.typical_run(live) if live else None,
        )
        if events is not None:
            values = (
                parsed_lines(StringIO(events), events_file)
                if isinstance(events, str)
                else enumerate(events, 1)
            )
            await pace(backtest.replay_given(values, events_file, now))
        else:
            if receiver and (receiver is live or not is_schedule):
                await history.replay_recorded(backtest, receiver, now)
            if is_schedule and not backtest.events:
                await pace(backtest.forecast(now))
            else:
                backtest.notes += _source_notes(rule, receiver, backtest.events)
        reports.append(backtest.report())
    return reports


def _visible_rule(call: Call, name: str) -> LiveRule:
    registry = call.runtime.registry
    if call.by_agent and not (name in registry.rules and call.visibility().sees_rule(name)):
        raise NotFound(f'you have no rule "{name}"')
    return registry.get(name)


def _receivers(call: Call) -> EventReceivers:
    rules, visibility = call.runtime.registry.rules, call.visibility()
    return EventReceivers(
        {name: live for name, live in rules.items() if visibility.sees_events(live.definition)}
    )


async def _rules_to_try(
    call: Call, *, name: str | None, text: str | None, file: str, base: Path | None
) -> list[LiveRule]:
    """The drafts in `text`, or else the live rule `name`."""
    if not text:
        if name is None:
            raise InvalidInput('give a live rule\'s "name", or the "text" of a draft')
        return [_visible_rule(call, name)]
    runtime = call.runtime
    draft = as_served(await load_validated(call, text, file), provenance_of(call, base))
    workflows = {**runtime.registry.workflows, **draft.workflows}
    starts_agent, drafts = Executor(runtime.services, runtime.settings.models).starts_agent, []

    def prepare() -> Steps:
        for each in select_names(draft.rules, name, file):
            drafts.append(LiveRule(draft.rules[each], workflows, starts_agent, runtime.zone))
            yield

    await pace(prepare())
    return drafts


def _without_hidden_workflows(call: Call, rule: LiveRule) -> LiveRule:
    """A copy in which the workflows that the caller may not see have no actions."""
    hidden = call.visibility().hidden_workflows(rule.plan.workflows, call.runtime.registry.workflows)
    shown = copy(rule)
    shown.plan = replace(rule.plan, workflows={**rule.plan.workflows, **dict.fromkeys(hidden, ())})
    return shown


async def _last_file(call: Call, receiver: LiveRule) -> dict[str, Json]:
    """The `meta` that names the file of the last event. Each file has its own baseline, so one is needed."""
    last = await call.history().last_event(receiver)
    return {key: last.meta[key] for key in ("path", "name") if key in last.meta} if last else {}


def _source_notes(rule: LiveRule, receiver: LiveRule | None, events: int) -> list[str]:
    if not (receiver and events):
        why = "Its source has had no event yet" if receiver else "No live rule has this source"
        return [f"{why}, so nothing is recorded; give events of your own (--events FILE.jsonl)."]
    ours, theirs = rule.definition.rule.source, receiver.definition.rule.source
    notes = [] if receiver.name == rule.name else [f'The events are those that "{receiver.name}" saw.']
    if ours != theirs and rule.source_id != receiver.source_id:
        notes.append(f"They were recorded as the live source has it: {theirs.describe()}.")
    return notes
