"""An event as users see it in JSON."""

from reactor_core.clock import rfc3339
from reactor_core.event import Event, Json
from reactor_core.parsing.json_text import clip

SHOWN_PAYLOAD = 50_000


def event_view(event: Event) -> dict[str, Json]:
    payload = clip(event.payload, SHOWN_PAYLOAD)
    return {"id": event.id, "time": rfc3339(event.time), "payload": payload, "meta": event.meta}
