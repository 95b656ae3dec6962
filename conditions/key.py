"""`key`: the value that says which pull request, host or customer an event is about."""

from typing import Annotated

from pydantic import AfterValidator

from conditions.paths import CompiledPath, parse_path
from conditions.values import fingerprint, literal
from reactor_core.errors import InvalidInput
from reactor_core.event import Json

_MAX_NAME_LENGTH = 200


def _one_value(text: str) -> str:
    path = parse_path(text)
    if path.plain and path.get is None:
        raise InvalidInput('a key is one value for each event; remove the "*" from its path')
    return text


KeyPath = Annotated[str, AfterValidator(_one_value)]


def key_value(path: CompiledPath, payload: Json) -> Json:
    values = path.select(payload)
    return values[0] if len(values) == 1 else values or None


def entity_name(key: Json) -> str:
    """Short text for a key. 7 and "7" are one entity, and so are all events that lack the key."""
    if key is None:
        return ""
    if not isinstance(key, str):
        return literal(key) if isinstance(key, int) else fingerprint(key)
    name = key[:_MAX_NAME_LENGTH].encode(errors="backslashreplace").decode()
    return name if len(key) <= _MAX_NAME_LENGTH else name + fingerprint(key)
