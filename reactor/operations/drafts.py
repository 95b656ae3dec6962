"""One rule in an editor: checking it as it is typed, and saving it."""

from functools import reduce
from typing import Annotated

import anyio
from pydantic import Field
from typing_extensions import TypedDict

from reactor.insight.views import Timestamp
from reactor.operations.base import Call, operation
from reactor.operations.definitions import define_rules, install, load_validated
from reactor.operations.rule_summary import DefinedRule
from reactor.operations.views import MistakeView, RuleView, mistake_views, rule_view
from reactor.rules.dump import dump_document
from reactor.rules.form_edits import Edit, as_literals, as_typed, edited
from reactor.rules.loading.result import InvalidRules, Loaded, Mistake
from reactor.runtime import Runtime
from reactor_core import clock
from reactor_core.clock import rfc3339
from reactor_core.errors import Conflict, InvalidInput, ReactorError
from reactor_core.event import Json
from reactor_core.parsing.yaml_text import read_yaml
from sources.schedule import parse_cron
from sources.schedule.cron import Cron

_FILE = "draft"
_TIMES_SHOWN = 3
DraftText = Annotated[str, Field(max_length=200_000)]


class ScheduleView(TypedDict):
    """A draft's schedule in words, with its next times."""

    cron: str | None
    words: str | None
    timezone: str
    next_times: list[Timestamp]


class CheckedDraft(TypedDict):
    """A draft after a form's edits. `fields` is null if no form could show all of the text."""

    yaml: str
    base: str | None
    fields: dict[str, Json] | None
    literals: dict[str, Json] | None
    """`fields` with the quotes that tell `"3.10"` from `3.10`."""
    mistakes: list[MistakeView]
    schedule: ScheduleView | None


@operation("POST", "/api/drafts/check", writes=False)
async def check_draft(
    call: Call,
    text: DraftText,
    edits: Annotated[tuple[Edit, ...], Field(max_length=5000)] = (),
    replaces: str | None = None,
) -> CheckedDraft:
    """Applies a form's `edits` to the YAML, and gives it back with its mistakes by field and its schedule."""
    runtime = call.runtime
    document, text = await anyio.to_thread.run_sync(
        _apply_edits, text, edits, runtime.settings.limits.rule_file_size
    )
    mistakes: list[Mistake] = []
    try:
        await _load_one(call, text, replaces)
    except InvalidRules as error:
        mistakes = error.mistakes
    except InvalidInput as error:
        mistakes = [Mistake(_FILE, None, (), str(error))]
    return {
        "yaml": text,
        "base": replaces and str(runtime.registry.get(replaces).definition.provenance.base),
        "fields": as_typed(document),
        "literals": None if document is None else as_literals(document),
        "mistakes": mistake_views(mistakes),
        "schedule": _schedule(runtime, document and document.get("source")),
    }


@operation("POST", "/api/drafts/save")
async def save_draft(
    call: Call, text: DraftText, replaces: str | None = None, was: str | None = None
) -> DefinedRule | RuleView:
    """Stores a new rule, or a new version of the rule `replaces`, unless its YAML is no longer `was`.

    A new version keeps the old one's folder, session, confirmation state and sandbox.
    """
    runtime = call.runtime
    loaded = await _load_one(call, text, replaces)
    if replaces is None:
        return (await define_rules(call, text, _FILE))[0]
    old = runtime.registry.get(replaces).definition
    if was is not None and was != dump_document(old.document):
        raise Conflict(f'"{replaces}" was changed since this edit began; open it again, and redo the edit')
    await install(call, loaded, old.provenance)
    return rule_view(runtime, runtime.registry.get(replaces), None)


def _apply_edits(text: str, edits: tuple[Edit, ...], max_size: int) -> tuple[dict[str, Json] | None, str]:
    """The document is None if no form could show the text without losing part of it."""
    try:
        read = read_yaml(text, max_size)
    except InvalidInput:
        return None, text
    document = read.values[0] if len(read.values) == 1 and not read.flaws else None
    if not isinstance(document, dict):
        return None, text
    document = reduce(edited, edits, document)
    return document, dump_document(document) if edits else text


async def _load_one(call: Call, text: str, replaces: str | None) -> Loaded:
    loaded = await load_validated(call, text, _FILE)
    if len(loaded.rules) != 1 or loaded.workflows:
        raise InvalidInput("a draft is one rule; store several, or workflows, with `reactor define`")
    name, line = loaded.rules[0].rule.name, loaded.rules[0].line
    if replaces is None and name in call.runtime.registry.rules:
        problem = f'there is a rule "{name}" already; choose another name, or edit that rule'
    elif replaces not in (None, name):
        problem = f'the name is the rule\'s id, so it stays "{replaces}"'
    else:
        return loaded
    raise InvalidRules([Mistake(_FILE, line, ("name",), problem, name)])


def _schedule(runtime: Runtime, source: Json) -> ScheduleView | None:
    """Reads only the schedule's keys, because the rest of the rule may still be unfinished."""
    if not isinstance(source, dict):
        return None
    try:
        cron = Cron.model_validate(
            {key: source[key] for key in ("cron", "at", "every", "timezone") if key in source}
        )
    except (ValueError, ReactorError):
        return None
    return {
        "cron": cron.cron,
        "words": cron.cron and parse_cron(cron.cron).words(),
        "timezone": cron.timezone or str(runtime.zone),
        "next_times": [rfc3339(due) for due in cron.next_times(clock.now(), runtime.zone, _TIMES_SHOWN)],
    }
