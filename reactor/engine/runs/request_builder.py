"""Builds the executor's request for a run, from memory or from the store."""

from functools import cache
from secrets import token_hex

from pydantic import TypeAdapter, ValidationError

from executor.outcome import Checkpoint
from executor.reply import Reply
from executor.spec.request import LastRun, Plan, RunRequest
from executor.transcript import TranscriptEntry
from reactor.engine.live_rule import plan_adapter
from reactor.engine.runs.run import ADDED_PARTS, Run, RunInput
from reactor.engine.tasks import BatchLoader
from reactor.store.reads import StoreReader
from reactor.store.records import EventRecord
from reactor.store.state import Namespace, StateStore
from reactor_core.errors import Repairable
from reactor_core.parsing.json_text import undump

_SHARED_EVENTS = 4


class RequestBuilder:
    """Turns a run into the request for its next attempt."""

    def __init__(self, reads: StoreReader, state_store: StateStore) -> None:
        self._reads = reads
        self._last_runs = state_store.state_map(Namespace.LAST_RUNS)
        self._events: BatchLoader[int, EventRecord] = BatchLoader(self._find_events)
        self._shared_events: dict[int, EventRecord] = {}
        """The events whose items are being run. Parsing one for each item would take quadratic time."""
        self._plans: dict[str, Plan] = {}
        daemon = state_store.state_map(Namespace.DAEMON)
        if "id" not in daemon:
            daemon.put("id", token_hex(6))
        self._daemon_id: str = daemon["id"]

    async def build(self, run: Run) -> RunRequest:
        """What the run has changed must be stored by now."""
        plan = run.plan or await self._load_plan(run.revision)
        run_input = run.input or await self._load_input(run)
        return self.from_input(
            run,
            plan,
            run_input,
            await self._load_conversation(run) if run_input.checkpoint.has_conversation else (),
            await self._load_reply(run) if run.reply_to else None,
        )

    def from_input(
        self,
        run: Run,
        plan: Plan,
        run_input: RunInput,
        conversation: tuple[TranscriptEntry, ...] = (),
        reply: Reply | None = None,
    ) -> RunRequest:
        last = self._last_runs.get(run.rule) if plan.work.goal is not None else None
        return RunRequest(
            run_id=run.id,
            plan=plan,
            event=run_input.events[-1],
            key=self.key(run.number, run.created),
            attempt=max(run.attempts, 1),
            last_attempt=run.attempts - run.earlier_attempts > plan.work.retries,
            clearing=run.clearing,
            events=tuple(run_input.events) if run.batched else (),
            variables=run_input.variables,
            depth=run.depth,
            last_run=LastRun(*last) if last else None,
            checkpoint=run_input.checkpoint,
            approved=bool(run.asks) and run.approved,
            conversation=conversation,
            reply=reply,
        )

    def key(self, number: int, created: float) -> str:
        """What tells a run from all others. It has the time, since a restored backup repeats numbers."""
        return f"{self._daemon_id}-{int(created * 1000):x}-{number}"

    async def transcript(self, number: int) -> tuple[TranscriptEntry, ...]:
        return _entries().validate_python(await self._reads.transcript(number))

    def remember_result(self, run: Run) -> None:
        """Keeps how a goal ended, which the rule's next agent is told."""
        plan = run.plan or self._plans.get(run.revision)
        if plan and plan.work.goal is not None and not run.clearing:
            summary = "\n".join(filter(None, (run.summary, run.message)))
            self._last_runs.put(run.rule, [run.status.value, summary, run.finished])

    async def _load_plan(self, revision: str) -> Plan:
        if revision not in self._plans:
            try:
                self._plans[revision] = plan_adapter().validate_json(
                    await self._reads.revision(revision) or b""
                )
            except ValidationError as error:
                cause = error.errors()[0]["msg"]
                raise Repairable(
                    f"the rule as it was then cannot be loaded ({cause}); retry the run"
                ) from None
        return self._plans[revision]

    async def _load_input(self, run: Run) -> RunInput:
        if len(run.events) == 1:
            records = [found] if (found := await self._load_event(run)) else []
        else:
            records = await self._reads.events(run.events)
        if len(records) < len(run.events):
            raise Repairable("the run's event is no longer in the history; use `reactor run` with a payload")
        run_input = RunInput([record.event for record in records], {})
        if run.has_parts:
            parts = await self._reads.run_parts(run.number)
            run_input.variables = undump(parts.get("variables", b"{}"))
            if added := sorted(name for name in parts if name.startswith(ADDED_PARTS)):
                run_input.variables["added"] = [item for name in added for item in undump(parts[name])]
            run_input.checkpoint = _checkpoints().validate_python(undump(parts.get("checkpoint", b"{}")))
            if run.manual_retry:
                run_input.checkpoint = run_input.checkpoint.without_failure()
        return run_input

    async def _load_event(self, run: Run) -> EventRecord | None:
        number, shared = run.events[0], self._shared_events
        record = shared.get(number) or await self._events.get(number)
        shared.pop(number, None)
        if record and run.item_number < run.item_count:
            shared[number] = record
            if len(shared) > _SHARED_EVENTS:
                del shared[next(iter(shared))]
        return record

    async def _load_reply(self, run: Run) -> Reply:
        return _replies().validate_python(undump((await self._reads.run_parts(run.number))["reply"]))

    async def _load_conversation(self, run: Run) -> tuple[TranscriptEntry, ...]:
        stored = await self._reads.transcript(run.number, run.conversation_start)
        return _entries().validate_python([entry for entry in stored if entry["state"] is not None])

    async def _find_events(self, numbers: list[int]) -> dict[int, EventRecord]:
        return {record.number: record for record in await self._reads.events(numbers)}


def run_number_of(key: str) -> int:
    """The number of the run that has this key, or 0."""
    number = key.rpartition("-")[2]
    return int(number) if number.isdecimal() else 0


@cache
def _entries() -> TypeAdapter[tuple[TranscriptEntry, ...]]:
    return TypeAdapter(tuple[TranscriptEntry, ...])


@cache
def _replies() -> TypeAdapter[Reply]:
    return TypeAdapter(Reply)


@cache
def _checkpoints() -> TypeAdapter[Checkpoint]:
    return TypeAdapter(Checkpoint)
