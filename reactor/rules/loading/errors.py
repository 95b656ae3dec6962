"""Turns pydantic's errors into plain sentences, each at the key that caused it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from reactor.rules.loading.synonyms import meant_by
from reactor_core.config import Registry
from reactor_core.errors import nearest_or_all
from reactor_core.event import Json
from reactor_core.fields import spelling
from reactor_core.parsing.documents import DocumentPath
from reactor_core.parsing.yaml_hints import pasted_character

Model = type[BaseModel]

_EXPECTED = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    **dict.fromkeys(("list", "tuple", "set", "frozen"), "a list"),
    **dict.fromkeys(("dict", "mapping", "model", "dataclass"), "a mapping of keys"),
}
_BOUNDS = {
    "greater_than": "more than {gt}",
    "greater_than_equal": "{ge} or more",
    "less_than": "less than {lt}",
    "less_than_equal": "{le} or less",
    "too_long": "at most {max_length} items long",
    "string_too_long": "at most {max_length} characters long",
}
_APPROVAL_WORDS = ("approve", "approval", "ask", "confirm", "require_approval", "requires_approval")
_MAX_SHOWN_LENGTH = 60
_MAX_ITEMS_SEARCHED = 10


@dataclass(frozen=True, slots=True)
class _Mapping:
    """A mapping as written, and the models that may describe it."""

    path: DocumentPath
    data: dict[str, Json]
    models: tuple[Model, ...]


@dataclass(frozen=True, slots=True)
class _Location:
    """Where an error lies in the data as written."""

    path: DocumentPath
    parents: tuple[_Mapping, ...]
    """Each mapping on the way, outermost first."""
    models: tuple[Model, ...]
    """Those that may describe the value there."""

    @property
    def subject(self) -> str:
        key = next((step for step in reversed(self.path) if isinstance(step, str)), None)
        if self.path and isinstance(index := self.path[-1], int):
            return f"item {index + 1}" + (f' of "{key}"' if key else "")
        return f'"{key}"' if key else "this"


def explain(error: ValidationError, model: Model, data: Json) -> list[tuple[DocumentPath, str]]:
    """The path and the sentence for each mistake that `model` found in `data`."""
    groups: dict[DocumentPath, list[tuple[_Location, ErrorDetails]]] = defaultdict(list)
    for detail in error.errors(include_url=False):
        location = _locate(model, data, detail)
        groups[location.path].append((location, detail))
    # Where one branch of a union got further than the others, the errors of the others are left out.
    passed = {path[:length] for path in groups for length in range(len(path))}
    sentences: dict[DocumentPath, str] = {}
    meant: set[DocumentPath] = set()
    for path, group in groups.items():
        location, detail = min(group, key=lambda entry: _vagueness(entry[1]))
        if path in passed and _vagueness(detail):
            continue
        if detail["type"] == "extra_forbidden":
            sentences[path], key = _unknown_key(location)
            meant.add((*path[:-1], key))
        elif _expected(detail):
            sentences[path] = _wrong_type(location, [detail for _, detail in group])
        else:
            sentences[path] = _sentence(location, detail)
    return [
        (path, sentence)
        for path, sentence in sentences.items()
        if not (path in meant and groups[path][0][1]["type"] == "missing")
    ]


def shown(value: Json) -> str:
    """A short description of a value, for a message."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    if isinstance(value, int | float):
        return spelling(value)[:_MAX_SHOWN_LENGTH]
    if value is None:
        return "empty"
    text = str(value)
    return f'"{text[:_MAX_SHOWN_LENGTH]}{"..." if len(text) > _MAX_SHOWN_LENGTH else ""}"'


def _locate(model: Model, data: Json, detail: ErrorDetails) -> _Location:
    """Follows an error's location through the data, past the steps that name a branch of a union."""
    path: DocumentPath = ()
    parents: list[_Mapping] = []
    annotations: list[Any] = [model]
    steps = detail["loc"]
    for number, step in enumerate(steps, 1):
        if isinstance(data, list) and isinstance(step, int) and step < len(data):
            path, data = (*path, step), data[step]
        elif isinstance(data, dict) and (
            step in data or (number == len(steps) and detail["type"] == "missing")
        ):
            models = tuple(found for annotation in annotations for found in _models(annotation, data))
            parents.append(_Mapping(path, data, models))
            annotations = [_keys(found)[step] for found in models if step in _keys(found)] or annotations
            path, data = (*path, step), data.get(step)
        elif isinstance(data, list):  # a list that is short for a mapping with one key
            keys = [_keys(found) for annotation in annotations for found in _models(annotation, {})]
            annotations = [known[step] for known in keys if step in known] or annotations
        elif isinstance(data, str) and number == len(steps) and detail["type"] == "missing":
            path = (*path, step)  # a word that is short for a mapping, which needs more keys
    if isinstance(data, dict) and re.search(r"unknown [\w ]+ \"", detail["msg"]) and "kind" in data:
        path = (*path, "kind")
    return _Location(
        path, tuple(parents), tuple(found for each in annotations for found in _models(each, {}))
    )


def _models(annotation: Any, data: dict[str, Json]) -> Iterator[Model]:
    """The models within a type that `data` may be meant for."""
    for note in getattr(annotation, "__metadata__", ()):
        if isinstance(registry := getattr(note, "registry", None), Registry):
            if data.get("kind") in registry.names():
                yield registry[data["kind"]]
            return
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        kind = annotation.model_fields.get("kind")
        if not kind or "kind" not in data or data["kind"] in (get_args(kind.annotation) or [data["kind"]]):
            yield annotation
    for argument in get_args(annotation):
        yield from _models(argument, data)


@cache
def _keys(model: Model) -> dict[str | int, Any]:
    return {field.alias or name: field.rebuild_annotation() for name, field in model.model_fields.items()}


def _unknown_key(location: _Location) -> tuple[str, str]:
    """The sentence, and the key that was probably meant."""
    key = str(location.path[-1])
    start = f"unknown key {shown(key)}"
    if pasted := pasted_character(key):
        return pasted, ""
    if found := re.fullmatch(r"([\w-]+)[:=\uff1a](.+)", key):
        return f"{start}; write a colon and a space after the key: {found[1]}: {found[2]}", found[1]
    known = [str(name) for model in location.parents[-1].models for name in _keys(model)]
    word = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", key.strip()).lower()
    # A list of tools is the agent's `approve`.
    if (
        "risk" in known
        and word in _APPROVAL_WORDS
        and not isinstance(location.parents[-1].data.get(key), list)
    ):
        return f"{start}; to be asked first, write risk: high", "risk"
    word = word if word in known else meant_by(word, known) or word
    if word not in known and (place := _proper_place(word, location)):
        return f"{start} here; it belongs {place}", word
    if near := get_close_matches(word, known, n=1, cutoff=0.75):
        return f'{start}; did you mean "{near[0]}"?', near[0]
    if place := _proper_place(word, location, unwritten=True):
        return f"{start} here; it belongs {place}", word
    return f"{start}; the keys here are {', '.join(dict.fromkeys(known))}", ""


def _proper_place(key: str, location: _Location, *, unwritten: bool = False) -> str | None:
    """Where a key that is known elsewhere belongs: further in, or else further out.

    With `unwritten`, that may be an optional mapping that the rule leaves out or writes in short.
    """
    for parent in reversed(location.parents):
        places = [
            (*parent.path, *place)
            for model in parent.models
            for place in _places_of(key, model, parent.data, unwritten)
        ]
        if parent.path in places and key in parent.data:
            return None
        if parent.path in places:
            return f"under {_dotted(parent.path)}" if parent.path else "at the top of the rule"
        if places:
            return "under " + " or ".join(dict.fromkeys(map(_dotted, places)))
    return None


def _places_of(
    key: str, model: Model, data: dict[str, Json], unwritten: bool, depth: int = 2
) -> Iterator[DocumentPath]:
    if key in _keys(model):
        yield ()
        return
    for name, annotation in _keys(model).items() if depth else ():
        inner = data.get(str(name))
        items = inner if isinstance(inner, list) else [inner]
        mappings = [item for item in items[:_MAX_ITEMS_SEARCHED] if isinstance(item, dict)]
        implied = isinstance(annotation, type) or (unwritten and type(None) in get_args(annotation))
        for mapping in mappings or ([{}] if implied else []):
            for found in _models(annotation, mapping):
                yield from ((name, *place) for place in _places_of(key, found, mapping, unwritten, depth - 1))


def _dotted(path: DocumentPath) -> str:
    return ".".join(step for step in path if isinstance(step, str))


def _vagueness(detail: ErrorDetails) -> int:
    """A wrong type may be only one branch of a union, and a list is also short when its items failed."""
    return 2 if detail["type"] == "too_short" else int(_expected(detail) is not None)


def _expected(detail: ErrorDetails) -> str | None:
    """What a value should have been, if the error is that it was of another type."""
    family, _, rest = detail["type"].partition("_")
    return (
        _EXPECTED.get(family) if rest.endswith(("type", "parsing", "from_float", "number", "size")) else None
    )


def _wrong_type(location: _Location, details: list[ErrorDetails]) -> str:
    expected = list(dict.fromkeys(filter(None, map(_expected, details))))
    value = details[0]["input"]
    if value is None:
        return f"{location.subject} is empty; give it {' or '.join(expected)}, or remove it"
    sentence = f"{location.subject} must be {' or '.join(expected)}, not {shown(value)}"
    if "a mapping of keys" in expected and len(location.models) == 1:
        return f"{sentence}; its keys are {', '.join(map(str, _keys(location.models[0])))}"
    if "text" in expected and isinstance(value, list) and len(value) > 1:
        return sentence + "; give one value, or put quotes around it"
    if "text" in expected:
        return sentence + "; put quotes around it"
    if "a list" in expected:
        return sentence + '; start each item with "- ", or put [ ] around them'
    return sentence


def _sentence(location: _Location, detail: ErrorDetails) -> str:
    kind, context, value = detail["type"], detail.get("ctx", {}), detail["input"]
    if kind in ("value_error", "assertion_error"):
        return str(context["error"])
    if kind == "missing":
        return f"the key {location.subject} is missing; add it"
    if kind in ("literal_error", "enum"):
        choices = re.findall(r"'([^']*)'", context["expected"])
        if isinstance(value, str):
            noun = _dotted(location.path[-1:]) or "value"
            return f"unknown {noun} {shown(value)}{nearest_or_all(value[:_MAX_SHOWN_LENGTH], choices)}"
        return f"{location.subject} must be one of {', '.join(choices)}, not {shown(value)}"
    if kind in ("too_short", "string_too_short") and not value:
        return f"{location.subject} is empty; fill it in, or remove it"
    if kind in _BOUNDS:
        return f"{location.subject} must be {_BOUNDS[kind].format(**context)}"
    message = re.sub(r"^(Input|String|Value) should", "must", detail["msg"])
    return f"{location.subject} {message}" if message.startswith("must") else f"{location.subject}: {message}"
