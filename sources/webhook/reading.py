"""Turns an accepted request into a reading. Every webhook passes here, so the plain case stays short."""

import re
from collections.abc import Iterable
from hashlib import sha256

from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.event import Json, Reading
from reactor_core.limits import Limits
from reactor_core.media import media_of
from reactor_core.parsing import json_text
from reactor_core.parsing.text import REPLACEMENT, Decoded
from sources.credentials import without_credentials
from sources.encoding import encoding_warning
from sources.webhook import cloudevents
from sources.webhook.auth import Auth
from sources.webhook.body import inflate, read_form, read_other
from sources.webhook.delivery import Delivery

_ID_HEADERS = ("x-github-delivery", "webhook-id", "svix-id", "idempotency-key")
_MAX_ID_LENGTH = 200
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_SENT_REPLACEMENT = re.compile(rb"\xef\xbf\xbd|%ef%bf%bd|\\ufffd", re.IGNORECASE)


def read_delivery(
    delivery: Delivery, auths: Iterable[Auth], limits: Limits, encoding: str | None = None
) -> Reading:
    """`auths` are those of all rules on the path. Raises InvalidInput, or TooLarge, and nothing else."""
    headers, body = delivery.headers, delivery.body
    if len(body) > limits.body_size:
        raise TooLarge(f"the body is larger than {limits.body_size.human_readable()} (limits.body_size)")
    if "content-encoding" in headers:
        body = inflate(body, headers["content-encoding"], limits)
    content_type = headers.get("content-type", "")
    media = media_of(content_type, encoding)
    delivered, encoded = body, None
    if media.is_json and body:
        if media.charset != "utf-8":
            body = media.decode(body).encode()
        payload = json_text.parse(body, limits.json_depth)
        encoded = body if _is_plain_json(body) else None
    else:
        payload = read_other(body, media, content_type, limits)

    public = without_credentials(headers)
    query = without_credentials(read_form(delivery.query.decode(errors="replace"))) if delivery.query else {}
    meta: dict[str, Json] = {"headers": public, "query": query}
    if encoded is None and _has_lost_letters(delivered, payload):
        text = payload if isinstance(payload, str) else ""
        meta.update(encoding_warning(Decoded(text, media.charset, is_broken=True), encoding))
    delivery_id = None
    for auth in auths:
        delivery_id = delivery_id or auth.signed_id(delivery, payload)
        if private := auth.private_header():
            public.pop(private, None)
    if media.type == cloudevents.STRUCTURED:
        meta["cloudevent"] = cloudevents.envelope_attributes(payload)
    elif "ce-specversion" in headers and media.type != cloudevents.BATCH:
        meta["cloudevent"] = cloudevents.header_attributes(public)
    if not delivery_id and "cloudevent" in meta:
        delivery_id = cloudevents.delivery_id_of(meta["cloudevent"])
    if not delivery_id:
        for name in _ID_HEADERS:
            if name in headers and (delivery_id := headers[name]):
                break
    return Reading(
        payload,
        meta,
        delivery_id=_bounded(str(delivery_id)) if delivery_id else None,
        depth=_depth(headers["reactor-depth"]) if "reactor-depth" in headers else 0,
        encoded=encoded,
    )


def split_batch(batch: Reading) -> list[Reading]:
    """One reading for each CloudEvent, as if it had come alone. Raises InvalidInput if any is malformed."""
    readings = []
    for envelope in cloudevents.batch_envelopes(batch.payload):
        attributes = cloudevents.envelope_attributes(envelope)
        delivery_id = _bounded(cloudevents.delivery_id_of(attributes))
        meta = {**batch.meta, "cloudevent": attributes}
        readings.append(Reading(envelope, meta, delivery_id=delivery_id, depth=batch.depth))
    return readings


def _is_plain_json(body: bytes) -> bool:
    """False for whatever the parser may have had to mend: a BOM, UTF-16, broken characters."""
    if body[0] not in b"{[" or body[1] == 0 or (b"\\" in body and _SURROGATE.search(body)):
        return False
    return body.isascii() or "\ufffd" not in body.decode(errors="replace")


def _has_lost_letters(body: bytes, payload: Json) -> bool:
    """Whether reading the body put U+FFFD in place of bytes that are not valid in its encoding."""
    if body.isascii() and b"%" not in body:
        return False
    return REPLACEMENT.encode() in json_text.dump(payload) and not _SENT_REPLACEMENT.search(body)


def _bounded(delivery_id: str) -> str:
    if len(delivery_id) <= _MAX_ID_LENGTH:
        return delivery_id
    return sha256(delivery_id.encode(errors="replace")).hexdigest()


def _depth(header: str) -> int:
    if not (header.isascii() and header.isdigit() and len(header) < 10):
        raise InvalidInput("the Reactor-Depth header must be a whole number")
    return int(header)
