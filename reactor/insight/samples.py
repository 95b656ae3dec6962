"""Readings that people make up, as the rule's source would have given them."""

from collections.abc import Mapping
from pathlib import PurePath
from zoneinfo import ZoneInfo

from reactor.engine.live_rule import LiveRule
from reactor_core.event import Json, Reading

_UTC = ZoneInfo("UTC")


class Sampler:
    """Makes readings for one rule. `recurs` says whether its source reads again by itself."""

    def __init__(self, live: LiveRule) -> None:
        self._source = source = live.definition.rule.source
        self._entity = source.sole_entity(live.plan.base)
        self._usual = {**source.usual_meta, **_file_meta(self._entity)}
        self.recurs = len(source.next_times(0, _UTC, 2)) > 1

    def reading(
        self, payload: Json, meta: Mapping[str, Json] | None = None, *, baseline: bool = False
    ) -> Reading:
        """What `meta` leaves out is as in a good read."""
        payload = self._source.sample_payload(payload)
        if not meta:
            return Reading(payload, self._usual, self._entity, recurs=self.recurs, baseline=baseline)
        entity = str(meta.get("path") or self._entity) if self._source.entity_is_file else ""
        whole = {**self._usual, **_file_meta(entity), **meta}
        if isinstance(headers := meta.get("headers"), dict):
            whole["headers"] = {str(name).lower(): value for name, value in headers.items()}
        if "ok" not in meta and self._source.is_failed_read(payload, whole):
            whole["ok"] = False
        return Reading(payload, whole, entity, recurs=self.recurs, baseline=baseline)


def _file_meta(path: str) -> dict[str, Json]:
    return {"path": path, "name": PurePath(path).name} if path else {}
