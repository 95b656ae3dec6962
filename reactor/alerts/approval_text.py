"""The one wording of a request for approval: what would run, and why."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from executor.attempt.executor import Executor
from executor.excerpt import bounded
from reactor.engine.runs.request_builder import RequestBuilder
from reactor.engine.runs.review import pending_action, pending_review
from reactor.engine.runs.run import Run
from reactor.store.reads import StoreReader
from reactor.words import QUOTE_MARK, change_subject, counted, safe, with_sandbox_in_words
from reactor_core.environment import Environment
from reactor_core.errors import ReactorError
from reactor_core.event import Json
from reactor_core.trace import StepKind

_MAX_EVENT_LENGTH = 1000
_AGENT_MESSAGES_SHOWN = 3
_CUT_MARK = "(the rest is cut)"
_CUT_WARNING = "CUT: this message has room for only a part of the {}. See all of it before you approve."


@dataclass(frozen=True, slots=True)
class ApprovalText:
    """A request for approval in words. `footer` says how to answer, and holds only while the run waits."""

    title: str
    body: str
    footer: str
    trace_length: int
    """The answer will be among the later steps of the run's trace."""

    @property
    def text(self) -> str:
        return f"{self.body}\n\n{self.footer}"


class Section(NamedTuple):
    """A heading of Reactor's, and text that may come from an event or an agent."""

    heading: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalWriter:
    """Describes waiting runs. It is called when a message is sent, so a flood of requests costs little."""

    reads: StoreReader
    request_builder: RequestBuilder
    executor: Executor
    environment: Environment
    zone: ZoneInfo

    async def describe(self, run: Run, size: int, *, with_diff: bool = False) -> ApprovalText:
        """At most `size` bytes of text. What the run has changed must be stored by now."""
        review, expiry = pending_review(run), f"{datetime.fromtimestamp(run.due, self.zone):%a %H:%M %Z}"
        steps = await self.reads.trace(run.number)
        if review:
            noun, look = "change", f"See the change: {_command_to_see(run, review['change'], steps)}"
            subject = f"would {review['tool']} {change_subject(review['change'])}"
            work = list(_change(review["arguments"], with_diff))
        elif pending_action(run):
            noun, look = "work", f"See what would run: reactor trace {run.id}"
            subject, work = "has come to an action with risk: high", await self._work(run)
        else:
            noun, look = "work", f"See what would run: reactor trace {run.id}"
            subject = (
                "has an agent that asks first" if run.asks else "has not started: its rule has risk: high"
            )
            calls = self.environment.redact(run.asks)  # Before the lines of a secret are indented.
            work = [*map(_tool_call, calls)] if calls else await self._work(run)
        footer = f"It waits until {expiry}.\n{look}\nAllow it: reactor approve {run.id}"
        has_report = run.summary and (review or pending_action(run))
        said = [Section("The run reports", run.summary)] if has_report else _agent_messages(steps)
        reasons = [*said, *_conditions(steps), *await self._event(run)]
        room = size - byte_size(footer) - 2
        body = fit(f"{run.id} {subject}.", self._redacted(work), self._redacted(reasons), room, noun)
        return ApprovalText(approval_title(run), body, footer, len(steps))

    async def _work(self, run: Run) -> list[Section]:
        try:
            entries = pending_action(run) or self.executor.preview(await self.request_builder.build(run))
        except ReactorError as error:
            return [Section("The work cannot be shown", str(error))]
        sections = []
        for entry in map(with_sandbox_in_words, entries):
            place, kind = entry.pop("position"), entry.pop("kind")
            heading = f"with this {kind}" if kind == place else f"{place} ({kind})"
            verb = "Will not repeat" if entry.pop("done", None) else "Would run"
            sections.append(Section(f"{verb} {heading}", _as_text(entry.pop("text"))))
            if details := _members({name: value for name, value in entry.items() if value not in (None, {})}):
                sections.append(Section("with", details))
        return sections

    async def _event(self, run: Run) -> list[Section]:
        heading = f"The last of {len(run.events):,} events" if len(run.events) > 1 else "The event"
        sections = []
        for record in await self.reads.events(run.events[-1:]):
            event = record.event
            error = None if event.ok else event.meta.get("error")
            shown = {"The read failed": error} if error else {}
            if event.payload or not error:
                shown[heading] = event.payload
            sections += [
                Section(title, _as_text(bounded(value, self.environment, _MAX_EVENT_LENGTH)))
                for title, value in shown.items()
            ]
        return sections

    def _redacted(self, sections: Iterable[Section]) -> list[Section]:
        return [Section(heading, self.environment.redact(text)) for heading, text in sections]


def approval_title(run: Run) -> str:
    return f"{run.rule} waits for {'your review' if pending_review(run) else 'approval'}"


def fit(opening: str, work: Sequence[Section], reasons: Sequence[Section], size: int, noun: str) -> str:
    """The sections in `size` bytes. The reasons get what the work leaves, but at least a third."""
    work_lines, warning = _lines(work, size), _CUT_WARNING.format(noun)
    room = size - byte_size(opening) - 2
    reason_room = max(room - _total_size(work_lines), room // 3)
    shown: dict[int, list[str]] = {}
    blocks = sorted(enumerate(_lines([each], size) for each in reasons), key=lambda b: _total_size(b[1]))
    for done, (place, lines) in enumerate(blocks):
        shown[place] = _cut(lines, reason_room // (len(blocks) - done))
        reason_room -= _total_size(shown[place])
    reason_lines = [line for place in sorted(shown) for line in shown[place]]
    room -= _total_size(reason_lines)
    if _total_size(work_lines) <= room:
        return "\n".join([opening, "", *work_lines, "", *reason_lines]).rstrip()
    work_lines = _cut(work_lines, room - _total_size([warning]))
    return "\n".join([opening, warning, "", *work_lines, "", *reason_lines]).rstrip()


def byte_size(text: str) -> int:
    return len(text.encode())


def _total_size(lines: Iterable[str]) -> int:
    return sum(byte_size(line) + 1 for line in lines)


def _lines(sections: Iterable[Section], size: int) -> list[str]:
    """Each line of a text gets a mark, so that none can pass for Reactor's. Past `size`, text is dropped."""
    lines = []
    for heading, text in sections:
        quoted = text[: size + 1].removesuffix("\n").split("\n")
        lines += [f"{safe(heading)}:", *(QUOTE_MARK + safe(line.expandtabs(4)) for line in quoted)]
    return lines


def _cut(lines: list[str], room: int) -> list[str]:
    if _total_size(lines) <= room:
        return lines
    if (room := room - _total_size([_CUT_MARK]) - 1) <= 0:
        return []
    kept = "\n".join(lines).encode()[:room].decode(errors="ignore")
    return [*kept.rstrip(QUOTE_MARK + "\n").split("\n"), _CUT_MARK]


def _command_to_see(run: Run, change: str, steps: Sequence[Mapping[str, Json]]) -> str:
    """A worker keeps its changes, so only the trace has their diff."""
    if any(step["kind"] == StepKind.PREFLIGHT and "worker" in step["data"] for step in steps):
        return f"reactor trace {run.id}"
    return f"reactor diff {run.id}" + f" --step {change}" * (change != "work")


def _change(asked: Mapping[str, Json], with_diff: bool) -> Iterator[Section]:
    yield Section("It waits because", "\n".join(map(safe, asked["reasons"])))
    lines = [f"{asked['change']} to {asked['to']}"]
    for file in asked["files"]:
        lines.append(
            f"{file['status']} {file['old_path'] + ' -> ' if file['old_path'] else ''}{file['path']}"
        )
    if more := asked.get("more_files"):
        lines.append(f"and {counted(more, 'more file')}")
    lines += [f"commit {line}" for line in asked.get("commits", ())]
    yield Section("The change", "\n".join(map(safe, lines)))
    if with_diff and asked["diff"]:
        yield Section("The diff", asked["diff"])


def _tool_call(call: Mapping[str, Json]) -> Section:
    arguments = call["arguments"] if isinstance(call["arguments"], dict) else {"arguments": call["arguments"]}
    return Section("Would run the tool", f"{safe(_as_text(call['tool']))}\n{_members(arguments)}")


def _members(values: Mapping[str, Json]) -> str:
    """The further lines of a value are indented, so that none can pass for another member."""
    return "\n".join(f"{safe(name)}: {_as_text(each)}".replace("\n", "\n  ") for name, each in values.items())


def _agent_messages(steps: Sequence[Mapping[str, Json]]) -> Iterator[Section]:
    said = [text for step in steps if step["kind"] == StepKind.MODEL and (text := step["data"].get("output"))]
    if said:  # The newest comes first, since a cut takes the end.
        heading = "The agent says" + " (newest first)" * (len(said) > 1)
        yield Section(heading, "\n\n".join(reversed(said[-_AGENT_MESSAGES_SHOWN:])))


def _conditions(steps: Sequence[Mapping[str, Json]]) -> Iterator[Section]:
    """Under debounce, a trace has several events. The last one is the run's."""
    lines: list[str] = []
    for step in steps:
        if step["kind"] == StepKind.EVENT:
            lines = [step["text"]]
        elif step["kind"] == StepKind.CONDITION and step["ok"]:
            lines.append("  " * step["data"].get("depth", 0) + step["text"])
    if lines:
        yield Section("What matched", "\n".join(map(safe, lines)))


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
