"""Reads a JSON rule file into `Documents`, as `read_yaml` does for YAML."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from reactor_core.parsing.documents import (
    MAX_DEPTH,
    DocumentPath,
    Documents,
    Flaw,
    Unparsable,
    duplicate_key,
    is_detailed,
    is_top_level,
    scalar,
    too_deep,
)
from reactor_core.parsing.yaml_hints import MARKDOWN_FENCE

_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[{}\[\]]|[^\s"{}\[\],]++')
_SURROGATE = re.compile("[\ud800-\udfff]")
_FIXES = (
    ("```", MARKDOWN_FENCE),
    (r"//|/\*|#", "JSON has no comments; remove this one, or write the rules as YAML"),
    (r",?\s*[}\]]", "JSON allows no comma before a closing bracket, and no key without a value"),
    ("['\u201c\u201d\u201e\u2018\u2019]", 'JSON needs straight double quotes (") here'),
    (r"[^\S \t\r\n]", "this line has a non-breaking space; replace it with a plain space"),
    (r"\\", "a backslash starts an escape in JSON; write \\\\ for the character itself"),
    ("True|False|None", "JSON spells these true, false and null"),
    (r"\Z", "the file ends before its last bracket closes"),
)


@dataclass(slots=True)
class _OpenContainer:
    """A list or object whose end has not come yet."""

    place: DocumentPath
    with_lines: bool
    items: int = 0
    keys: set[str] = field(default_factory=set)


def read_json(text: str, detailed: Collection[DocumentPath] = ()) -> Documents:
    if not text.strip():
        return Documents()
    try:
        value = json.loads(text, parse_float=scalar, parse_int=scalar, parse_constant=str)
    except RecursionError:
        raise too_deep(1) from None
    except json.JSONDecodeError as error:
        fix = next((fix for pattern, fix in _FIXES if re.compile(pattern).match(text, error.pos)), None)
        problem = error.msg.lower().removesuffix(" at").removesuffix(" starting")
        raise Unparsable(error.lineno, fix or f"this is not valid JSON: {problem}") from None
    documents = Documents([value])
    _find_lines_and_flaws(text, detailed, documents)
    return documents


def _find_lines_and_flaws(text: str, detailed: Collection[DocumentPath], documents: Documents) -> None:
    """Finds the lines and flaws of text that is known to parse."""
    stack = [_OpenContainer((), with_lines=True)]
    key: str | None = None
    line, counted = 1, 0
    for token in _TOKEN.finditer(text):
        start, parent = token.start(), stack[-1]
        if (first := text[start]) in "}]":
            stack.pop()
            continue
        line += text.count("\n", counted, start)
        counted = start
        string = token[1] or '""'
        string = json.loads(string) if "\\" in string else string[1:-1]
        if not string.isascii() and _SURROGATE.search(string):
            message = "this text holds half of a \\u surrogate pair; write the whole character"
            documents.flaws.append(Flaw(parent.place or (0,), line, message))
        if token[2]:
            key = string
            if key in parent.keys:
                documents.flaws.append(Flaw((*parent.place, key), line, duplicate_key(key)))
            parent.keys.add(key)
            if parent.with_lines:
                documents.lines[(*parent.place, key)] = line
            continue
        if first in "{[" or parent.with_lines:
            place = (*parent.place, parent.items if key is None else key)
            if parent.with_lines or is_top_level(place):
                documents.lines.setdefault(place, line)
            if first in "{[":
                if len(place) > MAX_DEPTH:
                    raise too_deep(line)
                stack.append(_OpenContainer(place, bool(detailed) and is_detailed(place, detailed)))
        parent.items += 1
        key = None
