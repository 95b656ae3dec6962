"""Checks at load that a rule's `output` has an agent to give it, and that its readers name real fields."""

from collections.abc import Sequence

from conditions.nodes import Node
from conditions.parse import mistake_at
from executor.actions.base import Action
from executor.actions.prompt import NO_OUTPUT_FROM_OUTSIDE, PromptAction
from executor.actions.workflow import WorkflowAction
from executor.host import is_external
from executor.output.shape import Shape
from executor.output.uses import check_uses
from executor.spec.work import Work
from reactor_core.errors import InvalidInput

_ANY_SHAPE: Shape = {"schema": {}}


def check_output(work: Work) -> None:
    """It follows the steps of a run in their order, with the shapes that `run.output` can have by then."""
    if work.prompt_output and not any(map(_takes_rules_shape, work.all_actions())):
        raise mistake_at(("output",), '"output" is the result of a goal or a prompt, and none would use it')
    _follow(work, "setup", [])
    _check(("goal",), work.goal, (), [])
    _follow(work, "on_clear", [])
    shapes = _follow(work, "actions", [work.output] if work.goal is not None and work.output else [])
    for index, check in enumerate(work.verify):
        _check(("verify", index), check, (), shapes)
    _check(("publish",), work.publish, (), shapes)
    _follow(work, "on_failure", _follow(work, "on_success", shapes))


def _takes_rules_shape(action: Action) -> bool:
    return isinstance(action, WorkflowAction) or (isinstance(action, PromptAction) and not action.output)


def _follow(work: Work, key: str, shapes: list[Shape]) -> list[Shape]:
    """Checks a list of actions, and returns the shapes that are possible after it."""
    is_fixed = work.goal is not None and work.output is not None and key != "on_clear"
    for index, action in enumerate(getattr(work, key)):
        _check((key, index), action, action.when, shapes)
        if isinstance(action, PromptAction) and (shape := action.output or work.prompt_output):
            if is_external(action.session):
                raise mistake_at((key, index), NO_OUTPUT_FROM_OUTSIDE)
            shapes = shapes if is_fixed else [*shapes, shape]
        elif isinstance(action, WorkflowAction) and not is_fixed:
            shapes = [*shapes, work.prompt_output or _ANY_SHAPE]
    return shapes


def _check(at: tuple[str | int, ...], keys: object, when: Sequence[Node], shapes: Sequence[Shape]) -> None:
    try:
        if keys:
            check_uses(keys, when, shapes)
    except InvalidInput as error:
        raise mistake_at(at, str(error)) from None
