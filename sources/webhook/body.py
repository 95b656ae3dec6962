"""A request's body as a payload: JSON, a form or text."""

import re
import zlib
from collections.abc import Iterable
from urllib.parse import parse_qsl

from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.event import Json
from reactor_core.limits import Limits
from reactor_core.media import Media, media_of
from reactor_core.parsing import json_text

_MAX_FIELDS = 5000
_FORM_START = re.compile(r"[^\s=&{\[<\"][^\s=&]*=")
_BOUNDARY = re.compile(r"boundary=\"?([^\";]+)", re.IGNORECASE)
_NAME = re.compile(r"[; ]name=(?:\"([^\"]*)\"|([^;\s]+))", re.IGNORECASE)
_CONTENT_TYPE = re.compile(r"\ncontent-type:([^\r\n]{1,200})", re.IGNORECASE)
_FILENAME = re.compile(r"[; ]filename=\"?([^\";\r\n]*)", re.IGNORECASE)


def inflate(body: bytes, encoding: str, limits: Limits) -> bytes:
    encoding = encoding.strip().lower()
    if encoding in ("", "identity", "utf-8"):  # some senders mistake this header for the charset
        return body
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise InvalidInput(f'the content encoding "{encoding[:40]}" is not supported; use gzip or none')
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        inflated = inflater.decompress(body, limits.body_size + 1)
    except zlib.error as error:
        raise InvalidInput(f"the body is not valid {encoding}: {error}") from None
    if len(inflated) > limits.body_size:
        raise TooLarge(
            f"the body unpacks to more than {limits.body_size.human_readable()} (limits.body_size)"
        )
    if not inflater.eof or inflater.unused_data:
        raise InvalidInput(f"the body is not one whole {encoding} stream")
    return inflated


def read_other(body: bytes, media: Media, content_type: str, limits: Limits) -> Json:
    """Any body that is not declared JSON."""
    if media.type == "multipart/form-data":
        return _unwrapped(_grouped_by_name(_parts(body, content_type, media.default_charset)), limits)
    text = media.decode(body).strip()
    # curl declares a form whatever it sends.
    if media.type == "application/x-www-form-urlencoded" and _FORM_START.match(text):
        return _unwrapped(read_form(text, media.charset), limits)
    return json_text.payload_of(text, limits.json_depth)


def read_form(text: str, charset: str = "utf-8") -> dict[str, Json]:
    if text.count("&") >= _MAX_FIELDS:
        raise _too_many_fields()
    return _grouped_by_name(parse_qsl(text, keep_blank_values=True, encoding=charset))


def _parts(body: bytes, content_type: str, encoding: str | None) -> Iterable[tuple[str, Json]]:
    if not (boundary := _BOUNDARY.search(content_type)):
        raise InvalidInput("the multipart body's content type names no boundary")
    parts = (b"\r\n" + body).split(b"\r\n--" + boundary[1].encode("latin-1", "replace"), _MAX_FIELDS + 2)
    if len(parts) > _MAX_FIELDS + 2:
        raise _too_many_fields()
    if len(parts) < 2 or not parts[-1].startswith(b"--"):
        raise InvalidInput("the multipart body does not end with its boundary")
    for part in parts[1:-1]:
        head, _, content = part.partition(b"\r\n\r\n")
        headers = head[:2000].decode(errors="replace")
        if not (name := _NAME.search(headers)):
            raise InvalidInput("a part of the multipart body has no name")
        file = _FILENAME.search(headers)
        declared = _CONTENT_TYPE.search(headers)
        media = media_of(declared[1] if declared else "text/plain", encoding)
        value = {"filename": file[1], "size": len(content)} if file else media.decode(content)
        yield name[2] or name[1], value


def _grouped_by_name(pairs: Iterable[tuple[str, Json]]) -> dict[str, Json]:
    """A name that repeats gives a list."""
    fields: dict[str, list[Json]] = {}
    for name, value in pairs:
        fields.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _unwrapped(form: dict[str, Json], limits: Limits) -> Json:
    """GitHub and Slack send their JSON as the one field `payload`."""
    if len(form) == 1 and isinstance(text := form.get("payload"), str):
        inner = json_text.payload_of(text, limits.json_depth)
        return form if isinstance(inner, str) else inner
    return form


def _too_many_fields() -> TooLarge:
    return TooLarge(f"a form or query may have at most {_MAX_FIELDS} fields; send JSON instead")
