"""Serves each operation at its path, and describes them all in OpenAPI."""

import inspect
from functools import cached_property
from typing import get_args, get_type_hints

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from reactor import __version__
from reactor.api.access import Access
from reactor.api.app import JsonReply, read_body
from reactor.operations.base import RAW_BODY, Call, Operation, all_operations, arguments_model
from reactor.runtime import Runtime
from reactor.words import refusal
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.documents import decode
from reactor_core.parsing.json_text import parse


class Endpoint:
    """Arguments come from the path, the query and a JSON object in the body."""

    def __init__(self, operation: Operation, runtime: Runtime, access: Access) -> None:
        self.operation = operation
        self._runtime = runtime
        self._access = access
        self._hints = get_type_hints(operation.function, include_extras=True)
        self._raw = next((name for name, hint in self._hints.items() if RAW_BODY in get_args(hint)), None)

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        return arguments_model(self.operation.function, "forbid")

    async def serve(self, request: Request) -> Response:
        call = Call(self._runtime, self._access.identify(request))
        given: dict[str, Json] = dict(request.query_params)
        body = await read_body(request)
        if self._raw:
            given[self._raw] = decode(body, self._runtime.settings.limits.rule_file_size)
            if "json" in request.headers.get("content-type", "") and "file" in self._hints:
                given.setdefault("file", "rule.json")
        elif body:
            if not isinstance(sent := parse(body), dict):
                raise InvalidInput("the body must be a JSON object")
            given |= sent
        try:
            arguments = self._arguments.model_validate(given | request.path_params)
        except ValidationError as error:
            raise InvalidInput(refusal(error.errors()[0])) from None
        return JsonReply(await self.operation.function(call, **dict(arguments)))

    def describe(self, components: dict[str, Json]) -> dict[str, Json]:
        schema = self._arguments.model_json_schema(ref_template="#/components/schemas/{model}")
        components.update(schema.pop("$defs", {}))
        properties, required = schema["properties"], schema.get("required", [])
        described: dict[str, Json] = {
            "operationId": self.operation.function.__name__,
            "description": inspect.getdoc(self.operation.function),
            "parameters": [],
            "responses": {
                "200": {"description": "Done.", "content": {"application/json": {}}},
                "default": {"description": "Refused; `error` says why.", "content": {"application/json": {}}},
            },
        }
        if self._raw:
            content = {"application/yaml": {"schema": properties.pop(self._raw)}, "application/json": {}}
            described["requestBody"] = {"required": True, "content": content}
        for name in list(properties):
            in_path = f"{{{name}}}" in self.operation.path
            if in_path or self._raw or self.operation.method in ("GET", "DELETE"):
                place = {"name": name, "in": "path" if in_path else "query", "required": name in required}
                described["parameters"].append({**place, "schema": properties.pop(name)})
        if properties:
            body = {
                "type": "object",
                "properties": properties,
                "required": [n for n in required if n in properties],
            }
            described["requestBody"] = {"content": {"application/json": {"schema": body}}}
        return described


def routes(runtime: Runtime, access: Access) -> list[BaseRoute]:
    endpoints = [Endpoint(operation, runtime, access) for operation in all_operations()]

    async def openapi(request: Request) -> Response:
        access.identify(request)
        paths: dict[str, Json] = {}
        schemas: dict[str, Json] = {}
        for each in endpoints:
            paths.setdefault(each.operation.path, {})[each.operation.method.lower()] = each.describe(schemas)
        bearer = {"token": {"type": "http", "scheme": "bearer"}}
        return JsonReply(
            {
                "openapi": "3.1.0",
                "info": {"title": "Reactor", "version": __version__},
                "paths": paths,
                "components": {"schemas": schemas, "securitySchemes": bearer},
                "security": [{"token": []}],
            }
        )

    served = [Route(each.operation.path, each.serve, methods=[each.operation.method]) for each in endpoints]
    return [Route("/api/openapi.json", openapi), *served]
