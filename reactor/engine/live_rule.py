"""A rule made ready to run: its matcher, guards, plan and the identity of its source."""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from conditions.matcher import Matcher, Memory
from conditions.nodes import leaves
from executor.actions.base import AnyAction
from executor.actions.when import variable_of
from executor.guards.config import Risk
from executor.guards.policy import Policy, agent_budget
from executor.spec.compiled_plan import only_hands_over
from executor.spec.request import Plan
from reactor.rules.definition import Definition, WorkflowDefinition
from reactor.rules.identity import RuleIdentity, digest
from reactor.store.journal import Writer
from reactor.store.tables import REVISIONS
from reactor_core.parsing.json_text import dump
from reactor_core.templates import uses
from reactor_core.timers import Timer


class LiveRule:
    """One version of a loaded rule. An edit of the rule, or of a workflow that it uses, makes a new one."""

    __slots__ = (
        *("_revision", "channel", "definition", "for_each", "has_risky_action", "last_decided", "matcher"),
        *("name", "plan", "policy", "rule_id", "settings_id", "source_id", "timers"),
    )

    def __init__(
        self,
        definition: Definition,
        workflows: Mapping[str, WorkflowDefinition],
        starts_agent: Callable[[Plan], bool],
        zone: ZoneInfo,
        identity: RuleIdentity | None = None,
    ) -> None:
        identity = identity or RuleIdentity.of(definition)
        rule, provenance = definition.rule, definition.provenance
        reached = definition.usable_workflows(workflows)
        actions: dict[str, tuple[AnyAction, ...]] = {n: each.workflow.actions for n, each in reached.items()}
        self.name = rule.name
        self.definition = definition
        self.for_each = rule.for_each
        self.plan = Plan(
            rule=rule.name,
            work=rule,
            base=provenance.base,
            workspace=definition.workspace,
            workflows=actions,
            description=rule.description,
            confined=provenance.confined,
            session=provenance.session,
            prompts_in_private_folder=definition.prompts_in_private_folder,
            folder="" if identity.key == rule.name else identity.key,
            zone=vars(rule.source).get("timezone") or (zone.key if zone.key != "local" else None),
        )
        written = [definition.document, *(each.document for each in reached.values())]
        every_action = list(chain(rule.all_actions(), *actions.values()))
        self.has_risky_action = any(action.risk == "high" for action in every_action)
        asked = {variable_of(leaf) for action in every_action if action.when for leaf in leaves(action.when)}
        # The search for the word spares most rules a walk through all their keys.
        in_template = b"previous" in dump(written) and uses(written, "previous")
        self.matcher = Matcher(rule, keep_previous=in_template or "previous" in asked)
        agent, budget = starts_agent(self.plan), rule.guards.budget
        if agent:
            scheduled = rule.source.most_per_day(zone) if rule.source.is_schedule else None
            budget = agent_budget(budget, scheduled)
        hands_over = agent and only_hands_over(self.plan)
        self.policy = Policy(
            rule.name,
            rule.guards,
            budget,
            needs_approval=rule.risk is Risk.HIGH,
            starts_agent=agent,
            hands_over=hands_over,
            retry_delay=rule.retry_delay,
            clears_with_notice=all(action.kind in ("notify", "log") for action in rule.on_clear),
        )
        self.rule_id, self.source_id = identity.rule_id, identity.source_id
        self.settings_id = identity.settings_id
        feed_id = self.settings_id if self.shares_feed else self.source_id
        self.channel = rule.source.hook_path(rule.name) or feed_id
        """The name under which its events are stored. Hooks on one path share it, whatever their auth."""
        self.timers: dict[str, Timer] = {}
        """For each entity, the timer of a condition that waits, such as `for` or `silence`."""
        self.last_decided: tuple[str, Memory | None] | None = None
        """The last event, and the memory that it was compared with: what `explain` shows."""
        self._revision = ""

    @property
    def shares_feed(self) -> bool:
        """Whether rules with equal source keys have one feed."""
        source = self.definition.rule.source
        return source.is_passive or (source.shared and not self.plan.confined)

    def revision(self, writer: Writer) -> str:
        """The id of the rule's plan in the store. The first call stores it."""
        if not self._revision:
            try:
                encoded = plan_adapter().dump_json(self.plan)
            except ValueError:
                # Such as a path that is not UTF-8. The run goes on, and a restart would ask for a retry.
                encoded = b""
            self._revision = digest(encoded)
            writer.put(REVISIONS, (self._revision,), (encoded,))
        return self._revision


def own_feed_key(rule_key: str) -> str:
    return f"[{rule_key}]"


def shared_feed_key(settings_id: str) -> str:
    return f"<{settings_id}>"


@cache
def plan_adapter() -> TypeAdapter[Plan]:
    """Writes and reads stored plans. It is built on first use, to keep the start quick."""
    return TypeAdapter(Plan)
