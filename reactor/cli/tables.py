"""Tables that fit the terminal, and are not shortened in a pipe. Rich takes seconds for ten thousand rows."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from reactor.cli.output import Part, Span, Tone, columns, lines_of, say_lines
from reactor.words import safe

_GAP = 2
_MIN_COLUMN_WIDTH = 16


def show_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[Part]],
    *,
    shorten: Sequence[str] = (),
    optional: Collection[str] = (),
) -> None:
    """Prints a table. In a terminal, empty columns are left out.

    If it is too wide, the columns in `shorten` are cut in that order, and then `optional` ones are dropped.
    """
    titles = [Span(heading.upper(), Tone.FAINT) for heading in headings]
    cells = [titles, *([_cell(part) for part in row] for row in rows)]
    widths = {name: max(width(row[at].text) for row in cells) for at, name in enumerate(headings)}
    if room := columns():
        filled = (name for at, name in enumerate(headings) if any(row[at].text for row in cells[1:]))
        widths = _fit({name: widths[name] for name in filled}, room, shorten, optional)
    shown = [(at, widths[name]) for at, name in enumerate(headings) if name in widths]
    say_lines(_line(row, shown) for row in cells)


def show_facts(facts: Iterable[tuple[str, Part | None]]) -> None:
    """Labels with their values in full. A fact without a value is left out."""
    known = [(label, _span(value)) for label, value in facts if value]
    indent = max((len(label) for label, _ in known), default=0) + _GAP
    say_lines(
        (Span(("" if number else label).ljust(indent), Tone.FAINT), Span(line, value.tone))
        for label, value in known
        for number, line in enumerate(wrapped(value.text, indent))
    )


def wrapped(text: str, indent: int) -> Iterator[str]:
    """The lines of a text, broken to fit in the terminal beside an indent."""
    room = columns()
    for line in map(safe, lines_of(text)):
        if room is None or width(line) <= room - indent:
            yield line
        else:
            from textwrap import wrap

            from rich.cells import chop_cells

            left = max(room - indent, _MIN_COLUMN_WIDTH)
            for piece in wrap(line, left, break_on_hyphens=False):
                yield from chop_cells(piece, left)


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _span(part: Part) -> Span:
    return Span(part) if isinstance(part, str) else part


def _cell(part: Part) -> Span:
    span = _span(part)
    return span if span.text.isprintable() else Span(safe(" ".join(span.text.split())), span.tone)


def _fit(
    wanted: dict[str, int], room: int, shorten: Sequence[str], optional: Collection[str]
) -> dict[str, int]:
    widths = dict(wanted)
    excess = sum(widths.values()) + _GAP * (len(widths) - 1) - room
    for name in shorten:
        given = max(0, min(excess, widths.get(name, 0) - _MIN_COLUMN_WIDTH))
        if given:
            widths[name], excess = widths[name] - given, excess - given
    if excess > 0 and (spare := next((name for name in optional if name in widths), None)):
        return _fit({name: each for name, each in wanted.items() if name != spare}, room, shorten, optional)
    return widths


def _line(row: Sequence[Span], shown: Sequence[tuple[int, int]]) -> list[Part]:
    parts: list[Part] = []
    padding = 0
    for at, room in shown:
        cell = row[at]
        if (used := width(cell.text)) > room:
            from rich.cells import set_cell_size

            cell, used = Span(set_cell_size(cell.text, room - 1) + "…", cell.tone), room
        if used:
            parts += [" " * padding, cell]
            padding = 0
        padding += room - used + _GAP
    return parts
