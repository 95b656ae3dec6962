"""Reading what a run's agent was told, said and did."""

from typing import Literal, NotRequired, cast

from typing_extensions import TypedDict

from executor.transcript import EntryKind
from reactor.insight.views import Timestamp
from reactor.operations.base import Call, operation
from reactor.operations.runs import ToolCallView, find_run
from reactor.store.records import run_id
from reactor_core.clock import rfc3339


class TranscriptEntryView(TypedDict):
    """One message. Instructions have `tools`, a result has `tool` and `ok`, and a reply may have the rest."""

    time: Timestamp
    kind: Literal["instructions", "prompt", "reply", "result"]
    text: str
    tools: NotRequired[list[str]]
    thinking: NotRequired[str]
    calls: NotRequired[list[ToolCallView]]
    tool: NotRequired[str]
    ok: NotRequired[bool]


class TranscriptView(TypedDict):
    """The messages of all attempts of a run, oldest first. A run without an agent has none."""

    run: str
    rule: str
    entries: list[TranscriptEntryView]


@operation("GET", "/api/runs/{id}/transcript")
async def run_transcript(call: Call, id: str) -> TranscriptView:
    """All that a run's agent was told, said and did, also what was later dropped from its context."""
    record = await find_run(call.runtime, id)
    # A value may have become known as a secret after the entry was stored.
    redact = call.runtime.services.environment.redact
    entries = [
        {"time": rfc3339(entry["time"]), "kind": entry["kind"], "text": redact(entry["text"])}
        | {name: redact(value) for name, value in entry["data"].items()}
        for entry in await call.runtime.reads.transcript(record.number)
        if entry["kind"] != EntryKind.STATE
    ]
    shown = cast("list[TranscriptEntryView]", entries)
    return {"run": run_id(record.number), "rule": record.rule, "entries": shown}
