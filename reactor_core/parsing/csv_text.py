"""Reads CSV as a list of rows, keyed by the header. What could be read in two ways is refused."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.event import Json
from reactor_core.parsing.json_text import clip

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_ROWS_COMPARED = 100
_HEADER_FIRST = "if a title or a comment stands above the header, remove it"

_Row = tuple[int, list[str]]
"""The line on which a row ends, and its cells."""


def parse_csv(text: str, separator: str | None, size_limit: int) -> list[Json]:
    """Every value is text, without the spaces around it. Empty rows and columns are left out."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise InvalidInput('the CSV is not text; if it is UTF-16 without a BOM, set "encoding: utf-16"')
    if declared := _DECLARATION.match(text):  # Excel's way to name it.
        text, separator = text[declared.end() - 1 :], separator or declared[1]
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    rows = _rows(text, separator or _find_separator(text))
    line, names = next(rows, (0, []))
    names = names[: _filled_width(names)]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InvalidInput(f'line {line} of the CSV names "{clip(twice[0], 60)}" twice; rename one column')
    named = [(place, name) for place, name in enumerate(names) if name]
    unnamed = [place for place, name in enumerate(names) if not name]
    header_size, records = sum(map(len, names)), list[Json]()
    for number, cells in rows:
        if not _fits(cells, len(names)):
            raise InvalidInput(
                f"line {number} of the CSV has {len(cells)} cells, and the header on line {line} has "
                f"{len(names)}; give each row all its cells, quote a value that holds the separator, "
                f"and {_HEADER_FIRST}"
            )
        if nameless := [place for place in unnamed if cells[place]]:
            raise InvalidInput(
                f"column {nameless[0] + 1} of the CSV has values, but no name on line {line}; "
                f"name it, and {_HEADER_FIRST}"
            )
        if len(records) * header_size > size_limit:
            raise TooLarge("with the header's names in each row, the CSV is larger than limits.body_size")
        records.append({name: cells[place] for place, name in named})
    return records


def _rows(text: str, separator: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InvalidInput(
            f"line {reader.line_num} of the CSV does not parse ({error}); close each quote, and write "
            'a quote within a value as ""'
        ) from None


def _find_separator(text: str) -> str:
    """The one that splits the header. Of several, the one that splits the first rows alike."""
    samples: dict[str, list[_Row]] = {}
    for separator in _SEPARATORS:
        samples[separator] = []
        with suppress(InvalidInput):  # Quotes look wrong under the wrong separator.
            samples[separator].extend(islice(_rows(text, separator), _ROWS_COMPARED))
    splitting = [each for each, rows in samples.items() if rows and len(rows[0][1]) > 1]
    if not splitting:
        for separator, rows in samples.items():
            if len(rows) > 1 and len(rows[-1][1]) > 1 and separator != ",":
                raise InvalidInput(
                    f"the CSV has {_SEPARATORS[separator]} on line {rows[-1][0]}, but none in its header; "
                    f'{_HEADER_FIRST}, or for a single column set separator: ","'
                )
        return ","
    counts = {each: _fitting_rows(samples[each]) for each in splitting}
    best = [each for each in splitting if counts[each] == max(counts.values())]
    if len(best) > 1:
        raise InvalidInput(
            f"the CSV could be separated by {' or by '.join(_SEPARATORS[each] for each in best)}; "
            'say which in the source, such as separator: ";"'
        )
    return best[0]


def _fitting_rows(rows: list[_Row]) -> int:
    width = _filled_width(rows[0][1])
    return sum(_fits(cells, width) for _, cells in rows if len(cells) > 1)


def _fits(cells: list[str], width: int) -> bool:
    return len(cells) >= width and not any(cells[width:])


def _filled_width(cells: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)
