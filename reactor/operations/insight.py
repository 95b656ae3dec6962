"""Knowing before and knowing why: dry runs, backtests and explanations. None of them changes anything."""

import time
from copy import copy
from dataclasses import replace
from io import StringIO
from pathlib import Path

from executor.attempt import Executor
from reactor import __version__
from reactor.engine.live import LiveRule
from reactor.engine.roster import RuleState
from reactor.insight import history
from reactor.insight.backtest import Backtest
from reactor.insight.doctor import Diagnosis, Health, examine_machine, examine_rules
from reactor.insight.dry_run import DryRun, event_of, memory_after
from reactor.insight.event_lines import parsed_lines
from reactor.insight.explain import explain
from reactor.insight.guards import Outcome, Ruling, ruling
from reactor.insight.offline import as_served, chosen, the_one
from reactor.insight.pacing import Steps, pace
from reactor.insight.samples import Sampler
from reactor.operations.base import Call, Role, operation
from reactor.operations.definitions import load_sound
from reactor.operations.rules import last_event
from reactor.operations.seats import seat_of
from reactor.operations.views import View, event_view, health_view, run_view
from reactor.rules.definition import Origin, Provenance, Standing
from reactor_core.errors import InvalidInput, NotFound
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
    rule = the_one(await _subjects(call, name, text, file, base), file)
    source = rule.definition.rule.source
    sampler, donor = Sampler(rule), _donors(call).of(rule)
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
    tried = DryRun.of(_as_shown(call, rule), event, memory)
    report = tried.report(Executor(runtime.services, runtime.settings.models))
    if not text and tried.starts_run:
        if (state := runtime.roster.state(rule)) is RuleState.ACTIVE:
            entity, limits = rule.matcher.entity(event), runtime.settings.limits
            said = ruling(runtime.core, limits, rule, entity, tried.decision, sampler.recurs, now)
        else:
            said = Ruling(Outcome.BLOCK, f"the rule is {state}")
        report["guards"] = said.as_json()
    return _redacted(call, report)


@operation("GET", "/api/rules/{name}/explain", Role.AGENT)
async def explain_rule(call: Call, name: str) -> View:
    """Why the rule did or did not fire, in plain words, with the evidence."""
    runtime, live = call.runtime, _live(call, name)
    visible = call.caller.role is Role.OWNER or live.definition.provenance.standing is Standing.ACCEPTED
    found = await explain(runtime, live, await history.last_reading(runtime, live, live) if visible else None)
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


@operation("GET", "/api/doctor")
async def doctor(call: Call) -> list[View]:
    """Home, disk, database, model, sandbox and every rule's preflight, as the daemon finds them."""
    runtime, roster = call.runtime, call.runtime.roster
    found = [Diagnosis("daemon", Health.OK, f"version {__version__} at {runtime.url}")]
    found += await examine_machine(runtime.home, runtime.settings, runtime.services)
    if runtime.journal.problem:
        found.append(Diagnosis("database", Health.FAULT, runtime.journal.problem))
    found += [Diagnosis("rule file", Health.FAULT, str(each), each.rule) for each in roster.mistakes]
    for feed in runtime.feeds:
        if feed.failures:
            text = f"its source is failing: {feed.error}"
            found += [Diagnosis("rule", Health.WARNING, text, name) for name in feed.members]
    found += await examine_rules(list(roster.rules.values()), runtime.executor, runtime.services)
    return [_redacted(call, each.as_json()) for each in found]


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


def _live(call: Call, name: str) -> LiveRule:
    if call.caller.role is Role.OWNER:
        return call.runtime.roster.get(name)
    if (live := call.runtime.roster.rules.get(name)) and seat_of(call).owns(live):
        return live
    raise NotFound(f'you have no rule "{name}"')


def _donors(call: Call) -> history.Donors:
    """Events hold other people's data, so an agent sees only those of its own accepted rules."""
    rules = call.runtime.roster.rules
    if call.caller.role is Role.OWNER:
        return history.Donors(dict(rules))
    seat = seat_of(call)
    accepted = (live for live in rules.values() if live.definition.provenance.standing is Standing.ACCEPTED)
    return history.Donors({live.name: live for live in accepted if seat.owns(live)})


async def _subjects(
    call: Call, name: str | None, text: str | None, file: str, base: Path | None
) -> list[LiveRule]:
    if not text:
        if name is None:
            raise InvalidInput('give a live rule\'s "name", or the "text" of a draft')
        return [_live(call, name)]
    runtime = call.runtime
    loaded = await load_sound(runtime, text, file)
    workflows = dict(runtime.roster.workflows)
    if call.caller.role is Role.OWNER:
        folder = base or call.caller.folder or runtime.settings.default_workspace or Path.home()
        provenance = Provenance(Origin.OWNER, folder.expanduser().absolute())
    else:
        provenance = seat_of(call).provenance()
    draft = as_served(loaded, provenance)
    workflows |= draft.workflows
    starts_agent, drafts = Executor(runtime.services, runtime.settings.models).starts_agent, []

    def prepare() -> Steps:
        for each in chosen(draft.rules, name, file):
            drafts.append(LiveRule(draft.rules[each], workflows, starts_agent, runtime.zone))
            yield

    await pace(prepare())
    return drafts


def _as_shown(call: Call, rule: LiveRule) -> LiveRule:
    """The owner's workflows may hold secrets, so an agent does not see into them."""
    if call.caller.role is Role.OWNER:
        return rule
    known, shown = call.runtime.roster.workflows, copy(rule)
    hidden = {
        name
        for name in rule.plan.workflows
        if name in known and known[name].provenance.origin is not Origin.AGENT
    }
    shown.plan = replace(rule.plan, workflows={**rule.plan.workflows, **dict.fromkeys(hidden, ())})
    return shown


def _redacted(call: Call, view: View) -> View:
    return dict(call.runtime.services.environment.redact(view))
