"""A rule made ready to run: its matcher, guards, plan and the identity of its source."""

from collections.abc import Callable, Mapping
from functools import cache
from hashlib import blake2b
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from conditions.matcher import Matcher, Memory
from executor.actions.base import AnyAction
from executor.guards.config import Risk
from executor.guards.policy import Policy, agent_budget
from executor.spec.compiled_plan import only_hands_over
from executor.spec.request import Plan
from executor.spec.work import workflow_names
from reactor.rules.definition import Definition, Origin, WorkflowDefinition
from reactor.store.journal import Writer
from reactor.store.tables import REVISIONS
from reactor_core.templates import uses
from reactor_core.timers import Timer

_PLACELESS = frozenset({"cron", "http-poll", "webhook", "run"})


class LiveRule:
    __slots__ = (
        *("_revision", "channel", "definition", "matcher", "name", "plan", "policy"),
        *("judged", "source_id", "timers"),
    )

    def __init__(
        self,
        definition: Definition,
        workflows: Mapping[str, WorkflowDefinition],
        starts_agent: Callable[[Plan], bool],
        zone: ZoneInfo,
    ) -> None:
        rule, provenance = definition.rule, definition.provenance
        reached = reachable_workflows(definition, workflows)
        actions: dict[str, tuple[AnyAction, ...]] = {n: each.workflow.actions for n, each in reached.items()}
        self.name = rule.name
        self.definition = definition
        self.plan = Plan(
            rule=rule.name,
            work=rule,
            base=provenance.base,
            workspace=definition.workspace,
            workflows=actions,
            description=rule.description,
            confined=provenance.confined,
            session=provenance.session,
        )
        written = [definition.document, *(each.document for each in reached.values())]
        self.matcher = Matcher(rule, keep_previous=uses(written, "previous"))
        agent, budget = starts_agent(self.plan), rule.guards.budget
        if agent:
            scheduled = rule.source.most_per_day(zone) if rule.source.kind == "cron" else None
            budget = agent_budget(budget, scheduled)
        hands_over = agent and only_hands_over(self.plan)
        self.policy = Policy(rule.name, rule.guards, budget, rule.risk is Risk.HIGH, agent, hands_over)
        self.channel, self.source_id = _identify_source(definition)
        self.timers: dict[str, Timer] = {}
        self.judged: tuple[str, Memory | None] | None = None
        """The last event, and the memory that it was compared with: what `explain` shows."""
        self._revision = ""

    def revision(self, writer: Writer) -> str:
        """The id of the rule's plan in the store. The first call stores it."""
        if not self._revision:
            try:
                encoded = plans().dump_json(self.plan)
            except ValueError:
                # Such as a path that is not UTF-8. The run goes on, and a restart would ask for a retry.
                encoded = b""
            self._revision = digest(encoded)
            writer.put(REVISIONS, (self._revision,), (encoded,))
        return self._revision


def reachable_workflows(
    definition: Definition, workflows: Mapping[str, WorkflowDefinition]
) -> dict[str, WorkflowDefinition]:
    reached: dict[str, WorkflowDefinition] = {}
    wanted = sorted(definition.rule.workflow_names())
    while wanted:
        name = wanted.pop()
        found = workflows.get(name)
        if found and name not in reached and _may_use(definition, found.provenance.origin):
            reached[name] = found
            wanted += sorted(workflow_names(found.workflow.actions))
    return reached


def _may_use(definition: Definition, author: Origin) -> bool:
    # What an agent wrote must not run with the powers of an owner's rule.
    return author is not Origin.AGENT or definition.provenance.origin is Origin.AGENT


def _identify_source(definition: Definition) -> tuple[str, str]:
    """The channel on which its events are stored, and an id that changes when the source is edited."""
    source = definition.rule.source
    if source.kind == "webhook":
        path = getattr(source, "path", None) or definition.rule.name
        return f"/{path}", digest(path.encode() + source.model_dump_json(exclude={"path"}).encode())
    identity = source.kind + source.model_dump_json(exclude_defaults=True)
    if source.kind not in _PLACELESS:
        identity += f"{definition.provenance.base}\0{definition.workspace or definition.rule.name}"
    source_id = digest(identity.encode())
    return source_id, source_id


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=8).hexdigest()


@cache
def plans() -> TypeAdapter[Plan]:
    return TypeAdapter(Plan)
