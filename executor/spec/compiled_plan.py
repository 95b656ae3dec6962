"""What follows from a plan alone, worked out once for all of its runs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from pathlib import Path

from executor.actions.base import Action
from executor.actions.prompt import PromptAction
from executor.actions.workflow import WorkflowAction
from executor.checks.base import Check
from executor.host import is_external
from executor.spec.request import Plan
from executor.workspace.base import Workspace
from reactor_core.errors import Dangerous
from reactor_core.event import Json
from reactor_core.sandbox import Sandbox
from reactor_core.services import Services
from reactor_core.templates import env_scope

MAX_LEVELS = 8
MAX_ACTIONS = 1000


def require_within_limits(level: int, actions_so_far: int) -> None:
    if level > MAX_LEVELS:
        raise Dangerous(f"workflows nest more than {MAX_LEVELS} deep; look for one that runs itself")
    if actions_so_far > MAX_ACTIONS:
        raise Dangerous(f"a run may take at most {MAX_ACTIONS} actions; split the rule")


def goal_digest(goal: str, output: object) -> str:
    return digest_of(goal + str(output or ""))


def digest_of(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _reachable(plan: Plan, actions: Iterable[Action], *, certain: bool = False) -> list[Action]:
    """The actions, and those of every workflow that they lead to. `certain` leaves out any with `when`."""
    found = [action for action in actions if not (certain and action.when)]
    entered = set()
    for action in found:
        if isinstance(action, WorkflowAction) and action.name not in entered:
            entered.add(action.name)
            found += (each for each in plan.workflows.get(action.name, ()) if not (certain and each.when))
    return found


def _prompt_sessions(plan: Plan) -> list[str | None]:
    """The session of each action that takes an agent's turn."""
    listed = plan.work.all_actions()
    if not any(action.kind in ("prompt", "workflow") for action in listed):
        return []
    actions = _reachable(plan, listed)
    sessions = [action.session for action in actions if isinstance(action, PromptAction)]
    unknown = any(
        isinstance(action, WorkflowAction) and action.name not in plan.workflows for action in actions
    )
    return [*sessions, plan.session] if unknown and is_external(plan.session) else sessions


def only_hands_over(plan: Plan) -> bool:
    """Whatever agent works for the plan is in a conversation outside Reactor."""
    return plan.work.goal is None and all(map(is_external, _prompt_sessions(plan)))


def required_names(value: Json, root: str) -> Iterator[str]:
    """The names under `root` without which a template is sure to fail: those with no default and no `if`."""
    if isinstance(value, str):
        if root in value and "{%" not in value and "{# " not in value:
            yield from re.findall(rf"\{{\{{\s*{root}\.(\w+)\s*\}}\}}", value)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from required_names(item, root)


@dataclass(frozen=True, slots=True)
class PreflightNeeds:
    """What preflight must find for one part of the work."""

    workspace: bool
    agent: bool
    sandbox: bool
    env: tuple[str, ...]
    vars: tuple[str, ...] = ()


class CompiledPlan:
    """A plan, with all that can be known of it before a run."""

    def __init__(self, plan: Plan, services: Services) -> None:
        self.plan = plan
        self.services = services
        self.env = env_scope(services.environment)
        self.vars = services.environment.vars if plan.vars is None else plan.vars
        self.rule = {"name": plan.rule, "description": plan.description}
        self.follows_agent = plan.work.goal is not None
        self.confined_from_start = self.follows_agent or plan.work.clones
        """Any command may run code from an agent or a stranger, so each runs in the agent's sandbox."""
        self._digests: dict[int, str] = {}

    @cached_property
    def workspace(self) -> Workspace:
        """Where actions work, as long as no agent has."""
        path = self.plan.workspace or self.services.private_folder(self.plan.folder_name, "workspaces")
        return Workspace(path, self.sandbox_for, confined=self.confined_from_start or self.plan.confined)

    @property
    def agent_folder_is_private(self) -> bool:
        plan = self.plan
        return not plan.work.clones and (plan.workspace is None or plan.prompts_in_private_folder)

    @property
    def agent_folder(self) -> Path:
        """The folder that an agent gets, or gets a copy of."""
        if self.plan.prompts_in_private_folder:
            return self.services.private_folder(self.plan.folder_name, "workspaces")
        return self.workspace.path

    @cached_property
    def has_own_workspace(self) -> bool:
        """Whether each attempt needs a workspace of its own, for one of Reactor's agents or a clone."""
        return self.plan.work.clones or (self.starts_agent and not only_hands_over(self.plan))

    @cached_property
    def starts_agent(self) -> bool:
        return self.follows_agent or bool(_prompt_sessions(self.plan))

    def path(self, written: str) -> Path:
        """A path from the rule's `agent` or `requires` keys."""
        return self.plan.base / Path(written).expanduser()

    def digest(self, part: Action | Check) -> str:
        # The plan keeps its parts alive, so their ids are not reused.
        if id(part) not in self._digests:
            self._digests[id(part)] = digest_of(part.kind + part.model_dump_json(exclude_defaults=True))
        return self._digests[id(part)]

    def sandbox_for(self, folder: Path) -> Sandbox | None:
        """The agent's sandbox around a folder. It is made for each use, since served rule files change."""
        options = self.plan.work.agent
        if not self._has_sandbox:
            return None
        return self.services.sandbox(
            self.plan.folder_name,
            folder,
            network=options.network,
            read=tuple(map(self.path, options.read)),
            write=tuple(map(self.path, options.write)),
            pinned=self.plan.confined,
        )

    def copy_sandbox(self, root: Path, copied: Sequence[Path], *, mounted: bool) -> Sandbox | None:
        """The agent's sandbox around the copy in `root` of these paths. The first is the workspace."""
        sandbox = self.sandbox_for(copied[0] if mounted else root / copied[0].relative_to("/"))
        return sandbox and replace(sandbox, copy_root=root, copied=tuple(copied))

    async def mounts_copy(self) -> bool:
        """Whether commands see a private copy at its original's own path."""
        return self._has_sandbox and await self.services.processes.can_mount()

    @property
    def _has_sandbox(self) -> bool:
        return self.plan.work.agent.sandbox == "on" or self.plan.confined

    @cached_property
    def setup_commands(self) -> set[str]:
        """The digests of the actions of `setup` that may write to the workspace."""
        actions = _reachable(self.plan, self.plan.work.setup)
        return {
            self.digest(each) for each in actions if each.uses_workspace or isinstance(each, WorkflowAction)
        }

    @cached_property
    def needs_to_run(self) -> PreflightNeeds:
        """`on_failure` is left out, so that a fault there does not block work that may succeed."""
        work = self.plan.work
        return self._needs(work.goal, (*work.setup, *work.actions, *work.on_success), work.verify)

    @cached_property
    def needs_to_clear(self) -> PreflightNeeds:
        return self._needs(None, self.plan.work.on_clear, ())

    def needs_of(self, action: Action) -> PreflightNeeds:
        """For an action whose `when` holds."""
        return self._needs(None, (action.model_copy(update={"when": ()}),), ())

    def all_needs(self) -> PreflightNeeds:
        work = self.plan.work
        return self._needs(work.goal, work.all_actions(), work.verify, possible=True)

    def _needs(
        self, goal: str | None, listed: Iterable[Action], checks: Iterable[Check], *, possible: bool = False
    ) -> PreflightNeeds:
        """`possible` adds what only a run shows: actions with `when`, and a session's need of a model."""
        plan, options = self.plan, self.plan.work.agent
        parts: list[Action | Check] = [*_reachable(plan, listed, certain=not possible), *checks]
        agent = goal is not None or any(
            isinstance(part, PromptAction)
            and (part.session is None or (possible and not is_external(part.session)))
            for part in parts
        )
        commands = any(part.runs_commands for part in parts)
        texts = [goal, *(part.model_dump() for part in parts)]
        if agent or (commands and self.confined_from_start):
            texts.append(options.env)
        if agent:
            texts += [server.model_dump() for server in options.mcp.values()]
        if plan.work.clones:
            texts += [keys.model_dump() for keys in (plan.work.workspace, plan.work.publish) if keys]
        return PreflightNeeds(
            workspace=agent or commands or self.has_own_workspace or plan.workspace != plan.base,
            agent=agent,
            sandbox=agent or (commands and (self.confined_from_start or plan.confined)),
            env=tuple(dict.fromkeys(required_names(texts, "env"))),
            vars=tuple(dict.fromkeys(required_names(texts, "vars"))),
        )
