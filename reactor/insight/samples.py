"""Readings that people make up, as the rule's source would have given them."""

from collections.abc import Mapping
from zoneinfo import ZoneInfo

from reactor_core.clock import rfc3339
from reactor_core.event import Json, Reading
from sources.base import Source

_USUAL_META: dict[str, dict[str, Json]] = {
    "cron": {"missed": 0},
    "http-poll": {"ok": True, "status": 200, "headers": {}, "error": None},
    "command": {"ok": True, "exit_code": 0, "stderr": "", "error": None},
    "file-watch": {"ok": True, "change": "modified", "error": None},
    "webhook": {"headers": {}, "query": {}},
}
_UTC = ZoneInfo("UTC")


class Sampler:
    def __init__(self, source: Source) -> None:
        self._kind = source.kind
        self._usual = _USUAL_META.get(source.kind, {})
        self.recurs = len(source.next_times(0, _UTC, 2)) > 1

    def reading(
        self, payload: Json, meta: Mapping[str, Json] | None = None, *, baseline: bool = False
    ) -> Reading:
        """What `meta` leaves out is as in a good read."""
        if not meta:
            return Reading(payload, self._usual, "", self.recurs, baseline)
        whole = {**self._usual, **meta}
        if isinstance(headers := meta.get("headers"), dict):
            whole["headers"] = {str(name).lower(): value for name, value in headers.items()}
        if "ok" not in meta and self._failed(payload, whole):
            whole["ok"] = False
        entity = str(meta.get("path") or "") if self._kind == "file-watch" else ""
        return Reading(payload, whole, entity, self.recurs, baseline)

    def tick(self, slot: float) -> Reading:
        return self.reading({"scheduled_at": rfc3339(slot)})

    def _failed(self, payload: Json, meta: Mapping[str, Json]) -> bool:
        if self._kind == "http-poll" and meta["status"] not in range(200, 300):
            return True
        if self._kind == "command" and meta["exit_code"] != 0 and payload in (None, ""):
            return True
        return "ok" in self._usual and bool(meta["error"])
