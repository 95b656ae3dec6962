"""Applies edits from a form to a rule as written. What the form does not touch stays as it was."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel, Field, NonNegativeInt

from reactor.rules.dump import dump_inline
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.fields import spelling
from reactor_core.parsing.documents import DocumentPath, scalar
from reactor_core.parsing.yaml_text import read_yaml

_MAX_VALUE_LENGTH = 1_000_000
_TYPED_WHOLE = ("value", "output")  # A form has one field for each, even if it is a mapping.


class EditKind(StrEnum):
    """What an edit does to the value at its path."""

    TEXT = "text"
    """Sets exactly this text."""
    VALUE = "value"
    """Sets what the text would mean in YAML: `1.10`, `true`, `[a, b]`."""
    APPEND = "append"
    """Adds such a value to a list. One item that stands alone becomes a list."""
    REMOVE = "remove"


class Edit(BaseModel, frozen=True, extra="forbid"):
    """One edit of the value that `path` leads to, by keys and list indexes."""

    path: Annotated[tuple[NonNegativeInt | str, ...], Field(min_length=1, max_length=20)]
    change: EditKind
    text: str = ""


def edited(document: Json, edit: Edit) -> Json:
    """A new document. The old one is untouched, as its parts may be shared through YAML aliases."""
    if edit.change is EditKind.REMOVE:
        return _without(document, edit.path)
    value = edit.text if edit.change is EditKind.TEXT else _parse_value(edit.text)
    if edit.change is EditKind.APPEND:
        return _with(document, edit.path, lambda old: [*_as_list(old), value])
    return _with(document, edit.path, lambda _: value)


def as_typed(value: Json) -> Json:
    """With numbers as text, since JavaScript would round or respell them."""
    if isinstance(value, dict):
        return {key: as_typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_typed, value))
    return spelling(value) if isinstance(value, int | float) else value


def as_literals(value: Json) -> Json:
    """With each plain value, and each list of them, as the text of a `value` edit that would set it."""
    if isinstance(value, dict):
        return {
            key: _literal(item) if key in _TYPED_WHOLE else as_literals(item) for key, item in value.items()
        }
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return list(map(as_literals, value))
    return _literal(value)


def _literal(value: Json) -> str:
    needs_no_quotes = isinstance(value, str) and value and _parse_value(value) == value
    return value if needs_no_quotes else dump_inline(value)


def _parse_value(text: str) -> Json:
    if not text.startswith(("[", "{", '"', "'")):
        return scalar(text)
    try:
        documents = read_yaml(text, _MAX_VALUE_LENGTH)
    except InvalidInput:
        return text
    return text if documents.flaws else documents.values[0]


def _as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _with(node: Json, path: DocumentPath, change: Callable[[Json], Json]) -> Json:
    if not path:
        return change(node)
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        items = node if isinstance(node, list) else []
        inner = items[step] if step < len(items) else None
        return [*items[:step], _with(inner, rest, change), *items[step + 1 :]]
    members = node if isinstance(node, dict) else {}
    return {**members, step: _with(members.get(step), rest, change)}


def _without(node: Json, path: DocumentPath) -> Json:
    """A key whose mapping or list is emptied goes too. A list's item stays, so that no index shifts."""
    step, rest = path[0], path[1:]
    if isinstance(node, list) and isinstance(step, int) and step < len(node):
        return [*node[:step], *([_without(node[step], rest)] if rest else []), *node[step + 1 :]]
    if not isinstance(node, dict) or step not in node:
        return node
    if rest and ((inner := _without(node[step], rest)) or inner == node[step]):
        return {**node, step: inner}
    return {key: item for key, item in node.items() if key != step}
