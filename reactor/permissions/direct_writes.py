"""Which folders a rule lets an agent write directly, with no private copy and no review between."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from executor.actions.base import Action
from executor.actions.prompt import PromptAction
from executor.actions.workflow import WorkflowAction
from executor.host import is_external
from executor.spec.request import Plan
from reactor.rules.definition import Definition


def folders_written_by_runs(plan: Plan, *, starts_agent: bool) -> set[Path]:
    work = plan.work
    sandboxed = starts_agent or plan.confined or work.clones
    folders = {plan.base / Path(each).expanduser() for each in work.agent.write} if sandboxed else set()
    direct = (work.in_place and starts_agent) or (plan.confined and _works_outside_copy(plan))
    if direct and plan.workspace:
        folders.add(plan.workspace)
        if work.in_place:
            folders.update(_git_folders(plan.workspace))
    return folders


def folder_written_by_source(definition: Definition) -> Path | None:
    """Where the source of an agent's rule runs its command."""
    source, provenance = definition.rule.source, definition.provenance
    if provenance.confined and source.uses_folder and source.may_write:
        return definition.source_folder
    return None


def _git_folders(workspace: Path) -> Iterator[Path]:
    """An agent in a linked worktree also writes the repository that the worktree belongs to."""
    from executor.workspace.repository import Repository

    if (found := Repository.at(workspace)) and not found.common_dir.is_relative_to(workspace):
        yield found.common_dir


def _works_outside_copy(plan: Plan) -> bool:
    """A goal, a clone, and all that follows a prompt work in a copy."""
    work = plan.work
    if work.goal is not None or work.clones:
        return False
    prompts = any(map(_starts_copy, _in_order(plan, work.actions, set())))
    if not prompts and any(check.runs_commands for check in work.verify):
        return True
    # `on_failure` and `on_clear` can run although no prompt has.
    return any(
        action.uses_workspace
        for actions in ((*work.actions, *work.on_success), work.on_failure, work.on_clear)
        for action in takewhile(lambda each: not _starts_copy(each), _in_order(plan, actions, set()))
    )


def _starts_copy(action: Action) -> bool:
    return isinstance(action, PromptAction) and not is_external(action.session)


def _in_order(plan: Plan, actions: Iterable[Action], entered: set[str]) -> Iterator[Action]:
    """The actions as they run, with those of each workflow where it is first called."""
    for action in actions:
        yield action
        if isinstance(action, WorkflowAction) and action.name not in entered:
            entered.add(action.name)
            yield from _in_order(plan, plan.workflows.get(action.name, ()), entered)
