"""`Conditions`, the field type that reads conditions as they are written and refuses the wrong ones."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import core_schema

from conditions.nodes import Group, Join, Leaf, Node
from conditions.numbers import DECIMAL_MARKS, is_number, number_of, why_not_a_number, with_decimal
from conditions.operators.base import OPERATORS, BaselineOperator, Comparison, ValueUse, operator_named
from conditions.paths import CompiledPath, parse_path
from conditions.regex import compile_regex
from conditions.selector import selector_for
from conditions.values import literal, text_of
from reactor_core.config import Config
from reactor_core.errors import InvalidInput, did_you_mean
from reactor_core.event import Json

T = TypeVar("T")
Location: TypeAlias = tuple[str | int, ...]

_MAX_NESTING = 32
_EXAMPLE = "{field: $.status, op: eq, value: error}"
_BOUNDED_OPS = ("gt", "gte", "lt", "lte")
_OPS_WITHOUT_NUMBERS = ("contains", "matches", "exists", "added")
# A number with a unit, such as 90% or 10 GB. Dates, times and versions are not like this.
_QUANTITY = re.compile(r"\s*[$€£¥]?([-+]?[0-9]+(?:[.,][0-9]+)*)\s*(?:[%‰°]|[^\W\d_])(?:[^\W\d_]|[/%² ])*")
_SYNONYMS = {"path": "field", "key": "field", "operator": "op", "and": "all", "or": "any"}


def _key(description: str, alias: str | None = None) -> Any:
    # A factory keeps the key optional without publishing a default for it.
    return Field(default_factory=str, description=description, alias=alias)


class Condition(Config):
    """A leaf (field or meta, op, value), or one of all, any and not."""

    field: str = _key("A JSONPath into the payload, such as $.status")
    meta: str = _key("A JSONPath into meta, in place of field")
    op: str = _key(", ".join(OPERATORS.built_in))
    value: Json = _key("What to compare with")
    extract: str = _key("A regular expression that first picks text out of the value")
    decimal: Literal[".", ","] = _key('The decimal mark of numbers in text: "," for 1.299,00')
    by: str = _key("For added: the path of each item's identity")
    all: "Condition | list[Condition]" = _key("Every one holds")
    any: "Condition | list[Condition]" = _key("At least one holds")
    not_: "Condition | list[Condition]" = _key("This does not hold", alias="not")


# The model gives the keys and the published schema. Reading is done below, into far smaller records.
_KEYS = frozenset(field.alias or name for name, field in Condition.model_fields.items())
_JOINS = frozenset(join.value for join in Join)


def mistake_at(location: Location, message: str) -> ValidationError:
    """Raised in a validator, pydantic reports it at this place below the value being validated."""
    detail: Any = {
        "type": "value_error",
        "loc": location,
        "input": None,
        "ctx": {"error": InvalidInput(message)},
    }
    return ValidationError.from_exception_data("conditions", [detail])


def _read_all(written: object, at: Location, depth: int) -> tuple[Node, ...]:
    if isinstance(written, (list, tuple)):
        return tuple([_read(member, (*at, place), depth) for place, member in enumerate(written)])
    return () if written is None else (_read(written, at, depth),)


def _read(written: object, at: Location, depth: int) -> Node:
    if not isinstance(written, dict):
        if isinstance(written, (Leaf, Group)):
            return written
        raise mistake_at(at, f"write a condition as a mapping, such as {_EXAMPLE}")
    if not _KEYS.issuperset(written):
        key = next(str(key) for key in written if key not in _KEYS)
        raise mistake_at((*at, key), f'unknown key "{key}"{_fix_for_key(key)}')
    return _read_leaf(written, at) if _JOINS.isdisjoint(written) else _read_group(written, at, depth)


def _fix_for_key(key: str) -> str:
    if key in OPERATORS.built_in:
        return f'; write "op: {key}", with what to compare under "value"'
    return did_you_mean(_SYNONYMS.get(key, key), _KEYS)


def _read_group(written: dict[str, Json], at: Location, depth: int) -> Group:
    join = next(key for key in written if key in _JOINS)
    if other := next((key for key in written if key != join), None):
        raise mistake_at((*at, other), f'"{other}" cannot stand beside "{join}"; make them two list items')
    if depth == _MAX_NESTING:
        raise mistake_at(at, f"conditions may be nested up to {_MAX_NESTING} deep; flatten them")
    if not (members := _read_all(written[join], (*at, join), depth + 1)):
        raise mistake_at((*at, join), f'"{join}" is empty; put a condition under it, or remove it')
    return Group(Join(join), members)


def _read_leaf(written: dict[str, Json], at: Location) -> Leaf:
    in_meta = "meta" in written
    if in_meta and "field" in written:
        raise mistake_at((*at, "meta"), 'give "field" or "meta", not both; make them two conditions')
    if not in_meta and "field" not in written:
        raise mistake_at(at, 'this condition needs a "field", such as $.status ($ is the whole payload)')
    if "op" not in written:
        raise mistake_at(at, f'this condition needs an "op": one of {", ".join(OPERATORS.names())}')
    extract = _parsed(written, "extract", at, _checked_regex) if "extract" in written else None
    decimal = _parsed(written, "decimal", at, _checked_decimal) if "decimal" in written else None
    side = "meta" if in_meta else "field"
    selector = _parsed(written, side, at, lambda text: selector_for(in_meta, text, extract, decimal))
    op, operator = _parsed(written, "op", at, lambda text: (text.strip(), operator_named(text.strip())))
    by = _read_by(written, op, at) if "by" in written else None
    _check_value(written, op, operator, at)
    if decimal and op in _OPS_WITHOUT_NUMBERS:
        raise mistake_at((*at, "decimal"), f'"{op}" compares no numbers; remove "decimal"')
    if op in _BOUNDED_OPS:
        _check_bound(written["value"], decimal, (*at, "value"))
    written_value = literal(written["value"]) if "value" in written else ""
    return _shared(Leaf(selector, op, written_value, by, written.get("value"), operator))


def _parsed(written: dict[str, Json], key: str, at: Location, parse: Callable[[str], T]) -> T:
    if (text := text_of(written[key])) is None:
        raise mistake_at((*at, key), f'"{key}" must be text; fill it in, in quotes if it has brackets')
    try:
        return parse(text)
    except InvalidInput as error:
        raise mistake_at((*at, key), str(error)) from None


def _checked_regex(pattern: str) -> str:
    compile_regex(pattern)
    return pattern


def _checked_decimal(mark: str) -> str:
    if mark not in DECIMAL_MARKS:
        raise InvalidInput('"decimal" is "," for 1.299,00 or "." for 1,299.00; write one, in quotes')
    return mark


def _check_bound(value: Json, decimal: str | None, at: Location) -> None:
    """Refuses a bound that is meant as a number, but would compare as text or as another number."""
    if is_number(value):
        if (
            decimal == ","
            and is_number(grouped := with_decimal(text := literal(value), ","))
            and grouped != value
        ):
            raise mistake_at(
                at, f'{text} could be two numbers; write {grouped}, or "{text.replace(".", ",")}"'
            )
    elif number_of(with_decimal(value, decimal) if decimal else value) is None:
        if any(is_number(with_decimal(value, mark)) for mark in DECIMAL_MARKS):
            raise mistake_at(at, f'"{value}" cannot be compared: {why_not_a_number(value)}')
        if quantity := _QUANTITY.fullmatch(value):
            raise mistake_at(
                at,
                f'"{value}" is not a number; write {quantity[1]} without its unit, '
                "and if the field has the unit too, add `extract: '[\\d.,]+'`",
            )


def _read_by(written: dict[str, Json], op: str, at: Location) -> CompiledPath:
    if op != "added":
        raise mistake_at((*at, "by"), '"by" goes only with "op: added"; remove it')
    return _parsed(written, "by", at, parse_path)


def _check_value(
    written: dict[str, Json], op: str, operator: Comparison | BaselineOperator, at: Location
) -> None:
    if "value" not in written:
        if operator.takes is ValueUse.REQUIRED:
            raise mistake_at((*at, "op"), f'"{op}" needs a "value" to compare with; add one')
    elif operator.takes is ValueUse.FORBIDDEN:
        opposite = ', and put the condition under "not:"' if written["value"] is False else ""
        raise mistake_at((*at, "value"), f'"{op}" takes no "value"; remove it{opposite}')
    elif isinstance(operator, Comparison) and operator.check:
        try:
            operator.check(written["value"])
        except InvalidInput as error:
            raise mistake_at((*at, "value"), str(error)) from None


@lru_cache(maxsize=512)
def _shared(leaf: Leaf) -> Leaf:
    """Many rules repeat a leaf; they keep one copy."""
    return leaf


class _ConditionsSchema:
    def __get_pydantic_core_schema__(self, _type: object, _handler: object) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda written: _read_all(written, (), 0),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda nodes: [node.as_json() for node in nodes]
            ),
        )

    def __get_pydantic_json_schema__(self, _schema: object, handler: Any) -> Any:
        return handler(TypeAdapter(Condition | list[Condition]).core_schema)


Conditions = Annotated[tuple[Node, ...], _ConditionsSchema()]
"""All of these must hold. One condition may stand in place of the list."""
