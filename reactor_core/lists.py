"""List keys for which people write a single item without the dash."""

from typing import Any

from pydantic import BeforeValidator
from typing_extensions import TypeAliasType


def one_or_many(item: Any, name: str | None = None) -> BeforeValidator:
    """Annotates a tuple of `item`. With a name, a JSON Schema spells the item out only once."""
    if name:
        item = TypeAliasType(name, item)  # type: ignore[misc]
    return BeforeValidator(_as_list, json_schema_input_type=list[item] | item)


def _as_list(value: object) -> object:
    if value is None:  # the key was left empty
        return ()
    return value if isinstance(value, list | tuple) else (value,)
