"""The checks that a definition passes before it is stored.

They refuse what an agent may not define at all, even with the owner's confirmation.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from executor.guards.config import Risk
from reactor.permissions.ownership import CallerScope, HasDefinition, not_yours
from reactor.permissions.review import RuleSetReviewer
from reactor.permissions.tombstones import Tombstones
from reactor.rules.definition import Definition, Origin, Provenance, WorkflowDefinition
from reactor.rules.from_files import ServedFiles
from reactor.rules.loading.result import Loaded
from reactor.rules.tasks import is_task_id, require_future
from reactor.settings import Settings
from reactor.store.records import RunRecord
from reactor_core import clock
from reactor_core.errors import Conflict, Forbidden, InvalidInput, TooLarge
from reactor_core.services import Services

if TYPE_CHECKING:
    from reactor.permissions.allow_list import AllowList

_MAX_DEFINITION_LENGTH = 100_000
_MAX_FINISHED_ONE_OFFS = 200
Workflows = dict[str, WorkflowDefinition]


class StoredDefinitions(Protocol):
    """The rules and workflows in the database."""

    @property
    def rules(self) -> dict[str, Definition]: ...

    @property
    def workflows(self) -> Workflows: ...

    @property
    def broken(self) -> Collection[str]:
        """The names of the rules that no longer load."""


def require_size_limit(text: str | bytes) -> None:
    if len(text) > _MAX_DEFINITION_LENGTH:
        raise TooLarge(f"a definition may be {_MAX_DEFINITION_LENGTH:,} characters; move long text to a file")


@dataclass(frozen=True, slots=True, kw_only=True)
class Admission:
    """Judges new definitions beside the daemon's rules. Make a new one after an await: files are reloaded."""

    live_rules: Mapping[str, HasDefinition]
    stored: StoredDefinitions
    from_files: ServedFiles
    tombstones: Tombstones
    has_open_runs: Callable[[str], bool]
    is_reserved: Callable[[str], bool]
    """Whether a name still belongs to a rule that was renamed, or that may return."""
    settings: Settings
    services: Services
    zone: ZoneInfo
    own_url: str | None

    def require_free_names(
        self, scope: CallerScope, names: list[str], latest_runs: Mapping[str, RunRecord]
    ) -> None:
        """A name brings with it the history and the private folders of whichever rule had it."""
        for name in names:
            if is_task_id(name):
                raise InvalidInput(f'names like "{name}" are given to scheduled tasks; choose another')
            if name in self.live_rules:
                continue
            # Some disks would give both rules one private folder.
            if twin := next((each for each in self.live_rules if each.lower() == name.lower()), None):
                raise Conflict(f'there is a rule "{twin}"; choose a name that differs in more than case')
            if tombstone := self.tombstones.get(name):
                used_since = name in latest_runs and latest_runs[name].created > tombstone.ended
                used = used_since or tombstone.session != scope.session
            else:
                folders = (self.services.private_folder(name, purpose) for purpose in ("homes", "workspaces"))
                used = name in latest_runs or any(folder.exists() for folder in folders)
            if used or self.is_reserved(name):
                raise Conflict(
                    f'an earlier rule was named "{name}", and its history stays; choose another name'
                )

    def definitions(self, loaded: Loaded, provenance: Provenance) -> tuple[list[Definition], Workflows]:
        """The loaded rules and workflows. Each of an agent's is marked with the permissions it asks for."""
        rules = [Definition(each.rule, each.document, provenance) for each in loaded.rules]
        workflows = {
            name: WorkflowDefinition(each.workflow, each.document, provenance)
            for name, each in loaded.workflows.items()
        }
        if provenance.origin is not Origin.AGENT:
            return rules, workflows
        allow_list = self._allow_list(CallerScope.of(provenance))
        for name, flow in workflows.items():
            requested = allow_list.of_workflow(flow.workflow, flow.document)
            workflows[name] = replace(flow, provenance=replace(provenance, claim=requested))
        for index, each in enumerate(rules):
            requested = allow_list.of_rule(each.rule, each.document, clock.now())
            # The review keeps a confirmation only if all that it covered is the same.
            before = self.stored.rules.get(each.rule.name)
            grant = before.provenance.grant if before else None
            since = before.provenance.hears_since if before and _address(before) == _address(each) else 0
            rules[index] = replace(
                each, provenance=replace(provenance, claim=requested, grant=grant, hears_since=since)
            )
        return rules, workflows

    def reviewer_with_drafts(self, rules: list[Definition], workflows: Workflows) -> RuleSetReviewer:
        """A reviewer that judges as if these were stored already."""
        drafts = {each.rule.name: each for each in rules}
        return RuleSetReviewer(
            self.stored.rules | drafts | self.from_files.rules,
            self.stored.workflows | workflows | self.from_files.workflows,
        )

    def require_allowed(
        self, scope: CallerScope, rules: list[Definition], workflows: Workflows, *, replaces: str | None
    ) -> None:
        """Raises if the agent may not store these. The rule `replaces` goes, so it is not counted."""
        max_jobs, now = self.settings.max_jobs, clock.now()
        for name in workflows:
            if (before := self.stored.workflows.get(name)) and not scope.owns_workflow(before):
                raise not_yours(name, before.provenance)
        reviewer = self.reviewer_with_drafts(rules, workflows)
        for definition in rules:
            self._require_own_name(scope, definition)
            require_future(definition.rule, self.zone, now)
            too_frequent = self._allow_list(scope).too_frequent(definition.rule, now)
            if too_frequent and reviewer.review(definition).starts_agent:
                raise InvalidInput(f"the schedule would start {too_frequent}; make it less frequent")
        jobs = {each.rule.name for each in self._agents_rules() if not self.is_finished(each)} - {replaces}
        flows = {
            name for name, each in self.stored.workflows.items() if each.provenance.origin is Origin.AGENT
        }
        for have, new, noun in (
            (jobs, {each.rule.name for each in rules}, "rules and tasks"),
            (flows, workflows, "workflows"),
        ):
            if len(have.union(new)) > max(max_jobs, len(have)):
                raise Conflict(
                    f"agents may keep {max_jobs} {noun} (max_jobs); remove one that is no longer needed"
                )

    def is_finished(self, definition: Definition) -> bool:
        """Whether it is a one-off whose time and run are over."""
        due = definition.rule.source.one_off_time(self.zone)
        return due is not None and due < clock.now() - 1 and not self.has_open_runs(definition.rule.name)

    def surplus_one_offs(self) -> list[str]:
        """The names of agents' oldest finished one-offs, beyond the number that stay listed."""
        finished = [each.rule for each in self._agents_rules() if self.is_finished(each)]
        finished.sort(key=lambda rule: rule.source.one_off_time(self.zone) or 0)
        return [rule.name for rule in finished[:-_MAX_FINISHED_ONE_OFFS]]

    def _agents_rules(self) -> list[Definition]:
        definitions = (live.definition for live in self.live_rules.values())
        return [each for each in definitions if each.provenance.origin is Origin.AGENT]

    def _require_own_name(self, scope: CallerScope, definition: Definition) -> None:
        name = definition.rule.name
        if live := self.live_rules.get(name):
            if not scope.owns(live.definition):
                raise not_yours(name, live.definition.provenance)
            was_high = live.definition.rule.risk is Risk.HIGH
        elif name in self.stored.rules or name in self.stored.broken:
            raise Conflict(f'a rule that no longer loads is named "{name}"; choose another name')
        else:
            was_high = bool((tombstone := self.tombstones.get(name)) and tombstone.high_risk)
        if was_high and definition.rule.risk is not Risk.HIGH:
            raise Forbidden(f'only the owner can lower the risk of "{name}"; keep risk: high')

    def _allow_list(self, scope: CallerScope) -> "AllowList":
        from reactor.permissions.allow_list import AllowList  # It is slow to load, and only agents need it.

        return AllowList(
            folder=scope.folder,
            reactor_home=self.services.home,
            own_port=urlsplit(self.own_url or "").port,
            model=self.settings.model,
            min_interval=self.settings.min_interval,
            zone=self.zone,
        )


def _address(definition: Definition) -> str | None:
    return definition.rule.source.listen_address(definition.rule.name)
