"""A dataclass for the immutable records that every event and run makes."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """Frozen for the type checker only. `frozen=True` makes an instance four times as costly to create."""
    return dataclass(slots=True, unsafe_hash=True)(cls)
