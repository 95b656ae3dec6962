"""Knowing before and knowing why: dry runs, backtests and explanations. None of them changes anything."""

import time
from io import StringIO
from pathlib import Path

from typing_extensions import TypedDict

from executor.attempt.executor import Executor
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleState
from reactor.insight import history
from reactor.insight.answer import Cause
from reactor.insight.backtest import Backtest, BacktestReport
from reactor.insight.dry_run import DryRun, DryRunReport, event_of, memory_after
from reactor.insight.event_lines import parsed_lines
from reactor.insight.explain import Evidence, explain
from reactor.insight.guard_prediction import GuardOutcome, GuardPrediction, GuardsView, ruling
from reactor.insight.history import last_event
from reactor.insight.offline import the_one
from reactor.insight.pacing import pace
from reactor.insight.samples import Sampler
from reactor.insight.views import ConditionView, EventView, event_view
from reactor.operations.base import Call, Role, operation
from reactor.operations.rules_under_test import as_shown, donors_for, own_live_rule, subjects
from reactor.operations.views import RunView, SourceHealthView, health_view, redacted, run_view
from reactor.rules.definition import ConfirmationState
from reactor_core.errors import InvalidInput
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
) -> DryRunReport:
    """What a live rule, or a draft in `text`, makes of one event; by default its source's last real one."""
    runtime, now = call.runtime, time.time()
    rule = the_one(await subjects(call, name, text, file, base), file)
    source = rule.definition.rule.source
    sampler, donor = Sampler(rule), donors_for(call).of(rule)
    if payload is not None or meta is not None:
        if source.kind == "file-watch" and donor and not sampler.reading(payload, meta).entity:
            meta = await _last_file(call, donor) | (meta or {})
        event = event_of(sampler.reading(payload, meta), now)
        memory = None if text else history.memory_now(runtime, rule, rule.matcher.entity(event))
    elif donor and (last := await history.last_reading(runtime, rule, donor)):
        event, memory = last.record.event, last.memory
    elif source.kind == "cron":
        event, memory = event_of(sampler.tick(int(now)), now), None
    else:
        raise InvalidInput(f'no event of the source of "{rule.name}" is recorded; give a payload')
    if previous is not None:
        memory = memory_after(rule, previous, event)
    tried = DryRun.of(as_shown(call, rule), event, memory)
    report = tried.report(Executor(runtime.services, runtime.settings.models))
    if not text and tried.starts_run:
        if (state := runtime.registry.state(rule)) is RuleState.ACTIVE:
            entity, limits = rule.matcher.entity(event), runtime.settings.limits
            said = ruling(runtime.runs, limits, rule, entity, tried.decision, sampler.recurs, now)
        else:
            said = GuardPrediction(GuardOutcome.BLOCK, f"the rule is {state}")
        report["guards"] = said.as_json()
    return redacted(runtime, report)


@operation("GET", "/api/rules/{name}/explain", Role.AGENT)
async def explain_rule(call: Call, name: str) -> ExplanationView:
    """Why the rule did or did not fire, in plain words, with the evidence."""
    runtime, live = call.runtime, own_live_rule(call, name)
    visible = (
        call.caller.role is Role.OWNER or live.definition.provenance.standing is ConfirmationState.ACCEPTED
    )
    found = await explain(runtime, live, await history.last_reading(runtime, live, live) if visible else None)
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


@operation("POST", "/api/backtest", Role.AGENT, changes=False)
async def backtest_rule(
    call: Call,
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
    runtime, now, donors = call.runtime, time.time(), donors_for(call)
    reports = []
    for rule in await subjects(call, name, text, file, base):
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


async def _last_file(call: Call, donor: LiveRule) -> dict[str, Json]:
    """A folder keeps a baseline for each file, so a made-up event must be about one of them."""
    last = await last_event(call.runtime, donor)
    return {key: last.meta[key] for key in ("path", "name") if key in last.meta} if last else {}


def _about_source(rule: LiveRule, donor: LiveRule | None, events: int) -> list[str]:
    if not (donor and events):
        why = "Its source has had no event yet" if donor else "No live rule has this source"
        return [f"{why}, so nothing is recorded; give events of your own (--events FILE.jsonl)."]
    ours, theirs = rule.definition.rule.source, donor.definition.rule.source
    notes = [] if donor.name == rule.name else [f'The events are those that "{donor.name}" saw.']
    if ours != theirs and rule.source_id != donor.source_id:
        notes.append(f"They were recorded as the live source has it: {theirs.describe()}.")
    return notes
