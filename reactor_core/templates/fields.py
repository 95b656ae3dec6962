"""The types of rule keys that hold templates. Mistakes in them are found when the rule loads."""

from typing import Annotated

from pydantic import AfterValidator, PlainSerializer, PlainValidator, WithJsonSchema

from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.fields import Text, as_text
from reactor_core.templates.parsing import is_plain, parse
from reactor_core.templates.render import check_prompt, variables
from reactor_core.templates.shell import check_shell
from reactor_core.templates.url import check_url


def _check_text(template: str) -> str:
    if not is_plain(template):
        parse(template)
    return template


def _check_json(value: Json) -> Json:
    variables(value)
    return value


def _command_line(value: object) -> str | tuple[str, ...]:
    """Not a pydantic union, which would report one mistake once for each of its forms."""
    run = as_text(value)
    if isinstance(run, str) and run.strip():
        return check_shell(run)
    if isinstance(run, list | tuple) and run:
        argv = [text for text in map(as_text, run) if isinstance(text, str)]
        if len(argv) == len(run):
            return tuple(map(_check_text, argv))
    raise InvalidInput(
        "write a command as text for sh, or as a list of a program and its arguments; "
        "put quotes around one that starts with {{"
    )


Template = Annotated[Text, AfterValidator(_check_text)]
UrlTemplate = Annotated[Text, AfterValidator(check_url)]
PromptTemplate = Annotated[Text, AfterValidator(check_prompt)]
JsonTemplate = Annotated[Json, AfterValidator(_check_json)]

_SCALAR = ["string", "number", "boolean"]
CommandLine = Annotated[
    str | tuple[str, ...],
    PlainValidator(_command_line),
    PlainSerializer(lambda run: run),
    WithJsonSchema(
        {"anyOf": [{"type": _SCALAR}, {"type": "array", "items": {"type": _SCALAR}, "minItems": 1}]}
    ),
]
