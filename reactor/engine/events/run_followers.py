"""Makes each finished run an event for the rules that follow its rule."""

from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import partial

from anyio.abc import TaskGroup

from executor.attempt.request_context import run_event_json
from executor.guards.policy import Reason
from reactor.engine.events.feed import FeedContext, RunningFeed
from reactor.engine.runs.run import Run, RunInput
from reactor.rules.definition import Origin, Provenance
from reactor.store.reads import StoreReader
from reactor.store.state import Namespace
from reactor_core import clock
from reactor_core.errors import StorageError
from reactor_core.event import Event, Json, Reading
from reactor_core.parsing.json_text import undump


class RunFollowers:
    """The feeds of `run` sources, by the rules that they follow."""

    def __init__(self, context: FeedContext, of_rule: Mapping[str, RunningFeed], tasks: TaskGroup) -> None:
        self._context = context
        self._of_rule = of_rule
        self._tasks = tasks
        self._reads = StoreReader(context.journal.connection)
        self._by_name: defaultdict[str, list[RunningFeed]] = defaultdict(list)
        self._with_globs: list[RunningFeed] = []
        self._matching: dict[str, list[RunningFeed]] = {}
        """For each rule that has ended a run, the feeds whose globs match its name."""
        self._pending = context.state_store.state_map(Namespace.DAEMON, "ended-runs")
        """Runs that have ended, until their events are emitted. A restart goes on with them."""

    def add(self, feed: RunningFeed) -> None:
        for name in feed.source.followed_rules():
            self._by_name[name].append(feed)
        if feed.source.followed_globs():
            self._with_globs.append(feed)
            self._matching.clear()

    def remove(self, feed: RunningFeed) -> None:
        for name in feed.source.followed_rules():
            self._by_name[name].remove(feed)
            if not self._by_name[name]:
                del self._by_name[name]
        if feed.source.followed_globs():
            self._with_globs.remove(feed)
            self._matching.clear()

    def start(self) -> None:
        """Goes on with what the last daemon left."""
        for key in list(self._pending):
            self._tasks.start_soon(self._emit_when_read, key)

    def run_changed(self, run: Run, is_new: bool) -> None:
        if not is_new or run.finished is None or run.clearing or run.reason == Reason.LOOP:
            return
        if not (self._with_globs or run.rule in self._by_name) or not self._feeds(run.rule, run.status):
            return
        payload = {
            "id": run.id,
            "rule": run.rule,
            "status": run.status.value,
            "reason": run.reason,
            "failure": run.failure,
            "summary": run.summary,
            "message": run.message,
            "tokens": run.tokens,
            "output": run.output,
            "changes": list(run.changes),
            "quiet": run.quiet,
        }
        last, is_first_commit = run.last_input, run.trace_rows == 1
        if last and not is_first_commit:
            self._emit(payload, last.events[-1], last.variables, run.depth)
            return
        key, entry = _key_of(run), [payload, run.number, run.events[-1], run.depth]
        if last and "item" in last.variables:  # The store keeps no variables of a run that has succeeded.
            entry.append(last.variables["item"])
        self._pending.put(key, entry)
        if last:  # If this commit fails, the run's delivery is refused, and nothing may follow it.
            self._context.journal.when_stored(partial(self._emit_unless_undone, key, run, last))
        else:
            self._tasks.start_soon(self._emit_when_read, key)

    def rename(self, old: str, new: str) -> None:
        for key, (payload, *rest) in list(self._pending.items()):
            if payload["rule"] == old:
                self._pending.put(key, [payload | {"rule": new}, *rest])

    def run_undone(self, run: Run) -> None:
        self._pending.remove(_key_of(run))

    def _emit_unless_undone(self, key: str, run: Run, last: RunInput) -> None:
        if key in self._pending:
            payload = self._pending[key][0]
            self._pending.remove(key)
            self._emit(payload, last.events[-1], last.variables, run.depth)

    async def _emit_when_read(self, key: str) -> None:
        await self._context.journal.stored()
        if key not in self._pending:
            return
        payload, number, event, depth, *item = self._pending[key]
        try:
            records, parts = await self._reads.events([event]), await self._reads.run_parts(number)
        except StorageError:  # That the run has ended is worth telling, also without its event.
            records, parts = [], {}
        if key in self._pending:
            self._pending.remove(key)
            variables = {"item": item[0]} if item else undump(parts.get("variables", b"{}"))
            self._emit(payload, records[0].event if records else None, variables, depth)

    def _emit(
        self, payload: dict[str, Json], event: Event | None, variables: dict[str, Json], depth: int
    ) -> None:
        rule, first, chain = payload["rule"], event and run_event_json(event, variables), []
        own = self._of_rule.get(rule)
        if event and own and (own.source.followed_rules() or own.source.followed_globs()):
            chain = event.meta.get("chain", [])
            first = event.payload["event"] if chain and "event" in event.payload else first
        chain = [*chain, rule]
        reading = Reading(payload | {"event": first}, {"chain": chain}, depth=depth + 1)
        named = self._by_name.get(rule, ())
        for feed in self._feeds(rule, payload["status"]):
            # Or a rule that follows "*" would follow itself.
            if feed.primary_rule.name not in chain or feed in named:
                feed.last_read = now = clock.now()
                self._context.decider.process(reading, feed.channel, [feed.subscribers], now)

    def _feeds(self, rule: str, status: str) -> list[RunningFeed]:
        feeds = list(self._by_name.get(rule, ()))
        if self._with_globs and (live := self._context.rules.get(rule)):
            if rule not in self._matching:
                self._matching[rule] = [feed for feed in self._with_globs if _matches(feed, rule)]
            owner = live.definition.provenance
            feeds += (
                feed
                for feed in self._matching[rule]
                if _same_owner(feed.primary_rule.definition.provenance, owner)
            )
        return [feed for feed in feeds if feed.source.follows_status(status)]


def _key_of(run: Run) -> str:
    return f"{run.id} {run.finished}"


def _matches(feed: RunningFeed, rule: str) -> bool:
    source = feed.source
    return rule not in source.followed_rules() and any(fnmatchcase(rule, g) for g in source.followed_globs())


def _same_owner(one: Provenance, other: Provenance) -> bool:
    """Between owners, a rule must be followed by name, since the owner has to confirm that."""
    return one.same_owner(other) or Origin.AGENT not in (one.origin, other.origin)
