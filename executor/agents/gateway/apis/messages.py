"""Anthropic Messages, which Claude Code and DSH speak."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from executor.agents.endpoint import ModelEndpoint
from executor.agents.gateway.apis.base import (
    MODEL_IN_PATH,
    Body,
    ModelApi,
    ReplyFacts,
    Route,
    TokenCounts,
    count,
    objects,
    unbounded,
)
from reactor_core.event import Json

if TYPE_CHECKING:
    from pydantic_ai.exceptions import ModelHTTPError

_MIN_THINKING_TOKENS = 1024
_STREAM_STATUSES = {"invalid_request_error": 400, "billing_error": 402, "rate_limit_error": 429}


class MessagesApi(ModelApi):
    """Anthropic Messages."""

    name = "Anthropic Messages"
    routes: ClassVar = {
        "/v1/messages": Route.GENERATE,
        "/v1/messages/count_tokens": Route.COUNT,
        "/v1/models": Route.LIST,
        f"/v1/models/{MODEL_IN_PATH}": Route.LIST,
    }
    headers = ("anthropic-version", "anthropic-beta")
    keys = (
        "model messages system tools tool_choice max_tokens stream thinking output_config cache_control"
        " temperature top_p top_k stop_sequences"
    )
    conversation_key = "messages"
    state_keys = ("container",)
    content_keys = ("messages", "system", "content")

    def url(self, base: str, path: str) -> str:
        return base.removesuffix("/v1") + path

    def key_header(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def is_client_tool(self, tool: Json) -> bool:
        return isinstance(tool, dict) and tool.get("type") in (None, "custom")

    def is_image(self, part: Body) -> bool:
        match part:
            case {"type": "image", "source": {"type": "base64"}}:
                return True
            case {"source": _}:
                raise unbounded("a document, or content that the server would fetch,")
            case {"tool": {"definition": tool}} if not self.is_client_tool(tool):
                raise unbounded("a tool that runs on the model's server")
        return False

    def asked_output(self, body: Body) -> Json:
        return body.get("max_tokens")

    def capped(self, body: Body, output: int, endpoint: ModelEndpoint) -> Body:
        body = body | {"max_tokens": output}
        match body.get("thinking"):  # It counts as output, and its budget must stay below the cap.
            case {"budget_tokens": int(budget), **rest} if budget >= output:
                half = output // 2
                body["thinking"] = (
                    rest | {"budget_tokens": half} if half >= _MIN_THINKING_TOKENS else {"type": "disabled"}
                )
        return body

    def read(self, event: Body, reply: ReplyFacts) -> None:
        reply.started |= "type" in event
        match event:
            case {"type": "message_start", "message": {"usage": dict(usage)}}:
                reply.usage = usage | {"output_tokens": 0}  # It is only a placeholder here.
            case {"type": "content_block_start", "content_block": block} | {"delta": {"text": _} as block}:
                _read_block(block, reply)
            case {"type": "message_delta"}:
                _read_end(event.get("delta"), event.get("usage"), reply)
            case {"type": "message_stop"}:
                reply.complete = True
            case {"type": "message"}:
                for block in objects(event.get("content")):
                    _read_block(block, reply)
                _read_end(event, event.get("usage"), reply)
                reply.complete = True
            case {"type": "error", "error": dict(error)}:
                reply.error = error

    def counts(self, usage: Body) -> TokenCounts:
        read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        return TokenCounts(
            count(usage, "input_tokens") + read + written,
            count(usage, "output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=count(usage, "cache_creation", "ephemeral_1h_input_tokens"),
        )

    def error_event(self, message: str) -> bytes:
        return b"event: error\n" + super().error_event(message)

    def categorize(self, status: int | None, error: Body, headers: Mapping[str, str]) -> "ModelHTTPError":
        from pydantic_ai._model_errors import http_status_category
        from pydantic_ai.exceptions import ModelHTTPError
        from pydantic_ai.models.anthropic._errors import error_category

        kind, details = error.get("type"), error.get("details")
        status = status or _STREAM_STATUSES.get(str(kind), 500)
        code = details.get("error_code") if isinstance(details, dict) else None
        category = error_category(kind, error.get("message"), code) or http_status_category(status)
        return ModelHTTPError.for_category(
            category, status_code=status, model_name="", body=error, headers=headers
        )


def _read_block(block: Any, reply: ReplyFacts) -> None:
    match block:
        case {"type": "tool_use", "name": str(name)}:
            reply.tools.append(name)
        case {"text": str(text)} if text:
            reply.text.append(text)


def _read_end(stop: Any, usage: Any, reply: ReplyFacts) -> None:
    reply.cut_off = isinstance(stop, dict) and stop.get("stop_reason") == "max_tokens"
    if isinstance(usage, dict):  # Counts are running totals, and a later event may leave one at zero.
        reply.usage |= {name: value for name, value in usage.items() if value}
