"""Keeps each rule's state and runs with the rule, through edits, renames and absences, and then ends them."""

from collections.abc import Collection, Iterable, Mapping
from itertools import count

import anyio
import structlog

from executor.guards.policy import Reason, Stage
from reactor.engine.events.delivery_ids import inherit_delivery_ids
from reactor.engine.events.feeds import Feeds
from reactor.engine.live_rule import own_feed_key, shared_feed_key
from reactor.engine.problems import ProblemKind
from reactor.engine.rules.absences import Absences
from reactor.engine.rules.rename_finder import RenameFinder
from reactor.engine.rules.rule_state import RuleStateStore
from reactor.engine.runs.attempts import Stop
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.run import Run
from reactor.rules.definition import Definition, Origin
from reactor.rules.identity import RuleIdentity, same_lineage
from reactor.store.state import Namespace
from reactor_core import clock
from reactor_core.clock import format_duration

log = structlog.get_logger()
_MAX_PRUNE_INTERVAL = 300.0
_BATCH_SIZE = 250
_REPLACED = Stop("its rule was removed, and another rule has taken the name")
_REWRITTEN = Stop(
    "both the source and the work of its rule were changed while it waited; "
    "retry it to run it with the rule as it is now",
    Reason.PREFLIGHT,
)


class RuleIdentities:
    """The stored identity of each rule that is served, or that has been gone for a short time only."""

    def __init__(self, runs: RunManager, feeds: Feeds) -> None:
        context = feeds.context
        self._feeds = feeds
        self._runs = runs
        self._journal = context.journal
        self._problems = context.problems
        self._limits = context.services.limits
        self._state_store = context.state_store
        self._stored = context.state_store.state_map(Namespace.IDENTITIES)
        self._state = RuleStateStore(context.state_store)
        self._absences = Absences(context.state_store)
        self._rename_finder = RenameFinder(
            runs, self._state_store, self._absences, self._limits.absent_run_time
        )
        self.find_renames = self._rename_finder.find
        self._other_keys = {key for name in self._stored if (key := self._key(name)) != name}
        """The keys that are not the name of their rule."""
        self._unused_feeds = True
        """There may be saved state of a feed that no rule has."""
        for name in self._absences:
            self._expect_hook(name)

    def get(self, name: str) -> RuleIdentity | None:
        return RuleIdentity.unpack(stored) if (stored := self._stored.get(name)) else None

    def is_reserved(self, name: str) -> bool:
        """Whether a rule of this name would get the folders of a renamed rule, or end one that may return."""
        return name in self._other_keys or (name in self._absences and self._is_from_file(name))

    # Edits

    def identify(self, definition: Definition) -> RuleIdentity:
        """The identity that this version of a rule would have. It changes nothing."""
        name, identity = definition.rule.name, RuleIdentity.of(definition)
        if (stored := self._stored.get(name)) and stored == identity.pack():  # As most are, at a restart.
            return identity
        if earlier := self.get(name):
            is_schedule = definition.rule.source.is_schedule
            return identity.inheriting(earlier, was_absent=name in self._absences, is_schedule=is_schedule)
        if name in self._other_keys:
            # No name has a tilde.
            key = next(key for number in count(2) if (key := f"{name}~{number}") not in self._other_keys)
            return identity._replace(key=key)
        return identity

    def arrive(self, definition: Definition, identity: RuleIdentity) -> None:
        """Records the version that goes live. Call it before the rule's runs can start."""
        name, packed = definition.rule.name, identity.pack()
        if was_absent := name in self._absences:
            self._end_absence(name)
        if self._stored.get(name) == packed:
            return
        earlier = self.get(name)
        self._stored.put(name, packed)
        if identity.key != name:
            self._other_keys.add(identity.key)
        if earlier is None:
            self._rename_finder.note_added(name)
            self._note_upgrade(definition, identity)
            return
        self._unused_feeds = True
        self._problems.resolve(ProblemKind.COMPARISON, rule=name)
        self._problems.resolve(ProblemKind.PLAIN_TEXT, rule=name)
        if identity.settings_id != earlier.settings_id:
            self._problems.resolve(ProblemKind.ENCODING, rule=name)
        if not same_lineage(identity.rule_id, earlier.rule_id):
            self._state_store.discard(Namespace.SOURCE, own_feed_key(identity.key))
            if was_absent and earlier.origin == Origin.FILE:
                self._state.forget(name)
        elif identity.source_id == earlier.source_id:
            self._carry_over(definition, identity, earlier)
        if identity.rule_id != earlier.rule_id:
            self._stop_foreign_runs(name, identity.rule_id, earlier.rule_id)

    def _note_upgrade(self, definition: Definition, identity: RuleIdentity) -> None:
        """A rule that has baselines but no stored identity comes from release 0.1.0."""
        source = definition.rule.source
        if self._state_store.owners(Namespace.MEMORY).get(definition.rule.name):
            is_shared = source.shared and not definition.provenance.confined
            key = shared_feed_key(identity.settings_id) if is_shared else own_feed_key(identity.key)
            for name, value in source.state_after_upgrade().items():
                self._state_store.state_map(Namespace.SOURCE, key, identity.settings_id).put(name, value)

    def _carry_over(self, definition: Definition, identity: RuleIdentity, earlier: RuleIdentity) -> None:
        """Moves the state whose place depends on more than what is watched."""
        source, new_key = definition.rule.source, shared_feed_key(identity.settings_id)
        old_key, feeds = shared_feed_key(earlier.settings_id), self._state_store.owners(Namespace.SOURCE)
        if identity.hook_path and new_key != old_key:
            state = self._state_store.state_map(Namespace.SOURCE, new_key, identity.hook_path)
            inherit_delivery_ids(
                state, old_key, feeds.get(old_key, {}), self._feeds.context.decider.last_event
            )
        elif source.shared and not feeds.get(new_key):
            self._state_store.copy(Namespace.SOURCE, old_key, new_key, version=identity.settings_id)
        if source.entity_is_file and identity.place != earlier.place:
            self._state.move_files(definition.rule.name, earlier.place, identity.place)

    def _stop_foreign_runs(self, name: str, rule_id: str, earlier_id: str) -> None:
        """A run of release 0.1.0 has no id, and counts as the earlier rule's."""
        for run in list(self._runs.queues[name].entries):
            if (matched_by := run.rule_id or earlier_id) == rule_id or run.stage is Stage.RUNNING:
                continue
            if not same_lineage(matched_by, rule_id):
                self._stop(run, _REPLACED)
            elif not run.revision:  # With one, it does the work that it began with.
                self._stop(run, _REWRITTEN)

    # Renames

    def rename(self, renames: Mapping[str, str], served: Mapping[str, Definition]) -> None:
        """Gives all that the old names had to the new ones. None of these rules may be live."""
        for new in set(renames.values()).difference(renames):
            self._prune(new)
            for run in list(self._runs.queues[new].entries):
                self._stop(run, _REPLACED)
        # By way of a name that no rule can have, since a new name may be the old one of another rule.
        for old in renames:
            self._end_absence(old)
            self._move(old, f"~{old}")
        for old, new in renames.items():
            self._move(f"~{old}", new)
            identity = RuleIdentity.unpack(self._stored[new])
            if hook := served[new].rule.source.hook_path(new):
                self._stored.put(new, identity._replace(place=hook).pack())
                self._feeds.renamed_hooks.move(identity.hook_path, hook)
            self._other_keys.add(identity.key)
            self._other_keys.difference_update({identity.key} & {new})
            log.info("rule.renamed", rule=new, before=old)

    def _move(self, old: str, new: str) -> None:
        self._stored.put(new, self._stored[old])
        self._stored.remove(old)
        self._state.rename(old, new)
        self._runs.rename(old, new)
        self._feeds.rename_ended_runs(old, new)
        self._journal.rename_runs(old, new)

    # Absences

    def leave(self, name: str) -> None:
        """Notes that no rule has the name now. All that it had stays, in case the rule returns."""
        if name in self._absences:
            return
        if name in self._rename_finder.taken_back and not self._runs.queues[name].entries:
            self._rename_finder.taken_back.remove(name)
            self._prune(name)
            return
        self._absences.begin(name)
        self._expect_hook(name)
        if self._is_from_file(name):
            wait, kept = map(format_duration, (self._limits.absent_run_time, self._limits.absent_rule_time))
            text = (
                "it is no longer in the served files. If it returns, it goes on where it was: "
                f"its runs wait for {wait}, and its state is kept for {kept}. "
            )
            if successor := self._rename_finder.successors.get(name):
                text += (
                    f'The new rule "{successor}" has other work, so it got none of that, nor a pause. '
                    f'If it is the same rule, name it "{name}" again within {wait}, save, then rename it. '
                )
            text += "If you meant to remove it, dismiss this"
            self._problems.report(ProblemKind.VANISHED, text, clock.now(), rule=name)
            log.warning("rule.vanished", rule=name)

    def forget(self, name: str) -> None:
        """Drops the state of a removed rule. Its budget and cooldown stay, for a new rule of that name."""
        self._problems.dismiss(name)
        self._state.forget(name)

    def check_restored(self, defined: Collection[str]) -> None:
        """At the start, when the runs are back: notes what has changed while no daemon ran."""
        with_runs = {run.rule for run in self._runs.open.values()}
        for name in self._state.names().union(self._stored, with_runs, self._names_of_unknown_feeds()):
            if name not in defined:
                self.leave(name)
        for name in with_runs:
            if live := self._runs.rules.get(name):
                self._stop_foreign_runs(name, live.rule_id, live.rule_id)

    async def prune_forever(self) -> None:
        limits = self._limits
        while True:
            await anyio.sleep(
                min(_MAX_PRUNE_INTERVAL, limits.absent_run_time / 4, limits.absent_rule_time / 4)
            )
            if names := list(self._absences):
                self._absences.save_uptime()
            for number, name in enumerate(names, 1):
                await self._expire(name)
                if number % _BATCH_SIZE == 0:
                    await anyio.lowlevel.checkpoint()
            if self._unused_feeds:
                self._prune_feeds()

    async def _expire(self, name: str) -> None:
        wait = self._limits.absent_run_time
        why = f"its rule has not been served for {format_duration(wait)}; retry it once the rule is back"
        for number, run in enumerate(list(self._runs.queues[name].entries), 1):
            if run.rule != name or not self._is_absent_for(name, wait):
                break
            if run.stage is not Stage.RUNNING:
                self._stop(run, Stop(why, Reason.PREFLIGHT))
            if number % _BATCH_SIZE == 0:
                await self._journal.stored()
        if self._is_absent_for(name, self._limits.absent_rule_time) and not self._runs.queues[name].entries:
            self._prune(name)

    def _is_absent_for(self, name: str, seconds: float) -> bool:
        return name in self._absences and self._absences.length(name) >= seconds

    def _prune(self, name: str) -> None:
        if identity := self.get(name):
            self._other_keys.discard(identity.key)
            self._state_store.discard(Namespace.SOURCE, own_feed_key(identity.key))
        self.forget(name)
        self._runs.end_cooldowns(name)
        self._end_absence(name)
        self._stored.remove(name)
        self._unused_feeds = True

    def _prune_feeds(self) -> None:
        self._unused_feeds = False
        self._feeds.renamed_hooks.prune(self._feeds.by_address, self._feeds.absent_hooks)
        unused = set(self._state_store.owners(Namespace.SOURCE))
        unused.difference_update(map(own_feed_key, self._absences))
        for stored in self._stored.values() if unused else ():
            key, _, _, settings_id, _ = stored.split(" ", 4)
            unused -= {own_feed_key(key), shared_feed_key(settings_id)}
        for feed_key in unused:
            self._state_store.discard(Namespace.SOURCE, feed_key)

    def _names_of_unknown_feeds(self) -> Iterable[str]:
        """The rules that release 0.1.0 left a source's state of."""
        keys = (each[1:-1] for each in self._state_store.owners(Namespace.SOURCE) if each.startswith("["))
        return (key for key in keys if key not in self._other_keys)

    def _expect_hook(self, name: str) -> None:
        identity = self.get(name)
        if identity and identity.origin == Origin.FILE and identity.hook_path:
            self._feeds.absent_hooks.add(identity.hook_path, name, self._absences.length(name))

    def _end_absence(self, name: str) -> None:
        if name in self._absences:
            if (identity := self.get(name)) and identity.hook_path:
                self._feeds.absent_hooks.remove(identity.hook_path, name)
            self._absences.end(name)
            self._rename_finder.successors.remove(name)
            self._problems.resolve(ProblemKind.VANISHED, rule=name)

    def _is_from_file(self, name: str) -> bool:
        return (identity := self.get(name)) is not None and identity.origin == Origin.FILE

    def _key(self, name: str) -> str:
        key: str = self._stored[name].partition(" ")[0]
        return key

    def _stop(self, run: Run, stop: Stop) -> None:
        if run.number not in self._runs.open:
            return
        self._runs.stop(run, stop, clock.now())
        if stop is _REPLACED:  # It cannot be retried, so nothing else would show it.
            text = f"{run.id} was cancelled: {stop.message}. `reactor history {run.rule}` lists such runs"
            self._problems.report(ProblemKind.DROPPED, text, clock.now(), rule=run.rule, cause="replaced")
