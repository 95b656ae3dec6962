"""List keys for which people write a single item without the dash."""

from typing import Any

from pydantic import BeforeValidator


def one_or_many(item: Any) -> BeforeValidator:
    """Annotates a tuple of `item`. A key that is left empty counts as no items."""
    return BeforeValidator(_as_list, json_schema_input_type=list[item] | item)


def _as_list(value: object) -> object:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)
