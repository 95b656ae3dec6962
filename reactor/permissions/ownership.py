"""Where a caller sits: its session and folder, and which rules are its own."""

from dataclasses import dataclass
from pathlib import Path

from reactor.engine.live_rule import LiveRule, digest
from reactor.operations.base import Call, Role
from reactor.permissions.folders import real
from reactor.rules.definition import ConfirmationState, Origin, Provenance, WorkflowDefinition
from reactor.rules.names import name_from
from reactor.rules.tasks import is_task_id
from reactor.runtime import Runtime
from reactor.store.state import Namespace
from reactor_core.errors import Forbidden, InvalidInput

_LONGEST_SESSION = 200
_FOLDERS = "session-folders"


@dataclass(frozen=True, slots=True)
class CallerScope:
    session: str
    folder: Path

    @classmethod
    def of(cls, provenance: Provenance) -> "CallerScope":
        return cls(provenance.session or "", provenance.base)

    def provenance(self, standing: ConfirmationState = ConfirmationState.UNCONFIRMED) -> Provenance:
        """The review that every new rule gets is what accepts it."""
        return Provenance(Origin.AGENT, self.folder, session=self.session, standing=standing, confined=True)

    def owns(self, live: LiveRule) -> bool:
        """Tasks and conversations belong to their session; other rules also to their folder."""
        provenance = live.definition.provenance
        if not self.provenance().is_kin(provenance):
            return False
        if provenance.session == self.session:
            return True
        actions = live.definition.rule.all_actions()
        return not is_task_id(live.name) and not any(each.kind in ("prompt", "workflow") for each in actions)


def seat_of(call: Call) -> CallerScope:
    """A client that names no folder gets `default_workspace`, or else a scratch folder of its session."""
    runtime, session = call.runtime, (call.caller.session or "").strip()
    if len(session) > _LONGEST_SESSION or not session.isprintable():
        raise InvalidInput(f"a session's name is at most {_LONGEST_SESSION} printable characters")
    given = call.caller.folder or runtime.settings.default_workspace
    if given is None:
        session = session or "default"
        return CallerScope(session, runtime.services.private_folder(_tagged(session, session), "scratch"))
    if "\0" in str(given) or (call.caller.folder and not given.is_absolute()):
        raise InvalidInput("give the client's folder as an absolute path")
    folder = real(given, Path.cwd())
    if folder.is_relative_to(runtime.home.path / "scratch"):
        raise Forbidden("that folder is a session's own; name no folder to get yours")
    return CallerScope(session or _named_after(runtime, folder), folder)


def claim_session(runtime: Runtime, seat: CallerScope) -> None:
    """Keeps the session's name from a second folder of the same name."""
    folders = runtime.state_store.state_map(Namespace.DAEMON, _FOLDERS)
    if seat.session == name_from(seat.folder.name) and seat.session not in folders:
        folders.put(seat.session, str(seat.folder))
    if seat.folder.parent == runtime.home.path / "scratch":
        seat.folder.mkdir(parents=True, exist_ok=True)


def own_rule(call: Call, name: str) -> LiveRule:
    """The rule, if the caller may change it."""
    live = call.runtime.registry.get(name)
    if call.caller.role is not Role.OWNER and not seat_of(call).owns(live):
        raise not_yours(name, live.definition.provenance)
    return live


def owns_workflow(call: Call, flow: WorkflowDefinition) -> bool:
    """Whether the caller may change it, and see its actions, which may hold secrets."""
    return call.caller.role is Role.OWNER or flow.provenance.is_kin(seat_of(call).provenance())


def not_yours(name: str, provenance: Provenance) -> Forbidden:
    whose = {
        Origin.FILE: "comes from one of the owner's files",
        Origin.OWNER: "is the owner's",
        Origin.AGENT: "belongs to another session",
    }
    return Forbidden(f'"{name}" {whose[provenance.origin]}, so you cannot change it; ask the owner')


def held_by_owner(runtime: Runtime, name: str) -> bool:
    """Whether the rule is paused by the owner, or by the daemon for the owner to look at."""
    return runtime.registry.pauses.get(name) not in (None, f"paused by the {Role.AGENT}")


def _named_after(runtime: Runtime, folder: Path) -> str:
    name = name_from(folder.name)
    holder = runtime.state_store.state_map(Namespace.DAEMON, _FOLDERS).get(name, str(folder))
    return name if name and holder == str(folder) else _tagged(name, str(folder))


def _tagged(name: str, identity: str) -> str:
    return f"{name_from(name)[:40] or 'session'}-{digest(identity.encode(errors='replace'))[:8]}"
