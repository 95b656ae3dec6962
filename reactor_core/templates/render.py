"""Puts values into text, headers, JSON and prompts, so that each stays a value."""

import re
from collections.abc import Iterator
from contextlib import suppress

from reactor_core.errors import InvalidInput, Repairable
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump
from reactor_core.templates.parsing import is_plain, parse
from reactor_core.templates.paths import paths_in
from reactor_core.templates.values import Piece, Scope, Value, ValueOrigin, text_of

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# What JSON leaves as it is, but a model may read as a tag, a new line or hidden text.
_MISLEADING = re.compile("<(?=[^ =0-9])|[\x7f-\x9f\u2028-\u202e\u2066-\u2069\U000e0000-\U000e007f]")


def pieces_of(template: str, scope: Scope) -> list[Piece]:
    try:
        return parse(template).pieces(scope)
    except InvalidInput as error:
        raise Repairable(str(error)) from None


def render_text(template: str, scope: Scope) -> str:
    if is_plain(template):
        return template
    return "".join([p if isinstance(p, str) else text_of(p.data) for p in pieces_of(template, scope)])


def render_header(template: str, scope: Scope) -> str:
    value = render_text(template, scope).strip()
    if _CONTROL.search(value):
        raise Repairable(
            "a header cannot hold a line break or control character; "
            "add `| urlencode` or `| tojson`, or send the value in the body"
        )
    return value


def render_json(value: Json, scope: Scope) -> Json:
    """A string that is one whole placeholder gives the value itself, of whatever type."""
    if isinstance(value, str):
        if is_plain(value):
            return value
        if parse(value).is_one_placeholder and isinstance(only := pieces_of(value, scope)[0], Value):
            return only.data
        return render_text(value, scope)
    if isinstance(value, dict):
        members = {render_text(text_of(key), scope): render_json(item, scope) for key, item in value.items()}
        if len(members) < len(value):
            raise Repairable("two keys of one JSON object came out the same; give each a fixed part")
        return members
    if isinstance(value, list | tuple):
        return [render_json(item, scope) for item in value]
    return value


def render_prompt(template: str, scope: Scope) -> str:
    """Event values are written as JSON, so that text is inside quotes which it cannot close."""
    if is_plain(template):
        return template
    if "env" in parse(template).variables:
        raise Repairable(_NO_ENV_IN_PROMPTS)
    pieces = pieces_of(template, scope)
    texts = [piece if isinstance(piece, str) else "" for piece in pieces]
    inside_quotes = False
    for index, piece in enumerate(pieces):
        if isinstance(piece, str):
            inside_quotes = _ends_inside_quotes(piece, inside_quotes)
        elif piece.origin is ValueOrigin.AUTHOR:
            texts[index] = text_of(piece.data)
        elif inside_quotes and _closes_quotes(pieces[index + 1 :]):
            # A second pair of quotes would close the author's.
            texts[index] = _quoted(text_of(piece.data))[1:-1]
        else:
            texts[index] = _quoted(piece.data)
    return "".join(texts)


def check_prompt(template: str) -> str:
    if "env" in variables(template):
        raise InvalidInput(_NO_ENV_IN_PROMPTS)
    return template


_NO_ENV_IN_PROMPTS = (
    "env cannot be used in text for a model, which must never see a secret; "
    "give the variable to the agent's commands with agent.env"
)


def _ends_inside_quotes(text: str, began_inside: bool) -> bool:
    _, new_line, last_line = text.rpartition("\n")
    return (began_inside and not new_line) != bool(last_line.count('"') % 2)


def _closes_quotes(rest: list[Piece]) -> bool:
    for piece in rest:
        if isinstance(piece, str) and (found := re.search('["\n]', piece)):
            return found[0] == '"'
    return False


def _quoted(data: Json) -> str:
    return _MISLEADING.sub(lambda found: _escaped(found[0]), dump(data).decode())


def _escaped(character: str) -> str:
    return "\\u" + character.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")


def variables(value: Json) -> frozenset[str]:
    """The root variables of all templates within. Raises InvalidInput for one that is malformed."""
    return frozenset[str]().union(*[parse(text).variables for text in _strings(value) if not is_plain(text)])


def uses(value: Json, variable: str) -> bool:
    """Whether a template within uses the variable. Other text, such as a regex, may lie among them."""
    for text in _strings(value):
        if variable in text and not is_plain(text):
            with suppress(InvalidInput):
                if variable in parse(text).variables:
                    return True
    return False


def must_be_given(value: Json, variable: str) -> bool:
    """Like `uses`, but not where the template sets that name itself, as a loop does, or has a `default`."""
    texts = (text for text in _strings(value) if variable in text)
    return any(path[0] == variable for text in texts for path in paths_in(text, required=True))


def _strings(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _strings(item)
