"""Numbers that remember how a rule spelt them, and text fields that accept them."""

from typing import Annotated

from pydantic import BeforeValidator


class SpeltInt(int):
    """An unquoted `007`: 7 against a number, "007" against text."""

    spelling: str


class SpeltFloat(float):
    """An unquoted `1.10`: 1.1 against a number, "1.10" against text."""

    spelling: str


def spelling(value: bool | float) -> str:
    """A number or boolean as its author typed it."""
    if isinstance(value, SpeltInt | SpeltFloat):
        return value.spelling
    return str(value).lower()


def as_text(value: object) -> object:
    return spelling(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(as_text)]
"""A text field for which people leave out the quotes: `run: true`, `VERSION: 1.10`."""
