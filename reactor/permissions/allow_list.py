"""The allow-list for what agents define. Whatever it does not name is a need, for the owner to confirm."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

from executor.actions.base import ACTIONS, Action
from executor.actions.notify import NotifyAction
from executor.actions.prompt import PromptAction
from executor.agents.options import AgentOptions
from executor.checks.base import CHECKS, Check
from executor.checks.file import FileCheck
from executor.guards.config import Budget
from executor.guards.policy import agent_budget
from executor.output.shape import Shape, may_be_slow
from executor.shared_keys import CommandKeys, RequestKeys
from executor.spec.work import Work
from executor.workspace.config import without_credentials
from reactor.permissions.addresses import message_problem, web_problem
from reactor.permissions.folders import folder_problem, real
from reactor.rules.definition import RequestedPermissions
from reactor.rules.schema import Rule, Workflow
from reactor_core.clock import format_duration
from reactor_core.event import Json
from reactor_core.templates import variables
from sources.base import Source, SourceAccess

_KNOWN_KEYS = frozenset(
    {"name", "description", "enabled", "source", "conditions", "trigger", "key", "for", "count", "within"}
    | {"silence", "goal", "actions", "verify", "on_success", "on_failure", "on_clear", "agent", "requires"}
    | {
        "retries",
        "retry_delay",
        "workspace",
        "risk",
        "guards",
        "tests",
        "setup",
        "for_each",
        "output",
        "session",
    }
)
_CHANGE_KEYS = frozenset({"protect", "review", "publish"})
_NEVER_RENDERED = ("description", "conditions", "tests")
_NARROWING_OPTIONS = ("tools", "approve", "repair")
_CAPPED_OPTIONS = ("max_steps", "max_output", "timeout", "retry_for")
_PARTS_WITHOUT_FOLDER = ("log", "notify", "http")
_MEMBER = r"\s*(?:\.\s*|\[\s*\\?['\"])(\w+)"
_TIMES_COMPARED = 150


@dataclass(frozen=True, slots=True)
class AllowList:
    """Finds the needs of one rule or workflow, for an agent that works in `folder`.

    The sentence of a need is stored in the owner's grant, so new wording makes the owner confirm again.
    """

    folder: Path
    """The folder that the agent works in, as a real path."""
    reactor_home: Path
    own_port: int | None
    model: str | None
    min_interval: float
    zone: ZoneInfo

    def of_rule(self, rule: Rule, document: dict[str, Json], now: float) -> RequestedPermissions:
        workspace = real((rule.workspace and rule.workspace.path) or ".", self.folder)
        access, watched = self._declared_access(rule.source), None
        if access and access.path is not None:
            watched = real(access.path, self.folder)
            watched = None if watched.is_relative_to(workspace) else watched
        parts: list[Action | Check] = [*rule.all_actions(), *rule.verify]
        needs = [
            *(f"{key}: {document[key]}" for key in sorted(document.keys() - _KNOWN_KEYS - _CHANGE_KEYS)),
            *change_needs(rule),
            *_env_needs({key: value for key, value in document.items() if key not in _NEVER_RENDERED}),
            *self._folder_needs(rule, workspace, parts),
            *self._source_needs(rule.source, access, watched),
            *self._part_needs(parts, workspace),
            *_output_needs(rule.output),
            *self._agent_needs(rule.agent),
            *self._requirement_needs(rule),
        ]
        if rule.retries > Work.model_fields["retries"].default:
            needs.append(f"retries: {rule.retries}, which is more than the default")
        with_agent = [*self._budget_needs(rule), *filter(None, [self.too_frequent(rule, now)])]
        return RequestedPermissions(tuple(dict.fromkeys(needs)), tuple(with_agent), workspace, watched)

    def of_workflow(self, workflow: Workflow, document: Json) -> RequestedPermissions:
        needs = [*_env_needs(document), *self._part_needs(workflow.actions, self.folder)]
        return RequestedPermissions(tuple(dict.fromkeys(needs)))

    def too_frequent(self, rule: Rule, now: float) -> str | None:
        """Says so if the rule is due more often than `min_interval` lets an agent run.

        Only a schedule raises the default budget by its count, so only a schedule needs this bound.
        """
        times = rule.source.next_times(now, self.zone, _TIMES_COMPARED) if rule.source.is_schedule else []
        gap = round(min((later - sooner for sooner, later in pairwise(times)), default=self.min_interval), 3)
        if gap >= self.min_interval:
            return None
        least = format_duration(self.min_interval)
        return f"an agent as often as every {format_duration(gap)}, while min_interval is {least}"

    def _outside(self, path: Path) -> bool:
        return not path.is_relative_to(self.folder)

    def _folder_needs(self, rule: Rule, workspace: Path, parts: list[Action | Check]) -> Iterator[str]:
        if self._outside(workspace):
            yield f"the workspace {workspace}, outside {self.folder}"
        parts_use_folder = any(part.kind not in _PARTS_WITHOUT_FOLDER for part in parts)
        if rule.goal is not None or rule.source.uses_folder or parts_use_folder:
            scratch = self.folder.parent == self.reactor_home / "scratch" and not self._outside(workspace)
            for folder in () if scratch else (self.folder, workspace):
                if problem := folder_problem(folder, self.reactor_home):
                    yield f"the folder {folder}, which {problem}"

    def _declared_access(self, source: Source) -> SourceAccess | None:
        # A subclass may do more than the class that it extends, so an inherited answer does not count.
        return source.required_access(self.folder) if "required_access" in vars(type(source)) else None

    def _source_needs(
        self, source: Source, access: SourceAccess | None, watched: Path | None
    ) -> Iterator[str]:
        if access is None:
            yield f"the {source.kind} source, which a plugin adds"
            return
        if watched and (self._outside(watched) or watched.is_relative_to(self.reactor_home)):
            yield f"the watched path {watched}, outside {self.folder}"
        elif watched and (problem := folder_problem(watched, self.reactor_home)):
            yield f"the watched path {watched}, which {problem}"
        yield from filter(None, (web_problem(url, self.own_port) for url in access.urls))
        if access.command_env:
            yield _variables_need(access.command_env)
        yield from access.needs

    def _part_needs(self, parts: Iterable[Action | Check], workspace: Path) -> Iterator[str]:
        for part in parts:
            if isinstance(part, CommandKeys) and (network := part.network):
                hosts = f"[{', '.join(network)}]" if isinstance(network, tuple) else "true"
                yield f"a command with network: {hosts}"
            if isinstance(part, Action) and part.leaves_sandbox:
                yield "a command with sandbox: off, which fails in a rule that an agent defined"
            if isinstance(part, PromptAction):
                yield from _output_needs(part.output)
            kinds = ACTIONS if isinstance(part, Action) else CHECKS
            if part.kind not in kinds.built_in:
                yield f"the {part.kind} {kinds.noun}, which a plugin adds"
            elif isinstance(part, RequestKeys) and (problem := web_problem(part.url, self.own_port)):
                yield problem
            elif isinstance(part, NotifyAction):
                yield from filter(None, (message_problem(url, self.own_port) for url in part.to))
            elif isinstance(part, CommandKeys) and part.env:
                yield _variables_need(part.env)
            elif isinstance(part, FileCheck) and self._outside(path := real(part.path, workspace)):
                yield f"the checked path {path}, outside {self.folder}"

    def _agent_needs(self, options: AgentOptions) -> Iterator[str]:
        for key, value in options.model_dump(mode="json", exclude_defaults=True).items():
            lower = key in _CAPPED_OPTIONS and getattr(options, key) < AgentOptions.model_fields[key].default
            if key == "mcp":
                yield f"agent.mcp: {value}, whose servers run as you, outside the sandbox"
            elif not (lower or key in _NARROWING_OPTIONS or (key == "model" and value == self.model)):
                yield f"agent.{key}: {value}"

    def _requirement_needs(self, rule: Rule) -> Iterator[str]:
        requires = rule.requires
        for written in (*requires.files, *(program for program in requires.programs if "/" in program)):
            if self._outside(path := real(written, self.folder)):
                yield f"the required path {path}, outside {self.folder}"
        if isinstance(requires.network, tuple) and requires.network:
            yield f"connections to {', '.join(requires.network)} (requires.network)"

    def _budget_needs(self, rule: Rule) -> Iterator[str]:
        scheduled = rule.source.most_per_day(self.zone) if rule.source.is_schedule else None
        for key, default in agent_budget(Budget(), scheduled).model_dump(exclude_none=True).items():
            if (stated := getattr(rule.guards.budget, key) or 0) > default:
                yield f"guards.budget.{key}: {stated:,}, which is more than the default of {default:,}"


def change_needs(work: Work) -> Iterator[str]:
    """What takes an agent's change past the private copy, the usual checks or the usual review.

    The words hold no token or password, since they are shown and stored.
    """
    if (keys := work.workspace) and (work.in_place or work.clones):
        yield f"work {keys.describe()}"
    if work.protect is not None:
        yield f"protect: [{', '.join(work.protect)}], in place of the usual protected files"
    if work.review is False:
        yield "review: false, which delivers a change that would otherwise wait for you"
    if work.publish:
        yield f"a push to the branch {work.publish.branch}, with your git credentials"
        if request := work.publish.pull_request:
            server = f", through {without_credentials(request.api_url)}" if request.api_url else ""
            yield f"a pull request{server}"


def _env_needs(document: Json) -> Iterator[str]:
    """`vars` are no secrets, but they can name a host or a path that the other checks would not see."""
    for root in sorted(variables(document) & {"env", "vars"}):
        names = ", ".join(sorted(set(re.findall(rf"\b{root}{_MEMBER}", str(document)))))
        yield f"values from the owner's {root}{names and f' ({names})'}"


def _output_needs(shape: Shape | None) -> Iterator[str]:
    if shape and may_be_slow(shape):
        yield "an output schema with a pattern or a $ref, whose check can hold up the daemon"


def _variables_need(env: Iterable[str]) -> str:
    return f"a command's own env ({', '.join(env)})"
