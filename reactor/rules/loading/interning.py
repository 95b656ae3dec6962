"""Lets rules that have an equal part share one copy of it. In large files this saves time and memory."""

from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError, create_model

from reactor.rules.schema import Rule
from reactor_core.config import Config
from reactor_core.event import Json
from reactor_core.fields import spelling

M = TypeVar("M", bound=BaseModel)
_Label = tuple[object, ...]

_SHARED_KEYS = ("source", "actions", "guards", "agent", "verify", "on_success", "on_failure")
_INDEPENDENT_KEYS = ("name", "description", "source", "conditions")
"""No check of a rule compares these with its other keys, unless it has `for_each`."""
_MAX_PARTS = 1024


class SharedParts:
    """Validates rules, and validates a part that many of them repeat only once."""

    def __init__(self) -> None:
        self._parts: dict[_Label, tuple[Json, Any]] = {}
        """Each part as it was written, and as it was validated."""

    def validate(self, document: dict[str, Json]) -> tuple[Rule, dict[str, Json]]:
        """The rule, and an equal document. Raises `ValidationError`."""
        if document.get("for_each"):
            return self._validate(Rule, document)
        rest = {key: value for key, value in document.items() if key not in _INDEPENDENT_KEYS}
        label = (tuple(document), repr(rest))
        if earlier := self._find(label, rest):
            with suppress(ValidationError):  # The whole rule is validated below, for the usual messages.
                return self._vary(earlier[1], document | earlier[0])
        rule, written = self._validate(Rule, document)
        if _is_stateless((*rule.all_actions(), *rule.verify)):
            self._keep(label, {key: written[key] for key in rest}, rule)
        return rule, written

    def _vary(self, earlier: Rule, document: dict[str, Json]) -> tuple[Rule, dict[str, Json]]:
        """The rule of a document that differs from that of `earlier` only in its independent keys."""
        own = {key: document[key] for key in _INDEPENDENT_KEYS if key in document}
        validated, written = self._validate(_independent_keys_model(), own)
        rule = earlier.model_copy(update=vars(validated))
        # Both documents have the same keys, and this set is almost half of a rule's memory.
        object.__setattr__(rule, "__pydantic_fields_set__", earlier.model_fields_set)
        return rule, document | written

    def _validate(self, model: type[M], document: dict[str, Json]) -> tuple[M, dict[str, Json]]:
        written, validated = dict(document), dict(document)
        has_items = bool(document.get("for_each"))  # Only then may a part use `item`.
        unseen = {}
        for key in filter(document.__contains__, _SHARED_KEYS):
            label = (key, has_items, repr(document[key]))
            if part := self._find(label, document[key]):
                written[key], validated[key] = part
            else:
                unseen[key] = label
        result = model.model_validate(validated)
        for key, label in unseen.items():
            if _is_stateless(value := getattr(result, key)):
                self._keep(label, document[key], value)
        return result, written

    def _find(self, label: _Label, written: Json) -> tuple[Json, Any] | None:
        part = self._parts.get(label)
        return part if part and identical(part[0], written) else None

    def _keep(self, label: _Label, written: Json, validated: object) -> None:
        if len(self._parts) > _MAX_PARTS:
            self._parts.clear()
        self._parts[label] = written, validated


@cache
def _independent_keys_model() -> type[Config]:
    fields: dict[str, Any] = {
        key: (field.annotation, field) for key, field in Rule.model_fields.items() if key in _INDEPENDENT_KEYS
    }
    return create_model("IndependentKeys", __base__=Config, **fields)


def _is_stateless(value: BaseModel | tuple[BaseModel, ...]) -> bool:
    """A plugin's kind may keep something for its own rule in a private attribute."""
    return not any(model.__pydantic_private__ for model in (value if isinstance(value, tuple) else [value]))


def identical(one: Json, other: Json) -> bool:
    """Equality that tells `1` from `true` and `1.1` from `1.10`, and minds the order of keys."""
    if one is other:
        return True
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return list(one) == list(other) and all(map(identical, one.values(), other.values()))
    if isinstance(one, list):
        return len(one) == len(other) and all(map(identical, one, other))
    return bool(spelling(one) == spelling(other) if isinstance(one, int | float) else one == other)
