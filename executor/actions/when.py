"""`when`: conditions over the variables of templates, which say whether an action runs."""

from collections.abc import Container, Sequence
from typing import Annotated

from pydantic import AfterValidator

from conditions.evaluate import Evaluation, join_results
from conditions.hints import suggest_path
from conditions.nodes import Leaf, Node, leaves
from conditions.operators.base import BaselineOperator
from conditions.outline import outline, why_unmatched
from conditions.parse import Conditions
from reactor_core.environment import Environment
from reactor_core.errors import InvalidInput, did_you_mean
from reactor_core.templates import Scope
from reactor_core.templates.values import VARIABLES

# A trace shows what a condition saw, so it must not see secrets.
_READABLE = VARIABLES - {"env"}


def variable_of(leaf: Leaf) -> str:
    """The variable that a condition reads."""
    selector = leaf.selector
    return "meta" if selector.in_meta else str(next(iter(selector.path.steps), ""))


def _checked(conditions: tuple[Node, ...]) -> tuple[Node, ...]:
    for leaf in leaves(conditions):
        if isinstance(leaf.operator, BaselineOperator):
            raise InvalidInput(
                f'"{leaf.op}" needs an earlier reading, and "when" remembers none; '
                'move it to the "conditions" of the rule'
            )
        if (name := variable_of(leaf)) == "env":
            raise InvalidInput('"when" cannot read env, since the trace shows what it saw; use another value')
        if name not in _READABLE:
            raise InvalidInput(
                f'a path in "when" begins with a variable, as in $.run.output.severity or $.payload.status, '
                f"and {leaf.selector.path.text} does not{did_you_mean(name, sorted(_READABLE))}"
            )
    return conditions


ActionConditions = Annotated[Conditions, AfterValidator(_checked)]


def judge(
    conditions: Sequence[Node], scope: Scope, environment: Environment, *, unknown: Container[str] = ()
) -> tuple[bool | None, str]:
    """Whether the action runs, and why. None if that depends on an `unknown` variable."""
    names = {variable_of(leaf) for leaf in leaves(conditions)}
    known = {name: scope[name] for name in names if name in scope and name not in unknown}
    verdicts = []
    for verdict in Evaluation(conditions, known, scope["meta"], {}, trusted=True).verdicts:
        if variable_of(verdict.leaf) in unknown:
            verdicts.append(verdict._replace(result=None))
            continue
        hint = None if verdict.values else suggest_path(verdict.leaf.selector, known, scope["meta"])
        # Redacted before it is cut, so that no half of a secret stays.
        verdicts.append(verdict._replace(values=environment.redact(verdict.values), hint=hint))
    holds, lines = join_results(conditions, (each.result for each in verdicts)), outline(conditions, verdicts)
    if holds is False:
        return holds, why_unmatched(lines)
    return holds, "; ".join(line.text for line in lines if line.verdict and line.ok)
