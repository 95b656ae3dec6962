"""Keeps the live rules in step with the served files and the defined rules."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from pathlib import Path

import anyio
import structlog

from executor.agents.options import ModelDefaults
from executor.spec.request import Plan
from reactor.engine.events.feeds import Feeds
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.closed_folders import ClosedFolders
from reactor.engine.rules.identities import RuleIdentities
from reactor.engine.rules.stored import StoredRules
from reactor.engine.runs.manager import RunManager
from reactor.permissions.ownership import Role, pause_reason
from reactor.permissions.rule_files import RuleFileDetector
from reactor.permissions.writable_folders import AgentWritableFolders
from reactor.rules.definition import ConfirmationState, Definition, WorkflowDefinition
from reactor.rules.from_files import ServedFiles, read_served
from reactor.rules.identity import RuleIdentity
from reactor.rules.last_good import LastGoodRules
from reactor.rules.loading.result import Mistake
from reactor.rules.loading.search import ExcludedFolders
from reactor.rules.schema import cost_budget_problem
from reactor.store.state import Namespace
from reactor_core import clock
from reactor_core.errors import NotFound, did_you_mean

log = structlog.get_logger()
_PAUSED_BY_HAND = {pause_reason(role) for role in Role}
_REFRESH_BATCH_SIZE = 250
_MAX_NAMES_FOR_HINT = 2000


class RuleState(StrEnum):
    """Whether a rule listens to its source, and if not, why not."""

    ACTIVE = "active"
    PAUSED = "paused"
    DISABLED = "disabled"
    UNCONFIRMED = "unconfirmed"
    SUGGESTED = "suggested"


class RuleRegistry:
    """Holds the live rules. It tells the feeds, the decider and the guards of each change to one."""

    def __init__(
        self,
        runs: RunManager,
        feeds: Feeds,
        defined: StoredRules,
        paths: Sequence[Path],
        starts_agent: Callable[[Plan], bool],
        models: ModelDefaults,
    ) -> None:
        self.rules = runs.rules
        self.defined = defined
        self.paths = paths
        self.served = ServedFiles()
        self._state_store = feeds.context.state_store
        self._services = feeds.context.services
        self.writable_folders = AgentWritableFolders(self._state_store, paths, self._services.home)
        self.closed_folders = ClosedFolders(self.writable_folders, runs)
        self.last_good = LastGoodRules(self._services.home)
        self.identities = RuleIdentities(runs, feeds)
        self._protected: ExcludedFolders | None = None
        self.pauses = self._state_store.state_map(Namespace.PAUSES)
        """Why each paused rule is paused."""
        self.observers: list[Callable[[str], None]] = []
        """Called with the name of each rule that is added, changed, paused, resumed or gone."""
        self._runs = runs
        self._decider = feeds.context.decider
        self._feeds = feeds
        self._starts_agent = starts_agent
        self._models = models
        self._refused: dict[str, Mistake] = {}
        """Rules that loaded, but could not be made ready to run."""

    @property
    def workflows(self) -> ChainMap[str, WorkflowDefinition]:
        return ChainMap(self.served.workflows, self.defined.workflows)

    @property
    def mistakes(self) -> list[Mistake]:
        broken = [mistake for mistakes in self.defined.broken.values() for mistake in mistakes]
        hidden = [
            Mistake(
                str(self.served.rules[name].provenance.file),
                None,
                (),
                f'hides the defined rule "{name}"',
                name,
            )
            for name in self.defined.rules.keys() & self.served.rules.keys()
        ]
        return [*self.served.mistakes, *self._refused.values(), *broken, *hidden]

    def get(self, name: str) -> LiveRule:
        if live := self.rules.get(name):
            return live
        hint = did_you_mean(name, self.rules) if len(self.rules) <= _MAX_NAMES_FOR_HINT else ""
        raise NotFound(f'there is no rule "{name}"{hint}')

    def state(self, live: LiveRule) -> RuleState:
        standing = live.definition.provenance.standing
        if standing is not ConfirmationState.ACCEPTED:
            return RuleState(standing.value)
        if not live.definition.rule.enabled:
            return RuleState.DISABLED
        return RuleState.PAUSED if live.name in self.pauses else RuleState.ACTIVE

    def listens(self, live: LiveRule) -> bool:
        """Whether the rule gets events. In a pause that nobody chose it does, and its one-time runs wait."""
        state = self.state(live)
        if state is RuleState.PAUSED:
            return self.pauses[live.name] not in _PAUSED_BY_HAND
        return state is RuleState.ACTIVE

    def read(self) -> ServedFiles:
        """Reads the served paths again. It blocks, and is safe in a thread."""
        excluded = self.writable_folders.excluded
        return read_served(self.paths, self._services.limits, self.served, excluded, self.last_good)

    async def serve(self, served: ServedFiles) -> None:
        """Takes up a new reading of the served files."""
        before, self.served = self.served, served
        self.closed_folders.note_served(served.files)
        self.writable_folders.forget_reopened(served.cleared)
        self._protect_rule_files()
        for mistake in served.mistakes:
            if mistake not in before.mistakes:
                log.error("rule.broken", error=str(mistake))
        # A new hook or workflow may be one that an agent's rule must not reach, so those rules go first.
        reviewed = dict.fromkeys(self.defined.review(served))
        async with self._feeds.batch():
            renamed = self._follow_renames(reviewed)
            await self.refresh(
                {**reviewed, **self.rules, **served.rules, **self.defined.rules, **self._refused}
            )
        if renamed and self._runs.suspended:  # The unfinished runs are yet to be read from the store.
            await self._feeds.context.journal.stored()

    def check_restored(self) -> None:
        """Call it at the start, when the unfinished runs are back."""
        self.identities.check_restored({*self.served.rules, *self.defined.rules, *self.defined.broken})

    async def refresh(self, names: Iterable[str]) -> None:
        """Brings these rules up to date. It returns when their sources are watching."""
        workflows = self.workflows
        async with self._feeds.batch():
            for count, name in enumerate(list(names), 1):
                self._refresh(name, workflows)
                if count % _REFRESH_BATCH_SIZE == 0:
                    await anyio.lowlevel.checkpoint()
                    workflows = self.workflows
        self.closed_folders.reopen()

    def pause(self, live: LiveRule, why: str) -> None:
        self.pauses.put(live.name, why)
        self._apply(live)

    async def resume(self, live: LiveRule) -> None:
        """Ends a pause. It returns when the rule's source is watching."""
        async with self._feeds.batch():
            if not self.listens(live):
                self._decider.restart_waits(live, clock.now())
            self.pauses.remove(live.name)
            self._apply(live)

    def forget(self, name: str) -> None:
        """Drops the state of a removed rule and of its source."""
        self._feeds.detach(name, forget=True)
        self.identities.forget(name)

    def _follow_renames(self, reviewed: Iterable[str]) -> bool:
        """Moves each renamed rule in one step, with no event or commit between. True if there was one."""
        served, workflows = self.served.rules, self.workflows
        changed = {
            name: None
            for name, wanted in served.items()
            if not ((live := self.rules.get(name)) and _same_text(live, wanted))
        }
        if not (renames := self.identities.find_renames(served, changed)):
            return False
        for name in reviewed:
            self._refresh(name, workflows)
        for new in set(renames.values()).difference(renames):
            self._unload(new)
        for old, new in renames.items():
            self.closed_folders.rename(old, new)
            self._unload(old)
        self.identities.rename(renames, served)
        for new in renames.values():
            self._refresh(new, workflows)
        return True

    def _refresh(self, name: str, workflows: ChainMap[str, WorkflowDefinition]) -> None:
        wanted, current = self.served.rules.get(name) or self.defined.rules.get(name), self.rules.get(name)
        self._refused.pop(name, None)
        if current and wanted and _unchanged(current, wanted, workflows):
            current.definition = wanted
            return
        if wanted is None:
            # A rule that was refused has an identity, but was never live.
            if self._unload(name) or self.identities.get(name):
                self.identities.leave(name)
            return
        if (built := self._build(wanted, workflows)) is None:
            return
        live, identity = built
        if current:
            self._decider.disarm(current)
        self.identities.arrive(wanted, identity)
        if current and not self.listens(current):
            self._decider.restart_waits(live, clock.now())
        self.rules[name] = live
        self._apply(live)

    def _unload(self, name: str) -> bool:
        """Stops a rule and keeps its state. False if it was not live."""
        if (live := self.rules.pop(name, None)) is None:
            return False
        self._decider.disarm(live)
        self._feeds.detach(name, forget=False)
        self._runs.configure(name, None, clock.now())
        self._close_folders(name, None)
        self._notify(name)
        return True

    def _build(
        self, wanted: Definition, workflows: ChainMap[str, WorkflowDefinition]
    ) -> tuple[LiveRule, RuleIdentity] | None:
        try:
            if (problem := cost_budget_problem(wanted.rule, self._models)) is None:
                identity, zone = self.identities.identify(wanted), self._runs.ledger.zone
                return LiveRule(wanted, workflows, self._starts_agent, zone, identity), identity
        except Exception as error:  # a plugin's fault must not take other rules with it
            problem = f"{type(error).__name__}: {error}"
        name = wanted.rule.name
        self._refused[name] = Mistake(str(wanted.provenance.file or name), wanted.line, (), problem, name)
        log.error("rule.broken", error=str(self._refused[name]))
        return None

    def _apply(self, live: LiveRule) -> None:
        self._decider.disarm(live)
        state = self.state(live)
        accepted = live.definition.provenance.standing is ConfirmationState.ACCEPTED
        paused, listens = state is not RuleState.ACTIVE, self.listens(live)
        self._close_folders(live.name, live)
        self._runs.configure(live.name, live.policy if accepted else None, clock.now(), paused=paused)
        if state in (RuleState.ACTIVE, RuleState.PAUSED):
            self._feeds.attach(live, paused=not listens)
        else:
            self._feeds.disable(live)
        if listens:
            self._decider.arm(live, clock.now())
        self._notify(live.name)

    def _close_folders(self, name: str, live: LiveRule | None) -> None:
        self.closed_folders.rule_changed(name, live, self.served.rule_files())
        if self.writable_folders.excluded is not self._protected:
            self._protect_rule_files()

    def _protect_rule_files(self) -> None:
        services, excluded = self._services, self.writable_folders.excluded
        services.rule_paths = {*self.paths, *filter(self.served.files.__contains__, excluded.kept)}
        services.is_rule_file = RuleFileDetector(
            self.paths, services.limits, [*self.served.rule_files(), *excluded.kept], excluded
        )
        self._protected = excluded

    def _notify(self, name: str) -> None:
        for observer in self.observers:
            observer(name)


def _same_text(live: LiveRule, wanted: Definition) -> bool:
    return live.definition.rule is wanted.rule and live.definition.provenance == wanted.provenance


def _unchanged(live: LiveRule, wanted: Definition, workflows: ChainMap[str, WorkflowDefinition]) -> bool:
    if not _same_text(live, wanted):
        return False
    reached = wanted.usable_workflows(workflows)
    return live.plan.workflows == {name: each.workflow.actions for name, each in reached.items()}
