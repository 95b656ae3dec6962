"""Asks an agent for a result, and finds it in the answer. It is all text, so it fits every back end."""

import re
from itertools import islice
from typing import NamedTuple

from executor.excerpt import one_line
from executor.output.shape import Shape, schema_of, validator_of
from reactor_core.errors import InvalidInput, Repairable, TooLarge
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump, parse, undump
from reactor_core.redaction import Redactor

MAX_RESULT_BYTES = 64 * 1024
_MAX_ERRORS = 10
_FORMS = (
    re.compile(r"```json\b(.*?)```[ \t\r]*$", re.DOTALL | re.MULTILINE | re.IGNORECASE),
    re.compile(r"```\s*([{\[].*?)```[ \t\r]*$", re.DOTALL | re.MULTILINE),
    re.compile(r"^(\{.*\}|\[.*\]\Z)", re.DOTALL | re.MULTILINE),
    re.compile(r'(\{\s*".*\})', re.DOTALL),
)


class WrongResult(InvalidInput):
    """The answer has no result, or one that does not fit the shape."""


class SplitAnswer(NamedTuple):
    """An answer's words for people, and its result."""

    prose: str
    result: Json


def result_request(shape: Shape) -> str:
    return (
        "End your answer, after your sentences for the owner, with the result in one ```json block. "
        f"It must fit this JSON Schema:\n{dump(schema_of(shape)).decode()}"
    )


def correction_request(wrong: WrongResult, shape: Shape) -> str:
    return f"Your answer was not accepted: {wrong}.\nGive the whole answer again. {result_request(shape)}"


def split_answer(text: str, shape: Shape, redactor: Redactor) -> SplitAnswer:
    """The result has no secrets. An answer that is only a result gets that in words as its prose."""
    found = next((matches[-1] for form in _FORMS if (matches := list(form.finditer(text)))), None)
    if found is None:
        raise WrongResult("it has no ```json block with the result")
    try:
        encoded = dump(parse(found[1].strip()))
    except (InvalidInput, TooLarge) as error:
        raise WrongResult(f"its result cannot be read ({one_line(str(error), redactor)})") from None
    if len(encoded) > MAX_RESULT_BYTES:
        raise WrongResult(f"its result is larger than {MAX_RESULT_BYTES // 1024} KiB")
    result = redactor.redact(undump(encoded))
    if errors := _errors(result, shape):
        raise WrongResult("; ".join(one_line(error, redactor, 300) for error in errors))
    prose = "\n\n".join(filter(None, (text[: found.start()].strip(), text[found.end() :].strip())))
    return SplitAnswer(prose or _in_words(result), result)


def _errors(result: Json, shape: Shape) -> list[str]:
    from referencing.exceptions import Unresolvable

    try:
        errors = islice(validator_of(schema_of(shape)).iter_errors(result), _MAX_ERRORS)
        return [f"at {error.json_path}, {error.message}" for error in errors]
    except (RecursionError, Unresolvable):
        raise Repairable('a $ref in the schema of "output" leads nowhere, or to itself; correct it') from None


def _in_words(value: Json, separator: str = "\n") -> str:
    if isinstance(value, dict) and value:
        return separator.join(f"{name}: {_in_words(each, ', ')}" for name, each in value.items())
    if isinstance(value, list) and value:
        between = "; " if isinstance(value[0], dict) else ", "
        return between.join(_in_words(each, ", ") for each in value)
    return "none" if value in (None, [], {}) else value if isinstance(value, str) else dump(value).decode()
