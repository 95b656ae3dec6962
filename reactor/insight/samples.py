"""Readings that people make up, as the rule's source would have given them."""

from collections.abc import Mapping
from pathlib import PurePath
from zoneinfo import ZoneInfo

from reactor.engine.live_rule import LiveRule
from reactor_core.clock import rfc3339
from reactor_core.event import Json, Reading

_USUAL_META: dict[str, dict[str, Json]] = {
    "cron": {"missed": 0},
    "http-poll": {"ok": True, "status": 200, "headers": {}, "elapsed": 0, "error": None},
    "command": {"ok": True, "exit_code": 0, "stderr": "", "error": None},
    "file-watch": {"ok": True, "size": 0, "change": "modified", "error": None},
    "webhook": {"headers": {}, "query": {}},
}
_UTC = ZoneInfo("UTC")


class Sampler:
    def __init__(self, live: LiveRule) -> None:
        source = live.definition.rule.source
        self._kind = source.kind
        self._entity = source.sole_entity(live.plan.base)
        self._usual = _USUAL_META.get(source.kind, {}) | _about_file(self._entity)
        self.recurs = len(source.next_times(0, _UTC, 2)) > 1

    def reading(
        self, payload: Json, meta: Mapping[str, Json] | None = None, *, baseline: bool = False
    ) -> Reading:
        """What `meta` leaves out is as in a good read."""
        if not meta:
            return Reading(payload, self._usual, self._entity, self.recurs, baseline)
        entity = str(meta.get("path") or self._entity) if self._kind == "file-watch" else ""
        whole = {**self._usual, **_about_file(entity), **meta}
        if isinstance(headers := meta.get("headers"), dict):
            whole["headers"] = {str(name).lower(): value for name, value in headers.items()}
        if "ok" not in meta and self._failed(payload, whole):
            whole["ok"] = False
        return Reading(payload, whole, entity, self.recurs, baseline)

    def tick(self, slot: float) -> Reading:
        return self.reading({"scheduled_at": rfc3339(slot)})

    def _failed(self, payload: Json, meta: Mapping[str, Json]) -> bool:
        if self._kind == "http-poll" and meta["status"] not in range(200, 300):
            return True
        if self._kind == "command" and meta["exit_code"] != 0 and payload in (None, ""):
            return True
        return "ok" in self._usual and bool(meta["error"])


def _about_file(path: str) -> dict[str, Json]:
    return {"path": path, "name": PurePath(path).name} if path else {}
