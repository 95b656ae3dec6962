"""An Anthropic Messages request, cut down to what can be bounded before it is sent."""

from dataclasses import dataclass
from typing import Any

from executor.agents.token_bounds import input_bound
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

IMAGE_TOKENS = 8192
"""Allowed for one image. DeepSeek scales each down to at most 1,024 tokens."""

# Other keys could make the server do billed work of its own, or carry what is no part of the prompt.
_FORWARDED_KEYS = (
    "model messages system tools tool_choice max_tokens stream thinking output_config"
    " temperature top_p top_k stop_sequences"
)
_MIN_THINKING_TOKENS = 1024


@dataclass(frozen=True, slots=True)
class MessagesRequest:
    """A request that the gateway may forward, and an upper bound of its input tokens."""

    body: dict[str, Any]
    input_bound: int

    @classmethod
    def validate(cls, sent: Json, model: str) -> "MessagesRequest":
        """Raises `InvalidInput` for a request whose cost cannot be bounded at `model`'s price."""
        if not isinstance(sent, dict) or not isinstance(sent.get("messages"), list):
            raise InvalidInput("the body is no Messages request")
        body = {key: sent[key] for key in _FORWARDED_KEYS.split() if key in sent}
        if body.get("model") != model:
            raise InvalidInput(f"this run may use only the model {model}")
        if body.get("stream") is not True:
            raise InvalidInput("only streamed requests are forwarded")
        if type(body.get("max_tokens")) is not int or body["max_tokens"] < 1:
            raise InvalidInput("max_tokens must be a positive whole number")
        tools = body.get("tools", [])
        if not isinstance(tools, list) or not all(map(_is_client_tool, tools)):
            raise InvalidInput("tools that run on the model's server cannot be metered")
        images: list[Json] = []
        text = body | {key: _without_images(body.get(key), images) for key in ("messages", "system")}
        return cls(body, input_bound(dump(text)) + IMAGE_TOKENS * len(images))

    @property
    def max_tokens(self) -> int:
        return int(self.body["max_tokens"])

    def capped(self, output: int) -> bytes:
        """The body to send. Thinking counts as output, and its budget must stay below the cap."""
        body = self.body | {"max_tokens": output}
        match body.get("thinking"):
            case {"budget_tokens": int(budget), **rest} if budget >= output:
                half = output // 2
                body["thinking"] = (
                    rest | {"budget_tokens": half} if half >= _MIN_THINKING_TOKENS else {"type": "disabled"}
                )
        return dump(body)


def _is_client_tool(tool: Json) -> bool:
    return isinstance(tool, dict) and tool.get("type", "custom") == "custom"


def _without_images(content: Json, images: list[Json]) -> Json:
    """Moves the images out of `content` into `images`. An image's size says nothing about its tokens."""
    match content:
        case list():
            return [_without_images(part, images) for part in content]
        case {"type": "image", "source": {"type": "base64"}}:
            images.append(content)
            return None
        case {"source": _}:
            raise InvalidInput("documents, and content that the server would fetch, cannot be metered")
        case {"content": inner, **rest}:
            return rest | {"content": _without_images(inner, images)}
    return content
