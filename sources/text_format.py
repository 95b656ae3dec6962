"""The `format` and `separator` keys, which polls, commands and files share."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.limits import Limits


def _checked(separator: str) -> str:
    if len(separator) != 1 or separator in ' "\r\n\0':
        raise InvalidInput('a separator is one character, such as ";", or "\\t" in double quotes for a tab')
    return separator


Format = Annotated[Literal["csv"] | None, Field(description="csv: a list of rows, keyed by the header")]
Separator = Annotated[
    Annotated[str, AfterValidator(_checked)] | None,
    Field(description="For format: csv; by default the comma, semicolon, tab or bar of the header"),
]


def check_format(format: str | None, separator: str | None, **excluded: object) -> None:
    """`excluded` holds the source's keys that cannot go with a format."""
    if separator and not format:
        raise InvalidInput('"separator" goes with "format: csv"; add that, or remove it')
    for key, value in excluded.items():
        if format and value:
            raise InvalidInput(f'"format: csv" reads a whole table, so it cannot go with "{key}"; remove one')


def csv_rows(text: str, separator: str | None, limits: Limits) -> Json:
    from reactor_core.parsing.csv_text import parse_csv

    return parse_csv(text, separator, limits.body_size)


def sample_rows(given: Json, separator: str | None) -> Json:
    """A person may give a test's table as text, or as its rows."""
    return csv_rows(given, separator, Limits()) if isinstance(given, str) else given
