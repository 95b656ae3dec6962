"""Builds the OpenAPI document from the signatures of the operations. No schema is built at import."""

import inspect
from collections.abc import Sequence
from typing import Any, get_args, get_type_hints

from pydantic import ConfigDict, create_model
from pydantic.json_schema import models_json_schema

from reactor import __version__
from reactor.api.handlers import ErrorReply
from reactor.api.replies import BatchReply, ChallengeReply, WebhookReply
from reactor.engine.updates import Update
from reactor.operations.base import RAW_BODY, Operation, arguments_model
from reactor_core.event import Json

Schema = dict[str, Json]
_SCHEMAS = "#/components/schemas/"
_ERROR = {"$ref": "#/components/responses/Error"}
# The replies that belong to no operation: each one's type, media type and description.
_SHARED_RESPONSES: dict[str, tuple[object, str, str]] = {
    "Error": (ErrorReply, "application/json", "Refused; `error` says why."),
    "EventStream": (
        Update,
        "text/event-stream",
        "Server-sent events. The schema is that of one `data` line.",
    ),
    "WebhookAccepted": (WebhookReply | BatchReply, "application/json", "The event is on disk."),
    "WebhookIgnored": (WebhookReply | ChallengeReply, "application/json", "A repeat, or only a test."),
}


def openapi_document(operations: Sequence[Operation]) -> Json:
    by_name = {each.function.__name__: each for each in operations}
    arguments, replies, components = _schemas(by_name)
    paths: dict[str, Json] = {}
    for name, operation in by_name.items():
        paths.setdefault(operation.path, {})[operation.method.lower()] = {
            "operationId": name,
            "description": inspect.getdoc(operation.function) or "",
            **_request(operation, arguments[name]),
            "responses": {"200": _response(replies[name], "application/json", "Done."), "default": _ERROR},
        }
    responses = {
        name: _response(replies[name], media_type, description)
        for name, (_, media_type, description) in _SHARED_RESPONSES.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Reactor", "version": __version__},
        "paths": paths | _other_paths(),
        "components": {
            "schemas": components,
            "responses": responses,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}],
    }


def raw_body_argument(operation: Operation) -> str | None:
    """The name of the argument that takes the whole body, if there is one."""
    hints = get_type_hints(operation.function, include_extras=True)
    return next((name for name, hint in hints.items() if RAW_BODY in get_args(hint)), None)


def _other_paths() -> dict[str, Json]:
    """The event stream and the webhooks, which are not operations."""

    def response(name: str) -> Json:
        return {"$ref": f"#/components/responses/{name}"}

    stream = {
        "operationId": "follow_updates",
        "description": "What changes, once it is on disk. `run` keeps to one run, and `brief` thins a flood. "
        "With `output`, an update also comes twice a second while a command of that run is at work.",
        "parameters": [
            {"name": "run", "in": "query", "schema": {"type": "string"}},
            {"name": "brief", "in": "query", "schema": {"type": "boolean"}},
            {"name": "output", "in": "query", "schema": {"type": "boolean"}},
        ],
        "responses": {"200": response("EventStream"), "default": _ERROR},
    }
    webhook = {
        "operationId": "deliver_webhook",
        "description": "Takes an event. It needs the webhook token, or what the rule's `auth` asks for.",
        "parameters": [{"name": "path", "in": "path", "required": True, "schema": {"type": "string"}}],
        "requestBody": {"content": {"*/*": {}}},
        "responses": {
            "202": response("WebhookAccepted"),
            "200": response("WebhookIgnored"),
            "default": _ERROR,
        },
    }
    return {"/api/events": {"get": stream}, "/hooks/{path}": {"post": webhook}}


def _schemas(
    operations: dict[str, Operation],
) -> tuple[dict[str, Schema], dict[str, Schema], dict[str, Schema]]:
    """The schemas of the arguments, those of the replies, and the components that they refer to.

    All are built in one pass, so that two types of the same name get different components.
    """
    argument_types = {name: arguments_model(each.function, "forbid") for name, each in operations.items()}
    reply_types: dict[str, Any] = {
        **{
            name: get_type_hints(each.function, include_extras=True)["return"]
            for name, each in operations.items()
        },
        **{name: reply_type for name, (reply_type, _, _) in _SHARED_RESPONSES.items()},
    }
    all_replies = create_model("Replies", __config__=ConfigDict(use_attribute_docstrings=True), **reply_types)
    references, found = models_json_schema(
        [(all_replies, "serialization"), *((model, "validation") for model in argument_types.values())],
        ref_template=_SCHEMAS + "{model}",
    )
    definitions = found["$defs"]
    names = {model: each["$ref"].removeprefix(_SCHEMAS) for (model, _), each in references.items()}
    return (
        {name: definitions[names[model]] for name, model in argument_types.items()},
        definitions[names[all_replies]]["properties"],
        {name: schema for name, schema in definitions.items() if name not in names.values()},
    )


def _request(operation: Operation, arguments: Schema) -> Json:
    """Says of each argument whether it goes in the path, the query or the body."""
    properties, required = dict(arguments["properties"]), arguments.get("required", [])
    request: dict[str, Json] = {"parameters": []}
    if raw_body := raw_body_argument(operation):
        content = {"application/yaml": {"schema": properties.pop(raw_body)}, "application/json": {}}
        request["requestBody"] = {"required": True, "content": content}
    for name in list(properties):
        in_path = f"{{{name}}}" in operation.path
        if in_path or raw_body or operation.method in ("GET", "DELETE"):
            parameter = {"name": name, "in": "path" if in_path else "query", "required": name in required}
            request["parameters"].append({**parameter, "schema": properties.pop(name)})
    if properties:
        body = {
            "type": "object",
            "properties": properties,
            "required": [n for n in required if n in properties],
        }
        request["requestBody"] = {"content": {"application/json": {"schema": body}}}
    return request


def _response(schema: Schema, media_type: str, description: str) -> Json:
    return {"description": description, "content": {media_type: {"schema": schema}}}
