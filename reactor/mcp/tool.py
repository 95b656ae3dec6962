"""A function as a tool: a plain schema for its arguments, and a lenient reading of what a model sends."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from reactor.operations.base import Call
from reactor.operations.views import View
from reactor.rules.synonyms import meant_by
from reactor_core.errors import InvalidInput, did_you_mean
from reactor_core.event import Json
from reactor_core.jsontext import parse

Function = Callable[..., Awaitable[View]]


@dataclass(frozen=True)
class Tool:
    function: Function
    read_only: bool = False
    free_keys: dict[str, Json] | None = None
    """Schemas of further arguments, which go to `**keys` unchecked: the rule's own model checks them."""

    @property
    def name(self) -> str:
        return self.function.__name__

    def describe(self) -> dict[str, Json]:
        return {
            "name": self.name,
            "description": " ".join((self.function.__doc__ or "").split()),
            "inputSchema": self._schema,
            "annotations": {"readOnlyHint": self.read_only},
        }

    async def call(self, call: Call, sent: dict[str, Json]) -> View:
        known, given = self._schema["properties"], {}
        for key, value in sent.items():
            if key not in known and self.free_keys is None:
                tail = did_you_mean(meant_by(key, known) or key, known)
                raise InvalidInput(f'{self.name} has no argument "{key}"{tail}')
            # Models fill unused arguments with null, and some send a structure as JSON text.
            if isinstance(value, str) and known.get(key, {}).get("type") in ("object", "array"):
                with suppress(InvalidInput):
                    value = parse(value)
            if value is not None:
                given[key] = value
        try:
            arguments = self._arguments.model_validate(given)
        except ValidationError as error:
            causes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise InvalidInput("; ".join(causes)) from None
        return await self.function(call, **dict(arguments))

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        hints = get_type_hints(self.function, include_extras=True)
        fields: dict[str, Any] = {
            name: (hints[name], ... if each.default is each.empty else each.default)
            for name, each in inspect.signature(self.function).parameters.items()
            if each.kind is each.POSITIONAL_OR_KEYWORD
        }
        return create_model(self.name, __config__=ConfigDict(extra="allow"), **fields)

    @cached_property
    def _schema(self) -> dict[str, Json]:
        full = self._arguments.model_json_schema()
        properties = {name: _plain(each) for name, each in full["properties"].items()}
        schema = {"type": "object", "properties": properties | (self.free_keys or {})}
        return schema | ({"required": full["required"]} if "required" in full else {})


def _plain(schema: dict[str, Json]) -> dict[str, Json]:
    """Without the unions, titles and null defaults that some providers refuse or pay tokens for."""
    merged = {**schema.get("anyOf", [{}])[0], **schema}
    noise = ("anyOf", "title", "additionalProperties")
    plain = {key: value for key, value in merged.items() if key not in noise and value not in (None, "")}
    return plain | ({"items": _plain(plain["items"])} if "items" in plain else {})
