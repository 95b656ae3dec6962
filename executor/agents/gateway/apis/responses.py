"""OpenAI Responses, which Codex speaks."""

from typing import Any, ClassVar

from executor.agents.endpoint import ModelEndpoint
from executor.agents.gateway.apis.base import Body, ReplyFacts, Route, TokenCounts, objects, only, unbounded
from executor.agents.gateway.apis.openai import MODEL_ROUTES, OpenAiApi, openai_counts
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

_ENDS = ("completed", "incomplete", "failed")


class ResponsesApi(OpenAiApi):
    """OpenAI Responses."""

    name = "OpenAI Responses"
    routes: ClassVar = {
        "/v1/responses": Route.GENERATE,
        "/v1/responses/input_tokens": Route.COUNT,
        **MODEL_ROUTES,
    }
    headers = ("openai-beta", "originator", "session-id", "x-openai-internal-codex-responses-lite")
    keys = (
        "model input instructions tools tool_choice parallel_tool_calls max_output_tokens stream"
        " reasoning include text truncation prompt_cache_key temperature top_p"
    )
    conversation_key = "input"
    state_keys = ("previous_response_id", "conversation", "prompt")
    content_keys = ("input", "content", "output")

    def tool_holders(self, body: Body) -> list[Body]:
        return [body, *objects(body["input"])]

    def is_client_tool(self, tool: Json) -> bool:
        match tool:
            case {"type": "namespace", "tools": list(tools)}:
                return all(map(self.is_client_tool, tools))
            case {"type": "function" | "custom" | "local_shell" | "apply_patch"}:
                return True
            case {"type": "tool_search", "execution": "client"}:
                return True
        return False

    def is_image(self, part: Body) -> bool:
        match part:
            case {"type": "input_image", "image_url": str(url)} if url.startswith("data:image/"):
                return True
            case {"type": "input_image" | "input_file" | "input_audio" | "computer_screenshot"}:
                raise unbounded("a file, or content that the server would fetch,")
            case {"id": _} if part.get("type") in (None, "item_reference") and "role" not in part:
                raise unbounded("an item that the server keeps")
        return False

    def asked_output(self, body: Body) -> Json:
        return body.get("max_output_tokens")

    def capped(self, body: Body, output: int, endpoint: ModelEndpoint) -> Body:
        body = body | {"max_output_tokens": output, "store": False}
        if body.get("reasoning"):
            body["reasoning"] = only(body["reasoning"], "effort summary context")
        if isinstance(body["input"], list):
            body["input"] = list(map(_without_stored_thoughts, body["input"]))
        return body

    def read(self, event: Body, reply: ReplyFacts) -> None:
        reply.started |= "type" in event or "output" in event
        match event:
            case {"type": "response.output_item.done", "item": item}:
                _read_item(item, reply)
            case {"type": str(kind), "response": dict(response)} if kind.removeprefix("response.") in _ENDS:
                _read_end(response, reply)
            case {"type": "error"}:
                reply.error = event["error"] if isinstance(event.get("error"), dict) else event
            case {"output": list(items)}:
                for item in items:
                    _read_item(item, reply)
                _read_end(event, reply)

    def counts(self, usage: Body) -> TokenCounts:
        return openai_counts(usage, "input_tokens", "output_tokens")

    def error_event(self, message: str) -> bytes:
        response: Json = {"status": "failed", "error": {"code": "server_error", "message": message}}
        event: Json = {"type": "response.failed", "response": response}
        return b"event: response.failed\ndata: " + dump(event) + b"\n\n"


def _without_stored_thoughts(item: Any) -> Any:
    """By the id alone, the server would add thoughts that it has kept, of unknown size."""
    if isinstance(item, dict) and item.get("type") == "reasoning" and not item.get("encrypted_content"):
        return {key: value for key, value in item.items() if key != "id"}
    return item


def _read_item(item: Any, reply: ReplyFacts) -> None:
    match item:
        case {"type": "function_call" | "custom_tool_call", "name": str(name)}:
            reply.tools.append(name)
        case {"type": "message", "content": parts}:
            reply.text += [part["text"] for part in objects(parts) if isinstance(part.get("text"), str)]


def _read_end(response: Body, reply: ReplyFacts) -> None:
    reply.complete = True
    reply.cut_off = only(response.get("incomplete_details"), "reason") == {"reason": "max_output_tokens"}
    if isinstance(response.get("usage"), dict):
        reply.usage = response["usage"]
    if response.get("error") or response.get("status") == "failed":
        reply.error = only(response.get("error"), "code type message")
