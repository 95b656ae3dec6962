"""The `output` key, in its short form or as a JSON Schema."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, TypeAlias

from pydantic import AfterValidator

from conditions.parse import mistake_at
from reactor_core.errors import InvalidInput, did_you_mean
from reactor_core.event import Json

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

Shape: TypeAlias = dict[str, Json]

_TYPES = ("string", "number", "integer", "boolean")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_FORMS = f'write {", ".join(_TYPES)}, a list such as "string[]", choices such as [low, high], or more fields'


def is_schema(shape: Shape) -> bool:
    return shape.keys() == {"schema"} and isinstance(shape["schema"], dict)


def schema_of(shape: Shape) -> dict[str, Json]:
    return shape["schema"] if is_schema(shape) else _expanded(shape, ())


def validator_of(schema: dict[str, Json]) -> "Validator":
    from jsonschema.validators import Draft202012Validator, validator_for
    from referencing import Registry

    # Without a registry of its own, a validator downloads what a `$ref` names.
    return validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def may_be_slow(shape: Shape) -> bool:
    """Whether a check against it can take very long, through a regular expression or references."""
    slow = (*_REFERENCES, "pattern", "patternProperties")
    return is_schema(shape) and any(key in slow for key, _ in _members(shape))


def part_at(schema: Json, path: Sequence[object]) -> dict[str, Json]:
    """The schema of the value at `path`; empty if that is not known. Raises if there can be no such value."""
    for step in path:
        if not isinstance(schema, dict) or not {"allOf", "anyOf", "oneOf", "if", *_REFERENCES}.isdisjoint(
            schema
        ):
            return {}
        kind, fields = schema.get("type"), schema.get("properties")
        if not isinstance(step, str) or step.isdecimal():
            schema = schema.get("items") if kind == "array" and "prefixItems" not in schema else None
        elif fields and step in fields:
            schema = fields[step]
        elif fields and not (schema.get("additionalProperties") or "patternProperties" in schema):
            if step in schema.get("required", ()):
                return {}
            raise InvalidInput(f'"output" has no field "{step}"{did_you_mean(step, fields)}')
        elif kind in (*_TYPES, "array") or (kind is None and _are_scalars(schema.get("enum"))):
            raise InvalidInput(f'"output" has no field "{step}" there, since that value has no fields')
        else:
            return {}
    return schema if isinstance(schema, dict) else {}


def describe_shape(shape: Shape) -> str:
    fields = schema_of(shape).get("properties")
    return f"a result with {', '.join(fields)}" if fields else "a result that fits a JSON Schema"


def _expanded(written: Json, at: tuple[str | int, ...]) -> dict[str, Json]:
    if isinstance(written, dict) and written:
        fields = {name: _expanded(each, (*at, name)) for name, each in written.items()}
        return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
    if isinstance(written, str):
        if written.endswith("[]"):
            return {"type": "array", "items": _expanded(written[:-2], at)}
        if written in _TYPES:
            return {"type": written}
        raise mistake_at(at, f'unknown type "{written}"; {_FORMS}')
    if isinstance(written, list) and len(written) == 1:
        return {"type": "array", "items": _expanded(written[0], (*at, 0))}
    if _are_scalars(written):
        return {"enum": written}
    raise mistake_at(at, f"this is no type; {_FORMS}" if at else '"output" is empty; name its fields')


def _are_scalars(values: Json) -> bool:
    return isinstance(values, list) and bool(values) and not any(isinstance(v, dict | list) for v in values)


def _members(value: Json) -> Iterator[tuple[object, Json]]:
    """Each key or index at any depth, with its value."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield key, item
            yield from _members(item)


def _check_schema(schema: dict[str, Json]) -> None:
    from jsonschema import SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    if not isinstance(schema.get("$schema", ""), str):
        raise mistake_at(("schema", "$schema"), "this must be the address of a version of JSON Schema")
    try:
        validator_of({"$schema": schema.get("$schema", "")}).check_schema(schema)
    except SchemaError as error:
        raise mistake_at(("schema", *error.path), f"this is not a JSON Schema: {error.message}") from None
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    for key, target in _members(schema):
        if key in _REFERENCES and isinstance(target, str):
            try:
                resolver.lookup(target)
            except (Unresolvable, ValueError):
                message = f'"{target}" is not in this schema, and Reactor fetches none; put it under $defs'
                raise mistake_at(("schema",), message) from None


def _checked(shape: Shape) -> Shape:
    if any("{{" in text for pair in _members(shape) for text in pair if isinstance(text, str)):
        raise InvalidInput('"output" takes no template; write its fields and choices out')
    if is_schema(shape):
        _check_schema(shape["schema"])
    else:
        schema_of(shape)
    return shape


OutputKey = Annotated[Shape, AfterValidator(_checked)]
