"""Finds the rules whose results are meant for a person. Those results go to the `notify` addresses."""

from reactor.engine.live_rule import LiveRule
from reactor.rules.tasks import is_task_id


def has_answers(live: LiveRule) -> bool:
    """True for a rule that prompts an agent, and for a reminder."""
    rule, plan = live.definition.rule, live.plan
    if live.policy.starts_agent:
        lists = (rule.all_actions(), *plan.workflows.values())
        return any(action.kind == "prompt" for actions in lists for action in actions)
    is_task = rule.source.is_schedule and (plan.session is not None or is_task_id(live.name))
    return is_task and any(action.kind == "log" for action in rule.actions)
