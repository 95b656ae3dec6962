"""Lets rules that have an equal part share one copy of it. In large files this saves time and memory."""

from pydantic import BaseModel

from reactor.rules.schema import Rule
from reactor_core.event import Json
from reactor_core.fields import spelling

_SHARED_KEYS = ("source", "actions", "guards", "agent", "verify", "on_success", "on_failure")
_MAX_PARTS = 1024


class SharedParts:
    """Validates rules, and validates a part that many of them repeat only once."""

    def __init__(self) -> None:
        self._parts: dict[tuple[str, str], tuple[Json, object]] = {}

    def validate(self, document: dict[str, Json]) -> tuple[Rule, dict[str, Json]]:
        """The rule, and an equal document. Raises `ValidationError`."""
        written, validated = dict(document), dict(document)
        unseen = []
        for key in _SHARED_KEYS:
            if key in document:
                label = (key, repr(document[key]))
                if (part := self._parts.get(label)) and identical(part[0], document[key]):
                    written[key], validated[key] = part
                else:
                    unseen.append(label)
        rule = Rule.model_validate(validated)
        if len(self._parts) > _MAX_PARTS:
            self._parts.clear()
        for label in unseen:
            if _is_stateless(value := getattr(rule, label[0])):
                self._parts[label] = (document[label[0]], value)
        return rule, written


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
