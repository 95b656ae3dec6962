"""Whether this machine can do what the rules ask. Each fault names its fix, and no token is spent."""

import os
import shutil
import sqlite3
import stat
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from anyio.to_thread import run_sync
from typing_extensions import TypedDict

from executor.agents.endpoint import find_endpoint
from executor.agents.options import AgentOptions
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.readiness import preflight_rules
from reactor.home import Home
from reactor.insight.check import unknown_names
from reactor.insight.offline import Offline
from reactor.messengers.notify_setting import address_mistakes
from reactor.rules.schema import cost_budget_problem
from reactor.settings import Settings
from reactor.store.database import format_version
from reactor.words import counted
from reactor_core.errors import Failure, InvalidInput, StorageError
from reactor_core.event import Json
from reactor_core.services import Services

_MB = 1024 * 1024
_MIN_FREE_BYTES = 50 * _MB


class Health(StrEnum):
    """How serious a diagnosis is. Only a fault makes `reactor doctor` fail."""

    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"


class DiagnosisView(TypedDict):
    """One thing that the doctor looked at, and what it found."""

    topic: str
    status: Health
    text: str
    rule: str | None


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """What was found about one topic, such as the disk, or about one rule."""

    topic: str
    health: Health
    text: str
    rule: str | None = None

    def as_json(self) -> DiagnosisView:
        return {"topic": self.topic, "status": self.health, "text": self.text, "rule": self.rule}


async def examine_offline(paths: Sequence[Path], machine: bool) -> list[Diagnosis]:
    """The rules in these files, and with `machine` all that a daemon would have looked at."""
    try:
        offline = Offline()
    except InvalidInput as error:
        return [Diagnosis("settings", Health.FAULT, str(error))]
    found, services = [], offline.services
    services.rule_paths.update(path.expanduser().absolute() for path in paths)
    try:
        if machine:
            found.append(
                Diagnosis("daemon", Health.WARNING, "none is running; start one with `reactor serve`")
            )
            found += await examine_machine(offline.home, offline.settings, services)
        served = offline.read(paths)
        found += [Diagnosis("rule file", Health.FAULT, str(each), each.rule) for each in served.mistakes]
        for name, definition in served.rules.items():
            if problem := cost_budget_problem(definition.rule, offline.settings.models):
                found.append(Diagnosis("rule", Health.FAULT, problem, name))
        found += (
            Diagnosis("rule", Health.WARNING, each.message, each.rule) for each in unknown_names(served)
        )
        rules = {name: offline.prepare(each, served.workflows) for name, each in served.rules.items()}
        problems = await preflight_rules(
            rules.values(), offline.executor, services, offline.settings.budget, network=True
        )
        return with_rules(found, rules, problems)
    finally:
        await services.close()


async def examine_machine(home: Home, settings: Settings, services: Services) -> list[Diagnosis]:
    """A missing model or sandbox is only a warning here: a rule that needs one fails its preflight."""
    return [
        _examine_home(home),
        _examine_disk(home, settings),
        await run_sync(_examine_database, home),
        _examine_model(settings, services),
        await _examine_sandbox(services),
        *([await _examine_chat(settings.chat, services)] if settings.chat else []),
        *(await _examine_notify(settings.notify) if settings.notify else []),
    ]


def with_rules(
    found: list[Diagnosis], rules: Mapping[str, LiveRule], problems: Mapping[str, list[str]]
) -> list[Diagnosis]:
    """Adds each rule's problems. That of a disabled rule lacks its fix if an earlier line has given it."""
    found, fixes = list(found), {each.text.partition("; ")[2] for each in found}
    examined = {name: live for name, live in rules.items() if name in problems}
    for name, live in examined.items():
        for problem in problems[name]:
            cause, _, fix = problem.partition("; ")
            if live.definition.rule.enabled:
                found.append(Diagnosis("rule", Health.FAULT, problem, name))
            else:
                text = f"(disabled) {cause if fix in fixes else problem}"
                found.append(Diagnosis("rule", Health.WARNING, text, name))
            fixes.add(fix)
    if ready := sum(not problems[name] for name in examined):
        found.append(Diagnosis("rules", Health.OK, f"{ready:,} of {counted(len(examined), 'rule')} ready"))
    return found


def _examine_home(home: Home) -> Diagnosis:
    try:
        home.create()
    except StorageError as error:
        return Diagnosis("home", Health.FAULT, str(error))
    if not os.access(home.path, os.W_OK | os.X_OK):
        return Diagnosis(
            "home",
            Health.FAULT,
            f"{home.path} cannot be written; change its permissions, or set REACTOR_HOME",
        )
    if stat.S_IMODE(home.path.stat().st_mode) & 0o077:
        return Diagnosis("home", Health.WARNING, f"other users can read it; run chmod 700 {home.path}")
    return Diagnosis("home", Health.OK, str(home.path))


def _examine_disk(home: Home, settings: Settings) -> Diagnosis:
    free = shutil.disk_usage(next(place for place in (home.path, *home.path.parents) if place.exists())).free
    text = f"{free // _MB:,} MB free"
    if free < _MIN_FREE_BYTES:
        return Diagnosis("disk", Health.FAULT, f"only {text}; free some space, or events will be refused")
    if free < settings.limits.history_size:
        advice = "less than the history may take; free some space, or lower limits.history_size"
        return Diagnosis("disk", Health.WARNING, f"{text}, {advice}")
    return Diagnosis("disk", Health.OK, text)


def _examine_database(home: Home) -> Diagnosis:
    if not home.database.exists():
        return Diagnosis("database", Health.OK, "none yet; `reactor serve` makes it")
    try:
        version = format_version(home.database, thorough=True)
    except StorageError as error:
        return Diagnosis("database", Health.FAULT, str(error))
    except (sqlite3.Error, OSError) as error:
        return Diagnosis(
            "database", Health.FAULT, f"cannot open {home.database} ({error}); check who owns the file"
        )
    return Diagnosis("database", Health.OK, f"format {version}, {home.database.stat().st_size / _MB:,.1f} MB")


def _examine_model(settings: Settings, services: Services) -> Diagnosis:
    try:
        find_endpoint(AgentOptions(), settings.models, services)
    except Failure as problem:
        if settings.model:
            return Diagnosis("model", Health.FAULT, str(problem))
        return Diagnosis("model", Health.WARNING, f"only for the built-in agent: {problem}")
    return Diagnosis("model", Health.OK, f"{settings.model} is set up (it was not called)")


async def _examine_chat(setting: Mapping[str, Json], services: Services) -> Diagnosis:
    from reactor.messengers.setting import open_messenger

    try:
        messenger = open_messenger(setting, services)
        await messenger.check()
    except (Failure, InvalidInput) as problem:
        return Diagnosis("chat", Health.FAULT, str(problem))
    return Diagnosis("chat", Health.OK, f"{messenger.name} accepts the setting (no message was sent)")


async def _examine_notify(urls: Sequence[str]) -> list[Diagnosis]:
    return [Diagnosis("notify", Health.FAULT, each) for each in (await address_mistakes(urls)).values()]


async def _examine_sandbox(services: Services) -> Diagnosis:
    with tempfile.TemporaryDirectory() as folder:
        if problem := await services.processes.sandbox_problem(services.sandbox("doctor", Path(folder))):
            return Diagnosis("sandbox", Health.WARNING, f"only for agents: {problem}")
    return Diagnosis("sandbox", Health.OK, await services.processes.sandbox_kind() or "")
