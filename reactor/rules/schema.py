"""The one model of a rule, for files, HTTP, MCP and editors."""

from collections.abc import Callable
from typing import Self

from pydantic import Field, TypeAdapter, model_validator
from pydantic.json_schema import GenerateJsonSchema

from conditions.parse import mistake_at
from conditions.when import When
from executor.actions.base import ActionList
from executor.agents.base import BACKENDS
from executor.agents.options import ModelDefaults
from executor.guards.config import Guards, OnCooldown, Overlap, Risk
from executor.guards.ledger import unknown_price
from executor.spec.output_checks import check_output
from executor.spec.work import Work
from reactor.rules.names import Name
from reactor.rules.test_cases import Case
from reactor_core.config import Config
from reactor_core.event import Json
from reactor_core.fields import PlainText, Text, as_text
from reactor_core.templates.render import must_be_given
from sources.base import AnySource

SPEND_KEYS = ("tokens_per_run", "tokens_per_day", "cost_per_day")
_NO_GUARDS = Guards.model_construct()


class Rule(When, Work):
    """A source of events, the conditions to meet, the work to do, and the guards on that work."""

    # A check that reads `name`, `description`, `source` or `conditions` needs a change in `SharedParts`.
    name: Name = Field(description="unique; the rule's id")
    description: Text = ""
    enabled: bool = True
    source: AnySource = Field(description="where events come from")
    worker: PlainText | None = Field(None, description="the remote worker that does the work")
    risk: Risk = Field(Risk.LOW, description="with high, each run waits for a person's approval")
    guards: Guards = Field(
        default_factory=lambda: _NO_GUARDS, description="limits on when and how much the rule runs"
    )
    tests: tuple[Case, ...] = Field((), description="events and their expected runs, for `reactor check`")

    @model_validator(mode="after")
    def _clearing_needs_an_edge(self) -> Self:
        if self.on_clear and self.trigger != "edge":
            raise mistake_at(("on_clear",), '"on_clear" runs when an edge ends; add trigger: edge')
        return self

    @model_validator(mode="after")
    def _reads_only_its_output(self) -> Self:
        check_output(self)
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _item_has_a_list(cls, written: Json, validate: Callable[[Json], Self]) -> Self:
        rule = validate(written)
        if not rule.for_each and isinstance(written, dict):
            for key in ("goal", "setup", "actions", "verify", "on_success", "on_failure", "on_clear"):
                if key in written and must_be_given(written[key], "item"):
                    raise mistake_at((key,), '"item" has no value here; add "for_each", or use "payload"')
        return rule

    @model_validator(mode="after")
    def _guards_keep_every_item(self) -> Self:
        if not self.for_each:
            return self
        guards = self.guards
        mistakes = {
            "debounce": guards.debounce and "debounce keeps only the last event; remove it",
            "batch": guards.batch and "a batch is one run for all; remove one of the two",
            "overlap": guards.overlap in (Overlap.SKIP, Overlap.LATEST, Overlap.REPLACE)
            and f'with "{guards.overlap}" they would drop each other; use queue or parallel',
            "on_cooldown": guards.on_cooldown is OnCooldown.SKIP
            and "a cooldown would skip all but the first; use defer",
        }
        for key, why in mistakes.items():
            if why:
                raise mistake_at(("guards", key), f'"for_each" gives each item a run, and {why}')
        return self

    @model_validator(mode="after")
    def _publishing_is_not_empty(self) -> Self:
        if self.publish is None and "publish" in self.model_fields_set:
            raise mistake_at(("publish",), '"publish" is empty; give it a "branch", or write publish: {}')
        if (
            self.publish
            and self.publish.pull_request is None
            and "pull_request" in self.publish.model_fields_set
        ):
            raise mistake_at(("publish", "pull_request"), '"pull_request" is empty; give it a "token"')
        return self

    @model_validator(mode="after")
    def _budgets_can_be_held(self) -> Self:
        stated = [key for key in SPEND_KEYS if getattr(self.guards.budget, key) is not None]
        if stated and not BACKENDS[self.agent.backend].meters_spend:
            raise mistake_at(
                ("guards", "budget", stated[0]),
                f'"{stated[0]}" cannot be held, since the {self.agent.backend} back end calls its own model; '
                "limit the rule with runs_per_day and agent.timeout",
            )
        return self


class Workflow(Config):
    """A named list of actions that rules and other workflows can run."""

    actions: ActionList
    description: Text = ""
    open_to_agents: bool = Field(False, description="rules that agents define may run it unconfirmed")

    @model_validator(mode="before")
    @classmethod
    def _expand_action_list(cls, keys: object) -> object:
        return keys if isinstance(keys, dict | cls) else {"actions": keys}

    @model_validator(mode="after")
    def _has_actions(self) -> Self:
        if not self.actions:
            raise mistake_at(("actions",), "the workflow has nothing to do; give it a list of actions")
        return self


class RuleFile(Config):
    """The form of a file that has `rules:` or `workflows:`."""

    rules: list[Rule] = Field(default_factory=list)
    workflows: dict[Name, Workflow | ActionList] = Field(default_factory=dict)


class _AsWritten(GenerateJsonSchema):
    """Describes what the loader accepts, where that differs from the fields' types."""

    def function_before_schema(self, schema: Json) -> dict[str, Json]:
        described = super().function_before_schema(schema)
        if schema["function"]["function"] is as_text:
            return {**described, "type": ["string", "number", "boolean"]}
        return described

    def model_schema(self, schema: Json) -> dict[str, Json]:
        described = super().model_schema(schema)
        if "const" in described["properties"].get("kind", ()):
            described["required"] = list(dict.fromkeys(["kind", *described.get("required", ())]))
        return described


def rule_json_schema() -> dict[str, Json]:
    """The JSON Schema of one document of a rule file."""
    schema = TypeAdapter(Rule | list[Rule] | RuleFile).json_schema(schema_generator=_AsWritten)
    one, several, sections = schema.pop("anyOf")
    # `$schema` is an editor's key, and `x-` keys are a place for anchors.
    for name in ("Rule", "RuleFile"):
        schema["$defs"][name]["properties"]["$schema"] = {"type": "string"}
    schema["$defs"]["RuleFile"]["patternProperties"] = {"^x-": {}}
    # Choosing the form first lets an editor point at the faulty key, not at the whole file.
    has_sections = {"anyOf": [{"required": [key]} for key in RuleFile.model_fields]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Reactor rule file",
        "if": {"type": "object"},
        "then": {"if": has_sections, "then": sections, "else": one},
        "else": {"if": {"type": "null"}, "else": several},
        **schema,
    }


def cost_budget_problem(rule: Rule, models: ModelDefaults) -> str | None:
    """A limit that the rule states and that could not be held."""
    if rule.guards.budget.cost_per_day is None or not (rule.agent.model or models.model):
        return None
    if BACKENDS[rule.agent.backend]().price_bound(rule.agent, models) is None:
        return unknown_price("guards.budget.cost_per_day")
    return None
