"""What a caller is shown. Rules may hold secrets outright, so an agent gets only the outline of others'."""

from collections.abc import Container, Mapping
from datetime import datetime
from typing import TypeVar, cast

from reactor.operations.base import Call, Role
from reactor.permissions.ownership import seat_of
from reactor.permissions.tombstones import Tombstones
from reactor.rules.definition import ConfirmationState
from reactor_core.event import Json

View = TypeVar("View", bound=Mapping[str, Json])

_RULE_OUTLINE = frozenset(
    {"name", "description", "state", "source", "agent", "risk", "origin", "next_at", "next_times"}
    | {"running", "waiting", "budget", "cooldown_until"}
)
_RUN_OUTLINE = frozenset(
    {"id", "rule", "status", "reason", "failure", "attempts", "tokens", "cost", "count"}
    | {"created_at", "started_at", "finished_at"}
)
_WITHHELD = "it is not this session's, so the rest is shown to the owner only"


class Visibility:
    def __init__(self, call: Call) -> None:
        self._runtime = call.runtime
        self._seat = None if call.caller.role is Role.OWNER else seat_of(call)

    def sees(self, rule: str) -> bool:
        live = self._runtime.registry.rules.get(rule)
        return self._seat is None or (live is not None and self._seat.owns(live))

    def rule(self, view: View) -> View:
        if self._seat is None:
            return view
        if not self.sees(view["name"]):
            last_run, health = view["last_run"] and self.run(view["last_run"]), {"ok": view["health"]["ok"]}
            return _reduced(view, _RULE_OUTLINE, withheld=_WITHHELD, health=health, last_run=last_run)
        if (
            view["state"] in (ConfirmationState.UNCONFIRMED, ConfirmationState.SUGGESTED)
            and "last_event" in view
        ):
            # Its source may be one that it has only asked to hear.
            asked = view["confirmation"] and {"needs": view["confirmation"]["needs"]}
            return _reduced(view, view, last_event=None, confirmation=asked)
        return view

    def run(self, view: View) -> View:
        if not (self.sees(view["rule"]) or self._was_its_own(view)):
            return _reduced(view, _RUN_OUTLINE, withheld=_WITHHELD)
        if self._seat and view.get("approval"):  # The rendered work may be an owner's workflow.
            return _reduced(view, view, approval={"expires_at": view["approval"]["expires_at"]})
        return view

    def _was_its_own(self, run: Mapping[str, Json]) -> bool:
        legacy = Tombstones(self._runtime).get(run["rule"])
        if legacy is None or self._seat is None or legacy.session != self._seat.session:
            return False
        return datetime.fromisoformat(run["created_at"]).timestamp() <= round(legacy.ended, 3)


def _reduced(view: View, kept: Container[str], **replaced: Json) -> View:
    """The reply keeps its type, because every key that can be left out is `NotRequired` in it."""
    return cast(View, {key: value for key, value in view.items() if key in kept} | replaced)
