"""The views that describe a rule to its author and to the owner: in words, with its worst case and needs."""

from typing_extensions import TypedDict

from conditions.when import When
from executor.guards.config import Risk
from executor.host import is_external
from executor.spec.work import Work
from executor.workspace.config import without_credentials
from reactor.alerts.answers import has_answers
from reactor.engine.live_rule import LiveRule
from reactor.insight.views import Timestamp
from reactor.operations.views import RuleView, next_times, rule_view
from reactor.permissions.review import Review
from reactor.rules.definition import ConfirmationState, Origin
from reactor.rules.dump import dump_document
from reactor.rules.tasks import is_task_id
from reactor.runtime import Runtime
from reactor_core.clock import rfc3339
from reactor_core.errors import InvalidInput


class WorstCase(TypedDict):
    """The most that a rule can spend in a day. Null means that nothing limits it."""

    runs_per_day: int | None
    tokens_per_day: int | None


class DefinedRule(RuleView):
    """A rule that was just stored, described so that its author can check it."""

    words: str
    workspace: str
    next_times: list[Timestamp]
    worst_case: WorstCase
    results: str
    needs: list[str]
    warnings: list[str]


class ConfirmationNeeds(TypedDict):
    """What a rule asks for beyond the allow-list. An agent sees only this of a confirmation."""

    needs: list[str]


class ConfirmationView(ConfirmationNeeds):
    """All that the owner must see before confirming an agent's rule."""

    name: str
    fingerprint: str
    session: str | None
    folder: str
    workspace: str
    sandbox: bool
    yaml: str


def in_words(live: LiveRule) -> str:
    rule = live.definition.rule
    conditions = When.describe(rule)
    return (
        f"When {rule.source.describe()}{f', if {conditions}' if conditions else ''}: {Work.describe(rule)}."
    )


def shown_workspace(runtime: Runtime, live: LiveRule) -> str:
    """The repository or the folder that the rule's agent works on, or else the folder of its actions."""
    plan = live.plan
    if (keys := plan.work.workspace) and keys.repo:
        return without_credentials(keys.repo)
    if plan.workspace is None or (plan.prompts_in_private_folder and live.policy.runs_agent):
        return str(runtime.services.private_folder(live.plan.folder_name, "workspaces"))
    return str(plan.workspace)


def defined_view(runtime: Runtime, name: str) -> DefinedRule:
    if name not in runtime.registry.rules:
        causes = [str(mistake) for mistake in runtime.registry.mistakes if mistake.rule == name]
        raise InvalidInput("; ".join(causes) or f'"{name}" was removed meanwhile')
    live = runtime.registry.get(name)
    waits = live.definition.provenance.standing is not ConfirmationState.ACCEPTED
    return {
        **rule_view(runtime, live, None),
        "words": in_words(live),
        "workspace": shown_workspace(runtime, live),
        "next_times": [rfc3339(due) for due in next_times(runtime, live, 3)],
        "worst_case": _worst_case(runtime, live),
        "results": _where_results_go(runtime, live),
        "needs": list(review_of(runtime, live).needs) if waits else [],
        "warnings": _warnings(runtime, live),
    }


def review_of(runtime: Runtime, live: LiveRule) -> Review:
    return runtime.registry.defined.reviewer(runtime.registry.served).review(live.definition)


def confirmation_view(runtime: Runtime, live: LiveRule) -> ConfirmationView | None:
    definition = live.definition
    if definition.provenance.standing is not ConfirmationState.UNCONFIRMED:
        return None
    review = review_of(runtime, live)
    workflows = {name: flow.document for name, flow in review.workflows.items()}
    written = {"rules": [definition.document], "workflows": workflows} if workflows else definition.document
    return {
        "name": live.name,
        "needs": list(review.needs),
        "fingerprint": review.fingerprint,
        "session": definition.provenance.session,
        "folder": str(definition.provenance.base),
        "workspace": shown_workspace(runtime, live),
        "sandbox": definition.rule.agent.sandbox == "on",
        "yaml": dump_document(written),
    }


def _worst_case(runtime: Runtime, live: LiveRule) -> WorstCase:
    rule, budget, daemon = live.definition.rule, live.policy.budget, runtime.settings.budget
    cooled = int(86400 // rule.guards.cooldown) + 1 if rule.guards.cooldown and not rule.key else None
    scheduled = None if rule.key or rule.for_each else rule.source.most_per_day(runtime.zone)
    runs = _lowest(scheduled, cooled, budget.runs_per_day, daemon.runs_per_day)
    if not live.policy.starts_agent:
        return {"runs_per_day": runs, "tokens_per_day": 0}
    if live.policy.hands_over:  # DSH spends the tokens, and no budget here holds them.
        return {"runs_per_day": runs, "tokens_per_day": None}
    by_runs = runs and budget.tokens_per_run and runs * budget.tokens_per_run
    return {
        "runs_per_day": runs,
        "tokens_per_day": _lowest(by_runs, budget.tokens_per_day, daemon.tokens_per_day),
    }


def _lowest(*bounds: int | None) -> int | None:
    return min((bound for bound in bounds if bound is not None), default=None)


def _where_results_go(runtime: Runtime, live: LiveRule) -> str:
    if live.policy.hands_over:
        return "It arrives in its DSH conversation as a follow-up turn, while that is open."
    kept = f"Results are kept in {'cron_list and ' if is_task_id(live.name) else ''}the history"
    if not has_answers(live):
        return f"{kept}; only its own actions send them anywhere else."
    if runtime.settings.notify:
        return f"{kept}, and are sent to the daemon's notify addresses."
    if runtime.chat:
        return f"{kept}, and are sent to the owner's chat."
    return f"{kept}. No message is sent until the owner sets `notify` in {runtime.home.config}."


def _warnings(runtime: Runtime, live: LiveRule) -> list[str]:
    rule = live.definition.rule
    missing = sorted(rule.workflow_names() - live.plan.workflows.keys())
    then = (
        "DSH must have a workflow or skill of that name"
        if is_external(live.plan.session)
        else "a run would fail"
    )
    warnings = [f'there is no workflow "{name}" yet, so {then}' for name in missing]
    if (
        live.policy.runs_agent
        and rule.agent.backend == "builtin"
        and not (rule.agent.model or runtime.settings.model)
    ):
        warnings.append("the daemon has no model, so runs are blocked until the owner sets REACTOR_MODEL")
    if rule.risk is Risk.HIGH and live.definition.provenance.origin is Origin.AGENT:
        warnings.append("each run waits for the owner's `reactor approve`")
    return warnings
