"""OpenAI chat completions, which opencode speaks."""

from typing import Any, ClassVar

from executor.agents.endpoint import ModelEndpoint
from executor.agents.gateway.apis.base import Body, ReplyFacts, Route, TokenCounts, objects, unbounded
from executor.agents.gateway.apis.openai import MODEL_ROUTES, OpenAiApi, openai_counts
from reactor_core.event import Json

_CAPS = ("max_completion_tokens", "max_tokens")


class ChatApi(OpenAiApi):
    """OpenAI chat completions."""

    name = "OpenAI chat completions"
    routes: ClassVar = {"/v1/chat/completions": Route.GENERATE, **MODEL_ROUTES}
    keys = (
        "model messages tools tool_choice parallel_tool_calls max_tokens max_completion_tokens stream"
        " response_format reasoning_effort reasoning thinking verbosity prompt_cache_key"
        " temperature top_p top_k frequency_penalty presence_penalty seed stop"
    )
    conversation_key = "messages"
    content_keys = ("messages", "content")

    def is_client_tool(self, tool: Json) -> bool:
        return isinstance(tool, dict) and tool.get("type") in ("function", "custom")

    def is_image(self, part: Body) -> bool:
        match part:
            case {"type": "image_url", "image_url": {"url": str(url)}} if url.startswith("data:image/"):
                return True
            case {"audio": dict()}:
                raise unbounded("sound that the server keeps")
            case {"type": kind} if "role" not in part and kind not in ("text", "refusal", "thinking"):
                raise unbounded("a file, or content that the server would fetch,")
        return False

    def asked_output(self, body: Body) -> Json:
        return next((body[key] for key in _CAPS if body.get(key) is not None), None)

    def capped(self, body: Body, output: int, endpoint: ModelEndpoint) -> Body:
        body = {key: value for key, value in body.items() if key not in _CAPS}
        body["max_completion_tokens" if endpoint.takes_max_completion_tokens else "max_tokens"] = output
        return body | ({"stream_options": {"include_usage": True}} if body.get("stream") else {})

    def read(self, event: Body, reply: ReplyFacts) -> None:
        reply.started |= "choices" in event or "error" in event
        for choice in objects(event.get("choices")):
            _read_message(choice.get("delta") or choice.get("message"), reply)
            reply.finished |= "message" in choice or bool(choice.get("finish_reason"))
            reply.cut_off |= choice.get("finish_reason") == "length"
        if isinstance(event.get("usage"), dict):
            reply.usage = event["usage"]
        if error := event.get("error"):
            reply.error = error if isinstance(error, dict) else {"message": error}

    def counts(self, usage: Body) -> TokenCounts:
        return openai_counts(usage, "prompt_tokens", "completion_tokens")


def _read_message(message: Any, reply: ReplyFacts) -> None:
    if not isinstance(message, dict):
        return
    if isinstance(text := message.get("content"), str) and text:
        reply.text.append(text)
    for call in objects(message.get("tool_calls")):
        match call:
            case {"function": {"name": str(name)}} | {"custom": {"name": str(name)}} if name:
                reply.tools.append(name)
