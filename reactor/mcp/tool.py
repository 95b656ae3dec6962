"""Makes a tool of a function: a plain schema for its arguments, and a lenient reading of a model's call."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel, ValidationError

from reactor.mcp.replies import ToolReply
from reactor.operations.base import Call, arguments_model
from reactor.rules.loading.synonyms import meant_by
from reactor.words import refusal
from reactor_core.errors import InvalidInput, did_you_mean
from reactor_core.event import Json
from reactor_core.parsing.json_text import parse

ToolFunction = Callable[..., Awaitable[ToolReply]]


@dataclass(frozen=True)
class Tool:
    """One tool. Its name, description and arguments are those of the function."""

    function: ToolFunction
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

    async def call(self, call: Call, sent: dict[str, Json]) -> ToolReply:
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
            raise InvalidInput("; ".join(map(refusal, error.errors()))) from None
        return await self.function(call, **dict(arguments))

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        return arguments_model(self.function, "allow")

    @cached_property
    def _schema(self) -> dict[str, Json]:
        full = self._arguments.model_json_schema()
        properties = {name: _plain(each) for name, each in full["properties"].items()}
        schema = {"type": "object", "properties": properties | (self.free_keys or {})}
        return schema | ({"required": full["required"]} if "required" in full else {})


def _plain(schema: dict[str, Json]) -> dict[str, Json]:
    """The schema without unions, titles and null defaults, which cost tokens or are refused."""
    merged = {**schema.get("anyOf", [{}])[0], **schema}
    noise = ("anyOf", "title", "additionalProperties")
    plain = {key: value for key, value in merged.items() if key not in noise and value not in (None, "")}
    return plain | ({"items": _plain(plain["items"])} if "items" in plain else {})
