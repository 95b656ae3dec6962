"""Who is calling, which session and folder an agent acts for, and which rules it may change or run."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from hashlib import blake2b
from pathlib import Path
from typing import Protocol

from conditions.when import When
from executor.guards.config import Risk
from reactor.permissions.folders import real
from reactor.rules.definition import ConfirmationState, Definition, Origin, Provenance, WorkflowDefinition
from reactor.rules.names import name_from
from reactor.rules.tasks import is_task_id
from reactor.store.state import Namespace, StateStore
from reactor_core.errors import Forbidden, InvalidInput

_MAX_SESSION_LENGTH = 200


class Role(StrEnum):
    """What a caller's token allows. A viewer is the widget, which may only read a little."""

    OWNER = "owner"
    AGENT = "agent"
    VIEWER = "viewer"


@dataclass(frozen=True, slots=True)
class Caller:
    """Who makes a request. The session and folder are as the client sent them, and not yet checked."""

    role: Role
    session: str | None = None
    folder: Path | None = None
    """Where the client works."""
    via: str = ""
    """The chat through which the owner speaks, if any."""


class HasDefinition(Protocol):
    """The part of the engine's live rule that permissions depend on."""

    @property
    def definition(self) -> Definition: ...


@dataclass(frozen=True, slots=True)
class CallerScope:
    """The session and folder that an agent acts for. They decide which rules are its own."""

    session: str
    folder: Path

    @classmethod
    def of(cls, provenance: Provenance) -> "CallerScope":
        return cls(provenance.session or "", provenance.base)

    def provenance(self) -> Provenance:
        """For a rule defined in this scope. It is unconfirmed until a review finds that it needs nothing."""
        return Provenance(
            Origin.AGENT,
            self.folder,
            session=self.session,
            standing=ConfirmationState.UNCONFIRMED,
            confined=True,
        )

    def owns(self, definition: Definition) -> bool:
        """A task, or a rule that may speak in a conversation, belongs only to its session.

        Any other rule also belongs to its folder.
        """
        provenance, rule = definition.provenance, definition.rule
        if not self.provenance().same_owner(provenance):
            return False
        if provenance.session == self.session:
            return True
        return not is_task_id(rule.name) and not any(
            each.kind in ("prompt", "workflow") for each in rule.all_actions()
        )

    def owns_workflow(self, workflow: WorkflowDefinition) -> bool:
        return workflow.provenance.same_owner(self.provenance())


class CallerScopes:
    """Finds each caller's scope. A session that has no name is named after its folder."""

    def __init__(self, state_store: StateStore, home: Path, default_workspace: Path | None) -> None:
        self._session_folders = state_store.state_map(Namespace.DAEMON, "session-folders")
        self._scratch = home / "scratch"
        self._default_workspace = default_workspace

    def of(self, caller: Caller) -> CallerScope:
        """A client that names no folder gets `default_workspace`, or else a scratch folder of its session."""
        session = (caller.session or "").strip()
        if len(session) > _MAX_SESSION_LENGTH or not session.isprintable():
            raise InvalidInput(f"a session's name is at most {_MAX_SESSION_LENGTH} printable characters")
        given = caller.folder or self._default_workspace
        if given is None:
            session = session or "default"
            return CallerScope(session, self._scratch / _unique_name(session, session))
        if "\0" in str(given) or (caller.folder and not given.is_absolute()):
            raise InvalidInput("give the client's folder as an absolute path")
        folder = real(given, Path.cwd())
        if folder.is_relative_to(self._scratch):
            raise Forbidden("that folder is a session's own; name no folder to get yours")
        return CallerScope(session or self._session_for(folder), folder)

    def claim(self, scope: CallerScope) -> None:
        """Reserves the session's name for its folder, and creates the folder if it is a scratch folder."""
        if scope.session == name_from(scope.folder.name) and scope.session not in self._session_folders:
            self._session_folders.put(scope.session, str(scope.folder))
        if scope.folder.parent == self._scratch:
            scope.folder.mkdir(parents=True, exist_ok=True)

    def _session_for(self, folder: Path) -> str:
        name = name_from(folder.name)
        holder = self._session_folders.get(name, str(folder))
        return name if name and holder == str(folder) else _unique_name(name, str(folder))


def not_yours(name: str, provenance: Provenance) -> Forbidden:
    whose = {
        Origin.FILE: "comes from one of the owner's files",
        Origin.OWNER: "is the owner's",
        Origin.AGENT: "belongs to another session",
    }
    return Forbidden(f'"{name}" {whose[provenance.origin]}, so you cannot change it; ask the owner')


def pause_reason(role: Role) -> str:
    """The stored reason of a pause. It is also how an agent's own pause is told from any other."""
    return f"paused by the {role}"


def owners_pause(pauses: Mapping[str, str], name: str) -> str | None:
    """Why the rule is paused, if only the owner may end the pause: the owner or the daemon made it."""
    reason = pauses.get(name)
    return None if reason == pause_reason(Role.AGENT) else reason


def require_no_owners_pause(pauses: Mapping[str, str], name: str) -> None:
    if reason := owners_pause(pauses, name):
        raise Forbidden(
            f'"{name}" is not yours to resume or run ({reason}); '
            f"the owner can end that with `reactor resume {name}`"
        )


def require_may_run(scope: CallerScope, definition: Definition, *, with_payload: bool) -> None:
    """Raises `Forbidden` unless the agent may start a run of the rule by hand.

    A run by hand skips the conditions and may choose the event, and both are part of what the owner allowed.
    Only the approval that a high-risk run waits for can stand in for the conditions.
    """
    rule, own = definition.rule, scope.owns(definition)
    if own and definition.provenance.grant is None:
        return
    unconditional = own and not When.describe(rule)
    if with_payload or not rule.enabled or not (unconditional or rule.risk is Risk.HIGH):
        raise Forbidden(
            f'"{rule.name}" has powers that are not yours, so you cannot choose its event or pass its '
            f"conditions; the owner can run it with `reactor run {rule.name}`"
        )


def _unique_name(name: str, identity: str) -> str:
    """Stored sessions and scratch folders have these names, so the hash must never change."""
    suffix = blake2b(identity.encode(errors="replace"), digest_size=8).hexdigest()[:8]
    return f"{name_from(name)[:40] or 'session'}-{suffix}"
