"""CloudEvents over HTTP: an event's attributes, batches, and the handshake before the first delivery."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.event import Json

STRUCTURED = "application/cloudevents+json"
BATCH = "application/cloudevents-batch+json"
_MAX_BATCH_SIZE = 5000
_HOST_NAME = re.compile(r"[\w.*:-]{1,255}", re.ASCII)


def header_attributes(headers: Mapping[str, str]) -> dict[str, Json]:
    """The attributes of an event in binary mode."""
    return _checked({name[3:]: unquote(value) for name, value in headers.items() if name.startswith("ce-")})


def envelope_attributes(envelope: Json) -> dict[str, Json]:
    """The attributes of an event in structured mode, or in a batch."""
    members = envelope.items() if isinstance(envelope, dict) else ()
    return _checked({name: value for name, value in members if name not in ("data", "data_base64")})


def batch_envelopes(payload: Json) -> list[Json]:
    if not isinstance(payload, list):
        raise InvalidInput("a batch of CloudEvents must be a JSON array")
    if len(payload) > _MAX_BATCH_SIZE:
        raise TooLarge(f"a batch may have at most {_MAX_BATCH_SIZE:,} CloudEvents")
    return payload


def delivery_id_of(attributes: Mapping[str, Json]) -> str:
    return f"{attributes['source']} {attributes['id']}"


def consent_headers(headers: Mapping[str, str]) -> dict[str, str] | None:
    """The answer to an OPTIONS request that asks whether it may deliver. None for any other."""
    origin = headers.get("webhook-request-origin", "")
    if not _HOST_NAME.fullmatch(origin):
        return None
    return {"webhook-allowed-origin": origin, "webhook-allowed-rate": "*"}


def _checked(attributes: dict[str, Json]) -> dict[str, Json]:
    for name in ("id", "source"):
        if not attributes.get(name):
            raise InvalidInput(f'the CloudEvent has no "{name}"')
    return attributes
