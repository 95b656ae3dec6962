"""Reads YAML into plain data with YAML 1.2 scalars, straight from the C parser's events.

PyYAML's own loader reads `no` as false and `18:00` as 1080, lets duplicate keys and alias bombs
through, and overflows the C stack on deep nesting.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from yaml import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    MarkedYAMLError,
    ScalarEvent,
    SequenceEndEvent,
)
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.reader import ReaderError

from reactor_core.errors import TooLarge
from reactor_core.event import Json
from reactor_core.fields import SpeltFloat, SpeltInt
from reactor_core.parsing import yaml_hints
from reactor_core.parsing.documents import (
    MAX_DEPTH,
    DocumentPath,
    Documents,
    Flaw,
    Unparsable,
    decode,
    duplicate_key,
    is_detailed,
    is_top_level,
    scalar,
    too_deep,
)

_STANDARD_TAG = "tag:yaml.org,2002:"
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_MAX_LINE_LENGTH = 1000  # only this much of a line is searched for the cause of a syntax error


def parse_yaml(text: str | bytes, max_size: int) -> Json:
    """The one document of a data file, or a list of several.

    A number that JSON would spell otherwise (`1.10`, `007`) stays text, so that nothing is lost.
    """
    documents = _read(decode(text, max_size), max_size, _plain_scalar, ())
    for flaw in documents.flaws:
        if not flaw.valid_yaml:
            raise Unparsable(flaw.line, flaw.message)
    return documents.values if len(documents.values) > 1 else next(iter(documents.values), None)


def read_yaml(text: str, max_size: int, detailed: Collection[DocumentPath] = ()) -> Documents:
    """Reads a rule file: every document, and the line of each value under the `detailed` places.

    Numbers keep their spelling. The first syntax error raises `Unparsable`.
    """
    return _read(text, max_size, scalar, detailed)


def _plain_scalar(text: str) -> Json:
    value = scalar(text)
    return text if isinstance(value, SpeltInt | SpeltFloat) else value


def _read(
    text: str, max_size: int, resolve: Callable[[str], Json], detailed: Collection[DocumentPath]
) -> Documents:
    try:
        return _Builder(text, max_size=max_size, resolve=resolve, detailed=detailed).build()
    except (ReaderError, UnicodeEncodeError) as error:
        offset = error.position if isinstance(error, ReaderError) else len(text[: error.start].encode())
        line = text.encode(errors="replace").count(b"\n", 0, offset) + 1
        raise Unparsable(line, "this line holds a control character; remove it") from None
    except MarkedYAMLError as error:
        raise _syntax_error(error, text) from None


def _syntax_error(error: MarkedYAMLError, text: str) -> Unparsable:
    """The parser's error as the line that is most likely wrong, and the most likely fix."""
    lines = [line[:_MAX_LINE_LENGTH] for line in _LINE_BREAK.split(text)]
    problem, context = error.problem or "", error.context or ""
    found = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    opened = min(error.context_mark.line if error.context_mark else found, found)
    if "nesting depth" in problem:
        return too_deep(found + 1)
    unclosed = "flow" in context or "simple key" in context or "found unexpected" in problem
    index = opened if unclosed else found
    for near in (found, index, max(found - 1, 0)):
        if message := yaml_hints.layout_hint(lines[near]):
            return Unparsable(near + 1, message)
    for near in (index, found):
        if message := yaml_hints.quoting_hint(lines[near], problem):
            return Unparsable(near + 1, message)
    return Unparsable(index + 1, yaml_hints.general_hint(problem, context))


@dataclass(frozen=True, slots=True)
class _Anchored:
    """The value of an anchor. `size` and `height` are what each alias of it adds to the limits."""

    value: Json
    size: int
    height: int
    flaw: Flaw | None


class _Builder:
    """Builds the values of one text from the parser's events."""

    def __init__(
        self,
        text: str,
        *,
        max_size: int,
        resolve: Callable[[str], Json],
        detailed: Collection[DocumentPath],
    ) -> None:
        self._next: Callable[[], Any] = CParser(text).get_event
        self._resolve = resolve
        self._detailed = detailed
        self._max_size = max_size
        self._size = len(text)
        self._deepest = 0
        self._anchors: dict[str, _Anchored] = {}
        # Both save time, and let ten thousand rules share one copy of each word.
        self._scalars: dict[str, Json] = {}
        self._keys: dict[str, str] = {}
        self._documents = Documents()

    def build(self) -> Documents:
        values = self._documents.values
        while (event := self._next()) is not None:
            if type(event) is DocumentStartEvent:
                event, place = self._next(), (len(values),)
                self._documents.lines[place] = event.start_mark.line + 1
                values.append(self._node(event, place))
        return self._documents

    def _node(self, event: Any, place: DocumentPath) -> Json:
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event, place)
        if (depth := len(place)) > MAX_DEPTH:
            raise too_deep(event.start_mark.line + 1)
        size_before, deepest_before, flaws_before = self._size, self._deepest, len(self._documents.flaws)
        self._deepest = depth
        value: Json
        if kind is ScalarEvent:
            value, end = self._scalar(event, place), event
        else:
            if is_top_level(place):
                self._documents.lines.setdefault(place, event.start_mark.line + 1)
            if event.tag is not None and not event.tag.startswith(_STANDARD_TAG):
                self._flag_tag(event, place)
            with_lines = bool(self._detailed) and is_detailed(place, self._detailed)
            value, end = (self._mapping if kind is MappingStartEvent else self._list)(place, with_lines)
        if event.anchor is not None:
            size = end.end_mark.index - event.start_mark.index + self._size - size_before
            flaw = self._documents.flaws[-1] if len(self._documents.flaws) > flaws_before else None
            self._anchors[event.anchor] = _Anchored(value, size, self._deepest - depth, flaw)
        if deepest_before > self._deepest:
            self._deepest = deepest_before
        return value

    def _list(self, place: DocumentPath, with_lines: bool) -> tuple[Json, Any]:
        items: list[Json] = []
        while type(event := self._next()) is not SequenceEndEvent:
            inner = (*place, len(items))
            if with_lines:
                self._documents.lines[inner] = event.start_mark.line + 1
            items.append(self._node(event, inner))
        return items, event

    def _mapping(self, place: DocumentPath, with_lines: bool) -> tuple[Json, Any]:
        mapping: dict[str, Json] = {}
        merged: dict[str, Json] = {}
        next_event, scalars, keys = self._next, self._scalars, self._keys
        while type(start := next_event()) is not MappingEndEvent:
            if type(start) is not ScalarEvent or (key := keys.get(start.value)) is None or start.anchor:
                key = self._key(start, place)
            event = next_event()
            if with_lines:
                self._documents.lines[(*place, key)] = start.start_mark.line + 1
            if key in mapping:
                self._flag(start, (*place, key), duplicate_key(key))
            if key == "<<" and type(start) is ScalarEvent and not start.style:
                self._merge(event, place, merged)
            elif type(event) is not ScalarEvent or event.anchor or event.tag:
                mapping[key] = self._node(event, (*place, key))
            elif event.style:
                mapping[key] = event.value
            elif (text := event.value) in scalars:
                mapping[key] = scalars[text]
            else:
                mapping[key] = self._scalar(event, (*place, key))
        return merged | mapping if merged else mapping, start

    def _key(self, event: Any, place: DocumentPath) -> str:
        """Keys are always text, as in JSON."""
        flaws = len(self._documents.flaws)
        value = self._node(event, (*place, ""))
        if isinstance(value, dict | list):
            self._flag(event, place, 'a value that starts with "{{" needs quotes, as in "{{ payload.name }}"')
            return ""
        key: str = event.value if type(event) is ScalarEvent else str(value)
        if len(self._documents.flaws) == flaws:
            self._keys[key] = key
        return key

    def _merge(self, event: Any, place: DocumentPath, merged: dict[str, Json]) -> None:
        value = self._node(event, (*place, "<<"))
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, dict):
                merged.update({key: item for key, item in part.items() if key not in merged})
            else:
                self._flag(event, place, '"<<" merges a mapping or a list of them, as in <<: *defaults')

    def _scalar(self, event: Any, place: DocumentPath) -> Json:
        text: str = event.value
        if event.tag is not None:
            if event.tag.startswith(_STANDARD_TAG):
                return self._resolve(text) if event.tag.endswith(("int", "float", "bool", "null")) else text
            self._flag_tag(event, place)
            return f"{event.tag} {text}"
        if event.style:
            return text
        if not text.isascii() and (message := yaml_hints.pasted_character(text)):
            self._flag(event, place, message, valid_yaml=True)
            return text
        value = self._scalars[text] = self._resolve(text)
        return value

    def _alias(self, event: Any, place: DocumentPath) -> Json:
        if (anchored := self._anchors.get(event.anchor)) is None:
            message = f'no anchor "&{event.anchor}" is complete before this; quote text that starts with "*"'
            self._flag(event, place, message)
            return None
        self._size += anchored.size
        if self._size > self._max_size:
            raise TooLarge(f"its aliases expand the file past the limit of {self._max_size:,} bytes")
        self._deepest = max(self._deepest, len(place) + anchored.height)
        if self._deepest > MAX_DEPTH:
            raise too_deep(event.start_mark.line + 1)
        if anchored.flaw:
            message = f'"*{event.anchor}" repeats the mistake on line {anchored.flaw.line}'
            self._flag(event, place, message, valid_yaml=anchored.flaw.valid_yaml)
        return anchored.value

    def _flag_tag(self, event: Any, place: DocumentPath) -> None:
        message = f'YAML reads "{event.tag}" as a tag; put quotes around a value that starts with "!"'
        self._flag(event, place, message, valid_yaml=True)

    def _flag(self, event: Any, place: DocumentPath, message: str, *, valid_yaml: bool = False) -> None:
        self._documents.flaws.append(Flaw(place, event.start_mark.line + 1, message, valid_yaml))
