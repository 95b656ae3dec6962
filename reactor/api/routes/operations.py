"""Serves each operation at its path, and the OpenAPI document that describes them."""

from functools import cache, cached_property

import anyio.to_thread
from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from reactor.api.auth import Authenticator
from reactor.api.handlers import JsonReply, json_reply, read_body
from reactor.api.openapi import openapi_document, raw_body_argument
from reactor.operations.base import Call, Operation, all_operations, arguments_model
from reactor.runtime import Runtime
from reactor.words import refusal
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.documents import decode
from reactor_core.parsing.json_text import parse


class OperationEndpoint:
    """Calls one operation, with arguments from the path, the query and a JSON object in the body."""

    def __init__(self, operation: Operation, runtime: Runtime, auth: Authenticator) -> None:
        self._operation = operation
        self._runtime = runtime
        self._auth = auth
        self._raw_body = raw_body_argument(operation)

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        return arguments_model(self._operation.function, "forbid")

    async def serve(self, request: Request) -> Response:
        call = Call(self._runtime, self._auth.identify(request))
        given: dict[str, Json] = dict(request.query_params)
        body = await read_body(request)
        if self._raw_body:
            given[self._raw_body] = decode(body, self._runtime.settings.limits.rule_file_size)
            if "json" in request.headers.get("content-type", "") and "file" in self._arguments.model_fields:
                given.setdefault("file", "rule.json")
        elif body:
            if not isinstance(sent := parse(body), dict):
                raise InvalidInput("the body must be a JSON object")
            given |= sent
        try:
            arguments = self._arguments.model_validate(given | request.path_params)
        except ValidationError as error:
            raise InvalidInput(refusal(error.errors()[0])) from None
        return json_reply(await self._operation.function(call, **dict(arguments)))


def routes(runtime: Runtime, auth: Authenticator) -> list[BaseRoute]:
    operations = all_operations()
    document = cache(lambda: openapi_document(operations))

    async def openapi(request: Request) -> Response:
        auth.identify(request)
        # Building every schema takes long enough to delay webhooks.
        return JsonReply(await anyio.to_thread.run_sync(document))

    served = [
        Route(each.path, OperationEndpoint(each, runtime, auth).serve, methods=[each.method])
        for each in operations
    ]
    return [Route("/api/openapi.json", openapi), *served]
