"""Plain data as YAML that loads back equal."""

from collections.abc import Iterator

import yaml

from reactor_core.event import Json
from reactor_core.fields import spelling
from reactor_core.parsing.documents import scalar
from reactor_core.parsing.yaml_hints import pasted_character

_NO_WRAPPING = 1 << 30


def dump_document(document: Json) -> str:
    """Keys keep their order, and numbers their spelling."""
    return _emit(_events(document, inline=False))


def dump_inline(value: Json) -> str:
    """On one line, as it would stand inside `[ ]`."""
    return _emit(_events([value], inline=True)).strip()[1:-1]


def _emit(content: Iterator[yaml.Event]) -> str:
    events = [
        yaml.StreamStartEvent(),
        yaml.DocumentStartEvent(),
        *content,
        yaml.DocumentEndEvent(),
        yaml.StreamEndEvent(),
    ]
    text: str = yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=_NO_WRAPPING)
    return text


def _events(value: Json, *, inline: bool) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, implicit=True, flow_style=inline)
        for key, item in value.items():
            yield _text(key)
            yield from _events(item, inline=inline)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield yaml.SequenceStartEvent(None, None, implicit=True, flow_style=inline)
        for item in value:
            yield from _events(item, inline=inline)
        yield yaml.SequenceEndEvent()
    elif isinstance(value, str):
        yield _text(value)
    else:
        yield yaml.ScalarEvent(None, None, (True, True), "null" if value is None else spelling(value))


def _text(text: str) -> yaml.ScalarEvent:
    """The emitter adds the quotes that syntax needs; those that meaning needs are asked for here."""
    plain = text != "<<" and isinstance(scalar(text), str) and not pasted_character(text)
    return yaml.ScalarEvent(None, None, (plain, True), str(text), style="|" if "\n" in text else None)
